"""What the simulated DSP costs a program: its start-up, and one call. Run: python benchmarks/offload_calls.py"""

import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import halide as hl

STARTS = 5
TARGETS = {"x86": ("host-hvx", "native"), "aarch64 under QEMU": ("offload", "aarch64-linux-gnu.2.17")}
LABELS = {
    "start": "start-up, to the end of the first call",
    "switching": "a call that powers HVX on and off",
    "holding": "a call while HVX is held on",
}


@hl.generator(name="increment")
class Increment:
    input = hl.InputBuffer(hl.UInt(8), 1)
    output = hl.OutputBuffer(hl.UInt(8), 1)

    def generate(g):
        x = hl.Var("x")
        g.output[x] = g.input[x] + 1
        g.output.hexagon().vectorize(x, 128)


def measure(target: str, c_target: str, folder: Path) -> dict[str, list[float]]:
    import hexrig

    hexrig.build(__file__, target=target, output=folder)
    sources = [Path(__file__).with_suffix(".c"), folder / "libincrement.a"]
    compiler = [sys.executable, "-m", "ziglang", "cc", "-target", c_target, "-O2", f"-I{folder}"]
    subprocess.run([*compiler, *sources, "-o", folder / "calls"], check=True)
    samples = defaultdict(list)
    for _ in range(STARTS):
        command = [sys.executable, "-m", "hexrig", "exec", "--", folder / "calls"]
        for line in subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines():
            label, microseconds = line.split()
            samples[label].append(float(microseconds))
    return samples


def main() -> None:
    for name, (target, c_target) in TARGETS.items():
        with tempfile.TemporaryDirectory() as folder:
            samples = measure(target, c_target, Path(folder))
        print(f"From {name}, in microseconds:")
        for label, text in LABELS.items():
            print(f"  {text:<42} median {statistics.median(samples[label]):>8,.1f}, best {min(samples[label]):>8,.1f}")


if __name__ == "__main__":
    main()
