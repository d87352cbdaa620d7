"""Times the way from an edit to a validated result, beside Halide alone; and measures the harness's memory.

python benchmarks/edit_loop.py [--first-run] [--memory]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

HEXRIG = str(Path(sys.executable).with_name("hexrig"))
REPEATS = 7
GENERATOR = """
import halide as hl

@hl.generator(name="brighten")
class Brighten:
    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        x, y = hl.vars("x y_{edit}")
        g.output[x, y] = g.input[x, y] / 2 + g.input[x + 1, y] / 4 + 1
        g.output.vectorize(x, 128).parallel(y, 16)

if __name__ == "__main__":
    hl.main()
"""


def seconds(command, **options):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    return time.perf_counter() - start


def show(label, samples):
    print(f"{label:<44}{statistics.median(samples):7.2f} s")


def edit_loop(file):
    def after_edit():
        # The cache knows a pipeline by its contents, so only one that no earlier run has made is compiled.
        file.write_text(GENERATOR.format(edit=uuid.uuid4().hex))
        return seconds([HEXRIG, "run", file])

    after_edit()
    show("after an edit", [after_edit() for _ in range(REPEATS)])
    show("unchanged", [seconds([HEXRIG, "run", file]) for _ in range(REPEATS)])
    alone = [sys.executable, file, "-g", "brighten", "-o", file.parent, "target=hexagon-32-qurt-hvx-hvx_v66"]
    show("Halide alone, compiling with its runtime", [seconds(alone) for _ in range(REPEATS)])


def peak_memory(file):
    """The largest sum of resident memory over hexrig and its children, from samples."""
    import psutil

    child = psutil.Popen([HEXRIG, "run", file, "input=random:25001x20000"], stdout=subprocess.DEVNULL)
    start, peak = time.perf_counter(), 0
    while child.poll() is None:
        try:
            # Until a child has started its own program, it shows hexrig's memory as its own.
            started = [process for process in child.children(recursive=True) if process.cmdline() != child.cmdline()]
            peak = max(peak, sum(process.memory_info().rss for process in [child, *started]))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.02)
    assert child.returncode == 0
    print(f"500 MB in and 500 MB out: {peak / 1e6:,.0f} MB at the peak, {time.perf_counter() - start:.0f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-run", action="store_true", help="also time im2col from an empty cache")
    parser.add_argument("--memory", action="store_true", help="also run 500 MB buffers")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_DATA_HOME"] = scratch
        file = Path(scratch) / "brighten.py"
        edit_loop(file)
        if asked.first_run:
            empty = {**os.environ, "XDG_CACHE_HOME": scratch}
            show("first run of im2col, empty cache", [seconds([HEXRIG, "run", "im2col"], env=empty)])
        if asked.memory:
            peak_memory(file)


if __name__ == "__main__":
    main()
