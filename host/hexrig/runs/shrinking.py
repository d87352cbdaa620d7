"""Makes a failing case of a sweep as small and as plain as it can be while it still fails."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace

from hexrig.runs.shapes import Shape, Shapes

# A fault of a tail comes back at every size with the same remainder.
_PERIODS = (2, 3, 4, 5, 6, 7, 8, 16, 32, 48, 64, 128, 256)


def shrink(shape: Shape, shapes: Shapes, fails: Callable[[Shape], bool]) -> Shape:
    """`fails` is asked about some cases again, so it should remember its answers."""
    while True:
        smaller = shape
        while plainer := next(filter(fails, _plainer(smaller, shapes)), None):
            smaller = plainer
        # The last axes first, since fewer rows make every later run cheaper.
        for axis in reversed(range(len(shape.extents))):
            smaller = _shortest(smaller, axis, shapes, fails)
        if smaller == shape:
            return shape
        shape = smaller


def _plainer(shape: Shape, shapes: Shapes) -> Iterator[Shape]:
    """The case with one stride or origin taken away, or else made less."""
    if shape.cropped:
        yield replace(shape, cropped=False)
    for gap in shape.gaps:
        yield replace(shape, gaps=tuple(other for other in shape.gaps if other != gap))
    for gap in shape.gaps:
        for less in (replace(gap, cells=1, multiple=1), replace(gap, cells=1)):
            if less != gap:
                yield replace(shape, gaps=tuple(less if other == gap else other for other in shape.gaps))
    for axis, shift in enumerate(shape.shifts):
        step = shapes.shift_step(axis)
        for nearer in (0, step, -step, 2 * step, shift // (2 * step or 1) * step):
            if abs(nearer) < abs(shift) and (nearer >= 0 or not shape.cropped):
                yield replace(shape, shifts=(*shape.shifts[:axis], nearer, *shape.shifts[axis + 1 :]))


def _shortest(shape: Shape, axis: int, shapes: Shapes, fails: Callable[[Shape], bool]) -> Shape:
    """Failures come and go as a side grows, so likely extents are tried first, and only then is the rest bisected."""
    extent, least = shape.extents[axis], shapes.fitted(axis, 1)
    likely = {*shapes.extents(axis), *(least + (extent - least) % period for period in _PERIODS)}
    passing = least - 1
    for shorter in sorted(each for each in likely if least <= each < extent):
        if fails(shape.with_extent(axis, shorter)):
            extent = shorter
            break
        passing = shorter

    def fitted(shorter: int) -> Shape:
        return shape.with_extent(axis, min(shapes.fitted(axis, shorter), extent))

    between = range(passing + 1, extent)
    first = bisect_left(between, True, key=lambda shorter: fails(fitted(shorter)))
    return fitted(between[first]) if first < len(between) else shape.with_extent(axis, extent)
