"""Gives every argument of a built pipeline its value."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from hexrig.binding import advice, inputs, references
from hexrig.binding.choice import natural_sizes
from hexrig.binding.dependence import links
from hexrig.binding.given import Given, entries, read_given
from hexrig.binding.inputs import Random
from hexrig.binding.notes import explained_by, on_sizes
from hexrig.binding.origins import following
from hexrig.binding.queries import REFUSALS, Queries, Regions, RequirementError
from hexrig.binding.sizes import Sizes, Sizing
from hexrig.binding.strides import with_given_strides
from hexrig.devices.runner import Runner
from hexrig.loading.cases import Case
from hexrig.model.layouts import Layout, Region, crop, dense_strides, extend, origin_of, shape_of
from hexrig.model.workload import Array
from hexrig.protocol.job_file import Call
from hexrig.protocol.signature import Argument, Kind
from hexrig_toolchain.errors import UsageError

T = TypeVar("T")
# What a reference that leaves out a stencil's border may lack of a side.
_LARGEST_BORDER = 8


@dataclass(frozen=True)
class Bound:
    """A call that is ready to be made."""

    call: Call
    wanted: Mapping[str, Region]  # the part of each output that was asked for
    notes: list[str]
    queries: Queries
    unpadded: Mapping[str, Region] = field(default_factory=dict)  # where the data of each padded input lies
    referenced: Mapping[str, Array] | None = None  # what the reference returned, where sizing has called it already
    uncropped: Mapping[str, Region] = field(default_factory=dict)  # all that a reference may give of a cropped output
    strides: Mapping[str, Any] = field(default_factory=dict)  # those that were given, and kept

    def cropped(self, outputs: Mapping[str, Array]) -> dict[str, Array]:
        """The part of each output that was asked for, from arrays that cover their whole layouts."""
        return {name: crop(array, self.call.layouts[name].region, self.wanted[name]) for name, array in outputs.items()}

    @property
    def regions(self) -> dict[str, Region]:
        """Where the data of each input lies, and what was asked of each output."""
        return {**{name: layout.region for name, layout in self.call.layouts.items()}, **self.unpadded, **self.wanted}

    @property
    def values_as_given(self) -> dict[str, Array]:
        """The scalars, and the inputs without any padding."""
        values, layouts = self.call.values, self.call.layouts
        return {
            **values,
            **{name: crop(values[name], layouts[name].region, own) for name, own in self.unpadded.items()},
        }


def bind(
    case: Case,
    runner: Runner,
    *,
    pad: bool = False,
    like: Mapping[str, Region] | None = None,
    after: Bound | None = None,
) -> Bound:
    """Load or draw the inputs, and choose the sizes that were not given. Only `pad` lets a given size grow.

    `like` has the `regions` of another build's call. With the same given sizes, the outputs are as large as its are.
    `after` is a call of this build with the same scalars. A refusal is then one of `REFUSALS`, with no advice.
    """
    signature, notes = runner.signature, list[str]()
    given = read_given(case, signature, notes)
    queries = after.queries if after else Queries(runner, given.scalars, case.sources)
    regions, origins = _by_leader(queries, given.regions, "size"), _by_leader(queries, given.origins, "origin")
    if like and all(shape_of(region) == shape_of(like.get(name, ())) for name, region in regions.items()):
        alike = {name: like[name] for name in queries.outputs if name in like}
        regions = alike | regions
        origins = origins and {name: origin_of(region) for name, region in alike.items()} | origins
    queries.check_bytes(
        {name: Layout(region, dense_strides(region), queries.buffers[name].dtype) for name, region in regions.items()}
    )
    strides = {name: stride for name, stride in given.strides.items() if stride}
    with explained_by(notes, given.hints):
        referenced = _early_reference(case, signature, queries, given, regions)
        from_reference = _sized_by_reference(queries, regions, referenced) if referenced else {}
        whole = {name: region for name, region in from_reference.items() if name not in origins}
        sizing = Sizing(queries, regions | whole, pad, case.workload.reference is not None, origins, strides)
        sizes = sizing.settle() if after else _settled(sizing, whole)
        layouts, strides = _with_views(queries, sizes.layouts, strides, given, notes)
        uncropped = {}
        if case.workload.reference and origins.keys() & queries.outputs:
            known = {name: region for name, region in regions.items() if name in queries.inputs} | from_reference
            uncropped = following(queries, known, origins)
    layouts = _stacked(layouts, case, given.data, signature)
    queries.check_bytes(layouts)
    values = dict(given.scalars)
    for name in queries.inputs:
        region = sizes.regions[name]
        values[name] = extend(_array(queries.buffers[name], given.data.pop(name), region), region, layouts[name].region)
    wanted = {name: region for name, region in sizes.regions.items() if name not in queries.inputs}
    unpadded = {name: sizes.regions[name] for name in sizes.padded if name in queries.inputs}
    notes += on_sizes(queries, sizes, regions, origins)
    return Bound(Call(signature, layouts, values), wanted, notes, queries, unpadded, referenced, uncropped, strides)


def rebind(bound: Bound, runner: Runner) -> Bound:
    """The same call for another build of the same generator, with only the padding that this build needs."""
    first, signature = bound.call, runner.signature
    if [(a.name, a.dtype, a.dimensions) for a in signature] != [
        (a.name, a.dtype, a.dimensions) for a in first.signature
    ]:
        raise UsageError("its arguments differ")
    values = bound.values_as_given
    queries = Queries(runner, {name: value for name, value in values.items() if name not in first.layouts})
    queries.heeds_requirements = False  # the first build has met them, or will fail on them
    regions = _by_leader(queries, bound.regions, "size")
    sizing = Sizing(queries, regions, pad=True, origins={name: origin_of(region) for name, region in regions.items()})
    try:
        sizes = replace(sizing, strides=bound.strides).settle()
    except REFUSALS:
        sizes = sizing.settle()  # this build may pad its rows beyond a given stride
    layouts = {name: replace(layout, items=first.layouts[name].items) for name, layout in sizes.layouts.items()}
    values |= {name: extend(values[name], regions[name], layouts[name].region) for name in queries.inputs}
    return Bound(Call(signature, layouts, values), bound.wanted, [], queries)


def expected_by_reference(case: Case, bound: Bound) -> dict[str, Array]:
    """What the workload's reference gives for the arrays as they were given."""
    call, leader = bound.call, bound.queries.leader
    arrays = bound.referenced or references.call_reference(case, call.signature, bound.values_as_given, bound.regions)
    return {
        name: references.fitted(name, arrays[name], call.layouts[name], wanted, bound.uncropped.get(leader[name]))
        for name, wanted in bound.wanted.items()
    }


def with_scalars_of(standard: Case, bound: Bound) -> Bound:
    """The same buffers with another case's scalars, since a searched parameter may reach the pipeline as one."""
    call = bound.call
    given = entries(standard, call.signature)
    scalars = {
        argument.name: inputs.scalar_or_default(argument, given[argument.name].value)
        for argument in call.signature
        if argument.kind == Kind.SCALAR
    }
    return replace(bound, call=replace(call, values={**call.values, **scalars}))


def _settled(sizing: Sizing, from_reference: Regions) -> Sizes:
    try:
        return sizing.settle()
    except REFUSALS as error:
        if isinstance(error, RequirementError) and (sizes := advice.with_other_outputs(sizing, error)):
            return sizes
        if refusal := advice.refusal(sizing, error, from_reference):
            raise refusal from None
    # No sizes meet the requirement on zeros. The run on the real data will say whether it holds there.
    sizing.queries.heeds_requirements = False
    return _settled(sizing, from_reference)


def _with_views(
    queries: Queries, layouts: dict[str, Layout], strides: dict[str, Any], given: Given, notes: list[str]
) -> tuple[dict[str, Layout], dict[str, Any]]:
    """A view that is not a crop keeps its strides where the pipeline takes them, and is otherwise copied."""
    for name, own in given.preferred.items():
        try:
            layouts, strides = with_given_strides(queries, layouts, strides | {name: own}), strides | {name: own}
        except UsageError:
            notes.append(f"'{name}' is a view whose strides cannot be passed, so the pipeline got a copy.")
    return layouts, strides


def _by_leader(queries: Queries, values: Mapping[str, T], what: str) -> dict[str, T]:
    """The values, with that of a Tuple under its first element alone."""
    found: dict[str, T] = {}
    for name, value in values.items():
        if found.setdefault(leader := queries.leader[name], value) != value:
            raise UsageError(f"'{name}' and '{leader}' are parts of one Tuple, so they must have one {what}.")
    return found


def _early_reference(
    case: Case, signature: list[Argument], queries: Queries, given: Given, regions: Regions
) -> dict[str, Array] | None:
    """What the reference returns, where it can be called before the sizes of the outputs are known."""
    workload = case.workload
    if not workload.reference or workload.stacked or references.takes_origins(case, signature):
        return None
    if regions.keys() >= {*queries.outputs} or any(
        name not in regions and queries.buffers[name].dimensions for name in queries.inputs
    ):
        return None
    arrays = {name: _array(queries.buffers[name], item, regions.get(name, ())) for name, item in given.data.items()}
    given.data.update(arrays)
    # A reference that is at fault fails again when the check calls it.
    with suppress(UsageError):
        return references.call_reference(case, signature, given.scalars | arrays, {})
    return None


def _array(argument: Argument, item: Array | Random, region: Region) -> Array:
    return item.draw(argument, shape_of(region)) if isinstance(item, Random) else item


def _sized_by_reference(queries: Queries, given: Regions, referenced: Mapping[str, Array]) -> Regions:
    """The open outputs that take the size of the reference's array, which knows best how large a result is."""
    natural = natural_sizes(queries, given)
    ranks = {len(given[name]) for name in queries.inputs if name in given}
    sizes = {}
    for name in queries.outputs:
        array, guess = referenced.get(name), natural[name]
        if name in given or array is None or array.ndim != len(guess) or not array.size:
            continue
        if array.shape == shape_of(guess):
            sizes[name] = guess
        elif len(guess) not in ranks or not _is_a_slip(queries, natural, name, array.shape):
            starts = [queries.buffers[name].estimates.get(index, range(1)).start for index in range(array.ndim)]
            sizes[name] = tuple(range(start, start + n) for start, n in zip(starts, array.shape[::-1], strict=True))
    return sizes


def _is_a_slip(queries: Queries, natural: Regions, name: str, shape: tuple[int, ...]) -> bool:
    """Whether a reference's image has only lost some rows, which the check will report.

    Behind a boundary condition the bounds do not show a scale, so there a much smaller image is a scaled one.
    """
    lost = np.subtract(shape_of(natural[name]), shape)[::-1]
    if (lost < 0).any():
        return False
    tied = {link.dimension for link in links(queries, natural) if link.output == name and link.scale}
    return bool(lost.max() <= _LARGEST_BORDER or any(lost[side] for side in tied))


def _stacked(
    layouts: dict[str, Layout], case: Case, data: Mapping[str, Array | Random], signature: list[Argument]
) -> dict[str, Layout]:
    if not case.workload.stacked:
        return layouts
    lengths = {len(item) if isinstance(item := data.get(name), np.ndarray) else 0 for name in case.workload.stacked}
    if len(lengths) != 1 or 0 in lengths:
        raise UsageError(f"The stacked inputs ({', '.join(case.workload.stacked)}) must be arrays of one length.")
    names = [*case.workload.stacked, *(argument.name for argument in signature if argument.kind == Kind.OUTPUT)]
    return layouts | {name: replace(layouts[name], items=min(lengths)) for name in names}
