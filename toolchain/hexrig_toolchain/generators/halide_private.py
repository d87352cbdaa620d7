"""Every use of a private name of Halide's Python package. After an upgrade of Halide, check this file."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any


def _helpers() -> Any:
    import halide

    return halide._generator_helpers


def registered_generators() -> list[type]:
    """Every class that `@hl.generator` or `@hl.alias` has made in this process."""
    return list(_helpers()._python_generators.values())


def registered_name(generator: type) -> str:
    """A generator's name, without the module's, which Halide adds to a generator that has no explicit one."""
    return str(getattr(generator, "_halide_registered_name", "")).rpartition(".")[2]


def alias_parameters(generator: type) -> dict[str, Any] | None:
    """The parameters that an alias sets, or None for a generator that is no alias."""
    return getattr(generator, "_halide_alias_generator_params", None)


def default_of(parameter: Any) -> Any:
    """The value that a `hl.GeneratorParam` was declared with."""
    return parameter._value


@contextmanager
def names_reusable() -> Iterator[None]:
    """Let a file be loaded again, though its generators' names are then taken."""
    with replaced(_helpers(), "_check_generator_name_in_use", lambda name: None):
        yield


def register(name: str, generator: Any, values: Mapping[str, Any], on_built: Callable[[Any, list[Any]], None]) -> None:
    """Give `hl.main` the generator with just these parameters. `on_built` gets its pipeline and its inputs."""

    def build_pipeline(self: Any) -> Any:
        pipeline = generator._build_pipeline(self)
        on_built(pipeline, list(self._input_parameters.values()))
        return pipeline

    # An alias carries the values, because Halide's command line cannot hold an empty one or one with "=".
    members = {
        "_halide_registered_name": name,
        "_halide_alias_generator_params": values,
        "_build_pipeline": build_pipeline,
    }
    _helpers()._python_generators[name] = type(name, (generator,), members)


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Give an attribute another value for a while."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
