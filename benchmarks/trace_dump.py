"""Times `hexrig dump -t tmp` beside Halide's HalideTraceDump, as whole processes, and checks that their files agree.

    python benchmarks/trace_dump.py PATH/TO/HalideTraceDump [--gigabytes 1] [CASE ...]

The traces come from a real two-stage pipeline, and are removed afterwards.
"""

import filecmp
import math
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import click

TARGET_RATIO = 2.0


@dataclass(frozen=True)
class Case:
    lanes: int
    type: str
    bytes_a_pixel: float  # of trace, roughly
    loads: bool = False


CASES = {
    "scalar": Case(1, "u8", 88),
    "vector": Case(128, "u8", 18.6),
    "float-8-lanes": Case(8, "f32", 33),
    "scalar-with-loads": Case(1, "u16", 176, loads=True),
    "vector-with-loads": Case(64, "u16", 42, loads=True),
}


def write_trace(case: Case, path: Path, size: float) -> None:
    os.environ["HL_TRACE_FILE"] = str(path)
    import halide as hl

    x, y, strip = hl.Var("x"), hl.Var("y"), hl.Var("strip")
    ramp, blur = hl.Func("ramp"), hl.Func("blur")
    ramp[x, y] = getattr(hl, case.type)(x * 3 + y * y)
    blur[x, y] = ramp[x, y] + ramp[x, y + 1]
    blur.split(y, strip, y, 32).trace_stores()
    ramp.compute_at(blur, strip).trace_stores()
    if case.loads:
        ramp.trace_loads()
    if case.lanes > 1:
        ramp.vectorize(x, case.lanes)
        blur.vectorize(x, case.lanes)
    side = math.ceil(math.sqrt(size / case.bytes_a_pixel) / 128) * 128
    blur.realize([side, round(size / case.bytes_a_pixel / side)])


def measure(command: list[str], folder: Path) -> tuple[float, int]:
    """Seconds, and the peak of resident memory in bytes."""
    folder.mkdir(exist_ok=True)
    for earlier in folder.iterdir():
        earlier.unlink()
    started = time.perf_counter()
    child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise click.ClickException(f"{command[0]} failed.")
    return time.perf_counter() - started, usage.ru_maxrss * 1024


def run_case(name: str, original: Path, size: float, repeats: int, scratch: Path) -> float:
    trace = scratch / "trace.bin"
    writer = get_context("spawn").Process(target=write_trace, args=(CASES[name], trace, size))
    writer.start()
    writer.join()
    with trace.open("rb") as file:
        os.fsync(file.fileno())  # or writing it back competes with the first runs

    flags = ["-i", str(trace), "-t", "tmp"]
    programs = {"theirs": [str(original)], "ours": [str(Path(sys.executable).with_name("hexrig")), "dump"]}
    rounds = [[measure([*programs[who], *flags], scratch / who) for who in programs] for _ in range(repeats)]
    (theirs, _), (ours, memory) = (min(runs) for runs in zip(*rounds, strict=True))

    files = sorted(os.listdir(scratch / "theirs"))
    if not files or filecmp.cmpfiles(scratch / "theirs", scratch / "ours", files, shallow=False)[0] != files:
        raise click.ClickException(f"The files of '{name}' differ.")
    arrays = sum((scratch / "ours" / file).stat().st_size for file in files)
    click.echo(
        f"{name:18} {trace.stat().st_size / 1e9:.2f} GB  HalideTraceDump {theirs:.2f} s  hexrig {ours:.2f} s  "
        f"{theirs / ours:.1f}x  memory: arrays {arrays / 1e6:.0f} MB + {(memory - arrays) / 1e6:.0f} MB"
    )
    return theirs / ours


@click.command(help=__doc__)
@click.argument("original", type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path))
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--gigabytes", default=1.0, show_default=True)
@click.option("--repeats", default=5, show_default=True, help="The best run counts, so a first build does not.")
def main(original: Path, cases: tuple[str, ...], gigabytes: float, repeats: int) -> None:
    ratios = []
    for name in cases or CASES:
        with tempfile.TemporaryDirectory() as scratch:
            ratios.append(run_case(name, original, gigabytes * 1e9, repeats, Path(scratch)))
    if min(ratios) < TARGET_RATIO:
        raise click.ClickException(f"The target is {TARGET_RATIO}x.")


if __name__ == "__main__":
    main()
