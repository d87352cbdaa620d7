"""Follows a plan for a Python generator. It changes Halide itself, so it is only for that generator's own process."""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import halide as hl

from hexrig_toolchain.generators import plans
from hexrig_toolchain.generators.python_files import users_files

# `bound` and the layout of storage stay, since an extern stage may rely on them.
_DIRECTIVES = """align_bounds align_extent allow_race_conditions always_partition always_partition_all async_ atomic
    bound_extent bound_storage compute_with debug_to_file fold_storage gpu gpu_blocks gpu_lanes gpu_single_thread
    gpu_threads gpu_tile hexagon hoist_storage hoist_storage_root memoize never_partition never_partition_all parallel
    partition prefetch ring_buffer serial specialize specialize_fail store_at store_in store_root trace_loads
    trace_realizations trace_stores unroll unscheduled vectorize"""
_LOOP_DIRECTIVES = ["fuse", "rename", "reorder", "split", "tile"]
_CONSTRAINTS = {
    "min": "min_constraint",
    "extent": "extent_constraint",
    "stride": "stride_constraint",
    "min_estimate": "min_constraint_estimate",
    "extent_estimate": "extent_constraint_estimate",
}
_LIMITS = {"default": "default_value", "least": "min_value", "greatest": "max_value", "estimate": "estimate"}


def follow(folder: Path) -> Callable[[Any, list[Any]], None]:
    """Prepare Halide for the plan in this folder. The result is to be called with the pipeline and its inputs."""
    plan = set((folder / plans.PLAN).read_text().split("\n"))
    usual = {
        name: getattr(hl.Func, name) for name in ("compute_root", "trace_stores", "trace_realizations", "trace_loads")
    }
    if "plain" in plan:
        _ignore(_DIRECTIVES.split() + (["compute_root"] if "inline" in plan else []))
        hl.Func.compute_at = lambda self, *_, **__: self.compute_root()
        hl.Pipeline.apply_autoscheduler = lambda *_, **__: None
    if "plain" in plan and "loops" not in plan:
        _ignore(_LOOP_DIRECTIVES)
    if "cpu" in plan:
        _ignore(["hexagon"])
    if pretended := [line.removeprefix("as ") for line in plan if line.startswith("as ")]:
        hl.Generator.target = lambda self: hl.Target(pretended[0])
    wrappers: list[Any] = []  # Halide's Python API leaves these out of a pipeline's Funcs
    for owner, method in ((hl.Func, "in_"), (hl.Func, "clone_in"), (hl.ImageParam, "in_")):
        setattr(owner, method, _recording(getattr(owner, method), wrappers))

    def on_built(pipeline: Any, inputs: list[Any]) -> None:
        if plan - {"", "cpu", "stop"}:
            funcs = {func.name(): func for func in [*_funcs_of(pipeline), *wrappers]}
            (folder / plans.FUNCS).write_text("".join(f"{name}\n" for name in funcs))
            for name, func in funcs.items():
                if plan & {f"root {name}", "root *"}:
                    usual["compute_root"](func)
                if f"stores {name}" in plan:
                    usual["trace_realizations"](usual["trace_stores"](func))
                if f"loads {name}" in plan:
                    usual["trace_loads"](func)
        with suppress(hl.HalideError):
            (folder / plans.ARGUMENTS).write_bytes(_arguments(pipeline, inputs))
            (folder / plans.PIPELINE).write_bytes(hl.serialize_pipeline(pipeline))
        (folder / plans.ZEROS).write_text(_signs_of_zeros(_funcs_of(pipeline)))
        (folder / plans.SOURCES).write_text(json.dumps(users_files()))
        if "stop" in plan:
            os._exit(0)

    return on_built


def _ignore(directives: list[str]) -> None:
    for name in directives:
        for owner in (hl.Func, hl.Stage):
            setattr(owner, name, lambda self, *_, **__: self)


def _recording(method: Callable[..., Any], results: list[Any]) -> Callable[..., Any]:
    def record(*arguments: Any, **keywords: Any) -> Any:
        results.append(method(*arguments, **keywords))
        return results[-1]

    return record


def _funcs_of(pipeline: Any) -> list[Any]:
    funcs: list[Any] = []
    while True:
        try:
            funcs.append(pipeline.get_func(len(funcs)))
        except hl.HalideError:  # the only way to learn how many there are
            return funcs


def _signs_of_zeros(funcs: list[Any]) -> str:
    values = [func.values() for func in funcs if func.defined() and not func.is_extern()]
    for func in funcs:
        values += [(*func.update_args(i), *func.update_values(i)) for i in range(func.num_update_definitions())]
    return "".join(sign or "+" for sign in re.findall(r"(-?)\b0\.0+(?!\d)", repr(values)))


def _arguments(pipeline: Any, inputs: list[Any]) -> bytes:
    carrier = hl.Func("hexrig_arguments")
    carrier[()] = 0
    small = hl.Pipeline(carrier)
    outputs = [buffer.parameter() for output in pipeline.outputs() for buffer in output.output_buffers()]
    for parameter in [*inputs, *outputs]:
        words = f"{parameter.name()} {parameter.type()}"
        if parameter.is_buffer():
            words += f" {parameter.dimensions()} {parameter.host_alignment()} {parameter.memory_type()}"
            values = {
                f"{label}.{index}": getattr(parameter, method)(index)
                for index in range(parameter.dimensions())
                for label, method in _CONSTRAINTS.items()
            }
        else:
            values = {label: getattr(parameter, method)() for label, method in _LIMITS.items()}
        labelled = [part for label, value in values.items() if value.defined() for part in (label, value)]
        small.add_requirement(hl.Expr(True), words, *labelled)
    return bytes(hl.serialize_pipeline(small))
