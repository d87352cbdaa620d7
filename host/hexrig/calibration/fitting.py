"""Finds the figures with which the model gives the measured times."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial

from hexrig.calibration.probes import CLOCK_PROBE, Probe, choices, deciding_probes
from hexrig.timing.cores import COUNTS, Core

# The model's time for a probe, on a core and at a clock.
Predict = Callable[[Probe, Core, int], float]

# The figures depend on each other a little, so they are all fitted again until the times agree.
_MOST_ROUNDS = 3
_CLOSE_ENOUGH = 0.005
# A figure moves by these factors until its probe's time has been passed.
_FACTORS = (1.2, 2, 4, 16)


@dataclass(frozen=True)
class Fit:
    """A core, its clock, and the probes on which each fitted figure rests."""

    core: Core
    clock_hz: int
    decided_by: dict[str, list[Probe]]
    undecided: list[str]  # no value gave their probe's time, so they are as they were


def probes_to_fit(core: Core) -> list[Probe]:
    """Every run whose time `fit` needs."""
    chosen = [probe for _, probes in choices(core).values() for probe in probes]
    return list(dict.fromkeys([CLOCK_PROBE, *chosen, *deciding_probes(core).values()]))


def fit_clock(core: Core, seconds: float, predict: Predict) -> int:
    """The clock at which CLOCK_PROBE takes this long."""
    return round(predict(CLOCK_PROBE, core, 10**9) / seconds * 1e9)


def fit(start: Core, seconds: Mapping[Probe, float], predict: Predict) -> Fit:
    """Fit one figure after another, each to its own probe."""
    core, clock_hz = start, fit_clock(start, seconds[CLOCK_PROBE], predict)

    def error(probe: Probe, name: str, value: float) -> float:
        return math.log(predict(probe, core.changed(**{name: value}), clock_hz) / seconds[probe])

    undecided: list[str] = []
    for _ in range(_MOST_ROUNDS):
        before, undecided = core, []
        for name, (values, probes) in choices(start).items():
            # Only the ratio between two probes says where a cache ends, whatever a miss costs.
            errors = {value: [error(probe, name, value) for probe in probes] for value in values}
            misfit = {value: abs(each[0] - sum(each[1:])) for value, each in errors.items()}
            core = core.changed(**{name: min(values, key=misfit.__getitem__)})
        for name, probe in deciding_probes(start).items():
            found = _solve(cache(partial(error, probe, name)), core.figures[name], COUNTS.get(name))
            undecided += [name] if found is None else []
            core = core.changed(**{name: start.figures[name] if found is None else found})
        if core == before:
            break
    decided_by = {name: probes for name, (_, probes) in choices(start).items()}
    decided_by |= {name: [probe] for name, probe in deciding_probes(start).items() if name not in undecided}
    return Fit(core, clock_hz, decided_by, undecided)


def _solve(error: Callable[[float], float], value: float, most: int | None) -> float | None:
    """The value near this one at which the error is least, if it can be brought to zero. `most` marks a count."""
    from scipy.optimize import brentq

    def allowed(value: float) -> float:
        return min(max(round(value), 1), most) if most else float(f"{value:.4g}")

    if abs(error(value)) < _CLOSE_ENOUGH:
        return value
    for other in (allowed(value * factor**sign) for factor in _FACTORS for sign in (1, -1)):
        if error(other) * error(value) <= 0:
            tolerance = 0.5 if most else _CLOSE_ENOUGH * min(value, other)
            root = brentq(lambda each: error(allowed(each)), value, other, xtol=tolerance)
            return min(
                (allowed(root - 0.5), allowed(root + 0.5)) if most else [allowed(root)], key=lambda v: abs(error(v))
            )
    return None
