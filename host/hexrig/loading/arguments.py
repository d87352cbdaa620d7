"""Reads NAME=VALUE arguments, and gives a workload function those that it declares."""

import inspect
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hexrig.model.results import Value
from hexrig_toolchain.booleans import BOOLEANS
from hexrig_toolchain.errors import UsageError, suggest

Arguments = Mapping[str, Any]


def parse_assignments(words: Iterable[str]) -> dict[str, str]:
    """Read NAME=VALUE words into a dictionary.

    `@FILE` stands for the lines of that file, and what is typed overrides them.
    """
    from_files: dict[str, str] = {}
    typed: dict[str, str] = {}
    for word in words:
        if word.startswith("@"):
            from_files |= dict(map(_assignment, _lines(Path(word[1:]))))
            continue
        name, value = _assignment(word)
        if typed.setdefault(name, value) != value:
            raise UsageError(f"'{name}' is given twice, as '{typed[name]}' and '{value}'.")
    return from_files | typed


def _assignment(word: str) -> tuple[str, str]:
    name, equals, value = (part.strip() for part in word.partition("="))
    if not (name and equals):
        raise UsageError(f"Expected NAME=VALUE, not '{word}'.")
    return name, value


def _lines(path: Path) -> list[str]:
    try:
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines()]
    except (OSError, UnicodeError) as error:
        raise UsageError(f"Cannot read the arguments in '{path}' as UTF-8 text: {error}") from None
    return [line for line in lines if line and not line.startswith("#")]


def declared_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """List a workload function's parameters by name, with their annotations evaluated."""
    try:
        parameters = inspect.signature(function, eval_str=True).parameters
    except NameError as error:
        raise UsageError(f"Cannot read the workload's annotations: {error}. Import it outside TYPE_CHECKING.") from None
    return {name: parameter for name, parameter in parameters.items() if parameter.kind != parameter.VAR_POSITIONAL}


def split_for(function: Callable[..., Any], arguments: Arguments) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split the arguments into the keywords that a workload function takes, and those that are left.

    The keywords include its defaults, but not `target`.
    """
    taken, rest = dict[str, Any](), dict(arguments)
    for name, parameter in declared_parameters(function).items():
        if parameter.kind == parameter.VAR_KEYWORD:
            taken, rest = taken | rest, {}
        elif name == "target":
            continue
        elif name in rest:
            unannotated = parameter.annotation is parameter.empty
            taken[name] = convert(
                name, rest.pop(name), type(parameter.default) if unannotated else parameter.annotation
            )
        elif parameter.default is not parameter.empty:
            taken[name] = parameter.default
        else:
            raise UsageError(f"The workload needs a value for '{name}'. Add {name}=VALUE.")
    return taken, rest


def convert(name: str, value: Any, annotation: Any) -> Any:
    """Give text or a plain value the annotated type. Anything else, such as an array, passes as it is."""
    if not isinstance(value, Value | Path | np.generic):
        return value
    text = str(value)
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    options = [
        option for option in (typing.get_args(annotation) if is_union else [annotation]) if option is not type(None)
    ]
    for option in options:
        if typing.get_origin(option) is Literal:
            choices = {str(choice).lower(): choice for choice in typing.get_args(option)}
            if text.lower() not in choices:
                raise UsageError(f"'{name}' cannot be '{text}'. {suggest(text, choices)}")
            return choices[text.lower()]
        if option is Path:
            return Path(text).expanduser()
        if option not in (bool, int, float):
            return text if option is str else value
        try:
            return BOOLEANS[text.lower()] if option is bool else option(text)
        except (KeyError, ValueError):
            continue
    if not options:
        return value
    kind = {bool: "true or false", int: "a whole number", float: "a number"}[options[-1]]
    raise UsageError(f"'{name}' must be {kind}, not '{text}'.")


def looks_like_path(text: str) -> bool:
    """Whether an argument's value is spelled like a file's path.

    A bare word is not, or a folder named `int8` would capture `precision=int8`.
    """
    return "/" in text or "." in text.strip(".")


def as_text(value: object) -> str:
    """Spell a value as Halide's command line takes it."""
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)


def spell_values(values: Arguments) -> str:
    """As NAME=VALUE words."""
    return " ".join(f"{name}={as_text(value)}" for name, value in values.items())


def for_record(value: object) -> Value:
    """Return a value in the form that a result stores, so that `8` typed and `8` passed are one case."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, np.ndarray):
        return "array:" + "x".join(map(str, value.shape[::-1]))
    if isinstance(value, tuple | list):
        return "x".join(map(str, value))
    if isinstance(value, bool | int | float):
        return value
    text = str(value)
    for kind in (int, float):
        try:
            if str(kind(text)) == text and np.isfinite(float(text)):
                return kind(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text, text)
