"""The text file of `hexrig doctor --report`: all that is needed to mend a fault on a device that is not at hand."""

import platform
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from msgspec import structs

from hexrig.devices.device import Device
from hexrig.devices.runner import Runner
from hexrig.doctor import secrets
from hexrig.doctor.checks import Check, Examination, check_kernel, tiny_kernel
from hexrig.doctor.skel_facts import describe_skel
from hexrig.loading.cases import load_case
from hexrig.platforms.fastrpc import logs
from hexrig.platforms.fastrpc.votes import mode_clocks
from hexrig.runs.options import settings_for
from hexrig.runs.prepared import prepare
from hexrig.sites.site import Launch, run_at
from hexrig_toolchain import tools
from hexrig_toolchain.errors import DeviceError, HexrigError
from hexrig_toolchain.linking.skels import VARIANTS
from hexrig_toolchain.progress import progress

_LOG_LINES = 120
# The device file's settings that name nobody.
_SETTINGS = ("simulator", "hvx", "workdir", "power", "clock_scaling", "threads", "priority", "link", "dsp_library_path")


def try_variants(device: Device) -> Iterator[Check]:
    """Run the tiny kernel with its library linked in each other way. A loader gives few reasons for a refusal."""
    for name, variant in VARIANTS.items():
        if name == device.config.link:
            continue
        try:
            with progress(f"Trying link: {name}"):
                check_kernel(replace(device, config=structs.replace(device.config, link=name)), "hexagon")
        except HexrigError as error:
            lines = str(error).splitlines()
            said = [lines[0].partition(". ")[0], *[line for line in lines[1:] if "lib" in line][-1:]]
            yield Check(f"link: {name}", f"{variant.about}: {'; '.join(said)}", error)
        else:
            yield Check(f"link: {name}", f"{variant.about}: it loads and runs. Give the device `link: {name}`.")


def compose_report(checks: Sequence[Check], examination: Examination | None) -> str:
    """Write the text of the report. `examination` is None where the device file did not give a device."""
    sections = {"This computer": _this_computer(), "Checks": "\n".join(map(_line, checks))}
    names = secrets.names_on_this_computer()
    if examination:
        sections |= {title: _attempt(title, probe) for title, probe in _probes(examination)}
        names += secrets.names_of(examination.device, is_connected=examination.is_connected)
    text = "".join(f"== {title}\n{body.strip() or '(nothing)'}\n\n" for title, body in sections.items())
    return secrets.hide(text, names)


def _line(check: Check) -> str:
    return f"{'FAILED' if check.error else 'ok    '} {check.name}: {check.text}".replace("\n", "\n    ")


def _attempt(title: str, probe: Callable[[], str]) -> str:
    try:
        with progress(f"For the report: {title}"):
            return probe()
    except HexrigError as error:
        return f"This probe failed: {error}"


def _probes(examination: Examination) -> Iterator[tuple[str, Callable[[], str]]]:
    device = examination.device
    yield "Settings", lambda: _settings(device)
    if not examination.is_connected:
        return
    yield "System", lambda: _listed(dict(device.site.system().facts))
    yield "Chip and firmware", lambda: _firmware(device)
    if not examination.uses_fastrpc:
        return
    # Before any more runs add their own lines.
    yield "The device's log", lambda: "\n".join(logs.dsp_log_lines(device.site)[-_LOG_LINES:])
    yield "Capabilities", lambda: _listed({**asdict(examination.facts), "problem": bool(examination.facts.problem)})
    yield "hexrig's library for the DSP", lambda: describe_skel(_skel(device))
    yield "Clocks and counters", lambda: _clocks_and_counters(device)


def _listed(facts: dict[str, object]) -> str:
    return "\n".join(f"{name}: {value}" for name, value in facts.items())


def _this_computer() -> str:
    own = {"python": platform.python_version(), "system": platform.platform()}
    return _listed({**own, **tools.versions()})


def _settings(device: Device) -> str:
    config = device.config
    given = [name for name in ("ssh", "adb", "sdk", "linker", "sign") if getattr(config, name)]
    return _listed({**{name: getattr(config, name) for name in _SETTINGS}, "also given": ", ".join(given)})


def _firmware(device: Device) -> str:
    script = Path(__file__).with_name("firmware.sh").read_text()
    done = run_at(device.site, Launch(["sh", "-c", script], {}, 60))
    if done.timed_out:
        raise DeviceError(f"It did not end, after:\n{done.stdout}")
    return done.stdout


def _skel(device: Device) -> Path:
    target = device.target("hexagon")
    case = load_case(tiny_kernel(), {}, target, tools.DEFAULT_TIMEOUT_SECONDS)
    return Runner(case.sources, target, device).program.executable


def _clocks_and_counters(device: Device) -> str:
    prepared = prepare(tiny_kernel(), {}, device, {})
    settings = replace(settings_for(device, {"power": "turbo", "iterations": 10}), timed=True, clock_scaling=False)
    execution = prepared.runner.run(prepared.bound.call, settings)
    cost = prepared.runner.measure(execution, settings)
    facts: dict[str, object] = {f"Hz in {mode}": hertz for mode, hertz in mode_clocks(execution.report).items()}
    facts |= {"turbo applied": cost.power.applied, "seconds": cost.seconds, "cycles": cost.cycles, **cost.metrics}
    made_up = [] if device.config.is_hardware else ["The simulated DSP's clocks are made up."]
    return "\n".join([_listed(facts), *cost.notes, *made_up])
