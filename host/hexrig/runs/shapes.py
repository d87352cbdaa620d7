"""The cases of a sweep: awkward sizes, strides and origins, and the arguments that stand for each."""

import math
import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hexrig.binding.axes import find_axes
from hexrig.binding.bind import Bound
from hexrig.binding.frames import FILE_KEYS
from hexrig.binding.given import entries
from hexrig.binding.queries import REFUSALS, Regions, with_side
from hexrig.binding.references import members_of
from hexrig.binding.strides import row_dimension
from hexrig.loading.cases import Case
from hexrig.model.extents import RandomSpec, parse_random, spell_numbers
from hexrig.model.layouts import VECTOR_BYTES, Region, origin_of, round_up, spell

# Either side of whole vectors for the first axis, and of strips for the others.
WIDTHS = (1, 2, 3, 7, 16, 17, 31, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 385)
HEIGHTS = (1, 2, 3, 5, 8, 9, 17, 33, 65)
_ORIGINS = ((1, 1), (-3, -5), (0, 3), (VECTOR_BYTES, 16), (1001, -517))
_CROPS = ((5, 3), (VECTOR_BYTES, 16))
_MIXED_CASES = 6


@dataclass(frozen=True)
class Gap:
    """Lengthens a buffer's rows by some cells, and then to a multiple."""

    buffer: str
    cells: int
    multiple: int = 1


@dataclass(frozen=True)
class Shape:
    """One case, with an extent and a shift of the origin for each axis."""

    extents: tuple[int, ...]
    shifts: tuple[int, ...]
    gaps: tuple[Gap, ...] = ()
    cropped: bool = False  # only the outputs are shifted, into inputs that are larger

    def with_extent(self, axis: int, extent: int) -> "Shape":
        """The same case at another size."""
        return replace(self, extents=(*self.extents[:axis], extent, *self.extents[axis + 1 :]))


class Shapes:
    """The cases round one call that the pipeline accepts."""

    def __init__(self, case: Case, bound: Bound) -> None:
        self._bound, self._queries = bound, bound.queries
        queries, self._has_reference = bound.queries, case.workload.reference is not None
        self._regions = {name: bound.regions[name] for name in (*queries.inputs, *queries.outputs)}
        # A stack of inputs cannot be drawn at random, so it keeps its size.
        self.axes = [] if case.workload.stacked else find_axes(queries, self._regions, needs_input=self._has_reference)
        self.base = Shape(tuple(len(self._side(*axis.side)) for axis in self.axes), (0,) * len(self.axes))
        given = entries(case, bound.call.signature)
        varied = {name for axis in self.axes for name, _ in axis.scales}
        self.has_given_data = any(given[name].value is not None for name in self._regions)
        self._drawn = {
            name: self._random(name, given[name].value)
            for name in queries.inputs
            if self._regions[name] and (name in varied or given[name].value is None or _spec(given[name].value))
        }
        files = [name for name in self._drawn if given[name].raw_file]
        self.outdated = {word for word in case.bindings if _is_outdated(word, files, queries.outputs)}
        held = {name for name, entry in given.items() if "stride" in entry.settings and name not in files}
        self._with_rows = [
            name for name in queries.buffers if queries.buffers[name].dimensions > 1 and name not in held
        ]
        self._can_shift = not any("origin" in entry.settings for entry in given.values())

    def _side(self, name: str, dimension: int) -> range:
        return self._regions[name][dimension]

    def _random(self, name: str, value: Any) -> RandomSpec:
        """Data that was given is replaced by random values of the same range, which may matter to the pipeline."""
        if value is None or _spec(value):
            return _spec(value) or RandomSpec()
        array = self._bound.call.values[name]
        finite = array[np.isfinite(array)].astype(float) if array.dtype.kind not in "biu" else array
        kind = int if array.dtype.kind in "biu" else float
        return RandomSpec(limits=(kind(finite.min()), kind(finite.max())) if finite.size else None)

    def fixed_sides(self) -> list[str]:
        """The sides of the outputs that no case changes, in words."""
        varied = {side for axis in self.axes for side in axis.scales}
        return [
            f"dimension {dimension} of '{name}'"
            for name in self._queries.outputs
            for dimension in range(len(self._regions[name]))
            if (name, dimension) not in varied
        ]

    def fitted(self, axis: int, extent: int) -> int:
        """The nearest extent from this one up that the schedule computes, as far as a bounds query can tell."""
        name, dimension = self.axes[axis].side
        if name in self._queries.outputs:
            asked = self._regions | {name: with_side(self._regions[name], dimension, extent)}
            with suppress(*REFUSALS):
                return len(self._queries.covering(asked)[name].region[dimension])
        return extent

    def extents(self, axis: int) -> list[int]:
        """The awkward extents of one axis. They start at the least that the schedule takes, but for the one before."""
        least = self.fitted(axis, 1)
        near = (least - 1, least, least + 1, 2 * least - 1, 2 * least, 2 * least + 1, 3 * least)
        return sorted({*near, *(extent for extent in (HEIGHTS if axis else WIDTHS) if extent >= least)} - {0})

    def awkward(self, usual: Shape, *, strides: bool, origins: bool) -> list[Shape]:
        """One thing at a time is changed from `usual`, and then several at once."""
        extents = [self.extents(axis) for axis in range(len(self.axes))]
        gaps = list(self._gaps()) if strides else []
        shifted = list(self._shifted(usual)) if origins and self._can_shift else []
        found = [usual.with_extent(axis, extent) for axis, each in enumerate(extents) for extent in each]
        found.append(replace(usual, extents=tuple(self.fitted(axis, 1) for axis in range(len(self.axes)))))
        found += [*(replace(usual, gaps=each) for each in gaps), *shifted]
        choose = random.Random(0).choice
        for _ in range(_MIXED_CASES):
            sizes = tuple(self.fitted(axis, choose(each)) for axis, each in enumerate(extents))
            found.append(replace(choose([usual, *shifted]), extents=sizes, gaps=choose([(), *gaps])))
        return list(dict.fromkeys(found))

    def _gaps(self) -> Iterator[tuple[Gap, ...]]:
        names, inputs = self._with_rows, self._queries.inputs
        yield tuple(Gap(name, 1) for name in names if name in inputs)
        yield tuple(Gap(name, 1) for name in names if name not in inputs)
        yield tuple(Gap(name, 3 + 2 * index) for index, name in enumerate(names))
        yield tuple(Gap(name, 1 + VECTOR_BYTES * index, VECTOR_BYTES) for index, name in enumerate(names))
        yield tuple(Gap(name, 1, 1024) for name in names)

    def _shifted(self, usual: Shape) -> Iterator[Shape]:
        for (first, others), cropped in (*((pair, False) for pair in _ORIGINS), *((pair, True) for pair in _CROPS)):
            shifts = [(others if index else first) * self.shift_step(index) for index in range(len(self.axes))]
            yield replace(usual, shifts=tuple(shifts), cropped=cropped and any(shifts))

    def shift_step(self, axis: int) -> int:
        """What an axis is shifted by multiples of. A reference needs whole cells in each array, and a kernel stays."""
        side, scales = self.axes[axis].side, self.axes[axis].scales
        if side[0] not in self._queries.outputs:
            return 0
        return math.lcm(*(scale.denominator for scale in scales.values())) if self._has_reference else 1

    def regions(self, shape: Shape) -> Regions:
        """Where each buffer lies in this case."""

        def side(name: str, dimension: int) -> range:
            start, stop = self._side(name, dimension).start, self._side(name, dimension).stop
            for axis, extent, base, shift in zip(
                self.axes, shape.extents, self.base.extents, shape.shifts, strict=True
            ):
                scale, around = axis.scales.get((name, dimension), 0), shape.cropped and name in self._queries.inputs
                start += 0 if around else math.floor(shift * scale)
                stop += math.ceil((extent - base + shift * (1 + around)) * scale)
            return range(start, max(stop, start + 1))

        return {name: tuple(side(name, index) for index in range(len(own))) for name, own in self._regions.items()}

    def arguments(self, shape: Shape) -> dict[str, str]:
        """The case as `hexrig run` takes it."""
        regions, outputs = self.regions(shape), self._queries.outputs
        placed = any(any(origin_of(region)) for region in regions.values())
        words: dict[str, str] = {}
        for name, region in regions.items():
            word = name.partition(".")[0] if name in outputs else name
            if name in self._drawn:
                words[word] = str(replace(self._drawn[name], extents=spell(region)))
            elif region and name in outputs:
                words[word] = spell(region)
            if region and placed and (name in outputs or any(origin_of(region))):
                words[f"{word}.origin"] = spell_numbers(origin_of(region))
        for gap in shape.gaps:
            row = self._row(gap.buffer, regions[self._queries.leader[gap.buffer]])
            words[f"{gap.buffer}.stride"] = str(round_up(row + gap.cells, gap.multiple))
        return words

    def _row(self, name: str, region: Region) -> int:
        """The cells that a row takes, with any channels that the pipeline interleaves."""
        strides, row = self._bound.call.layouts[name].strides, row_dimension(self._queries.buffers[name], region)
        inner = [index for index, stride in enumerate(strides) if (stride, index) < (strides[row], row)]
        return math.prod(len(region[index]) for index in inner) * min(strides)


def _spec(value: Any) -> RandomSpec | None:
    return parse_random(value) if isinstance(value, str) else None


def _is_outdated(word: str, files: Sequence[str], outputs: Sequence[str]) -> bool:
    """Whether it is a setting of a raw file that random data replaces, or an output's extents."""
    name, _, key = word.rpartition(".")
    if members_of(name, files):
        return key in ("stride", *FILE_KEYS)
    return key == "extents" and bool(members_of(name, outputs))
