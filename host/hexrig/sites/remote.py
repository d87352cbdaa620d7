"""A computer behind any transport, as a site. The device's half is in shell/."""

import io
import secrets
import shlex
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import Context
from functools import partial
from pathlib import Path
from typing import TypeVar

from hexrig.config.model import DeviceConfig
from hexrig.sites import temperatures
from hexrig.sites.remote_launch import definitions, unpack
from hexrig.sites.scripts import Answer, ask, function, shell_files
from hexrig.sites.site import Finished, Launch, Site, System
from hexrig.sites.uploads import Upload, Uploads
from hexrig.transports import open_transport, preload_ssh
from hexrig.transports.base import POLL_SECONDS, SILENCE_SECONDS, WIND_DOWN_SECONDS, Deadline, NoAnswerError, Transport
from hexrig_toolchain.errors import DeviceError, TransientError, UsageError
from hexrig_toolchain.processes import check_cancelled
from hexrig_toolchain.progress import progress

T = TypeVar("T")

RETRY_PAUSES = (0.2, 1.0, 2.0)
LONGEST_WAIT_SECONDS = 3600
# Beyond the run itself, the device may have to hash or pack gigabytes.
_HOUSEKEEPING_SECONDS = 600
_MOST_UPLOAD_ROUNDS = 4
_CANNOT_EXECUTE = 126
_FULL = "\nThe `store` folder there is safe to delete, and `store_limit` bounds it."


def open_site(name: str, config: DeviceConfig) -> Site:
    """Return the site of a remote device, which messages call `name`. It connects when it is first used."""
    if config.ssh:
        preload_ssh()
    return RemoteSite(name, config)


class RemoteSite:
    """A `Site` that sends shell scripts over a transport, one launch at a time, and retries what is safe to repeat."""

    def __init__(self, name: str, config: DeviceConfig, transport: Transport | None = None) -> None:
        self._name = name
        self._config = config
        self._given = transport
        self._busy = threading.Lock()
        self._system: System | None = None

    @property
    def _transport(self) -> Transport:
        self._given = self._given or open_transport(self._config)
        return self._given

    def system(self) -> System:
        if self._system is None:
            with self._alone(), self._naming_device():
                self._system = self._system or _system_from(self._retry(self._probe))
        return self._system

    def launch(self, launch: Launch, into: Path) -> Finished:
        for name in (*launch.files, *launch.collect):
            if name in ("", ".", "..") or "/" in name:
                raise UsageError(f"'{name}' is not a plain file name.")
        leftovers: list[str] = []
        with closing(Uploads(launch.files)) as uploads, self._alone(), self._naming_device():
            try:
                answer = self._run(launch, uploads, leftovers)
                if "results" in answer.said:
                    leftovers.clear()
                stdout, stderr = self._fetch(answer, launch, into)
            except NoAnswerError:
                leftovers.clear()
                raise
            finally:
                self._remove(leftovers)
        before, after = (temperatures.celsius(answer.said[word]) for word in ("before", "after"))
        if (status := int(answer.said["status"])) == _CANNOT_EXECUTE and "Permission denied" in stderr:
            stderr += "If the device's folder is mounted noexec, set `workdir` to another.\n"
        return Finished(status, stdout, stderr, "late" in answer.said, before, after)

    def close(self) -> None:
        if self._given:
            self._given.close()

    def _probe(self) -> Answer:
        return _far_enough(ask(self._transport, shell_files("system"), Deadline(SILENCE_SECONDS)), "end")

    def _run(self, launch: Launch, uploads: Uploads, leftovers: list[str]) -> Answer:
        """Offer the launch until the device has its files and its turn has come."""
        token = secrets.token_hex(8)
        writes: list[str] = []
        rounds, waited_since, step = 0, time.monotonic(), f"Running on {self._name}"
        while True:
            script = definitions(launch, uploads.files, self._config, token) + function("write_files", writes)
            # The result will ask what the device is, and asking now saves a command.
            probe = "" if self._system else shell_files("system")
            whole = script + probe + shell_files("folders", "turns", "store", "launch")
            with progress(step):
                answer = self._retry(partial(self._offer, whole, launch))
            leftovers[:] = [answer.said["transit"]] if "transit" in answer.said else []
            writes = []
            if "failed" in answer.said:
                raise DeviceError(
                    f"{answer.said['failed']} {answer.stderr}".strip()
                    + "\nMake room there, or set `workdir` to a folder in which you may write and run programs."
                )
            if not answer.complete:
                raise TransientError("The connection was lost during the run, so there is no result.")
            self._system = self._system or _system_from(answer)
            if "busy" in answer.said:
                step = f"Waiting for {self._name}, where another run has its turn"
                if time.monotonic() - waited_since > LONGEST_WAIT_SECONDS:
                    raise DeviceError(f"It has been busy for an hour, now with its process {answer.said['busy']}.")
            elif "missing" not in answer.said:
                return answer
            elif (rounds := rounds + 1) > _MOST_UPLOAD_ROUNDS:
                raise DeviceError(f"Pushed files keep vanishing from its store. {answer.stderr}".strip())
            else:
                writes = uploads.supply(answer.said["missing"], answer.said["large"], partial(self._push, leftovers[0]))

    def _offer(self, script: str, launch: Launch) -> Answer:
        """A program that has started is never started again: it may be what brought the device down."""
        silence = min(SILENCE_SECONDS, launch.timeout + WIND_DOWN_SECONDS)
        deadline = Deadline(launch.timeout + _HOUSEKEEPING_SECONDS, silence)
        return _far_enough(ask(self._transport, script, deadline, launch.live), "started")

    def _push(self, transit: str, upload: Upload) -> None:
        with progress(f"Sending {upload.size / 1e6:.1f} MB to {self._name}"):
            self._transfer(partial(self._transport.put, upload.path, f"{transit}/{upload.key}"), upload.size)

    def _fetch(self, answer: Answer, launch: Launch, into: Path) -> tuple[str, str]:
        if "results" in answer.said:
            return unpack(io.BytesIO(answer.results), answer, launch, into)
        size = int(answer.said["size"])
        with tempfile.TemporaryDirectory(dir=into) as scratch, progress(f"Fetching {size / 1e6:.0f} MB"):
            local = Path(scratch, "results")
            self._transfer(partial(self._transport.get, f"{answer.said['transit']}/results", local), size)
            with local.open("rb") as file:
                return unpack(file, answer, launch, into)

    def _transfer(self, copy: Callable[[Deadline], None], size: int) -> None:
        self._retry(lambda: copy(Deadline.for_bytes(size)))

    def _remove(self, folders: list[str]) -> None:
        """One short try. What stays is swept away by a later run."""
        if folders:
            # In a new context, so that it also happens in a worker that was cancelled.
            with suppress(DeviceError):
                Context().run(ask, self._transport, shlex.join(["rm", "-rf", *folders]), Deadline(WIND_DOWN_SECONDS))

    def _retry(self, call: Callable[[], T]) -> T:
        for pause in RETRY_PAUSES:
            try:
                return call()
            except TransientError:
                time.sleep(pause)
                check_cancelled()
        return call()

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """Threads queue here, which is quicker than polling the device's lock."""
        while not self._busy.acquire(timeout=POLL_SECONDS):
            check_cancelled()
        try:
            yield
        finally:
            self._busy.release()

    @contextmanager
    def _naming_device(self) -> Iterator[None]:
        try:
            yield
        except DeviceError as error:
            advice = _FULL if "No space left" in str(error) else ""
            raise type(error)(f"Device '{self._name}': {error}{advice}") from None


def _far_enough(answer: Answer, word: str) -> Answer:
    if not answer.complete and word not in answer.said:
        raise TransientError(f"The connection ended before its shell had answered. {answer.stderr}".strip())
    return answer


def _system_from(answer: Answer) -> System:
    said = answer.said
    model = said.get("model") or said["cpu"].partition(": ")[2]
    facts = {name: said[name] for name in ("kernel", "cores", "android", "soc", "abi") if said.get(name)}
    features = frozenset(said["features"].partition(":")[2].split())
    return System("android" if "android" in said else "linux", said["machine"], features, facts | {"model": model})
