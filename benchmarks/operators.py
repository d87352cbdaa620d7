"""The operators' packets beside their peers', the hardware's limit and our targets, as a Markdown table.

    python benchmarks/operators.py PEERS.csv

It runs configs/operators.yaml and any further rows of the file, and exits with 1 if a run fails or misses its target.
"""

import csv
import statistics
import sys
from pathlib import Path

import hexrig
from hexrig.loading.arguments import parse_assignments

SUITE = Path(__file__).parent.parent / "configs" / "operators.yaml"
IM2COL_SPEEDUP = 100
COLUMNS = "peer_packets", "peer_best_case", "limit", "target"


def key(job):
    return job.workload, frozenset((name, str(value)) for name, value in job.arguments.items())


def describe(arguments):
    words = {name: str(value) for name, value in arguments.items()}
    size = [words.pop(name) for name in ("channels", "width", "height", "rows", "depth", "columns") if name in words]
    for name in "filter", "pad":
        if f"{name}_width" in words and words[f"{name}_width"] == words.get(f"{name}_height"):
            words[name] = words.pop(f"{name}_width")
            del words[f"{name}_height"]
    plain = {("batch", "1"), ("stride", "1"), ("pad", "0")}
    rest = [f"{name.removesuffix('_channels')} {value}" for name, value in words.items() if (name, value) not in plain]
    return ", ".join(filter(None, ["x".join(size), *rest]))


def main(peers_file):
    jobs, peers = {key(job): job for job in hexrig.load_suite(SUITE)}, {}
    with open(peers_file, newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            job = hexrig.Job(row["workload"], parse_assignments(row["params"].split()))
            jobs.setdefault(key(job), job)
            peers[key(job)] = {name: int(row[name]) for name in COLUMNS}

    print("| operator | shape | ours | peer | peer's best case | limit | target | peer / ours |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    misses, im2col = [], []
    for job, result in zip(jobs.values(), hexrig.bench(list(jobs.values())).results, strict=True):
        name, peer = f"{job.workload} | {describe(job.arguments)}", peers.get(key(job))
        if result.status != "passed":
            misses.append(f"{name}: {result.error}")
        elif peer is None:
            print(f"| {name} | {result.packets:,} | | | {result.limit:,} | | |")
        else:
            speedup = peer["peer_packets"] / result.packets
            figures = " | ".join(f"{figure:,}" for figure in (result.packets, *peer.values()))
            print(f"| {name} | {figures} | {speedup:,.1f} |")
            if result.packets > peer["target"]:
                misses.append(f"{name}: {result.packets / peer['target'] - 1:.1%} over its target")
            if job.workload == "im2col":
                im2col.append(speedup)

    if im2col:
        mean = statistics.geometric_mean(im2col)
        print(f"\nIn geometric mean, im2col takes {mean:,.0f} times fewer packets than its peer.")
        if mean < IM2COL_SPEEDUP:
            misses.append(f"im2col is not {IM2COL_SPEEDUP} times its peer")
    sys.exit("\n".join(misses) or 0)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 2 else sys.exit(__doc__)
