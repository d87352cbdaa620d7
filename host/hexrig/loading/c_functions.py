"""Turns a workload whose generator is a `CFunction` into an ordinary one."""

import json
import re
from dataclasses import replace
from pathlib import Path

from hexrig.model.workload import CFunction, Workload
from hexrig_toolchain import tools
from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.projects import Project

_C_TYPES = {"bool": "bool", "float32": "float", "float64": "double"} | {
    f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_GENERATOR = Path(__file__).with_name("c_generator.py")
_DECLARATION = re.compile(rf"\s*({'|'.join(_C_TYPES)})\s*(?:\[\s*(\d+)\s*\])?\s*")


def as_generator(workload: Workload, function: CFunction, folder: Path) -> tuple[Workload, Project]:
    """Return the workload with a generator that calls its C function, and with the C that this needs."""
    if not function.name.isidentifier():
        raise UsageError(f"'{function.name}' cannot be the name of a C function.")
    if not (source := folder / function.file).is_file():
        raise UsageError(f"There is no C file '{source}'.")
    arguments = [(name, *_declared(name, text)) for name, text in function.arguments.items()]
    if not arguments or arguments[-1][2] is None:
        raise UsageError(
            f"The last argument of {function.name} is its output, so it must be a buffer, such as uint8[2]."
        )
    types = [_C_TYPES[dtype] if dimensions is None else "halide_buffer_t *" for _, dtype, dimensions in arguments]
    macros = {
        "FUNCTION": function.name,
        "PARAMETERS": ", ".join(f"{kind} a{index}" for index, kind in enumerate(types)),
        "ARGUMENTS": ", ".join(f"a{index}" for index in range(len(types))),
        "IS_QUERY": " || ".join(f"!a{index}->host" for index, kind in enumerate(types) if kind.endswith("*")),
    }
    sources = source.resolve(), tools.C_FOLDER / "generators" / "c_function.c"
    calling = replace(workload, generator=_GENERATOR, params={"c_arguments": json.dumps(arguments)})
    return calling, Project(sources, (), tuple(f"HEXRIG_{name}={text}" for name, text in macros.items()))


def calls_c_function(workload: Workload) -> bool:
    """Whether `as_generator` made this workload."""
    return workload.generator == _GENERATOR


def _declared(name: str, text: str) -> tuple[str, int | None]:
    if not (match := _DECLARATION.fullmatch(text)):
        raise UsageError(
            f"Cannot read '{text}' as the type of '{name}'. Write a scalar as int32, and a buffer with its dimensions, "
            f"as uint8[2]. The types are {', '.join(_C_TYPES)}."
        )
    return match[1], None if match[2] is None else int(match[2])
