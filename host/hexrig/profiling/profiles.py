"""Runs a workload, and then finds out where its cost is."""

from dataclasses import replace
from typing import Unpack

from hexrig.config.model import DeviceConfig
from hexrig.devices.device import Device, device_from
from hexrig.loading.arguments import Arguments
from hexrig.loading.catalog import WorkloadSource
from hexrig.profiling.cpu import profile_time
from hexrig.profiling.dsp import profile_dsp
from hexrig.profiling.hexagon import profile_packets
from hexrig.runs.options import Options, settings_for, using_device
from hexrig.runs.prepared import Run, prepare
from hexrig_toolchain.errors import UnsupportedError


def profile(workload: WorkloadSource, arguments: Arguments | None = None, **options: Unpack[Options]) -> Run:
    """As `run`, with `result.profile` filled in where the output is right."""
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
        prepared = prepare(workload, arguments or {}, device, {**options, "estimate": "auto"})
        run = replace(prepared, core=None).run(replace(settings, threads=None) if prepared.core else settings)
        result = run.result
        if device is not asked:
            result.notes.append(f"Packets are followed under QEMU on this computer, not on '{asked.name}'.")
        if result.status == "passed" and result.seconds:
            sampled = profile_dsp if target.kind == "hexagon" else profile_time
            result.profile = sampled(prepared, settings, result.seconds)
        elif result.status == "passed" and prepared.core:
            result.profile = profile_packets(prepared, prepared.add_estimate(result, settings, prepared.core).replay)
        return run


def _simulator_of(device: Device) -> Device:
    if (
        device.offer(device.target("hexagon")).needs == ("qemu-hexagon",)
        and not device.is_remote
        and not device.config.threads
    ):
        return device
    return device_from("sim", DeviceConfig(simulator="qemu", hvx=device.config.hvx, timeout=device.config.timeout))
