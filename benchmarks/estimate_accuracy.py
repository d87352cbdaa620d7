"""Sets the estimate against times that others have published, for the kernels of published/kernels.c."""

import csv
import re
import statistics
from collections import defaultdict
from functools import cache
from pathlib import Path

import click
import numpy as np

import hexrig

FOLDER = Path(__file__).with_name("published")
KERNELS = re.findall(r"\w+", re.search(r"kernels\[\].*?= \{(.*?)\}", (FOLDER / "kernels.c").read_text(), re.DOTALL)[1])
# Set 1 shows that XNNPACK's phone ran at its highest clock. The others' clocks are unknown, so they get the default.
POWER = {"v73": "max", "v69": "turbo"}
# onnxsim's totals include about this much for the remote call.
SET_4_OVERHEAD_MICROSECONDS = 2000


@cache
def estimate(kernel: str, size: int, core: str) -> float:
    """The microseconds of a whole call."""
    sizes = (8 << 20, 1 << 20, 1 << 17) if kernel.startswith("product") else (size + 4096,) * 3
    inputs = {"a": np.zeros(sizes[0], np.uint8), "b": np.zeros(sizes[1], np.uint8)}
    inputs |= {"kernel": KERNELS.index(kernel), "size": size}
    workload = hexrig.Workload(
        FOLDER / "generator.py", inputs=inputs, outputs={"output": sizes[2:]}, c_sources=[FOLDER / "kernels.c"]
    )
    return hexrig.run(workload, core=core, power=POWER[core], no_check=True).result.estimate.seconds * 1e6


@click.command()
@click.option("--sets", default="1234", help="The digits of the sets to run.")
def main(sets: str) -> None:
    errors = defaultdict(list)
    print(f"{'set':12}{'kernel':24}{'bytes':>11}{'published us':>14}{'estimate us':>13}{'error':>8}  fitted")
    with (FOLDER / "timings.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["set"][0] in sets]
    for row in rows:
        name, kernel, size = row["set"], row["kernel"], int(row["bytes"])
        published = float(row["microseconds"]) - SET_4_OVERHEAD_MICROSECONDS * (name == "4")
        estimated = estimate(kernel, size, row["core"])
        if name[0] in "12":
            # XNNPACK times a bare C function, so Halide's checks and any emptying of the caches are taken off.
            estimated -= estimate("product_1_1" if kernel.startswith("product") else "abs_128", 0, row["core"])
        error = estimated / published - 1
        print(f"{name:12}{kernel:24}{size:11,}{published:14.2f}{estimated:13.2f}{error:+8.1%}  {row['fitted']}")
        for group in (f"set {name}", *([f"set {name}, not fitted"] if not row["fitted"] else [])):
            errors[group].append(abs(error))
    for group, values in errors.items():
        print(f"{group}: {len(values)} points, median error {statistics.median(values):.1%}, worst {max(values):.1%}")


if __name__ == "__main__":
    main()
