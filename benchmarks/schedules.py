"""The saved schedule of each example algorithm, beside each of Halide's autoschedulers.

python benchmarks/schedules.py [NAME ...]
"""

import sys
import tempfile
from pathlib import Path

import hexrig
from hexrig.loading.arguments import parse_assignments

ALGORITHMS = Path(__file__).parents[1] / "examples" / "algorithms"
AUTOSCHEDULERS = ["Mullapudi2016", "Li2018", "Adams2019"]


def with_estimates(source, run):
    """An autoscheduler must be told the sizes and scalars."""
    lines = ["def generate(g):", "    g.algorithm()"]
    for name, array in (run.inputs | run.outputs).items():
        sides = [(0, extent) for extent in array.shape[::-1]]
        lines.append(f"    g.{name}.set_estimates({sides})" if sides else f"    g.{name}.set_estimate({array.item()})")
    return source.replace("def generate(g):", "\n    ".join([*lines, "def algorithm(g):"]))


def autoscheduled(path, name, sizes):
    arguments = {**sizes, "autoscheduler": name, "autoscheduler.parallelism": 4}
    try:
        result = hexrig.run(path, arguments, no_check=True, timeout=60).result
    except hexrig.HexrigError as error:
        print(f"{path.stem}, {name}: {' '.join(str(error).split())[:160]}", file=sys.stderr)
        return None
    return result.packets


print("| Algorithm | Packets | Estimate | Best autoscheduler | Its packets | Ratio |\n|---|--:|--:|---|--:|--:|")
for name in sys.argv[1:] or sorted(path.stem for path in ALGORITHMS.glob("*.py")):
    path = ALGORITHMS / f"{name}.py"
    run = hexrig.run(path, parse_assignments([f"@{path.with_suffix('.schedule')}"]), estimate=True)
    assert run.result.status == "passed", run.result.error
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, path.name)
        copy.write_text(with_estimates(path.read_text(), run))
        sizes = {output: array.shape[::-1] for output, array in run.outputs.items()}
        peers = {peer: packets for peer in AUTOSCHEDULERS if (packets := autoscheduled(copy, peer, sizes))}
    ours, best = run.result.packets, min(peers, key=peers.get, default=None)
    against = f"{best} | {peers[best]:,} | {peers[best] / ours:.1f}" if best else "none builds | |"
    print(f"| `{name}` | {ours:,} | {run.result.estimate.seconds * 1e6:,.0f} µs | {against} |")
