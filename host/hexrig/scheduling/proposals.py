"""Which schedules are worth measuring: a few that suit the pipeline, and then small changes to the best."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from msgspec.structs import replace

from hexrig.batches.job import Sizes
from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.algorithm import Algorithm, Buffer
from hexrig_toolchain.scheduling.choices import Choices
from hexrig_toolchain.scheduling.drafts import MOST_CHANNELS, Draft, Image, draft, fingerprint
from hexrig_toolchain.scheduling.writing import write_generator

_SMALLEST_IMAGE = 16  # values along a row; a smaller buffer holds coefficients
_DEARER = 1.25  # than the best by the guessed cost, beyond which another set of stored Funcs is not measured
_THREADS = 4
_TALLEST_TILE = 16
_STRIPS_OF_COLUMNS = (32, 64)  # rows; in fewer, starting a column costs much, and more do not fit L2
_LONG_PASS = 150  # guessed instructions for one row of a tile; several such rows compile slowly and spill


class Proposer:
    """Proposes choices for one algorithm at given sizes. No two of them give the same code."""

    def __init__(self, algorithm: Algorithm, sizes: Sizes, written_for: str) -> None:
        self._algorithm, self._sizes = algorithm, sizes
        self._seen: set[str] = set()
        self._drafts: dict[str, Draft | UsageError] = {}
        images = {name: sides for name, sides in sizes.items() if _is_image(algorithm, algorithm.buffers[name], sides)}
        channels = {name: _channels(algorithm, algorithm.buffers[name], sides) for name, sides in images.items()}
        self.base = Choices(
            fingerprint(algorithm),
            "host" if written_for == "host" else "target",
            origin={name: tuple(start for start, _ in sides) for name, sides in images.items()},
            extents={name: extents for name, extents in channels.items() if any(extents)},
        )

    def draft(self, choices: Choices) -> Draft:
        """The scheduled pipeline for these choices. Where they cannot be followed, the error says why."""
        if (key := repr(choices)) not in self._drafts:
            try:
                self._drafts[key] = draft(self._algorithm, choices)
            except UsageError as error:
                self._drafts[key] = error
        if isinstance(found := self._drafts[key], UsageError):
            raise found
        return found

    def first(self) -> Iterator[Choices]:
        """The first choices to measure: tiles of the shapes that suit the cheapest arrangement."""
        start = self._arranged()
        start = replace(start, strip=self._even_strip(start.strip, start))
        usual = self.draft(start)
        is_long, is_one_pass = any(each.cost > _LONG_PASS for each in usual.passes), len(usual.passes) == 1
        heights = (1, 2) if is_long else (8, 4) if is_one_pass and usual.passes[0].halo else (2, 4)
        proposed = [replace(start, rows=rows) for rows in heights]
        # Down a column, earlier rows stay in registers, if a tile's height divides their count.
        fused = replace(start, order="columns", stored=())
        is_worth_trying = usual.passes and self._cost(fused) <= min(_LONG_PASS, _DEARER * usual.cost)
        if is_worth_trying and (halo := self.draft(fused).passes[-1].halo):
            fused = replace(fused, rows=halo if halo <= 4 else 2 - halo % 2)
            proposed += [replace(fused, strip=self._even_strip(rows, fused)) for rows in _STRIPS_OF_COLUMNS]
        return self._new([*proposed, replace(proposed[0], vtcm=True)])

    def plainer(self) -> Iterator[Choices]:
        """Choices that demand less of the arguments or of the compiler, for when nothing has passed."""
        start = replace(self._arranged(), rows=1)
        everything = replace(start, stored=tuple(self.draft(start).storable), sliding=False, strip=32)
        proposed = [replace(start, step=step) for step in (2, 4, 8, 16)]
        proposed += [replace(start, aligned=False), replace(start, phases="none"), everything]
        return self._new([*proposed, replace(everything, aligned=False, phases="none", regroup=False, prefetch="none")])

    def near(self, best: Choices) -> Iterator[Choices]:
        """The choices that differ from the best in one thing, with what tends to gain most first."""
        usual = self.draft(best)
        others = sorted((_flipped(best, name) for name in usual.storable), key=self._cost)
        others = [each for each in others if self._cost(each) <= _DEARER * usual.cost]
        has_buffers, can_carry = len(usual.passes) > len(usual.images), any(each.loaded for each in usual.passes)
        heights = [best.rows * 2, *[best.rows * 3 // 2] * (best.order == "rows" and best.rows > 2), best.rows // 2]
        wider = replace(best, vectors=2, rows=max(1, best.rows // 2)) if best.vectors == 1 else replace(best, vectors=1)
        proposed = [
            *[replace(best, rows=rows) for rows in heights if 1 <= rows <= _TALLEST_TILE],
            *others[:2],
            *[replace(best, strip=self._even_strip(rows, best)) for rows in (best.strip * 2, max(1, best.strip // 2))],
            replace(best, vtcm=not best.vtcm),
            replace(best, prefetch="strips" if best.prefetch == "tiles" else "tiles"),
            replace(best, sliding=not best.sliding, strip=min(best.strip, 16)) if has_buffers else best,
            replace(best, carry=not best.carry) if can_carry and best.order == "rows" else best,
            wider,
            replace(best, step=1),
            replace(best, regroup=not best.regroup),
            *others[2:],
        ]
        return self._new(proposed)

    @cache  # noqa: B019 - there is one proposer for a search
    def _arranged(self) -> Choices:
        """Store all that is read more than once, and then inline whatever lowers the guessed cost, one by one."""
        errors = []
        for changes in ({}, {"aligned": False}, {"phases": "none"}, {"aligned": False, "phases": "none"}):
            try:
                best = replace(self.base, **changes)
                best = replace(best, stored=tuple(draft(self._algorithm, best, store_all=True).storable))
                if any(self._height(image) % image.period[1] for image in self.draft(best).images):
                    best = replace(best, phases="across")
                break
            except UsageError as error:
                errors.append(error)
        else:
            raise errors[0]
        names = best.stored
        for name in [*names, *names]:
            best = min(best, _flipped(best, name), key=self._cost)
        return min(best, replace(best, stored=()), key=self._cost)

    def _even_strip(self, rows: int, choices: Choices) -> int:
        """The height near `rows` that gives each thread as many strips."""
        images = self.draft(choices).images
        if not (height := images and self._height(images[-1])):
            return rows
        tile, strips = choices.rows * images[-1].period[1], _THREADS * max(1, round(height / rows / _THREADS))
        return tile * math.ceil(height / strips / tile)

    def _height(self, image: Image) -> int:
        """The rows of an image that is an output, or 0 for any other."""
        buffers, free = self._algorithm.outputs.get(image.func.name), image.layout.free
        start, end = self._sizes[buffers[0].name][free[1]] if buffers and len(free) > 1 else (0, 0)
        return end - start

    def _cost(self, choices: Choices) -> float:
        with suppress(UsageError):
            return self.draft(choices).cost
        return math.inf

    def _new(self, proposed: list[Choices]) -> Iterator[Choices]:
        for choices in proposed:
            with suppress(UsageError):
                if (source := write_generator(self.draft(choices))) not in self._seen:
                    self._seen.add(source)
                    yield choices


def _flipped(choices: Choices, name: str) -> Choices:
    return replace(choices, stored=tuple(sorted({*choices.stored} ^ {name})))


def _is_image(algorithm: Algorithm, buffer: Buffer, sides: list[tuple[int, int]]) -> bool:
    """HVX cannot load floats or 64-bit integers, but an output of those is still computed in strips."""
    is_input = buffer.name in algorithm.inputs
    is_loadable = buffer.type.is_integer and 8 <= buffer.type.bits <= 32
    return max((end - start for start, end in sides), default=0) >= _SMALLEST_IMAGE and (is_loadable or not is_input)


def _channels(algorithm: Algorithm, buffer: Buffer, sides: list[tuple[int, int]]) -> tuple[int | None, ...]:
    """The extents to fix: those of interleaved channels, and of an output's planes that are computed differently."""
    values = [value for func in algorithm.funcs.values() for value in func.expressions]
    operands = [arg for each in ir.walk(*values) if each.op in ("mux", *ir.COMPARISONS) for arg in each.args]
    places = [arg for func in algorithm.funcs.values() for update in func.updates for arg in update.args[2:]]
    is_chosen = any(arg.op == "var" and arg.value not in "xy" for arg in operands) or any(
        arg.op != "var" for arg in places
    )
    tells_apart = is_chosen and buffer.name not in algorithm.inputs

    def is_fixed(dimension: int) -> bool:
        is_inner = dimension == 0 or buffer.constraints.get(ir.field(buffer.name, "stride", dimension)) is ir.const(1)
        return is_inner or (tells_apart and len(sides) > 2)

    extents = [end - start for start, end in sides]
    return tuple(
        extent if extent <= MOST_CHANNELS and is_fixed(index) else None for index, extent in enumerate(extents)
    )
