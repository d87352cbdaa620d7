"""What ssh and adb add to a run, and how fast they move a large input, beside scp and adb push.

python benchmarks/transports.py [--repeats N] [--megabytes N]

It starts the tests' sshd and adbd on loopback. adbd is reached through their relay, by hexrig and adb alike.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from hexrig.sites.remote import open_site
from hexrig.sites.site import Launch
from support.adbd import running_adbd
from support.remotes import Remote
from support.sshd import running_sshd


def fastest(calls: dict[str, Callable[[], object]], repeats: int, before: Callable[[], object]) -> dict[str, float]:
    """Interleaved, and the best of each, since other load only ever adds. The first round warms up."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(repeats + 1):
        before()
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            samples[name].append(time.perf_counter() - start)
    return {name: min(seconds[1:]) for name, seconds in samples.items()}


def command(*words: object, **environment: str) -> Callable[[], object]:
    arguments = list(map(str, words))
    return partial(subprocess.run, arguments, check=True, stdout=subprocess.DEVNULL, env=os.environ | environment)


def repeated_run(remotes: list[Remote], folder: Path, repeats: int) -> None:
    run = partial(command, sys.executable, "-m", "hexrig", "run", "im2col", XDG_DATA_HOME=str(folder))
    calls = {"local": run()}
    for remote in remotes:
        calls[remote.transport] = run("-d", "board", "--config", remote.device_file(simulator="qemu"))
    seconds = fastest(calls, repeats, lambda: None)
    for name, value in seconds.items():
        print(f"hexrig run im2col, {name:5}  {value:.3f} s  (+{value - seconds['local']:.3f})")


def large_input(remote: Remote, peer: Callable[[], object], source: Path, megabytes: int, repeats: int) -> None:
    tiny = source.with_name("tiny")

    def launch(file: Path) -> None:
        """From a closed connection to a finished run: connecting, hashing and storing are all counted."""
        with closing(open_site("board", remote.config(simulator="qemu"))) as site:
            assert site.launch(Launch(["test", "-s", "input"], {"input": file}, 60), remote.folder).status == 0

    def fresh() -> None:
        source.write_bytes(os.urandom(megabytes * 10**6))
        tiny.write_bytes(os.urandom(8))
        for old in [*remote.workdir.glob("*/store/*"), *source.parent.glob("copy")]:
            old.unlink()

    large = partial(launch, source)
    seconds = fastest({"peer": peer, "new": large, "stored": large, "8 bytes": partial(launch, tiny)}, repeats, fresh)
    figures = ", ".join(f"{name} {value:.3f} s" for name, value in seconds.items())
    whole, transfer = seconds["peer"] / seconds["new"], seconds["peer"] / (seconds["new"] - seconds["8 bytes"])
    print(f"{megabytes} MB over {remote.transport}: {figures}")
    print(f"  of the peer's speed: {whole:.0%} for the whole launch, {transfer:.0%} for what the input adds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--megabytes", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in ("ssh", "adb"):
            (folder / name).mkdir()
        with running_sshd(folder / "ssh") as sshd, running_adbd(folder / "adb") as adbd:
            ssh = Remote("ssh", sshd.settings(sshd.port), sshd.relay, folder / "ssh")
            adb = Remote("adb", adbd.settings(), adbd.relay, folder / "adb")
            repeated_run([ssh, adb], folder, options.repeats)
            source, copy = folder / "input", folder / "copy"
            login = ["-F", "none", "-i", ssh.settings["key"], f"-oUserKnownHostsFile={ssh.settings['known_hosts']}"]
            scp = command("scp", "-qO", *login, "-P", sshd.port, source, f"127.0.0.1:{copy}")
            push = command("adb", "-L", f"tcp:{adb.settings['server']}", "-s", adbd.address, "push", source, copy)
            large_input(ssh, scp, source, options.megabytes, options.repeats)
            large_input(adb, push, source, options.megabytes, options.repeats)


if __name__ == "__main__":
    main()
