"""Lets a workload take dataclasses, while its users set their fields one by one."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any

import hexrig
from hexrig_kernels.hvx.generating import Spellings, flatten, rebuild
from hexrig_kernels.window import Axis, Window


@dataclass(frozen=True)
class TypedWindow:
    """A window as a user types it: padded alike on both sides, and square unless a height is given."""

    filter: int
    filter_height: int | None
    stride: int
    pad: int
    pad_height: int | None
    dilation: int

    @classmethod
    def of(cls, square: Window) -> "TypedWindow":
        """Spell a workload's default window, which must be square."""
        return cls(square.x.filter, None, square.x.stride, square.x.before, None, square.x.dilation)

    def expand(self) -> Window:
        """The window that these parameters describe."""
        tall = self.filter if self.filter_height is None else self.filter_height
        above = self.pad if self.pad_height is None else self.pad_height
        across = Axis(self.filter, self.stride, self.pad, self.pad, self.dilation)
        return Window(across, Axis(tall, self.stride, above, above, self.dilation))


_SPELLINGS: Spellings = {Window: TypedWindow}


def by_field(workload: Callable[..., hexrig.Workload]) -> Callable[..., hexrig.Workload]:
    """Replace each dataclass among a workload's parameters with its fields, which `NAME=VALUE` then sets.

    Their defaults are the fields of that parameter's default. Other parameters, and any with no default, stay.
    """
    grouped = inspect.signature(workload)
    flat = grouped.replace(parameters=[spread for each in grouped.parameters.values() for spread in _spread(each)])

    @wraps(workload)
    def call(*positional: Any, **named: Any) -> hexrig.Workload:
        given = flat.bind(*positional, **named)
        given.apply_defaults()
        read = given.arguments.__getitem__
        return workload(*(_gather(each, read) for each in grouped.parameters.values()))

    call.__signature__ = flat  # type: ignore[attr-defined]
    return call


def _spread(parameter: inspect.Parameter) -> list[inspect.Parameter]:
    if parameter.default is parameter.empty:  # such as `target`
        return [parameter]
    found = flatten(parameter.annotation, parameter.default, parameter.name, _SPELLINGS)
    return [parameter.replace(name=name, annotation=kind, default=default) for name, kind, default in found]


def _gather(parameter: inspect.Parameter, read: Callable[[str], Any]) -> Any:
    if parameter.default is parameter.empty:
        return read(parameter.name)
    return rebuild(parameter.annotation, read, parameter.name, _SPELLINGS)
