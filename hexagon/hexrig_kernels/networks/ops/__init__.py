"""The operators, one to a file. Every file in this folder is found by itself; there is no list to edit."""

import importlib
import pkgutil
from functools import cache
from typing import Any

import hexrig


@cache
def readers(model_format: str) -> dict[str, Any]:
    """Join the tables of this name, such as `ONNX`, in which the files say how a format's operators are read."""
    found: dict[str, Any] = {}
    for file in pkgutil.iter_modules(__path__):
        table = getattr(importlib.import_module(f"{__name__}.{file.name}"), model_format, {})
        if repeated := found.keys() & table.keys():
            raise hexrig.UsageError(f"ops/{file.name}.py reads {model_format}'s {min(repeated)}, as another file does.")
        found |= table
    return found
