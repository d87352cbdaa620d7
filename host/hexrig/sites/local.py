"""This computer as a site."""

import platform
import re
import shutil
import tempfile
from functools import cache
from pathlib import Path

from hexrig.sites.site import Finished, Launch, System
from hexrig_toolchain import processes


@cache
def _this_system() -> System:
    cpuinfo = Path("/proc/cpuinfo")
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", cpuinfo.read_text() if cpuinfo.exists() else "", re.MULTILINE))
    facts = {"kernel": platform.release(), "cores": str(processes.CORES), "model": fields.get("model name", "")}
    return System("linux", platform.machine(), frozenset(fields.get("Features", "").split()), facts)


class LocalSite:
    """A `Site` that runs each command in a temporary folder on this computer."""

    def system(self) -> System:
        return _this_system()

    def launch(self, launch: Launch, into: Path) -> Finished:
        with tempfile.TemporaryDirectory(prefix="run-", dir=into) as scratch:
            folder = Path(scratch)
            for name, path in launch.files.items():
                (folder / name).symlink_to(path.absolute())
            environment = {name: value.replace("{folder}", scratch) for name, value in launch.environment.items()}
            try:
                done = processes.run(launch.command, timeout=launch.timeout, cwd=folder, environment=environment)
            except OSError as error:
                return Finished(127 if isinstance(error, FileNotFoundError) else 126, "", str(error))
            for name in launch.collect:
                if (folder / name).exists():
                    shutil.move(folder / name, into / name)
        return Finished(done.status, done.stdout, done.stderr, done.timed_out)

    def close(self) -> None:
        pass
