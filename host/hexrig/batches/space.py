"""The candidates of a search, and the order in which to try them."""

import itertools
import math
import random
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from hexrig.loading.arguments import Arguments, as_text
from hexrig.model.workload import Scalar
from hexrig_toolchain.errors import UsageError

MOST_VALUES = 10_000
# A sampler that has settled keeps proposing what was tried. After this many, a random new candidate is taken.
_MOST_REPEATS = 20
_RANGE = re.compile(r"(-?\d+)\.\.(-?\d+)(?::(\d+))?")

Point = tuple[int, ...]  # for each parameter, the position of its value


def split_assignments(assignments: Mapping[str, str]) -> tuple[dict[str, str], dict[str, list[str]]]:
    r"""Split the fixed arguments from those to search: `2,4,6`, `1..8` or `0..64:16`. `\,` is a plain comma."""
    fixed, space = {}, {}
    for name, text in assignments.items():
        words = [word.strip().replace(r"\,", ",") for word in re.split(r"(?<!\\),", text)]
        if len(words) == 1 and not _RANGE.fullmatch(words[0]):
            fixed[name] = words[0]
        else:
            space[name] = [value for word in words if word for value in _expand(name, word)]
    return fixed, space


def _expand(name: str, word: str) -> list[str]:
    if not (match := _RANGE.fullmatch(word)):
        return [word]
    first, last, step = int(match[1]), int(match[2]), int(match[3] or 1)
    if not step or not 0 <= (last - first) // step < MOST_VALUES:
        raise UsageError(f"'{name}={word}' must rise, and hold from 1 to {MOST_VALUES:,} values.")
    return [str(value) for value in range(first, last + 1, step)]


class Space:
    """The values to try for each parameter. A point in it is one index into each parameter's values."""

    def __init__(self, values: Mapping[str, Sequence[Scalar]]) -> None:
        self.values = {name: list(dict.fromkeys(map(as_text, listed))) for name, listed in values.items()}
        for name, listed in self.values.items():
            if not listed or isinstance(values[name], str):
                raise UsageError(f"'{name}' needs a list of values to try.")
        self.size = math.prod(map(len, self.values.values()))

    def arguments(self, point: Point) -> dict[str, str]:
        """The parameter values that a point stands for."""
        return {name: listed[index] for (name, listed), index in zip(self.values.items(), point, strict=True)}

    def point(self, arguments: Arguments) -> Point | None:
        """The point that has these parameter values, or None if the space lacks one of them."""
        try:
            return tuple(listed.index(arguments[name]) for name, listed in self.values.items())
        except (KeyError, ValueError):
            return None

    def points(self) -> Iterator[Point]:
        """Yield every point, with the last parameter changing fastest."""
        return itertools.product(*(range(len(listed)) for listed in self.values.values()))


class Sampler:
    """Proposes candidates that are likely to be good, by Optuna's TPE, and never the same one twice."""

    def __init__(self, space: Space, seed: int) -> None:
        try:
            import optuna
        except ImportError:
            raise UsageError(
                f"There are {space.size:,} candidates, more than the budget. Searching among them needs Optuna: "
                "install hexrig with its `tune` extra, or raise --budget."
            ) from None
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        self._random = random.Random(seed)
        self._space = space
        self._trials: dict[Point, list[optuna.Trial]] = {}
        self._costs: dict[Point, float] = {}
        # Numbers are searched by position, so that 1, 2, 4 ... 128 are evenly spaced neighbours.
        self._distributions: dict[str, optuna.distributions.BaseDistribution] = {
            name: optuna.distributions.IntDistribution(0, len(listed) - 1)
            if len(listed) > 2 and all(re.fullmatch(r"-?[\d.]+", value) for value in listed)
            else optuna.distributions.CategoricalDistribution(range(len(listed)))
            for name, listed in space.values.items()
        }

    def points(self, first: Iterable[Point]) -> Iterator[Point]:
        """Yield the points in `first`, and then proposed ones until the space is used up."""
        for point in first:
            yield self._take(point)
        while len(self._trials) < self._space.size:
            yield self._propose()

    def tell(self, point: Point, cost: float) -> None:
        """Learn what a point cost. Give infinity for a candidate that cannot win."""
        self._costs[point] = cost
        while self._trials[point]:
            self._study.tell(self._trials[point].pop(), cost)

    def _propose(self) -> Point:
        for _ in range(_MOST_REPEATS):
            point, is_new = self._ask()
            if is_new:
                return point
        while point in self._trials:
            point = tuple(self._random.randrange(len(listed)) for listed in self._space.values.values())
        return self._take(point)

    def _take(self, point: Point) -> Point:
        self._study.enqueue_trial(dict(zip(self._space.values, point, strict=True)))
        return self._ask()[0]

    def _ask(self) -> tuple[Point, bool]:
        trial = self._study.ask(self._distributions)
        point = tuple(trial.params[name] for name in self._space.values)
        is_new = point not in self._trials
        self._trials.setdefault(point, []).append(trial)
        if point in self._costs:
            self.tell(point, self._costs[point])
        return point, is_new
