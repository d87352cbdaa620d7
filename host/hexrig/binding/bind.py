"""Gives every argument of a built pipeline its value."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hexrig.binding import inputs, references, sizes
from hexrig.binding.inputs import Random
from hexrig.devices.runner import Runner
from hexrig.loading.cases import Case
from hexrig.model.layouts import Layout, Region, crop, dense_strides, extend, region_of, shape_of, spell
from hexrig.model.workload import Array
from hexrig.protocol.job_file import Call
from hexrig.protocol.signature import Argument, Kind
from hexrig_toolchain.errors import UsageError, suggest

# Halide indexes a buffer with 32 bits, and the DSP's whole address space has 32.
MAX_BUFFER_BYTES = 2**31 - 1
MAX_DSP_BYTES = 2**31 - (64 << 20)


@dataclass(frozen=True)
class Bound:
    call: Call
    wanted: Mapping[str, Region]  # the part of each output that was asked for
    notes: list[str]
    padded: Sequence[Region] = ()  # the regions of the inputs that were padded
    referenced: Mapping[str, Array] | None = None  # what the reference returned, where sizing has called it already

    def cropped(self, outputs: Mapping[str, Array]) -> dict[str, Array]:
        """The part of each output that was asked for, from arrays that cover their whole layouts."""
        return {name: crop(array, self.call.layouts[name].region, self.wanted[name]) for name, array in outputs.items()}


def bind(case: Case, runner: Runner, *, pad: bool = False) -> Bound:
    signature = runner.signature
    given = _given(case, signature)
    notes: list[str] = []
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

    settled = _settle(runner, scalars, regions, from_origin=case.workload.reference is not None)
    _check_size(settled.layouts, runner)
    referenced = None
    open_outputs = settled.layouts.keys() - data.keys() - regions.keys()
    all_sized = all(name in regions or not settled.layouts[name].region for name in data)
    if case.workload.reference and open_outputs and all_sized and not case.workload.stacked:
        arrays = {
            argument.name: _array(argument, data[argument.name], regions.get(argument.name, ()))
            for argument in signature
            if argument.kind == Kind.INPUT
        }
        data.update(arrays)
        # A reference may only work on padded inputs. If it is at fault, it fails again when it gets them.
        with suppress(UsageError):
            referenced = references.call_reference(case, signature, scalars | arrays)
            settled = _sized_by_reference(settled, referenced, runner, scalars, regions)
    layouts = _stacked(settled.layouts, case, data, signature)
    _check_size(layouts, runner)
    values = dict(scalars)
    for argument in signature:
        if argument.kind == Kind.INPUT:
            layout = layouts[argument.name]
            region = settled.regions.get(argument.name, layout.region)
            values[argument.name] = extend(_array(argument, data.pop(argument.name), region), region, layout.region)
            if region != layout.region:
                notes.append(
                    f"'{argument.name}' was padded from {spell(region)} to {spell(layout.region)} with its edge values."
                )
    wanted = {argument.name: settled.regions[argument.name] for argument in signature if argument.kind == Kind.OUTPUT}
    notes += [
        f"The schedule needs '{name}' to be {spell(layouts[name].region)}, so more than {spell(region)} was computed."
        for name, region in wanted.items()
        if region != layouts[name].region
    ]
    padded = [layouts[name].region for name in sorted(_padded(settled) - wanted.keys())]
    return Bound(Call(signature, layouts, values), wanted, notes, padded, None if padded else referenced)


def _array(argument: Argument, item: Array | Random, region: Region) -> Array:
    return item.draw(argument, shape_of(region)) if isinstance(item, Random) else item


def _padded(settled: sizes.Sizes) -> set[str]:
    return {name for name, region in settled.regions.items() if region != settled.layouts[name].region}


def _sized_by_reference(
    guessed: sizes.Sizes,
    referenced: Mapping[str, Array],
    runner: Runner,
    scalars: Mapping[str, Array],
    given: Mapping[str, Region],
) -> sizes.Sizes:
    """The reference knows best how large a histogram, a transposed or an enlarged image is."""
    ranks = {len(region) for name, region in given.items() if name not in referenced}
    better = {}
    for name, array in referenced.items():
        guess, extents = guessed.regions[name], array.shape[::-1]
        if name not in given and len(extents) == len(guess) and array.size:
            # An image that has only lost some rows is more likely a slip in the reference.
            grows = any(extent > len(side) for side, extent in zip(guess, extents, strict=True))
            if grows or len(guess) not in ranks:
                better[name] = tuple(range(side.start, side.start + n) for side, n in zip(guess, extents, strict=True))
    if all(region == guessed.regions[name] for name, region in better.items()):
        return guessed
    settled = _settle(runner, scalars, {**{name: guessed.regions[name] for name in referenced}, **given, **better})
    # Padding must not stand in for a boundary condition that the reference has and the pipeline lacks.
    return settled if _padded(settled) - referenced.keys() <= _padded(guessed) else guessed


def rebind(bound: Bound, runner: Runner) -> Bound:
    """The same call for another build of the same generator, whose constraints may differ."""
    first, signature = bound.call, runner.signature
    if [(a.name, a.dtype, a.dimensions) for a in signature] != [
        (a.name, a.dtype, a.dimensions) for a in first.signature
    ]:
        raise UsageError("its arguments differ")
    scalars = {name: value for name, value in first.values.items() if name not in first.layouts}
    regions = {name: layout.region for name, layout in first.layouts.items()} | dict(bound.wanted)
    settled = _settle(runner, scalars, regions, movable=False)
    layouts = {name: replace(layout, items=first.layouts[name].items) for name, layout in settled.layouts.items()}
    arrays = {
        name: extend(array, regions[name], layouts[name].region)
        for name, array in first.values.items()
        if name in layouts
    }
    return Bound(Call(signature, layouts, scalars | arrays), bound.wanted, [])


def expected_by_reference(case: Case, bound: Bound) -> dict[str, Array]:
    """What the workload's reference gives for this call, cut to the part that was asked for."""
    call, wanted = bound.call, bound.wanted
    arrays = bound.referenced or references.call_reference(case, call.signature, call.values)
    return {
        name: references.fitted(name, arrays[name], call.layouts[name], wanted[name], bound.padded) for name in wanted
    }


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


def _settle(runner: Runner, scalars: Mapping[str, Array], regions: Mapping[str, Region], **how: bool) -> sizes.Sizes:
    dtypes = {argument.name: argument.dtype for argument in runner.signature}

    def query(asked: Mapping[str, Region]) -> dict[str, Layout]:
        layouts = {name: Layout(region, dense_strides(region), dtypes[name]) for name, region in asked.items()}
        _check_size(layouts, runner)
        return runner.query(Call(runner.signature, layouts, scalars))

    return sizes.settle(runner.signature, regions, query, **how)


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


def _check_size(layouts: Mapping[str, Layout], runner: Runner) -> None:
    for name, layout in layouts.items():
        if max(layout.item_bytes, math.prod(shape_of(layout.region))) > MAX_BUFFER_BYTES:
            raise UsageError(f"'{name}' would be {spell(layout.region)}, but a buffer must be smaller than 2 GiB.")
    total = sum(layout.bytes for layout in layouts.values())
    if runner.target.hvx and total > MAX_DSP_BYTES:
        raise UsageError(
            f"The buffers would take {total >> 20} MiB, but the DSP can address {MAX_DSP_BYTES >> 20} MiB of them."
        )
