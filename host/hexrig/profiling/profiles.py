"""Runs a workload, and then finds out where its cost is."""

from dataclasses import replace
from typing import Unpack

from hexrig.config.model import DeviceConfig
from hexrig.devices.device import Device, device_from
from hexrig.loading.arguments import Arguments
from hexrig.loading.cases import load_case
from hexrig.loading.catalog import WorkloadSource
from hexrig.profiling.cpu import profile_time
from hexrig.profiling.dsp import profile_dsp
from hexrig.profiling.hexagon import profile_packets
from hexrig.runs.options import Options, settings_for, using_device
from hexrig.runs.prepared import Run, prepare_case
from hexrig_toolchain.errors import UnsupportedError
from hexrig_toolchain.listings.listing import FORMS
from hexrig_toolchain.pipelines import Sources
from hexrig_toolchain.targets import Target

_MOST_LOOPS = 10


def profile(
    workload: WorkloadSource,
    arguments: Arguments | None = None,
    *,
    loops: int | None = None,
    **options: Unpack[Options],
) -> Run:
    """As `run`, with `result.profile` filled in, whether or not the output is right.

    It has up to `loops` hot loops. That is ten, or none for a network, whose layers would be compiled again for them.
    """
    with using_device(options) as asked:
        name = options.get("target", "hexagon")
        target = asked.target(name)
        if target.kind == "offload":
            raise UnsupportedError(
                "Profile the DSP's code with `-t hexagon`, and the CPU's with `-t arm` or `-t host`."
            )
        if asked.offer(target).cost is None:
            raise UnsupportedError("Emulated ARM has no cost to profile. Name a real device with -d, or use `-t host`.")
        is_simulated = target.kind == "hexagon" and not asked.config.is_hardware
        device = _simulator_of(asked) if is_simulated else asked
        settings = settings_for(device, options)
        case = load_case(workload, arguments or {}, target, settings.timeout, options)
        is_network = bool(case.workload.layers)
        listed = _with_listings if is_simulated and not is_network else None
        prepared = prepare_case(case, target, device, {**options, "estimate": "auto"}, instrument=listed)
        run = replace(prepared, core=None).run(replace(settings, threads=None) if prepared.core else settings)
        result, prepared = run.result, replace(run.rebuilt or prepared, core=prepared.core)
        if device is not asked:
            result.notes.append(f"Packets are followed under QEMU on this computer, not on '{asked.name}'.")
        if result.seconds:
            sampled = profile_dsp if target.kind == "hexagon" else profile_time
            result.profile = sampled(prepared, settings, result.seconds)
        elif prepared.core:
            replay = prepared.add_estimate(result, settings, prepared.core).replay
            most_loops = _MOST_LOOPS * (not is_network) if loops is None else loops
            result.profile, notes = profile_packets(prepared, replay, most_loops)
            result.notes += notes
        for cost in result.profile.layers if result.profile else ():
            if info := case.workload.layer_info.get(cost.name):
                cost.operator, cost.shape = info.operator, list(info.shape)
                cost.limit = info.limit if target.hvx else None
        return run


def _with_listings(sources: Sources, target: Target) -> tuple[Sources, Target]:
    return replace(sources, also_emit=FORMS), target


def _simulator_of(device: Device) -> Device:
    if (
        device.offer(device.target("hexagon")).needs == ("qemu-hexagon",)
        and not device.is_remote
        and not device.config.threads
    ):
        return device
    return device_from("sim", DeviceConfig(simulator="qemu", hvx=device.config.hvx, timeout=device.config.timeout))
