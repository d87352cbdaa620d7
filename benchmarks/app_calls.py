"""What an app's call adds to the packets of `hexrig run`, and what it allocates, on the simulated device.

python benchmarks/app_calls.py WORKLOAD [NAME=VALUE ...]
"""

import sys
import tempfile
from pathlib import Path

import hexrig
from hexrig.exports.checking import calling_as_an_app
from hexrig.exports.dsp import DspExport
from hexrig.loading.arguments import parse_assignments
from hexrig.platforms.fastrpc.dsp_record import read_record
from hexrig.protocol.job_file import Settings
from hexrig.runs.prepared import prepare
from hexrig_toolchain import zig
from hexrig_toolchain.linking.skels import Hooks

SET_THREADS = "int app_set_threads(int); __attribute__((constructor)) static void set(void) { app_set_threads(%d); }"
# What threads execute depends on who gets where first, so one call is not enough.
CALLS = 10

with hexrig.open_device("sim-board") as device, tempfile.TemporaryDirectory() as scratch:
    prepared = prepare(sys.argv[1], parse_assignments(sys.argv[2:]), device, {"no_check": True})
    measured = prepared.run(Settings()).result.packets
    print(f"run: {measured:,} packets")
    app = DspExport("app", prepared.case, prepared.runner.pipeline, prepared.runner.signature, Hooks())
    source, record = Path(scratch, "threads.c"), Path(scratch, "record")
    for threads in (1, 4):
        source.write_text(SET_THREADS % threads)
        runner = calling_as_an_app(prepared.runner, app, [zig.compile_c(source, hexrig.Target.parse("arm"))])
        runner.run(prepared.bound.call, Settings(timed=True, iterations=CALLS), keep={"record": record})
        usage = read_record(record)
        added = [packets - measured for packets, _, _ in usage.latest_runs[-CALLS:]]
        spread = f"{min(added):+,} to {max(added):+,}"
        print(f"later calls on {threads} threads: {spread} packets, {usage.latest.allocations} allocations")
