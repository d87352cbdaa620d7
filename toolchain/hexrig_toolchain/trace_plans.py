"""Tracing for a generator that was not written for it.

A plan travels as one generator parameter, with a step on each line:

    stores NAME    trace that Func's stores and realizations
    loads NAME     trace its loads
    root NAME      compute it at the root, so that it is stored at all
    plain          compute every stored Func once, serially, over just the region that is needed
    as TARGET      tell the generator that this is its target

A generator that follows a plan also lists its Funcs in the file `funcs`. This module follows plans for Python
generators, and c/trace_hook.hpp for C++ ones.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

PARAMETER = "hexrig_trace"
LISTING = "funcs"

# Splits and reorders stay: they change no Func's region at the root, and `rfactor` needs them.
_NOT_PLAIN = """align_bounds align_extent async_ bound_extent bound_storage compute_with fold_storage hoist_storage
    hoist_storage_root memoize parallel prefetch ring_buffer store_at store_in store_root unroll vectorize"""


def follow(plan: str, generator: Any, folder: Path) -> None:
    """Changes the generator class and Halide itself, so it is only for the child process."""
    import halide as hl

    steps = set(plan.split("\n"))
    if "plain" in steps:
        _ignore_schedules()
    if pretended := [step.removeprefix("as ") for step in steps if step.startswith("as ")]:
        hl.Generator.target = lambda self: hl.Target(pretended[0])
    wrappers: list[Any] = []  # Halide's Python API leaves these out of a pipeline's Funcs
    for owner, method in ((hl.Func, "in_"), (hl.Func, "clone_in"), (hl.ImageParam, "in_")):
        setattr(owner, method, _recording(getattr(owner, method), wrappers))
    build = generator._build_pipeline

    def build_traced(self: Any) -> Any:
        pipeline = build(self)
        funcs = {func.name(): func for func in [*_funcs_of(pipeline), *wrappers]}
        (folder / LISTING).write_text("".join(f"{name}\n" for name in funcs))
        for name, func in funcs.items():
            if f"root {name}" in steps:
                func.compute_root()
            if f"stores {name}" in steps:
                func.trace_stores().trace_realizations()
            if f"loads {name}" in steps:
                func.trace_loads()
        return pipeline

    generator._build_pipeline = build_traced


def _ignore_schedules() -> None:
    import halide as hl

    for method in _NOT_PLAIN.split():
        for owner in (hl.Func, hl.Stage):
            setattr(owner, method, lambda self, *_, **__: self)
    hl.Func.compute_at = lambda self, *_, **__: self.compute_root()


def _recording(method: Callable[..., Any], results: list[Any]) -> Callable[..., Any]:
    def record(*arguments: Any, **keywords: Any) -> Any:
        results.append(method(*arguments, **keywords))
        return results[-1]

    return record


def _funcs_of(pipeline: Any) -> list[Any]:
    import halide as hl

    funcs: list[Any] = []
    while True:
        try:
            funcs.append(pipeline.get_func(len(funcs)))
        except hl.HalideError:  # the only way to learn how many there are
            return funcs
