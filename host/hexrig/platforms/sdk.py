"""Finds the tools of Qualcomm's SDK at a site."""

import re
from collections.abc import Sequence
from pathlib import Path

from hexrig.sites.site import Launch, Site, run_at
from hexrig_toolchain.errors import DeviceError

SIMULATOR_FILES = ("bin/hexagon-sim", "bin/hexagon-clang", "lib/iss", "target/hexagon/lib")
_VARIABLES = "HEXAGON_SDK_ROOT, HEXAGON_TOOLS_ROOT, DEFAULT_HEXAGON_TOOLS_ROOT, HL_HEXAGON_TOOLS or HEXAGON_TOOLCHAIN"
# The variables name the SDK's root, the folder above Tools, or Tools itself; the device file may name any of these.
# It prints each Tools folder of the first that has one, and what that folder lacks.
_SEARCH = """
given=$1; shift
case $given in "~/"*) given=$HOME/${given#"~/"};; esac
look() {
    for tools in "$root"/tools/HEXAGON_Tools/*/Tools "$root/Tools" "$root"; do
        [ -d "$tools/bin" ] || continue
        echo "tools $tools"
        for file; do [ -e "$tools/$file" ] || echo "lacks $tools/$file"; done
    done
    echo "root $root"
}
for root in "$given" "$HL_HEXAGON_TOOLS" "$HEXAGON_TOOLCHAIN" "$HEXAGON_TOOLS_ROOT" "$DEFAULT_HEXAGON_TOOLS_ROOT" \\
        "$HEXAGON_SDK_ROOT"; do
    [ -z "$root" ] || { look "$@"; exit; }
done
"""


def find_tools(site: Site, sdk: str | None, needed: Sequence[str]) -> str:
    """The newest Tools folder of the SDK that the device file or the usual variables name."""
    said = run_at(site, Launch(["sh", "-c", _SEARCH, "sh", sdk or "", *needed], {}, 60)).stdout
    roots, folders, lacking = (re.findall(f"^{key} (.*)$", said, re.MULTILINE) for key in ("root", "tools", "lacks"))
    if not roots:
        raise DeviceError(
            f"Qualcomm's SDK was not found. Give its folder as `sdk` in the device file, or set {_VARIABLES}."
        )
    if not folders:
        raise DeviceError(f"'{roots[0]}' has no tools/HEXAGON_Tools/VERSION/Tools/bin, so it is not a Hexagon SDK.")
    in_sdk = [folder for folder in folders if folder.endswith("/Tools")] or folders
    newest: str = max(
        in_sdk, key=lambda folder: [int(number) for number in re.findall(r"\d+", Path(folder).parent.name)]
    )
    if missing := [path for path in lacking if path.removeprefix(f"{newest}/") in needed]:
        raise DeviceError(f"The SDK lacks {', '.join(missing)}. Install it again, with its tools.")
    return newest
