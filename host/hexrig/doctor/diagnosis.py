"""Walks the chain from this computer's tools to a kernel on the device."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from hexrig.config import find_device_file, load_devices
from hexrig.devices.device import Device, open_device
from hexrig.doctor.checks import Check, Examination
from hexrig.doctor.report import compose_report, try_variants
from hexrig_toolchain.errors import HexrigError, UsageError
from hexrig_toolchain.files import FileKind
from hexrig_toolchain.progress import progress
from hexrig_toolchain.targets import Target


def diagnose(
    device: str | Device = "sim",
    config: Path | str | None = None,
    target: str = "hexagon",
    *,
    report: Path | str | None = None,
) -> Iterator[Check]:
    """Each check as it is made. One with an error is the last, unless there is a `report`.

    That text file is written after the last check. It has every probe's findings, and no serial, name or password.
    """
    Target.parse(target)
    with ExitStack() as stack:
        # A file that cannot be written is refused before the checks take their time.
        draft = stack.enter_context(FileKind("doctor's report").writing(report)) if report else None
        examination = None
        if isinstance(device, Device):
            checks, examination = [], Examination(device, target)
        else:
            first, opened = _open(device, Path(config) if config else None)
            checks, examination = [first], Examination(stack.enter_context(opened), target) if opened else None
            yield first
        for check in _checks(examination, thorough=bool(draft)) if examination else ():
            checks.append(check)
            yield check
        if draft:
            draft.write_text(compose_report(checks, examination), encoding="utf-8")


def _open(name: str, path: Path | None) -> tuple[Check, Device | None]:
    try:
        count, file = len(load_devices(path)), find_device_file(path)
        opened = open_device(name, path)
    except UsageError as error:
        return Check("device file", str(error), error), None
    return Check("device file", f"{file}, with {count} device{'s' * (count != 1)}" if file else "none"), opened


def _checks(examination: Examination, *, thorough: bool) -> Iterator[Check]:
    error = None
    for name, check in examination.checks():
        try:
            with progress(f"Checking: {name}"):
                text, error = check(), None
        except HexrigError as raised:
            text, error = str(raised), raised
        yield Check(name, text, error)
        # Without a connection, each later check would only wait for it again.
        if error and (not thorough or name == "connection"):
            return
    if error and examination.uses_fastrpc and "FastRPC error" in str(error):
        yield from try_variants(examination.device)
