"""Attributes a real DSP's time to Funcs and layers. c/skel/profile.c and layers.c take the figures."""

import copy
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from hexrig.devices.runner import Runner
from hexrig.model.results import Cost, Profile
from hexrig.platforms.fastrpc.whole_pipeline import FastRpc
from hexrig.profiling.shared import for_sampling, layers_called
from hexrig.protocol.job_file import Settings
from hexrig.runs.prepared import Prepared
from hexrig_toolchain import tools
from hexrig_toolchain.errors import DeviceError
from hexrig_toolchain.pipelines import FUNCTION

_BETWEEN_LAYERS = "(between layers)"


def profile_dsp(prepared: Prepared, settings: Settings, seconds: Sequence[float]) -> Profile:
    """Split a real DSP's time among the Funcs and the layers.

    The profiled runs give only shares, of the median of `seconds`, which are the plain run's samples.
    """
    median, layers = statistics.median(seconds), prepared.case.workload.layers
    settings = for_sampling(settings, median)
    samples = _sample_funcs(prepared, settings)
    if not layers:
        everything = sum(samples.values(), Counter[str]())
        return Profile(_funcs({FUNCTION: everything}, [(FUNCTION, median)]))
    calls = [(part, median * share) for part, share in _time_calls(prepared, settings)]
    rest = median - sum(time for _, time in calls)
    return Profile(_funcs(samples, [*calls, (FUNCTION, rest)]), _layers(calls, rest, layers))


def _sample_funcs(prepared: Prepared, settings: Settings) -> dict[str, Counter[str]]:
    """How often the DSP was found in each Func, by the pipeline that the Func belongs to."""
    plain, sources = prepared.runner, prepared.case.sources
    profiled = replace(sources, c_files=[*sources.c_files, tools.C_FOLDER / "skel/profile.c"])
    # Halide compiles `profile` for a DSP only where the target names no OS.
    runner = Runner(profiled, replace(plain.target, os="noos").with_features("profile"), plain.device)
    report = runner.run(prepared.bound.call, settings).report
    samples: defaultdict[str, Counter[str]] = defaultdict(Counter)
    rows = zip(report.texts("sampled_part"), report.texts("sampled_func"), report.numbers("samples"), strict=True)
    for part, func, count in rows:
        samples[part][func if part == FUNCTION else f"{part}/{func}"] += count
    if not samples:
        raise DeviceError("The pipeline is too quick for the DSP's profiler to sample. Give it a larger input.")
    return samples


def _time_calls(prepared: Prepared, settings: Settings) -> list[tuple[str, float]]:
    """Each call of a part, in order, with its share of the time. The code is the plain build's, only linked anew."""
    runner = copy.copy(prepared.runner)
    assert isinstance(runner.platform, FastRpc)
    runner.program = runner.platform.program(runner.pipeline, timed_parts=list(prepared.case.sources.parts))
    report = runner.run(prepared.bound.call, settings).report
    if not (total := report.last("profiled_ticks")):
        raise DeviceError("The DSP's timer did not advance during the profile.")
    return list(
        zip(report.texts("called_part"), (ticks / total for ticks in report.numbers("call_ticks")), strict=True)
    )


def _funcs(samples: Mapping[str, Counter[str]], timed: Sequence[tuple[str, float]]) -> list[Cost]:
    """Each pipeline's time is divided among its Funcs by their samples."""
    funcs: defaultdict[str, float] = defaultdict(float)
    for part, time in timed:
        shares = samples.get(part) or Counter([_BETWEEN_LAYERS if part == FUNCTION else part])
        for name, count in shares.items():
            funcs[name] += time * count / shares.total()
    return [Cost(name, seconds=funcs[name]) for name in sorted(funcs, key=lambda name: -funcs[name])]


def _layers(calls: Sequence[tuple[str, float]], rest: float, layers: Mapping[str, Sequence[str]]) -> list[Cost]:
    times: defaultdict[str, float] = defaultdict(float)
    for name, (_, time) in zip(layers_called((part for part, _ in calls), layers), calls, strict=True):
        times[name] += time
    return [Cost(name, seconds=time) for name, time in (times | {_BETWEEN_LAYERS: rest}).items()]
