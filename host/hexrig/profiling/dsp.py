"""Attributes a real DSP's time to Funcs and layers. c/skel/profile.c takes the figures."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from hexrig.devices.runner import Runner
from hexrig.model.results import Cost, Profile
from hexrig.protocol.job_file import MAX_ITERATIONS, Settings
from hexrig.protocol.report import Report
from hexrig.runs.prepared import Prepared
from hexrig_toolchain import tools
from hexrig_toolchain.errors import DeviceError
from hexrig_toolchain.pipelines import FUNCTION

_BETWEEN_LAYERS = "(between layers)"
# The DSP takes about 7,500 samples a second, so this gives shares to about one per cent.
_SAMPLING_SECONDS = 1.0


def profile_dsp(prepared: Prepared, settings: Settings, seconds: Sequence[float]) -> Profile:
    """A profiled build is a little slower, so it gives only the shares; `seconds` are the plain build's samples."""
    plain, sources = prepared.runner, prepared.case.sources
    profiled = replace(sources, c_files=[*sources.c_files, tools.C_FOLDER / "skel/profile.c"])
    # Halide compiles `profile` for a DSP only where the target names no OS.
    runner = Runner(profiled, replace(plain.target, os="noos").with_features("profile"), plain.device)
    median = statistics.median(seconds)
    iterations = settings.iterations or min(math.ceil(_SAMPLING_SECONDS / median), MAX_ITERATIONS)
    report = runner.run(prepared.bound.call, replace(settings, timed=True, iterations=iterations)).report

    total = report.last("profiled_ticks")
    if not total:
        raise DeviceError("The DSP's timer did not advance during the profile.")
    steps = [
        (part, median * ticks / total)
        for part, ticks in zip(report.texts("step"), report.numbers("step_ticks"), strict=True)
    ]
    rest = median - sum(time for _, time in steps)
    return Profile(_funcs(report, [*steps, (FUNCTION, rest)]), _layers(steps, rest, prepared.case.workload.layers))


def _funcs(report: Report, timed: Sequence[tuple[str, float]]) -> list[Cost]:
    """Each pipeline's time, as the timer gave it, is divided among its Funcs by their samples."""
    samples: defaultdict[str, Counter[str]] = defaultdict(Counter)
    rows = zip(report.texts("sampled_part"), report.texts("sampled_func"), report.numbers("samples"), strict=True)
    for part, func, count in rows:
        samples[part][func if part == FUNCTION else f"{part}/{func}"] += count
    if not samples:
        raise DeviceError("The pipeline is too quick for the DSP's profiler to sample. Give it a larger input.")
    funcs: defaultdict[str, float] = defaultdict(float)
    for part, time in timed:
        shares = samples[part] or Counter([_BETWEEN_LAYERS if part == FUNCTION else part])
        for name, count in shares.items():
            funcs[name] += time * count / shares.total()
    return [Cost(name, seconds=funcs[name]) for name in sorted(funcs, key=lambda name: -funcs[name])]


def _layers(steps: Sequence[tuple[str, float]], rest: float, layers: Mapping[str, Sequence[str]]) -> list[Cost]:
    """Layers of one shape share a part, so each call takes the next of that part's names."""
    if not layers:
        return []
    names = {part: iter(calls) for part, calls in layers.items()}
    times: defaultdict[str, float] = defaultdict(float)
    for part, time in steps:
        times[next(names.get(part, iter(())), part)] += time
    return [Cost(name, seconds=time) for name, time in (times | {_BETWEEN_LAYERS: rest}).items()]
