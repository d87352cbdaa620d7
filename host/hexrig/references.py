"""What the outputs should be, by the workload's own reference."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from hexrig.arguments import convert, for_record
from hexrig.binding import Bound
from hexrig.cases import Case
from hexrig.catalog import users_code
from hexrig.layouts import crop, shape_of
from hexrig.workload import Array
from hexrig_toolchain import generators
from hexrig_toolchain.errors import UsageError, suggest
from hexrig_toolchain.progress import progress


def call_reference(case: Case, bound: Bound) -> dict[str, Array]:
    reference = case.workload.reference
    assert reference is not None
    keywords = _keywords(case, bound, inspect.signature(reference).parameters)
    with progress("Computing the reference"), users_code("The reference"):
        returned = reference(**keywords)
    names = list(bound.wanted)
    if not isinstance(returned, Mapping):
        values: list[Any] = list(returned) if isinstance(returned, tuple | list) else [returned]
        if len(values) != len(names):
            raise UsageError(
                f"The reference returned {len(values)} arrays for {len(names)} outputs: {', '.join(names)}."
            )
        returned = dict(zip(names, values, strict=True))
    if set(returned) != set(names):
        raise UsageError(f"The reference returned {', '.join(returned)}, but the outputs are {', '.join(names)}.")
    return {name: _fitted(name, np.asarray(returned[name]), bound) for name in names}


def _keywords(case: Case, bound: Bound, parameters: Mapping[str, inspect.Parameter]) -> dict[str, Any]:
    available: dict[str, Any] = {}
    for name, value in bound.call.values.items():
        # Read-only, because the run's inputs are used again.
        view = value.view()
        view.flags.writeable = False
        available[name] = view if name in bound.call.layouts else value.item()
    takes_all = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())
    named = {name: parameter for name, parameter in parameters.items() if parameter.kind != parameter.VAR_KEYWORD}
    if missing := named.keys() - available.keys():
        main = case.sources.main
        defaults = {name: value for name, value in generators.describe(main).parameters.items() if value is not None}
        chosen = {
            name: convert(name, text, type(defaults[name])) if name in defaults else for_record(text)
            for name, text in main.params.items()
        }
        available |= {name: value for name, value in (defaults | chosen).items() if name in missing}
    for name, parameter in named.items():
        if name not in available and parameter.default is parameter.empty:
            raise UsageError(
                f"The reference takes '{name}', which is no input or parameter. {suggest(name, available)}"
            )
    return {name: value for name, value in available.items() if takes_all or name in named}


def _fitted(name: str, expected: Array, bound: Bound) -> Array:
    layout, wanted = bound.call.layouts[name], bound.wanted[name]
    shape = (*layout.shape[: len(layout.shape) - len(wanted)], *shape_of(wanted))
    if expected.dtype.kind in "OUS":
        raise UsageError(f"The reference must return numbers for '{name}', not {expected.dtype}.")
    if expected.shape == shape:
        return expected
    if expected.shape == layout.shape:
        return crop(expected, layout.region, wanted)
    # Inputs that were padded for the schedule's sake give a result that is padded too.
    if bound.padded and expected.ndim == len(shape) and all(np.greater_equal(expected.shape, shape)):
        return expected[tuple(map(slice, shape))]
    raise UsageError(f"The reference gave '{name}' the shape {expected.shape}, but it is {shape} (NumPy's order).")
