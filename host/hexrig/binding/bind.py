"""Gives every argument of a built pipeline its value."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from hexrig.binding import advice, inputs, references
from hexrig.binding.choice import natural_sizes
from hexrig.binding.inputs import Random
from hexrig.binding.queries import REFUSALS, Queries, Regions
from hexrig.binding.sizes import Sizes, Sizing
from hexrig.devices.runner import Runner
from hexrig.loading.cases import Case
from hexrig.model.layouts import Layout, Region, crop, dense_strides, extend, region_of, shape_of, spell, spell_start
from hexrig.model.workload import Array
from hexrig.protocol.job_file import Call
from hexrig.protocol.signature import Argument, Kind
from hexrig_toolchain.errors import UsageError, suggest

_MOST_NAMED = 6  # buffers in a note


@dataclass(frozen=True)
class Bound:
    """A call that is ready to be made."""

    call: Call
    wanted: Mapping[str, Region]  # the part of each output that was asked for
    notes: list[str]
    unpadded: Mapping[str, Region] = field(default_factory=dict)  # where the data of each padded input lies
    referenced: Mapping[str, Array] | None = None  # what the reference returned, where sizing has called it already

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


def bind(case: Case, runner: Runner, *, pad: bool = False, like: Mapping[str, Region] | None = None) -> Bound:
    """Load or draw the inputs, and choose the sizes that were not given. Only `pad` lets a given size grow.

    `like` has the `regions` of another build's call. With the same given sizes, the outputs are as large as its are.
    """
    signature = runner.signature
    notes: list[str] = []
    scalars, data, given = _read_arguments(case, signature, notes)
    queries = Queries(runner, scalars, case.sources)
    given = _by_leader(queries, given)
    if like and all(shape_of(region) == shape_of(like.get(name, ())) for name, region in given.items()):
        given = {name: like[name] for name in queries.outputs if name in like} | given
    queries.check_bytes(
        {name: Layout(region, dense_strides(region), queries.buffers[name].dtype) for name, region in given.items()}
    )

    referenced, from_reference = None, {}
    all_sized = all(name in given or not queries.buffers[name].dimensions for name in data)
    if (
        case.workload.reference
        and all_sized
        and not case.workload.stacked
        and given.keys() < set(queries.leader.values())
    ):
        arrays = {name: _array(queries.buffers[name], item, given.get(name, ())) for name, item in data.items()}
        data.update(arrays)
        # A reference that is at fault fails again when the check calls it.
        with suppress(UsageError):
            referenced = references.call_reference(case, signature, scalars | arrays)
        from_reference = _sized_by_reference(queries, given, referenced or {})

    sizing = Sizing(queries, given | from_reference, pad, for_reference=case.workload.reference is not None)
    try:
        sizes = sizing.settle()
    except REFUSALS as error:
        raise advice.refusal(sizing, error, from_reference) from None
    layouts = _stacked(sizes.layouts, case, data, signature)
    queries.check_bytes(layouts)
    values = dict(scalars)
    for name in queries.inputs:
        region = sizes.regions[name]
        values[name] = extend(_array(queries.buffers[name], data.pop(name), region), region, layouts[name].region)
    wanted = {name: region for name, region in sizes.regions.items() if name not in queries.inputs}
    unpadded = {name: sizes.regions[name] for name in sizes.padded if name in queries.inputs}
    return Bound(Call(signature, layouts, values), wanted, notes + _notes(queries, given, sizes), unpadded, referenced)


def rebind(bound: Bound, runner: Runner) -> Bound:
    """The same call for another build of the same generator, with only the padding that this build needs."""
    first, signature = bound.call, runner.signature
    if [(a.name, a.dtype, a.dimensions) for a in signature] != [
        (a.name, a.dtype, a.dimensions) for a in first.signature
    ]:
        raise UsageError("its arguments differ")
    values = bound.values_as_given
    queries = Queries(runner, {name: value for name, value in values.items() if name not in first.layouts})
    regions = bound.regions
    sizes = Sizing(queries, _by_leader(queries, regions), pad=True, movable=False).settle()
    layouts = {name: replace(layout, items=first.layouts[name].items) for name, layout in sizes.layouts.items()}
    values |= {name: extend(values[name], regions[name], layouts[name].region) for name in queries.inputs}
    return Bound(Call(signature, layouts, values), bound.wanted, [])


def expected_by_reference(case: Case, bound: Bound) -> dict[str, Array]:
    """What the workload's reference gives for the arrays as they were given."""
    call, wanted = bound.call, bound.wanted
    arrays = bound.referenced or references.call_reference(case, call.signature, bound.values_as_given)
    return {name: references.fitted(name, arrays[name], call.layouts[name], wanted[name]) for name in wanted}


def with_scalars_of(standard: Case, bound: Bound) -> Bound:
    """The same buffers with another case's scalars, since a searched parameter may reach the pipeline as one."""
    call = bound.call
    given = _given(standard, list(call.signature))
    scalars = {
        argument.name: _scalar(argument, given.get(argument.name, (None,))[0], [])
        for argument in call.signature
        if argument.kind == Kind.SCALAR
    }
    return replace(bound, call=replace(call, values={**call.values, **scalars}))


def _read_arguments(
    case: Case, signature: list[Argument], notes: list[str]
) -> tuple[dict[str, Array], dict[str, Array | Random], Regions]:
    """The scalars, the data of each input, and the regions of the buffers whose sizes were given."""
    given = _given(case, signature)
    scalars: dict[str, Array] = {}
    data: dict[str, Array | Random] = {}
    regions: dict[str, Region] = {}
    for argument in signature:
        name = argument.name
        value, folder = given.get(name, (None, case.folder))
        if argument.kind == Kind.SCALAR:
            scalars[name] = _scalar(argument, value, notes)
        elif argument.kind == Kind.INPUT:
            stacked = name in case.workload.stacked
            item = data[name] = (
                Random() if value is None else inputs.buffer_value(argument, value, folder, notes, stacked=stacked)
            )
            region = item.region if isinstance(item, Random) else region_of(item.shape[stacked:][::-1])
            regions |= {} if region is None else {name: region}
        elif value is not None:
            regions[name] = inputs.region_for(argument, value)
    _check_replacements(case, regions)
    return scalars, data, regions


def _by_leader(queries: Queries, regions: Regions) -> Regions:
    """The regions, with that of a Tuple under its first element alone."""
    found: Regions = {}
    for name, region in regions.items():
        if found.setdefault(leader := queries.leader[name], region) != region:
            raise UsageError(f"'{name}' and '{leader}' are parts of one Tuple, so they must have one size.")
    return found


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
        # An image that has only lost some rows is more likely a slip in the reference, which the check will report.
        elif len(guess) not in ranks or np.greater(array.shape, shape_of(guess)).any():
            starts = [queries.buffers[name].estimates.get(index, range(1)).start for index in range(array.ndim)]
            sizes[name] = tuple(range(start, start + n) for start, n in zip(starts, array.shape[::-1], strict=True))
    return sizes


def _notes(queries: Queries, given: Regions, sizes: Sizes) -> list[str]:
    """All that hexrig decided about the sizes."""
    regions = {name: sizes.regions[name] for name in (*queries.outputs, *queries.inputs)}
    chosen = [f"'{name}' as {spell(region)}" for name, region in regions.items() if region and name not in given]
    moved = [
        f"the start of '{name}' as {spell_start(region)}"
        for name, region in regions.items()
        if any(side.start for side in region)
    ]
    facts = [*chosen, *moved]
    listed = ", ".join(facts[:_MOST_NAMED]) + (f" and {len(facts) - _MOST_NAMED} more" if facts[_MOST_NAMED:] else "")
    notes = [f"hexrig chose {listed}."] if facts else []
    for name in sizes.padded:
        own, whole = spell(sizes.regions[name]), spell(sizes.layouts[name].region)
        notes.append(
            f"'{name}' was padded from {own} to {whole} with its edge values."
            if name in queries.inputs
            else f"The schedule needs '{name}' to be {whole}, so more than {own} was computed."
        )
    return notes


def _given(case: Case, signature: list[Argument]) -> dict[str, tuple[Any, Path]]:
    """Each value by the name in the signature, with the folder that a relative path in it starts from."""
    names = [argument.name for argument in signature]
    given: dict[str, tuple[Any, Path]] = {}
    for values, folder in (
        (case.workload.inputs, case.folder),
        (case.workload.outputs, case.folder),
        (case.bindings, Path()),
    ):
        for name, value in values.items():
            if not (members := references.members_of(name, names)):
                advice = suggest(name, {*names, *case.parameter_names})
                raise UsageError(f"{case.name} has no parameter, input or output '{name}'. {advice}")
            given |= dict.fromkeys(members, (value, folder))
    return given


def _scalar(argument: Argument, value: Any, notes: list[str]) -> Array:
    if argument.is_handle:
        return np.zeros((), argument.dtype)
    if value is not None:
        return inputs.scalar_value(argument, value)
    chosen = inputs.default_scalar(argument)
    if "estimate" not in argument.scalars and not argument.scalars.get("default"):
        notes.append(f"'{argument.name}' was not given and has no estimate, so it is {chosen}.")
    return chosen


def _check_replacements(case: Case, regions: Mapping[str, Region]) -> None:
    """A workload that fixes its outputs was made for inputs of one size."""
    for name in case.bindings.keys() & regions.keys():
        own = case.workload.inputs.get(name)
        if isinstance(own, np.ndarray) and case.workload.outputs and name not in case.workload.stacked:
            expected = region_of(own.shape[::-1])
            if regions[name] != expected and not case.bindings.keys() & case.workload.outputs.keys():
                raise UsageError(
                    f"With these parameters '{name}' must be {spell(expected)}, not {spell(regions[name])}."
                )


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
