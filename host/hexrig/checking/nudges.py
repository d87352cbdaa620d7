"""Measures how far each expected value moves when the inputs move a little.

A value that is the small difference of large terms moves as much as those terms do, and so does its rounding error.
A value that is merely small moves little. The outputs alone cannot tell the two apart.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from hexrig.binding.bind import Bound
from hexrig.devices.runner import Runner
from hexrig.model.workload import Array
from hexrig.protocol.job_file import Settings
from hexrig_toolchain.errors import HexrigError

# The root mean square of the relative change. It is far above any rounding, so a response is scaled down before it
# is allowed, and a step that a nudge happens to cross allows only a sliver of its height.
SIZE = 2.0**-7
_MOST_PAIRS = 12


Arrays = Mapping[str, Array]
Compute = Callable[[Arrays], Arrays]


@dataclass(frozen=True)
class Nudges:
    """Computes a call's outputs again for slightly changed inputs, by the reference or by the pipeline."""

    inputs: Arrays
    expect: Compute
    run: Compute  # the pipeline itself, for where the reference ignores its inputs or is free of rounding

    @classmethod
    def of(cls, bound: Bound, expect: Callable[[Bound], Arrays], runner: Runner) -> "Nudges":
        """Set up the nudges for a bound call. `expect` gives the right outputs of any call."""

        def run(inputs: Arrays) -> Arrays:
            return bound.cropped(runner.run(with_inputs(bound, inputs).call, Settings(timeout=runner.timeout)).outputs)

        return cls(nudgeable(bound), lambda inputs: expect(with_inputs(bound, inputs)), run)

    def pairs(self, compute: Compute, name: str) -> Iterator[tuple[Array, Array]]:
        """Yield one output for randomly nudged inputs, paired with that for the opposite nudge.

        A ReLU that hides one of the two may not hide the other.
        """
        # A reference or a pipeline may take only certain inputs.
        with suppress(HexrigError):
            for seed in range(_MOST_PAIRS if self.inputs else 0):
                yield compute(self._nudged(seed, 1))[name], compute(self._nudged(seed, -1))[name]

    def _nudged(self, seed: int, sign: int) -> Arrays:
        random = np.random.default_rng(seed)
        return {name: _nudged(array, random, sign) for name, array in self.inputs.items()}


def nudgeable(bound: Bound) -> Arrays:
    """The inputs of a call that are buffers of numbers."""
    call = bound.call
    return {name: array for name, array in call.values.items() if name in call.layouts and array.dtype != bool}


def with_inputs(bound: Bound, inputs: Arrays) -> Bound:
    """The same call with other values for some of its inputs."""
    return replace(bound, call=replace(bound.call, values={**bound.call.values, **inputs}), referenced=None)


def _nudged(array: Array, random: np.random.Generator, sign: int) -> Array:
    """No value goes further from 0 than the array does, which keeps an index or a probability within its range."""
    with np.errstate(invalid="ignore", over="ignore"):
        change = array * ((random.random(array.shape, np.float32) - 0.5) * np.float32(SIZE * 12**0.5))
        if array.dtype.kind in "iu":
            change = np.floor(change + random.random(array.shape, np.float32))
        lowest, highest = (extreme.reduce(array, axis=None, initial=0) for extreme in (np.fmin, np.fmax))
        return np.asarray(np.clip(array + sign * change, lowest, highest)).astype(array.dtype)
