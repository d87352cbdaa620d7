"""Times the probes on a device, fits a core to them, and saves it."""

import statistics
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import msgspec

from hexrig.calibration.fitting import Fit, fit, fit_clock, probes_to_fit
from hexrig.calibration.probes import CLOCK_PROBE, Probe, held_out_probes
from hexrig.devices.device import Device
from hexrig.model.power import MODES
from hexrig.protocol.job_file import Settings
from hexrig.runs.options import Options, settings_for, using_device
from hexrig.runs.prepared import Prepared, prepare
from hexrig.timing.cores import DEFAULT_CORE, Core, CoreFile, Figure, load_core
from hexrig.timing.estimates import qemu_runner
from hexrig.timing.recordings import Recording, record
from hexrig.timing.replaying import replay
from hexrig_toolchain.errors import DeviceError, UsageError
from hexrig_toolchain.files import FileKind
from hexrig_toolchain.progress import progress

_CORE_FILE = FileKind("core file")


@dataclass(frozen=True)
class Calibration:
    """A fitted core, and how it does on runs that it was not fitted to."""

    start: Core
    file: CoreFile
    undecided: list[str]  # figures and power modes that keep the starting core's values
    held_out: dict[str, tuple[float, float]]  # by run: the device's seconds, and the estimate

    @property
    def errors(self) -> list[float]:
        """How far each estimate is from the device's time, as a fraction of that."""
        return [estimated / measured - 1 for measured, estimated in self.held_out.values()]


def calibrate(save: Path | str, *, rehearse: str | Path | None = None, **options: Unpack[Options]) -> Calibration:
    """Fit a core file for the option `core`, starting from that option's core.

    With `rehearse`, a simulator stands in for hardware, and its times are the estimates on that other core.
    """
    start, planted = load_core(options.get("core") or DEFAULT_CORE), load_core(rehearse) if rehearse else None
    with using_device(options) as device, ExitStack() as recordings:
        if device.config.is_hardware == bool(planted):
            raise UsageError(
                f"'{device.name}' has its own times, so it needs no --rehearse."
                if planted
                else f"'{device.name}' is a simulator, and has no times to fit. Name a phone or a board with -d."
            )
        settings = settings_for(device, {**options, "threads": None})
        if not isinstance(mode := settings.power, str):
            raise UsageError("A core has a clock for each power mode, so calibrate in a mode and not with a vote.")
        bench = _Bench(device, replace(settings, threads=None), planted, recordings)
        with _CORE_FILE.writing(save) as draft:
            seconds = {probe: bench.time(probe, mode) for probe in [*probes_to_fit(start), *held_out_probes(start)]}
            with progress("Fitting the core"):
                fitted = fit(start, seconds, bench.predict)
            origin = f"the model of {planted.name}, in a rehearsal" if planted else f"'{device.name}'"
            file = _core_file(Path(save).stem, start, fitted, bench.clocks(fitted.core), origin)
            draft.write_bytes(msgspec.yaml.encode(file))
        held_out = {
            str(probe): (seconds[probe], bench.predict(probe, fitted.core, fitted.clock_hz))
            for probe in held_out_probes(start)
        }
    unclocked = [mode for mode, figure in file.megahertz.items() if not figure.fitted]
    return Calibration(start, file, [*fitted.undecided, *unclocked], held_out)


class _Bench:
    """Times the probes, and estimates them.

    Each probe is built for the device, and the same code is recorded once under QEMU.
    """

    def __init__(self, device: Device, settings: Settings, planted: Core | None, recordings: ExitStack) -> None:
        self._device, self._settings, self._planted, self._stack = device, settings, planted, recordings
        self._probes: dict[Probe, tuple[Prepared, Recording]] = {}

    def time(self, probe: Probe, mode: str) -> float:
        """The median seconds of one call on the device."""
        if probe not in self._probes:
            prepared = prepare(probe.workload, {}, self._device, {"no_check": True, "timeout": self._settings.timeout})
            runner = qemu_runner(prepared.runner, prepared.case.sources)
            recording = self._stack.enter_context(record(runner, prepared.bound.call, self._settings, ()))
            self._probes[probe] = prepared, recording
        if self._planted:
            return self.predict(probe, self._planted, self._planted.clock_hz(mode))
        result = self._probes[probe][0].run(replace(self._settings, power=mode)).result
        if result.power.applied is False:
            raise DeviceError(f"'{self._device.name}' did not apply the power mode {mode}. Choose one with --power.")
        if result.error or not result.seconds or not min(result.seconds) > 0:
            raise DeviceError(f"'{self._device.name}' gave no time for the probe '{probe}'. {result.error or ''}")
        return statistics.median(result.seconds)

    def predict(self, probe: Probe, core: Core, clock_hz: int) -> float:
        """The model's seconds for a probe that has been timed."""
        return replay(self._probes[probe][1], core, clock_hz, int(core.figures["hvx_units"])).cycles / clock_hz

    def clocks(self, core: Core) -> dict[str, int]:
        """The clock of each power mode that the device grants."""
        found = {}
        for mode in MODES:
            try:
                found[mode] = fit_clock(core, self.time(CLOCK_PROBE, mode), self.predict)
            except DeviceError:
                if mode == self._settings.power:
                    raise
        return found


def _core_file(name: str, start: Core, fitted: Fit, clocks: Mapping[str, int], origin: str) -> CoreFile:
    """The file to save for a fitted core.

    It lists every figure, so that it keeps its meaning when the shipped cores change.
    """
    kept = f"as in {start.name}"
    figures = {key: Figure(value, guessed=kept) for key, value in fitted.core.figures.items()}
    for key, probes in fitted.decided_by.items():
        figures[key] = Figure(fitted.core.figures[key], fitted=f"to {origin}: {'; '.join(map(str, probes))}")
    megahertz = {mode: Figure(value, guessed=kept) for mode, value in start.megahertz.items()}
    megahertz |= {mode: Figure(round(hz / 1e6, 1), fitted=f"to {origin}: {CLOCK_PROBE}") for mode, hz in clocks.items()}
    return CoreFile(name, figures=figures, megahertz=megahertz)
