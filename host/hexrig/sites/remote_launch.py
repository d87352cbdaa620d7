"""What shell/launch.sh is told about a launch, and the archive that it sends back."""

import io
import shlex
import shutil
import tarfile
from pathlib import Path
from typing import BinaryIO

from hexrig.config.model import DeviceConfig
from hexrig.sites import temperatures
from hexrig.sites.scripts import Answer, assignments, function
from hexrig.sites.site import Launch
from hexrig.sites.uploads import Upload
from hexrig_toolchain.errors import TransientError
from hexrig_toolchain.processes import GRACE_SECONDS, KEPT_OUTPUT_BYTES

# Results of under 10 MB come back with the answer.
_INLINE_DIGITS = 7
_LONGEST_RUN_SECONDS = 1e7


def definitions(launch: Launch, files: dict[str, Upload], config: DeviceConfig, token: str) -> str:
    """Write the shell variables and functions that describe a launch. `token` names its folders on the device."""
    # What the program may change in place is a copy. So is a library: Android's loader follows links, and the
    # library would look for its settings in the store.
    links = [
        f"cp ../../../store/{upload.key} {target} && chmod 700 {target}"
        if name in (*launch.collect, *launch.copies) or name.endswith(".so")
        else f"ln -s ../../../store/{upload.key} {target}"
        for name, upload in files.items()
        for target in [shlex.quote(f"./{name}")]
    ]
    environment = [
        '"$folder"'.join(map(shlex.quote, f"{name}={value}".split("{folder}")))
        for name, value in launch.environment.items()
    ]
    start = f"exec setsid env {' '.join(environment)} {shlex.join(launch.command)}"
    sizes = {upload.key: upload.size for upload in files.values()}
    variables = assignments(
        token=token,
        workdir=config.workdir or "",
        exclusive="yes" if config.is_hardware else "",
        live="yes" if launch.live else "",
        limit=config.store_limit,
        keys=" ".join(sizes),
        sizes=" ".join(f"{key}:{size}" for key, size in sizes.items()),
        collect=shlex.join(launch.collect),
        seconds=f"{min(launch.timeout, _LONGEST_RUN_SECONDS):.3f}",
        grace=round(GRACE_SECONDS),
        kept=KEPT_OUTPUT_BYTES,
        inline_digits=_INLINE_DIGITS,
        thermal=temperatures.THERMAL_FOLDER,
    )
    return variables + function("link_files", links) + function("start", [start])


def unpack(results: BinaryIO, answer: Answer, launch: Launch, into: Path) -> tuple[str, str]:
    """Extract only the files that the launch asked for from its archive, and return its stdout and stderr."""
    if results.seek(0, io.SEEK_END) != int(answer.said["size"]):
        raise TransientError("The results arrived incomplete.")
    results.seek(0)
    text = {}
    with tarfile.open(fileobj=results, mode="r:") as archive:
        for member in archive:
            source = archive.extractfile(member)
            if source and member.name in ("stdout", "stderr"):
                text[member.name] = source.read().decode(errors="replace")
            elif source and (name := member.name.removeprefix("work/")) in launch.collect:
                with (into / name).open("wb") as file:
                    shutil.copyfileobj(source, file)
    return text["stdout"], text["stderr"]
