"""Fills in the templates of an export's header, C files, CMake package and README."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from hexrig.model.layouts import dense_strides, region_of
from hexrig.protocol.signature import Argument, Kind


def render(template: str, **values: Any) -> str:
    """The text of a file, from `templates/TEMPLATE.j2`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    filters = (_dimensions, _estimates, _halide_type, _parameter, _parameter_name, _scalar, _summary, _text)
    environment.filters |= {function.__name__.lstrip("_"): function for function in filters}
    environment.filters |= {"cells": math.prod, "identifier": identifier}
    return environment.get_template(f"{template}.j2").render(values)


def identifier(name: str) -> str:
    """The nearest name that C accepts."""
    return re.sub(r"^(?=\d)|\W", "_", name, flags=re.ASCII)


def _text(text: str) -> str:
    """As a string that both C and the assembler read."""
    escaped = re.sub(rb"[^\w ./-]", lambda match: b"\\%03o" % match[0][0], text.encode(errors="surrogateescape"))
    return f'"{escaped.decode()}"'


def _parameter_name(argument: Argument) -> str:
    """As in the header that Halide writes."""
    return f"_{identifier(argument.name)}" + ("" if argument.kind == Kind.SCALAR else "_buffer")


def _c_type(argument: Argument) -> str:
    if argument.is_handle:
        return "const void *"
    # C has no portable type for a 16-bit float, so an app passes its bits.
    names = {"bool": "bool", "float32": "float", "float64": "double", "float16": "uint16_t", "bfloat16": "uint16_t"}
    return names.get(argument.dtype.name, f"{argument.dtype.name}_t") + " "


def _parameter(argument: Argument) -> str:
    return (_c_type(argument) if argument.kind == Kind.SCALAR else "struct halide_buffer_t *") + _parameter_name(
        argument
    )


def _summary(argument: Argument) -> str:
    if argument.kind == Kind.SCALAR:
        return "stays on the CPU; the pipeline gets NULL" if argument.is_handle else "a scalar"
    return f"{argument.kind.name.lower()} of {argument.dtype.name}, {argument.dimensions}-dimensional"


def _halide_type(argument: Argument) -> str:
    return f"{{{argument.type_code}, {argument.type_bits}, 1}}"


def _dimensions(shape: Sequence[int]) -> str:
    """The initialiser of a dense buffer's halide_dimension_t, from NumPy's shape."""
    extents = shape[::-1]
    strides = dense_strides(region_of(extents))
    return (
        "{" + ", ".join(f"{{0, {extent}, {stride}, 0}}" for extent, stride in zip(extents, strides, strict=True)) + "}"
    )


def _scalar(argument: Argument, role: str) -> str:
    if role not in argument.scalars:
        return "NULL"
    bits = int.from_bytes(argument.scalars[role].tobytes(), "little")
    return f"&(const struct halide_scalar_value_t){{{{.u64 = {bits:#x}}}}}"


def _estimates(argument: Argument) -> str:
    if not argument.estimates:
        return "NULL"
    cells = [
        f"[{2 * dimension}] = &(const int64_t){{{side.start}}}, &(const int64_t){{{len(side)}}}"
        for dimension, side in argument.estimates.items()
    ]
    return f"(const int64_t *const[{2 * argument.dimensions}]){{{', '.join(cells)}}}"
