"""Carries a Python generator's variables to the process that compiles it.

That process loads the generator's file afresh. So it would miss what a workload function, a script or a test has since
assigned to a global or to a class's attribute, and would build another pipeline than the one that the user means.
"""

import dis
import inspect
import io
import os
import pickle
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.generators.python_files import is_users_file

# An address, or a name that Halide has numbered.
_DIFFERS_BY_PROCESS = re.compile(r"0x[0-9a-f]+|\b[a-z]\d+\b|\$\d+")
_ABSENT = object()


def capture(roots: Iterable[object]) -> bytes:
    """Save the present values of the user's variables that these generator classes and functions can reach."""
    walk = _Walk()
    walk.run(roots)
    return pickle.dumps((walk.globals_used, walk.attributes_used, walk.values)) if walk.values else b""


def is_users(function: object) -> bool:
    """Whether the user wrote this function, so that it may assign to the user's variables."""
    return bool(_file_of(_unwrapped(function)))


def apply(captured: bytes, generator: type) -> None:
    """Give this process's variables the captured values, or refuse one whose value cannot be carried."""
    if captured:
        globals_used, attributes_used, values = pickle.loads(captured)
        walk = _Walk(globals_used, attributes_used, values, applying=True)
        walk.run([generator, *(module for module in list(sys.modules.values()) if _file_of(module))])


@dataclass
class _Walk:
    """Follows the names in the user's code. Both processes make the same walk, so they name each variable alike."""

    globals_used: set[tuple[str, str]] = field(default_factory=set)  # each with its file
    attributes_used: set[str] = field(default_factory=set)  # any of which may be a global of an imported module
    # By file and name: the pickled value, or else a text that stands for it.
    values: dict[tuple[str, str], bytes | str] = field(default_factory=dict)
    applying: bool = False
    _namespaces: dict[str, dict[str, Any]] = field(default_factory=dict)  # by file
    _imported: set[str] = field(default_factory=set)
    _entered: dict[int, object] = field(default_factory=dict)

    def run(self, roots: Iterable[object]) -> None:
        for root in roots:
            self._enter("", "", root)
        done: set[tuple[str, str]] = set()
        while True:
            used = self.globals_used | {(file, name) for file in self._imported for name in self.attributes_used}
            if not (pending := {key for key in used - done if key[0] in self._namespaces}):
                return
            done |= pending
            for file, name in sorted(pending):
                namespace = self._namespaces[file]
                self._visit(file, name, namespace.get(name, _ABSENT), partial(namespace.__setitem__, name))

    def _visit(self, file: str, name: str, value: object, assign: Callable[[object], object]) -> None:
        if name.rpartition(".")[2].startswith("__"):
            return
        found = None if value is _ABSENT else _pickled(value) or _label(value)
        if not self.applying and found:
            self.values[file, name] = found
        wanted = self.values.get((file, name), found)
        if isinstance(wanted, bytes) and wanted != found:
            assign(pickle.loads(wanted))
        elif found and wanted != found:
            raise UsageError(
                f"'{name}' in {os.path.basename(file)} has been changed since that file was loaded, to a value that "
                "cannot be passed to the process that compiles the generator. Choose it by a generator parameter."
            )
        elif isinstance(found, str):
            self._enter(file, name, value)

    def _enter(self, file: str, name: str, value: Any) -> None:
        """Visit what is inside a value that cannot be pickled whole."""
        value = _unwrapped(value)
        if id(value) in self._entered:
            return
        self._entered[id(value)] = value
        own = _file_of(value)
        if own and isinstance(value, ModuleType):
            self._namespaces.setdefault(own, vars(value))
            self._imported.add(own)
        elif own and isinstance(value, FunctionType):
            self._enter_function(own, value)
        elif own:
            self._enter_class(own, value)
        elif isinstance(value, dict | list):
            for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
                self._visit(file, f"{name}[{_label(key)}]", item, partial(value.__setitem__, key))
        elif _file_of(type(value)):
            self._enter(file, name, type(value))
            for key, item in list(getattr(value, "__dict__", {}).items()):
                self._visit(file, f"{name}.{key}", item, partial(vars(value).__setitem__, key))

    def _enter_function(self, file: str, function: FunctionType) -> None:
        self._namespaces.setdefault(file, function.__globals__)
        for instruction in _instructions(function.__code__):
            if instruction.opname.endswith("_GLOBAL"):
                self.globals_used.add((file, instruction.argval))
            elif instruction.opname.endswith(("_ATTR", "_METHOD")):
                self.attributes_used.add(instruction.argval)

    def _enter_class(self, file: str, owner: type) -> None:
        members = [member for base in owner.__mro__ if _file_of(base) for member in vars(base).items()]
        prefix = f"{owner.__name__}."
        names = {name for name, _ in members if not name.startswith(("_abc_", "_halide_"))}
        if self.applying:
            names = {key.removeprefix(prefix) for of, key in self.values if of == file and key.startswith(prefix)}
        for name in sorted(filter(str.isidentifier, names)):
            self._visit(
                file, prefix + name, inspect.getattr_static(owner, name, _ABSENT), partial(setattr, owner, name)
            )
        # A method that another overrides can still be called.
        for _, member in members:
            if isinstance(member, FunctionType):
                self._enter(file, "", member)


def _unwrapped(value: Any) -> Any:
    while _wraps(value):
        value = value.fget if isinstance(value, property) else value.__wrapped__
    return value


def _wraps(value: object) -> bool:
    wrapper = inspect.getattr_static(value, "__wrapped__", None)
    return isinstance(value, property) or (wrapper is not None and not isinstance(value, type))


def _file_of(value: object) -> str | None:
    """The user's file that defines a module, a function, or a class or one of its bases."""
    if isinstance(value, type):
        return next(filter(None, (_file_of(sys.modules.get(base.__module__)) for base in value.__mro__)), None)
    if isinstance(value, FunctionType):
        file: str | None = value.__code__.co_filename
    else:
        file = vars(value).get("__file__") if isinstance(value, ModuleType) else None
    return os.path.realpath(file) if file and is_users_file(file) else None


class _DataPickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        # The user's module may have another name in the other process.
        if _file_of(value) or _wraps(value):
            raise pickle.PicklingError
        return NotImplemented


def _pickled(value: object) -> bytes | None:
    file = io.BytesIO()
    try:
        _DataPickler(file).dump(value)
    except (pickle.PicklingError, TypeError, AttributeError, ValueError, RuntimeError):
        return None
    return file.getvalue()


def _label(value: Any) -> str:
    """Tells apart the values that cannot be pickled, as far as `_Walk` does not look inside them."""
    if isinstance(value, FunctionType):
        cells = [_label(cell) for cell in inspect.getclosurevars(value).nonlocals.values() if _pickled(cell)]
        return f"{value.__qualname__} {value.__code__.co_firstlineno * (value.__name__ == '<lambda>')} {cells}"
    if isinstance(value, type | ModuleType):
        return _file_of(value) or value.__name__
    if isinstance(value, dict | list):
        return str([_label(key) for key in value] if isinstance(value, dict) else len(value))
    if isinstance(value, tuple):
        return str([_label(item) for item in value])
    if _file_of(type(value)) and hasattr(value, "__dict__"):
        return f"{type(value).__name__} {vars(value).get('_name_')}"  # which an enum's member has
    return type(value).__name__ if _wraps(value) else _DIFFERS_BY_PROCESS.sub("", repr(value))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
