"""What a cached case costs beyond its simulation, in `hexrig bench` and in a pytest test.

python benchmarks/batch_overhead.py [WORKLOAD [NAME=VALUE ...]]
"""

import contextlib
import io
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import pytest

from hexrig.cli.bench import command as bench
from hexrig.loading.arguments import parse_assignments
from hexrig.sites.local import LocalSite

CASES = 100
simulated = []


def time_launches():
    usual = LocalSite.launch

    def launch(*arguments):
        start = time.perf_counter()
        finished = usual(*arguments)
        simulated.append(time.perf_counter() - start)
        return finished

    LocalSite.launch = launch


def report(name, action):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        assert action() == 0
        simulated.clear()
        start = time.perf_counter()
        assert action() == 0
        total = time.perf_counter() - start
    simulation, added = 1000 * sum(simulated) / CASES, 1000 * (total - sum(simulated)) / CASES
    print(f"{name:7} {simulation:6.1f} ms of simulation and {added:5.1f} ms more for each case")


def main(workload="im2col", *words):
    workload = os.path.abspath(workload) if os.path.exists(workload) else workload
    arguments = parse_assignments(words)
    time_launches()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["XDG_DATA_HOME"] = folder
        # A vote makes a case of its own, and needs no build of its own.
        votes = [f"mips={number}" for number in range(CASES)]
        suite = {"power": votes, "cases": [{"workload": workload, "params": arguments}]}
        Path("suite.yaml").write_text(json.dumps(suite))
        Path("test_cases.py").write_text(
            f"import pytest\n@pytest.mark.parametrize('n', range({CASES}))\n"
            f"def test_case(hexrig_run, n): hexrig_run({workload!r}, {arguments!r})\n"
        )

        def run_suite():
            try:
                bench(["suite.yaml", "--jobs", "1", "--json", "results.json"])
            except SystemExit as left:
                return left.code

        report("bench", run_suite)
        report("pytest", lambda: pytest.main(["-q", "test_cases.py"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
