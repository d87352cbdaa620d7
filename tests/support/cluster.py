"""A real Dask scheduler and workers, bound to 127.0.0.1 with their dashboards off."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

# Even without a dashboard, each process serves a health page, by default on every interface.
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@dataclass
class Cluster:
    address: str
    workers: list[subprocess.Popen]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)


@contextmanager
def running_cluster(folder, workers, options=(), environment=lambda index: {}):
    """Each worker has one thread and an empty folder of its own. `environment` gives it more variables."""
    with ExitStack() as stack:

        def start(name, arguments, ready, variables):
            (folder / name).mkdir()
            log = folder / name / "log"
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *LOOPBACK, *map(str, options)],
                cwd=folder / name,
                stderr=stack.enter_context(log.open("w")),
                env={**os.environ, "DASK_TEMPORARY_DIRECTORY": str(folder / name), **variables},
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            wait_until(lambda: ready in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            return process

        about = folder / "scheduler.json"
        start("scheduler", ["scheduler", "--port", "0", "--scheduler-file", about], "Scheduler at", {})
        wait_until(lambda: about.exists() and about.read_text().endswith("}"))
        address = json.loads(about.read_text())["address"]
        arguments = ["worker", address, "--nthreads", "1", "--no-nanny"]
        yield Cluster(
            address, [start(f"worker{n}", arguments, "Registered to", environment(n)) for n in range(workers)]
        )
