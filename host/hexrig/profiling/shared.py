"""What the profiles of a CPU, a DSP and a simulator have in common."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from hexrig.protocol.job_file import MAX_ITERATIONS, Settings

# A profiler takes up to ten thousand samples a second, so this gives shares to about one per cent.
_SAMPLING_SECONDS = 1.0


def for_sampling(settings: Settings, seconds: float) -> Settings:
    """The settings of a run that is long enough to sample, where one call takes this long."""
    iterations = settings.iterations or min(math.ceil(_SAMPLING_SECONDS / seconds), MAX_ITERATIONS)
    return replace(settings, timed=True, iterations=iterations)


def layers_called(parts: Iterable[str], layers: Mapping[str, Sequence[str]]) -> list[str]:
    """The layer that each call of a part computes. Layers of one shape share a part, and take their turns in order."""
    names = {part: iter(own) for part, own in layers.items()}
    return [next(names.get(part, iter(())), part) for part in parts]
