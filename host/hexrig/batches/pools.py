"""The devices of a batch. Each is opened once, and a pool's jobs are shared among its members."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field

from hexrig.batches.execution import execute
from hexrig.batches.job import Job, Outcome, failed_outcome
from hexrig.config.model import DeviceConfig
from hexrig.devices.device import Device, device_from
from hexrig.sites.site import Launch, run_at
from hexrig_toolchain.errors import DeviceError, HexrigError, UsageError, suggest
from hexrig_toolchain.progress import log

_PROBE_SECONDS = 10.0


def members_of(name: str, devices: Mapping[str, DeviceConfig]) -> list[str]:
    """List the devices that a name stands for: one device, or all those of a pool."""
    members = [name] if name in devices else [key for key, config in devices.items() if config.pool == name]
    if not members:
        pools = {config.pool for config in devices.values() if config.pool}
        raise UsageError(f"There is no device or pool '{name}'. {suggest(name, {*devices, *pools})}")
    return members


@dataclass
class _Member:
    name: str
    config: DeviceConfig
    turn: threading.Lock = field(default_factory=threading.Lock)
    connecting: threading.Lock = field(default_factory=threading.Lock)
    device: Device | None = None
    failure: HexrigError | None = None
    jobs: int = 0  # under way
    done: int = 0

    def connect(self) -> Device:
        """A device that cannot be reached is not waited for again."""
        with self.connecting:
            if self.failure is None:
                try:
                    self.device = self.device or device_from(self.name, self.config)
                    self.device.site.system()
                    return self.device
                except HexrigError as error:
                    log.warning("Going on without '%s': %s", self.name, error)
                    self.failure = error
            raise self.failure


class Pools:
    """Opens a batch's devices, and chooses the one on which each job runs."""

    def __init__(self, devices: Mapping[str, DeviceConfig]) -> None:
        self._devices = devices
        self._members = {name: _Member(name, config) for name, config in devices.items()}
        self._choosing = threading.Lock()

    def run(self, job: Job) -> Outcome:
        """Run a job on the least busy member that has its target, or on the next if that one's connection fails."""
        untried = [self._members[name] for name in members_of(job.device, self._devices)]
        outcomes = []
        while untried:
            with self._choosing:
                member = min(untried, key=lambda member: (member.jobs, member.done))
                member.jobs += 1
            untried.remove(member)
            try:
                outcomes.append(self._run_on(member, job))
            finally:
                with self._choosing:
                    member.jobs, member.done = member.jobs - 1, member.done + 1
            if not (outcomes[-1].unsupported or member.failure):
                return outcomes[-1]
        # A member that might have run it and is down says more than one that lacks the target.
        return min(outcomes, key=lambda outcome: outcome.unsupported)

    def _run_on(self, member: _Member, job: Job) -> Outcome:
        try:
            device = member.connect()
        except HexrigError as error:
            outcome = failed_outcome(job, error)
            outcome.transient = True
            return outcome
        outcome = execute(job, device, member.turn if member.config.is_hardware else None)
        if outcome.transient and not _answers(device):
            log.warning("Going on without '%s', which has stopped answering.", member.name)
            member.failure = DeviceError(outcome.result.error)
        return outcome

    def close(self) -> None:
        for member in self._members.values():
            if member.device:
                member.device.close()


def _answers(device: Device) -> bool:
    """Tells a lost connection from a pipeline that crashed, which would crash on every member."""
    try:
        run_at(device.site, Launch(["true"], {}, _PROBE_SECONDS))
    except DeviceError:
        return False
    return True
