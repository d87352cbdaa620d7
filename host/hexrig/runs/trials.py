"""The runs on a device that one result rests on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hexrig.binding.bind import Bound
from hexrig.checking.verdict import Observation
from hexrig.devices.runner import Execution, Runner
from hexrig.model.workload import Array
from hexrig.protocol.job_file import Settings


@dataclass(frozen=True)
class Trial:
    """One run, whose outputs must be right."""

    execution: Execution
    seen: Observation
    if_right: str = ""  # a note for the result


def trials(runner: Runner, bound: Bound, settings: Settings) -> Iterator[Trial]:
    """The caller stops at the first that is wrong. The last one is measured."""
    settings = replace(settings, timed=runner.platform.timed)
    usual = runner.program.usual_threads
    threads = settings.threads or usual
    # Counts repeat only without threads, so a simulator's threads get a run of their own.
    if threads and not settings.timed and (threads > 1 if usual else not runner.program.warms_up):
        threaded = replace(settings, threads=threads)
        trial = observe(runner, bound, threaded, runner.run(bound.call, threaded))
        yield replace(trial, if_right=f"A run on {threads} threads passed too.")
        settings = replace(settings, threads=1 if usual else None)
    if runner.program.warms_up:
        settings = replace(settings, timed=True, iterations=1)
    yield observe(runner, bound, settings, runner.run(bound.call, settings))


def observe(runner: Runner, bound: Bound, settings: Settings, execution: Execution) -> Trial:
    """What a finished run shows. It may take another run to tell which cells were never written."""
    unwritten = _unwritten(runner, bound, settings, execution)
    return Trial(execution, Observation(bound.cropped(execution.outputs), unwritten, execution.stray_writes))


def _unwritten(runner: Runner, bound: Bound, settings: Settings, execution: Execution) -> dict[str, Array]:
    """The runner can only count them. They are the cells that hold the poison, whichever it is."""
    if not execution.report.rows("unwritten"):
        return {}
    swapped = replace(settings, poisons=settings.poisons[::-1], timed=False)
    first, second = (
        {name: _holds(array, run.report.numbers("poison")[-1]) for name, array in bound.cropped(run.outputs).items()}
        for run in (execution, runner.run(bound.call, swapped))
    )
    return {name: first[name] & second[name] for name in first}


def _holds(array: Array, byte: int) -> Array:
    bits = array.view(f"u{array.itemsize}")
    return np.asarray(bits == int.from_bytes(bytes([byte]) * array.itemsize))
