"""A server that has imported Halide, and forks a fresh process for each run of a Python generator.

A fork takes a few milliseconds, where starting Python and importing Halide takes a tenth of a second. The server never
loads a user's file itself, so no run can see what another has done.
"""

import atexit
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any

from hexrig_toolchain.errors import BuildError
from hexrig_toolchain.phases import ANNOUNCING
from hexrig_toolchain.processes import CANCEL_POLL_SECONDS, Completed, check_cancelled, shell_status, tail
from hexrig_toolchain.progress import follow

CHILD_MARK = "HEXRIG_IN_GENERATOR"
_SERVER = "from hexrig_toolchain.generators import python_child as c; c.forking.serve(c.main)"
# NumPy's threads take longer to start than a small build. A fixed hash keeps the order of a generator's sets.
_SETTINGS = {CHILD_MARK: "1", "OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}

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
        server.kill()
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
            # This ends the child. Its watcher closes the other end once nothing of it is left.
            ours.shutdown(socket.SHUT_WR)
            ours.settimeout(5)
            with suppress(OSError):
                while ours.recv(1):
                    pass
        if status == b"":
            raise BuildError(f"Cannot start Halide. `{sys.executable} -c 'import halide'` should show why.")
        return Completed(status[0] if status else 128 + signal.SIGKILL, tail(output), "", timed_out=status is None)


def serve(function: Callable[..., int]) -> None:
    """The server's loop, which ends when its starter does."""
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    signal.signal(signal.SIGCHLD, _reap)
    while descriptors := socket.recv_fds(requests, 1, 3)[1]:
        if os.fork() == 0:
            try:
                requests.close()
                _watch(function, *descriptors)
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def _reap(*_: object) -> None:
    """Wait for the children that have ended. Ignoring them would leave their CPU time out of the server's."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _watch(function: Callable[..., int], caller: int, arguments: int, output: int) -> None:
    """Start the child, end it if the caller hangs up, and pass on its status."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if (child := os.fork()) == 0:
        status = 1
        try:
            os.close(caller)
            os.setpgid(0, 0)
            status = _run(function, arguments, output)
        finally:
            # Unloading LLVM takes longer than a small build.
            os._exit(status)
    os.setpgid(child, child)

    def end_group() -> None:
        with suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)

    def await_hangup() -> None:
        with suppress(OSError):
            os.read(caller, 1)
        end_group()

    threading.Thread(target=await_hangup, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    end_group()
    os.write(caller, bytes([shell_status(status)]))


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
