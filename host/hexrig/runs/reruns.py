"""Runs one call under different conditions, and finds which of them changes its outputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hexrig.checking.validation import chunks
from hexrig.devices.runner import Execution, RunError, Runner
from hexrig.model.workload import Array
from hexrig.protocol.conditions import MEASURED, Conditions, Order
from hexrig.protocol.job_file import Call, Settings
from hexrig_toolchain.processes import gather

Outcome = Execution | RunError

# Of a stack of items, a run that is not measured takes one in so many, but at least a few.
_ITEMS_PER_SAMPLE, _FEWEST_SAMPLES = 8, 4
# Each run has a copy of all the buffers.
_MOST_BYTES_AT_ONCE = 128 << 20

ORDER = "the order of its tasks. They race: one reads or overwrites what another writes."
SCRATCH = "what its scratch memory held before. It reads a Func's storage where nothing was stored, or past its end."
SURROUNDINGS = "what lies round its buffers or between their rows. It reads outside an input or an output."


class Reruns:
    """Makes the measured run of a call, and other runs to compare it with."""

    def __init__(self, runner: Runner, call: Call, settings: Settings) -> None:
        self._runner, self._call, program = runner, call, runner.program
        self._measured = replace(settings, timed=runner.platform.timed, conditions=MEASURED)
        if program.usual_threads:
            self._measured = replace(self._measured, threads=1, take_turns=True)
        elif not runner.platform.timed:
            self._measured = replace(self._measured, threads=None)
        self._once = replace(self._measured, timed=False)
        if program.warms_up:
            self._measured = replace(self._measured, timed=True, iterations=1)
        self._step = max(1, min(_ITEMS_PER_SAMPLE, (call.items or 1) // _FEWEST_SAMPLES))
        self._sample = call.every(self._step)

    def measured_and(self, others: Sequence[Conditions]) -> tuple[Execution, list[Outcome]]:
        """Make the measured run, and one under each of the other conditions.

        On this computer they all run at once, except that a timed run has it to itself, and large ones take turns.
        """
        measure = partial(self._runner.run, self._call, self._measured)
        rest = [partial(self.under, conditions) for conditions in others]
        is_large = sum(layout.bytes for layout in self._call.layouts.values()) > _MOST_BYTES_AT_ONCE
        if self._runner.device.is_remote or is_large:
            first = measure()
            return first, [_sharing_equal_outputs(run(), self.sampled(first)) for run in rest]
        if self._runner.platform.timed:
            return measure(), gather(rest)
        runs: list[Callable[[], Outcome]] = [measure, *rest]
        measured, *outcomes = gather(runs)
        assert isinstance(measured, Execution)
        return measured, outcomes

    def under(self, conditions: Conditions) -> Outcome:
        """Run under these conditions, with one call for each sampled item and no warm-up."""
        return self._attempt(replace(self._once, conditions=conditions))

    def on_threads(self, threads: int) -> Outcome:
        """Run as `under` does, but on this many threads that really run at once."""
        return self._attempt(replace(self._once, threads=threads, take_turns=False))

    def _attempt(self, settings: Settings) -> Outcome:
        try:
            return self._runner.run(self._sample, settings)
        except RunError as error:
            return error

    def sampled(self, measured: Execution) -> Execution:
        """Cut the measured run down to the items that the other runs have."""
        if self._step == 1:
            return measured
        return replace(measured, outputs={name: array[:: self._step] for name, array in measured.outputs.items()})

    def spliced(self, whole: dict[str, Array], sampled: dict[str, Array]) -> dict[str, Array]:
        """Return the arrays of `whole`, with the sampled items taken from `sampled`."""
        if self._step == 1:
            return sampled
        copies = {name: array.copy() for name, array in whole.items()}
        for name, array in copies.items():
            array[:: self._step] = sampled[name]
        return copies

    def cause(self, conditions: Conditions, outcome: Outcome) -> str:
        """Say what made this outcome differ from the measured run's, by undoing one condition after another."""
        forwards = replace(conditions, order=Order.FORWARDS)
        surrounded = replace(forwards, surroundings=MEASURED.surroundings, output_byte=MEASURED.output_byte)
        for undone, cause in ((forwards, ORDER), (surrounded, SURROUNDINGS)):
            if not agree(outcome, self.under(undone)):
                return cause
        if not self._runner.platform.timed:
            return SCRATCH
        # A timed run has threads, so a race may have been what spoilt that one.
        others = (MEASURED.scratch, bytes(byte ^ 0xFF for byte in conditions.scratch))
        same = all(agree(outcome, self.under(replace(surrounded, scratch=scratch))) for scratch in others)
        return f"whether its tasks run at once, or on {SCRATCH}" if same else SCRATCH


def _sharing_equal_outputs(outcome: Outcome, measured: Execution) -> Outcome:
    """The same outcome without a second copy of the outputs, where they are the measured run's."""
    if isinstance(outcome, Execution) and agree(outcome, measured):
        return replace(outcome, outputs=measured.outputs)
    return outcome


def agree(first: Outcome, second: Outcome) -> bool:
    """Whether both runs failed, or both gave the same bits."""
    if isinstance(first, RunError) or isinstance(second, RunError):
        return type(first) is type(second)
    pairs = (chunks(bits(array), bits(second.outputs[name])) for name, array in first.outputs.items())
    return all(np.array_equal(one, other) for pair in pairs for one, other in pair)


def bits(array: Array) -> Array:
    """View an array as unsigned integers, so that it can be compared bit for bit."""
    return array.view(f"u{array.itemsize}")
