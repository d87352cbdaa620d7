"""Reads a device's system log for what it says of the DSP."""

import re
from pathlib import Path

from hexrig.sites.site import Launch, Site, run_at
from hexrig_toolchain.linking import skels
from hexrig_toolchain.linking.symbols import Symbols
from hexrig_toolchain.pipelines import FUNCTION

_COMMAND = (
    "logcat -d -t 2000 2>/dev/null || journalctl -q -n 2000 --no-pager 2>/dev/null; dmesg 2>/dev/null | tail -n 100"
)
_ABOUT_THE_DSP = re.compile(r"[ac]dsprpc|fastrpc|\bcdsp|_skel\.so|testsig", re.IGNORECASE)
_CRASH = re.compile(r"Process on cDSP\d* CRASHED")
_HEADING = "The device's log:"
_LAST_LINES, _LAST_WORDS, _CRASH_LINES = 15, 3, 25
_NO_CRC = "section header for CRC segment not found"
_CRC_ADVICE = (
    "This firmware, as on automotive chips, loads only libraries that have a CRC section, and a signature does not "
    "help. Qualcomm's SWIV build utility adds one. Name a command that runs it as 'sign' in the device file; it gets "
    "the library and the file to write."
)


def dsp_log_lines(site: Site) -> list[str]:
    """The recent lines about FastRPC and the DSP, from logcat, the journal and the kernel."""
    finished = run_at(site, Launch(["sh", "-c", _COMMAND], {}, timeout=15))
    return [line for line in finished.stdout.splitlines() if _ABOUT_THE_DSP.search(line)]


def excerpt(lines: list[str], *, with_crash: bool) -> str:
    """The last lines. After a crash also the DSP's last words and its account, which FastRPC's errors push out."""
    shown = set(range(len(lines))[-_LAST_LINES:])
    if with_crash and (crashes := [index for index, line in enumerate(lines) if _CRASH.search(line)]):
        shown.update(range(len(lines))[max(crashes[-1] - _LAST_WORDS, 0) : crashes[-1] + _CRASH_LINES])
    return "\n".join([_HEADING, *(lines[index] for index in sorted(shown))]) if lines else ""


def interpreted(failure: str, skel: Path | None = None) -> str:
    """A failure that ends in log lines, with what only those lines reveal. `skel` is the file with the pipeline."""
    if _NO_CRC in failure:
        return re.sub(r"(?<=\(FastRPC error 0x80000406\)\. ).*", _CRC_ADVICE, failure, count=1)
    message, heading, log = failure.partition(_HEADING)
    if "crashed" in message and (place := _crash_place(_CRASH.split(log)[-1], skel)):
        return f"{message}The crash was in {place}.\n{heading}{log}"
    return failure


def crash_addresses(failure: str) -> tuple[int, int | None] | None:
    """From an `interpreted` failure: where in the skel the crash was, and the address of a bad access."""
    offset = re.search(rf"^The crash was in .*{re.escape(skels.JOB_SKEL)}\+(0x\w+)\)\.$", failure, re.MULTILINE)
    accessed = re.search(r"(?:bad memory access to|Bad VA *:) *(0x[0-9a-fA-F]+)", _CRASH.split(failure)[-1])
    return (int(offset[1], 16), int(accessed[1], 16) if accessed else None) if offset else None


def _crash_place(account: str, skel: Path | None) -> str | None:
    """The log gives the library's address and the fault's on separate lines, and names only exported functions."""
    loaded = re.search(rf'Crashed Shared Object "?\S*{re.escape(skels.JOB_SKEL)}"? load address *: *(0x\w+)', account)
    if skel and loaded:
        symbols = Symbols(skel)
        for register, words in (("Fault PC", ""), ("LR", "a function of the firmware, called by ")):
            address = re.search(rf"\b{register} *: *(0x[0-9a-fA-F]+)", account)
            if address and (function := symbols.at(offset := int(address[1], 16) - int(loaded[1], 16))):
                return f"{words}{function.name.removeprefix(f'{FUNCTION}_')} ({skels.JOB_SKEL}+{offset:#x})"
    traced = re.search(r"\[<\w+>\] (\S+?)\+0x", account)
    return traced[1] if traced else None
