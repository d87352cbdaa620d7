"""A server that has imported Halide, and forks a fresh process for each run of a Python generator.

A fork takes a few milliseconds, where starting Python and importing Halide takes a tenth of a second. The server never
loads a user's file itself, so no run can see what another has done.
"""

import atexit
import gc
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any

from hexrig_toolchain.errors import BuildError
from hexrig_toolchain.phases import ANNOUNCING
from hexrig_toolchain.processes import CANCEL_POLL_SECONDS, Completed, check_cancelled, shell_status, tail
from hexrig_toolchain.progress import follow

CHILD_MARK = "HEXRIG_IN_GENERATOR"
_SERVER = "from hexrig_toolchain.generators import python_child; python_child.serve()"
# NumPy's threads take longer to start than a small build. A fixed hash keeps the order of a generator's sets.
_SETTINGS = {CHILD_MARK: "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}
_HEARD = (signal.SIGCHLD, signal.SIGTERM)

_lock = threading.Lock()
_servers: dict[object, tuple["subprocess.Popen[bytes]", socket.socket]] = {}


def start() -> socket.socket:
    """Start the server if need be, and return its socket.

    Calling this early lets it start while the caller does other work.
    """
    # A server reads these variables only as it starts.
    key = os.getpid(), *sorted(item for item in os.environ.items() if item[0].startswith(("PYTHON", "LD_", "HL_DEBUG")))
    with _lock:
        if key not in _servers or _servers[key][0].poll() is not None:
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                server = subprocess.Popen(
                    [sys.executable, "-P", "-c", _SERVER],
                    env={**ANNOUNCING, **os.environ, **_SETTINGS},
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    process_group=0,
                )
            _servers[key] = server, ours
            atexit.register(_stop, server, ours, os.getpid())
        return _servers[key][1]


def _stop(server: "subprocess.Popen[bytes]", connection: socket.socket, owner: int) -> None:
    connection.close()
    if owner == os.getpid():
        server.terminate()
        server.wait()


def call(request: tuple[Any, ...], *, timeout: float, cwd: Path, environment: Mapping[str, str]) -> Completed:
    """Run the server's function on these arguments, to its end or to the deadline, as `processes.run` would."""
    check_cancelled()
    ours, theirs = socket.socketpair()
    with ours, tempfile.TemporaryFile() as arguments, tempfile.TemporaryFile() as output:
        pickle.dump((request, cwd, {**ANNOUNCING, **os.environ, **_SETTINGS, **environment}), arguments)
        arguments.seek(0)
        follow(output)
        status, deadline = None, monotonic() + timeout
        with theirs, suppress(ConnectionError):
            socket.send_fds(start(), [b"."], [theirs.fileno(), arguments.fileno(), output.fileno()])
        ours.settimeout(CANCEL_POLL_SECONDS)
        try:
            while status is None and monotonic() < deadline:
                check_cancelled()
                with suppress(TimeoutError):
                    status = ours.recv(1)
        finally:
            # This ends the child. The server closes the other end once nothing of it is left.
            ours.shutdown(socket.SHUT_WR)
            ours.settimeout(5)
            with suppress(OSError):
                while ours.recv(1):
                    pass
        if status == b"":
            raise BuildError(f"Cannot start Halide. `{sys.executable} -c 'import halide'` should show why.")
        return Completed(status[0] if status else 128 + signal.SIGKILL, tail(output), "", timed_out=status is None)


def serve(function: Callable[..., int]) -> None:
    """The server's loop. It ends when its starter does or on SIGTERM, and takes its children with it."""
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
    for number in _HEARD:
        signal.signal(number, lambda *_: None)
    # A child's search for cycles would otherwise copy every page that holds an object.
    gc.freeze()
    callers: dict[int, int] = {}  # by child
    waiting: dict[int, int] = {}  # the child of each caller that has not hung up
    try:
        while True:
            ready = _readable([requests.fileno(), signals, *waiting])
            for caller in ready & waiting.keys():
                _end_group(waiting.pop(caller))
            if signals in ready and signal.SIGTERM in os.read(signals, 4096):
                return
            for child, status in _ended():
                _end_group(child)
                waiting.pop(caller := callers.pop(child), None)
                with suppress(OSError):
                    os.write(caller, bytes([shell_status(status)]))
                os.close(caller)
            if requests.fileno() in ready:
                if not (descriptors := socket.recv_fds(requests, 1, 3)[1]):
                    return
                caller, arguments, output = descriptors
                unused = [requests.fileno(), signals, wakeup, caller, *callers.values()]
                child = _start_child(function, arguments, output, unused)
                callers[child], waiting[caller] = caller, child
    finally:
        for child in callers:
            _end_group(child)
        # Unloading LLVM takes longer than a small build.
        os._exit(0)


def _readable(descriptors: Iterable[int]) -> set[int]:
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    return {descriptor for descriptor, _ in poll.poll()}


def _ended() -> Iterator[tuple[int, int]]:
    """Each child that has ended, with its return code."""
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            yield ended[0], os.waitstatus_to_exitcode(ended[1])


def _end_group(child: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)


def _start_child(function: Callable[..., int], arguments: int, output: int, unused: Iterable[int]) -> int:
    """Fork a process in a group of its own, which keeps nothing of the server's."""
    if (child := os.fork()) == 0:
        status = 1
        try:
            os.setpgid(0, 0)
            signal.set_wakeup_fd(-1)
            for number in _HEARD:
                signal.signal(number, signal.SIG_DFL)
            for descriptor in unused:
                os.close(descriptor)
            status = _run(function, arguments, output)
        finally:
            os._exit(status)
    # Whichever of the two comes first, the group exists before it is ended.
    with suppress(OSError):
        os.setpgid(child, child)
    os.close(arguments)
    os.close(output)
    return child


def _run(function: Callable[..., int], arguments: int, output: int) -> int:
    os.dup2(output, 1)
    os.dup2(output, 2)
    with open(arguments, "rb") as file:
        request, cwd, environment = pickle.load(file)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(cwd)
    # What was printed before an abort must not be lost with it.
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    return function(*request)
