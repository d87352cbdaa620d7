"""Attributes a CPU's time to Funcs, with Halide's own sampling profiler."""

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from hexrig.devices.runner import Runner
from hexrig.model.results import Cost, Profile
from hexrig.profiling.shared import for_sampling
from hexrig.protocol.job_file import Settings
from hexrig.runs.prepared import Prepared
from hexrig_toolchain import tools
from hexrig_toolchain.errors import DeviceError
from hexrig_toolchain.pipelines import FUNCTION


def profile_time(prepared: Prepared, settings: Settings, seconds: Sequence[float]) -> Profile:
    """Split a CPU's time among the Funcs.

    The profiler slows the pipeline, so it gives only the shares; `seconds` are the plain build's samples.
    """
    plain, sources = prepared.runner, prepared.case.sources
    sampled = replace(sources, c_files=[*sources.c_files, tools.C_FOLDER / "runner/profile.c"])
    runner = Runner(sampled, plain.target.with_features("profile"), plain.device)
    median = statistics.median(seconds)
    report = runner.run(prepared.bound.call, for_sampling(settings, median)).report

    layers = prepared.case.workload.layers
    funcs: Counter[str] = Counter()
    parts: Counter[str] = Counter()
    for name, nanoseconds in zip(report.texts("profiled"), report.numbers("profiled_nanoseconds"), strict=True):
        part, _, func = name.partition("/")
        # The main pipeline of a network only waits for its parts, which are timed themselves.
        if nanoseconds and not (layers and part == FUNCTION):
            funcs[func if part == FUNCTION else name] += nanoseconds
            parts[part] += nanoseconds
    if not funcs:
        raise DeviceError("The pipeline is too quick for Halide's profiler to sample. Give it a larger input.")
    scale = median / funcs.total()
    return Profile(
        [Cost(name, seconds=share * scale) for name, share in funcs.most_common()],
        [Cost(_layer_name(part, layers), seconds=parts[part] * scale) for part in layers],
    )


def _layer_name(part: str, layers: Mapping[str, Sequence[str]]) -> str:
    """The profiler cannot tell apart the layers that share a part."""
    return ", ".join(dict.fromkeys(layers[part]))
