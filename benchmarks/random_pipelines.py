"""Looks for faults of the compiler: runs random pipelines on HVX against the host, and shrinks and groups failures.

python benchmarks/random_pipelines.py [--minutes 60] [--seed 1000] [--shrink 3] [--output FOLDER]
"""

import argparse
import itertools
import os
import sys
import time
from collections import defaultdict
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.fault_search import failure_of, shrunk
from support.random_pipelines import random_program

RUNS_TO_SHRINK = 40


def search(seeds, minutes):
    """Run one program after another. Return how many ran, and the failures by seed."""
    deadline, failures, count = time.monotonic() + 60 * minutes, {}, 0
    for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, seeds):
        count += 1
        if failure := failure_of(random_program(seed)):
            failures[seed] = failure
        print(f"seed {seed}: {failure.symptom if failure else 'passed'}", flush=True)
    return count, failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60, help="how long to search, before shrinking")
    parser.add_argument("--seed", type=int, default=1000, help="the first seed")
    parser.add_argument("--only", type=int, nargs="+", help="run just these seeds")
    parser.add_argument("--shrink", type=int, default=3, help="how many failures of each symptom to shrink")
    parser.add_argument("--output", type=Path, default=Path("faults"), help="the folder for the failing generators")
    options = parser.parse_args()

    count, failures = search(options.only or itertools.count(options.seed), options.minutes)
    print(f"{count} pipelines ran in {cpu_seconds():.0f} CPU-seconds, and {len(failures)} failed.", flush=True)
    options.output.mkdir(parents=True, exist_ok=True)
    by_symptom, by_kind = defaultdict(list), defaultdict(list)
    for seed, failure in failures.items():
        by_symptom[failure.symptom].append(seed)
        is_shrunk = len(by_symptom[failure.symptom]) <= options.shrink
        failure = shrunk(failure, RUNS_TO_SHRINK) if is_shrunk else failure
        by_kind[failure.kind if is_shrunk else failure.symptom].append(seed)
        (options.output / f"seed_{seed}.py").write_text(f"{failure}\n")
    for kind, seeds in sorted(by_kind.items(), key=lambda item: -len(item[1])):
        print(f"{len(seeds):4}  {kind}: seeds {' '.join(map(str, seeds))}")
    return bool(failures)


def cpu_seconds():
    """Of this process and all that it has started."""
    return sum(os.times()[:4]) + sum(sum(each.cpu_times()[:4]) for each in psutil.Process().children(recursive=True))


if __name__ == "__main__":
    sys.exit(main())
