"""The operators' packets beside their peers' and our targets, as the Markdown tables of docs/operators.md.

    python benchmarks/operators.py

It runs configs/operators.yaml with the estimate for v73 in turbo mode, and exits with 1 if a run fails or misses
its target.
"""

import statistics
import sys
from dataclasses import replace
from pathlib import Path

import hexrig

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests"))
from support.peers import LAYERS, describe  # noqa: E402


def row(*cells):
    return "| " + " | ".join(f"{cell:,}" if isinstance(cell, int) else cell for cell in cells) + " |"


def microseconds(result):
    return f"{result.estimate.seconds * 1e6:,.1f}"


def main():
    jobs = [replace(job, estimate=True) for job in hexrig.load_suite(ROOT / "configs" / "operators.yaml")]
    peers = {(layer.workload, describe(layer.arguments)): layer for layer in LAYERS}
    nnlib = ["| operator | shape | ours | nnlib | nnlib / ours |", "|---|---|--:|--:|--:|"]
    others = ["| operator | shape | ours | estimate, µs | peer | peer's best case | limit | target | peer / ours |"]
    others.append("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    misses, im2col = [], []
    for job, result in zip(jobs, hexrig.bench(jobs).results, strict=True):
        name, ours = (job.workload, describe(job.arguments)), result.packets
        layer = peers.pop(name, None)
        if result.status != "passed":
            misses.append(f"{name}: {result.error}")
        elif layer is None:
            others.append(row(*name, ours, microseconds(result), "", "", result.limit, "", ""))
        else:
            counts = layer.peer, layer.best_case or layer.peer, layer.limit, layer.target
            others.append(row(*name, ours, microseconds(result), *counts, f"{layer.peer / ours:,.1f}"))
            if layer.nnlib:
                nnlib.append(row(*name, ours, layer.nnlib, f"{layer.nnlib / ours:.2f}"))
            if ours > layer.target:
                misses.append(f"{name}: {ours / layer.target - 1:.1%} over its target")
            if job.workload == "im2col":
                im2col.append(layer.peer / ours)

    print(*nnlib, "", *others, "", sep="\n")
    if im2col:
        mean = statistics.geometric_mean(im2col)
        print(f"In geometric mean, im2col takes {mean:,.0f} times fewer packets than its peer.")
    sys.exit("\n".join([*misses, *(f"{name}: not in the suite" for name in peers)]) or 0)


if __name__ == "__main__":
    main() if len(sys.argv) == 1 else sys.exit(__doc__)
