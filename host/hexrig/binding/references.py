"""What the outputs should be, by the workload's own reference."""

import inspect
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from hexrig.loading.arguments import convert, for_record
from hexrig.loading.cases import Case
from hexrig.loading.catalog import users_code
from hexrig.model.layouts import Layout, Region, contains, crop, moved, origin_of, region_of, shape_of
from hexrig.model.workload import Array
from hexrig.protocol.signature import Argument, Kind
from hexrig_toolchain import generators
from hexrig_toolchain.errors import UsageError, suggest
from hexrig_toolchain.progress import progress


def takes_origins(case: Case, signature: Sequence[Argument]) -> bool:
    """Whether the reference has a parameter such as `input_origin`."""
    parameters = inspect.signature(case.workload.reference).parameters if case.workload.reference else {}
    return any(_origin_keyword(argument.name) in parameters for argument in signature)


def _origin_keyword(name: str) -> str:
    return f"{name.partition('.')[0]}_origin"


def call_reference(
    case: Case, signature: Sequence[Argument], values: Mapping[str, Array], regions: Mapping[str, Region]
) -> dict[str, Array]:
    """An array for each output, of whatever shape the reference gave it."""
    reference = case.workload.reference
    assert reference is not None
    parameters = inspect.signature(reference).parameters
    origins = {
        key: origin_of(region) for name, region in regions.items() if (key := _origin_keyword(name)) in parameters
    }
    extents = {
        key: tuple(map(len, region))
        for name, region in regions.items()
        if (key := f"{name.partition('.')[0]}_extents") in parameters
    }
    keywords = _keywords(case, origins | extents | _inputs(signature, values), parameters)
    with progress("Computing the reference"), users_code("The reference"):
        returned = reference(**keywords)
    names = [argument.name for argument in signature if argument.kind == Kind.OUTPUT]
    arrays = {name: np.asarray(value) for name, value in _by_name(returned, names).items()}
    for name, array in arrays.items():
        if array.dtype.kind in "OUSc":
            raise UsageError(f"The reference must return real numbers for '{name}', not {array.dtype}.")
    return arrays


def members_of(name: str, names: Collection[str]) -> list[str]:
    """One name may stand for all elements of a Tuple (name.0) or of an array (name_0)."""
    return [name] if name in names else list(filter(re.compile(rf"{re.escape(name)}[._]\d+").fullmatch, names))


def _by_name(returned: Any, names: list[str]) -> dict[str, Any]:
    if returned is None:
        raise UsageError("The reference returned nothing.")
    if not isinstance(returned, Mapping):
        return _paired(names, returned)
    found: dict[str, Any] = {}
    for key, value in returned.items():
        members = members_of(str(key), names)
        found |= {str(key): value} if members in ([], [key]) else _paired(members, value)
    if set(found) != set(names):
        raise UsageError(f"The reference returned {', '.join(found)}, but the outputs are {', '.join(names)}.")
    return {name: found[name] for name in names}


def _paired(names: list[str], returned: Any) -> dict[str, Any]:
    values = list(returned) if isinstance(returned, tuple | list) else [returned]
    if len(values) != len(names):
        raise UsageError(f"The reference returned {len(values)} arrays for {len(names)} outputs: {', '.join(names)}.")
    return dict(zip(names, values, strict=True))


def _inputs(signature: Sequence[Argument], values: Mapping[str, Array]) -> dict[str, Any]:
    inputs: dict[str, Any] = {}
    for argument in signature:
        if argument.kind == Kind.SCALAR:
            inputs[argument.name] = values[argument.name].item()
        elif argument.kind == Kind.INPUT:
            # Read-only, because the run's inputs are used again.
            inputs[argument.name] = values[argument.name].view()
            inputs[argument.name].flags.writeable = False
    return inputs


def _keywords(case: Case, inputs: dict[str, Any], parameters: Mapping[str, inspect.Parameter]) -> dict[str, Any]:
    takes_all = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())
    named = {name: parameter for name, parameter in parameters.items() if parameter.kind != parameter.VAR_KEYWORD}
    available = inputs | {
        name: [inputs[member] for member in members]
        for name in named.keys() - inputs.keys()
        if (members := members_of(name, inputs))
    }
    if missing := named.keys() - available.keys():
        main = case.sources.as_written.main
        declared = generators.describe(main, missing).parameters
        defaults = {name: value for name, value in declared.items() if value is not None}
        chosen = {
            name: convert(name, text, type(defaults[name])) if name in defaults else for_record(text)
            for name, text in main.params.items()
        }
        available |= {name: value for name, value in (defaults | chosen).items() if name in missing}
        for name in missing - available.keys():
            if named[name].default is not inspect.Parameter.empty:
                continue
            if name in declared:
                raise UsageError(
                    f"The reference takes '{name}', but a C++ generator hides its default. Set {name}=VALUE."
                )
            advice = suggest(name, [*inputs, *declared])
            raise UsageError(f"The reference takes '{name}', which is no input or parameter. {advice}")
    return {name: value for name, value in available.items() if takes_all or name in named}


def fitted(name: str, expected: Array, layout: Layout, wanted: Region, uncropped: Region | None) -> Array:
    """The reference's array, which must have the shape that was asked for, or start where `uncropped` does."""
    shape = (*layout.shape[: len(layout.shape) - len(wanted)], *shape_of(wanted))
    if expected.shape == shape:
        return expected
    # Random inputs that were sized for a padded output give a result that is padded too.
    if expected.shape == layout.shape:
        return crop(expected, layout.region, wanted)
    if uncropped and expected.ndim == len(shape):
        whole = moved(region_of(expected.shape[::-1][: len(wanted)]), origin_of(uncropped))
        if contains(whole, wanted):
            return crop(expected, whole, wanted)
    raise UsageError(
        f"The reference gave '{name}' the shape {expected.shape}, but it is {shape} (NumPy's order). "
        "Check that both read the same cells, or set the output's extents."
    )
