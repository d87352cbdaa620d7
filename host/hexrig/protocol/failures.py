"""Says in words why a job did not end well."""

import signal
from pathlib import Path

from hexrig.protocol.report import Report
from hexrig.sites.site import Finished
from hexrig_toolchain.linking.symbols import Symbols
from hexrig_toolchain.pipelines import FUNCTION

# c/qemu/poisoned_calls.S puts this in the callee-saved registers; a spill lands within a frame of it.
_POISONED_REGISTER, _LARGEST_FRAME = 0x3DEAD000, 1 << 20
_MOST_PRINTED = 100


def describe_failure(finished: Finished, report: Report, executable: Path, timeout: float) -> str | None:
    """Say why a job failed, from how the runner ended and what it reported."""
    if finished.timed_out:
        return f"The run did not end within {timeout:g} s, and was stopped. --timeout allows longer."
    if crashes := report.rows("crash"):
        number, pc, address, anchor = crashes[0][:4]
        symbols = Symbols(executable)
        known = symbols.named("system_watch")
        crash = describe_crash(number, pc - (anchor - known.address if known else 0), address, symbols)
        return "\n".join([crash, *report.texts("error")])
    if failures := report.texts("failure"):
        return "\n".join(failures)
    if not report.is_whole or report.last("status") is None:
        said = f"{finished.stdout}\n{finished.stderr}".strip()[-2000:]
        return f"The runner ended with status {finished.status} and left no report.\n{said}".strip()
    if status := report.last("status"):
        return "\n".join([f"The pipeline returned error {status}:", *dict.fromkeys(report.texts("error"))])
    return None


def with_what_was_printed(failure: str, report: Report) -> str:
    """Add the last lines that the pipeline printed before it failed, unless the text has them already."""
    printed = [text for text in report.texts("again") or report.texts("print") if text]
    if all(text in failure.splitlines() for text in printed[-1:]):
        return failure
    left_out = [f"({len(printed) - _MOST_PRINTED:,} earlier lines)"] if len(printed) > _MOST_PRINTED else []
    return "\n".join([failure, "Before that, the pipeline printed:", *left_out, *printed[-_MOST_PRINTED:]])


def describe_crash(number: int, pc: int, address: int, symbols: Symbols) -> str:
    """Say in words how a program crashed, and where. `pc` is as linked, without any load address."""
    function = symbols.at(pc)
    place = function.name.removeprefix(f"{FUNCTION}_") if function else "a library"
    text = f"The pipeline crashed with {signal.Signals(number).name} in {place}"
    if number not in (signal.SIGSEGV, signal.SIGBUS):
        return f"{text}."
    text += f", at address {address & (1 << 64) - 1:#x}."
    if abs(address - _POISONED_REGISTER) < _LARGEST_FRAME:
        text += (
            " It used a callee-saved register before setting it. Halide 21 miscompiles some large functions that"
            " way (r16), and on hardware the result would depend on the caller. Unroll less, so that fewer vectors"
            " spill, or split the function with compute_root or parallel."
        )
    return text
