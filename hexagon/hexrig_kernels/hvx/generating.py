"""Turns the dataclasses that describe an operator into generator parameters, and back.

Each field is one parameter, under its own name or under `metadata["parameter"]`. A field that is itself a dataclass
gives its fields instead. Those of a window end in their axis, as `stride_x` does.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import Field, dataclass, fields, is_dataclass
from typing import Any, TypeVar

import halide as hl

from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Axis, Window, require_at_least

T = TypeVar("T")
# For a type, the dataclass whose fields stand for it. That has `of(value)`, and `expand()` gives the value back.
Spellings = Mapping[type, Any]
_AS_DECLARED: Spellings = {}


@dataclass(frozen=True)
class Strip:
    """The output rows of one task. 0 leaves them to the operator's rule."""

    strip: int = 0

    def __post_init__(self) -> None:
        require_at_least(0, strip=self.strip)


def with_params(*kinds: type) -> Callable[[type[T]], type[T]]:
    """Give a generator class a parameter for each field of these dataclasses. One with no default starts at 1."""

    def decorate(generator: type[T]) -> type[T]:
        for kind in kinds:
            for name, annotation, default in flatten(kind, None):
                setattr(generator, name, hl.GeneratorParam(annotation(1) if default is None else default))
        return generator

    return decorate


def params_of(*values: object) -> dict[str, Any]:
    """The generator parameters that hand these dataclasses to a generator."""
    return {name: value for each in values for name, _, value in flatten(type(each), each)}


def window_params(shape: Shape, window: Window) -> dict[str, int]:
    """The generator parameters that every operator with a sliding window has."""
    return params_of(shape, window)


def read_params(generator: hl.Generator, kind: type[T]) -> T:
    """Within a generator, rebuild one of the dataclasses that `with_params` was given."""
    value: T = rebuild(kind, lambda name: getattr(generator, name))
    return value


def flatten(
    kind: Any, value: Any, name: str = "", spellings: Spellings = _AS_DECLARED
) -> Iterator[tuple[str, Any, Any]]:
    """The name, the type and the value of each parameter of a `kind`. With no `value`, those are its defaults."""
    if kind in spellings:
        kind, value = spellings[kind], spellings[kind].of(value)
    if not is_dataclass(kind):
        yield name, kind, value
        return
    for each in fields(kind):
        yield from flatten(each.type, getattr(value or kind, each.name, None), _name(each, kind, name), spellings)


def rebuild(kind: Any, read: Callable[[str], Any], name: str = "", spellings: Spellings = _AS_DECLARED) -> Any:
    """Undo `flatten`: make a `kind` from the parameters that `read` looks up by name."""
    if kind in spellings:
        return rebuild(spellings[kind], read).expand()
    if not (isinstance(kind, type) and is_dataclass(kind)):
        return read(name)
    return kind(*(rebuild(each.type, read, _name(each, kind, name), spellings) for each in fields(kind)))


def _name(each: Field[Any], owner: object, owners_name: str) -> str:
    return f"{each.name}_{owners_name}" if owner is Axis else each.metadata.get("parameter", each.name)
