"""Judges from the clocks that the DSP reported whether a power vote took effect."""

from collections.abc import Sequence

from hexrig.model.power import MODES
from hexrig.protocol.report import Report

# In the order in which the launcher reads their clocks, slowest first.
SURVEYED = [mode for mode in MODES if mode != "default"]


def mode_clocks(report: Report) -> dict[str, int]:
    """The clock in Hz that each mode gave just before the run. It is empty where the DSP did not say."""
    clocks = report.numbers("mode_clock")
    return dict(zip(SURVEYED, clocks, strict=True)) if clocks and all(clocks) else {}


def judge_vote(report: Report) -> tuple[bool | None, str | None]:
    """Whether the vote was applied, or None where that cannot be known, and what the user should be told."""
    refusal, (clock, scales) = report.last("vote_status"), report.rows("clock")[-1]
    clocks, is_pinned = mode_clocks(report), report.last("vote_pins_clock")
    if refusal is None:
        return None, None
    if refusal:
        return False, f"The DSP refused the power vote (error {refusal:#x}), and ran at its own clock."
    if not clock or (report.numbers("mode_clock") and not clocks):
        return None, "The DSP does not report its clock, so it is not known whether the power vote had any effect."
    if len(set(clocks.values())) == 1:
        return False, (
            f"The DSP runs at {_megahertz(clock)} whatever the vote: it ignores votes, or another process holds its "
            "highest clock."
        )
    mode = next((name for name in clocks if MODES[name] == report.last("vote_mode")), None)
    applied, note = _judge_mode(mode, clock, clocks) if mode and is_pinned else (True, None)
    if not note and is_pinned and scales == 1:
        note = "The DSP says that it still scales its clock, so timings may not repeat."
    return applied, note


def _judge_mode(mode: str, clock: int, clocks: dict[str, int]) -> tuple[bool, str | None]:
    if clock != clocks[mode]:
        cause = "Another process raised it" if clock > clocks[mode] else "The device may be too hot"
        return False, (
            f"The DSP's clock went from {_megahertz(clocks[mode])} to {_megahertz(clock)} during the run. {cause}."
        )
    alike: Sequence[str] = [name for name, hertz in clocks.items() if hertz == clock]
    if clock == min(clocks.values()) and mode != alike[-1]:
        return False, (
            f"The DSP ran at {_megahertz(clock)}, the clock of '{alike[-1]}', and goes no lower: another process "
            "holds it there, or the chip has no lower corner."
        )
    if mode not in (alike[0], "max"):
        return True, f"On this chip '{mode}' has the clock of '{alike[0]}', {_megahertz(clock)}."
    return True, None


def _megahertz(hertz: int) -> str:
    return f"{hertz / 1e6:g} MHz"
