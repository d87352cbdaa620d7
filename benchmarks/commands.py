"""Times every command and its Python call: cold, warm, and warm on ten times the input. Prints a Markdown table.

python benchmarks/commands.py [COMMAND ...]

"Cold" means that the pipeline is new, while the libraries that are built once are already in the cache.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

HEXRIG = str(Path(sys.executable).with_name("hexrig"))
REPEATS, ENOUGH_SECONDS = 3, 5
GENERATOR = """
import halide as hl

@hl.generator(name="edges")
class Edges:
    strip = hl.GeneratorParam(16)
    input = hl.InputBuffer(hl.UInt(8), 2)
    output_{edit} = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        x, y = hl.vars("x y")
        smooth, output = hl.Func("smooth"), g.output_{edit}
        smooth[x, y] = hl.u8((hl.u16(g.input[x, y]) + g.input[x, y + 1]) / 2)
        output[x, y] = hl.absd(smooth[x, y], smooth[x + 1, y])
        output.hexagon().vectorize(x, 128).parallel(y, g.strip)
        smooth.compute_at(output, y).vectorize(x, 128)
"""
SIZES = ("1280x720", "4096x2250")
# What the table says, the command, and the same through the API. Later rows use the files of earlier ones.
ROWS = [
    ("--help", "--help", None),
    ("list", "list", "hexrig.shipped_workloads()"),
    ("devices", "devices", "hexrig.list_devices()"),
    ("doctor", "doctor", "list(hexrig.diagnose())"),
    ("build", "build edges.py --output lib", "hexrig.build('edges.py', output='lib')"),
    ("run", "run edges.py input={data}", "hexrig.run('edges.py', arguments)"),
    (
        "run --estimate",
        "run edges.py input={data} --estimate",
        "hexrig.run('edges.py', arguments, estimate=True)",
    ),
    ("run -t host", "run edges.py input={data} -t host", "hexrig.run('edges.py', arguments, target='host')"),
    ("run -t arm", "run edges.py input={data} -t arm", "hexrig.run('edges.py', arguments, target='arm')"),
    ("run -t offload", "run edges.py input={data} -t offload", "hexrig.run('edges.py', arguments, target='offload')"),
    (
        "run -d sim-board",
        "run edges.py input={data} -d sim-board",
        "hexrig.run('edges.py', arguments, device='sim-board')",
    ),
    ("sweep", "sweep edges.py input={data}", "hexrig.sweep('edges.py', arguments)"),
    ("exec -- true", "exec -- true", "hexrig.execute(['true'])"),
    ("profile", "profile edges.py input={data}", "hexrig.profile('edges.py', arguments)"),
    (
        "trace",
        "trace edges.py input={data} -o {size}.trace",
        "hexrig.capture_trace('edges.py', arguments, 'api.trace')",
    ),
    ("trace --diff", "trace edges.py input={data} --diff", "hexrig.find_fault('edges.py', arguments)"),
    (
        "dump -t png",
        "dump -i {size}.trace -t png",
        "hexrig.dump_trace(hexrig.read_trace(size + '.trace'), 'png', '.')",
    ),
    ("bench, 4 cases", "bench {size}.yaml --json {size}.json", "hexrig.bench(size + '.yaml')"),
    (
        "tune, 4 candidates",
        "tune edges.py strip=2,4,8,32 input={data} --fresh",
        "hexrig.tune(hexrig.Job('edges.py', arguments), {'strip': [2, 4, 8, 32]}, fresh=True)",
    ),
    (
        "schedule, 4 candidates",
        "schedule edges.py input={data} --budget 4 --fresh",
        "hexrig.schedule(hexrig.Job('edges.py', arguments), budget=4, fresh=True)",
    ),
    (
        "calibrate --rehearse",
        "calibrate --rehearse v75 --save core.yaml",
        "hexrig.calibrate('core.yaml', rehearse='v75')",
    ),
    (
        "compare",
        "compare {size}.json {size}.json",
        "hexrig.compare(*[hexrig.load_results(size + '.json')] * 2)",
    ),
    (
        "report",
        "report {size}.json --output report.html",
        "hexrig.write_report(hexrig.load_results(size + '.json'), 'report.html')",
    ),
]


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def command(words, size):
    line = [HEXRIG, *words.format(data=f"random:{size}", size=size).split()]
    return lambda: subprocess.run(line, check=True, capture_output=True)


def median_seconds(action):
    """A slow command is repeated less often, so that the table takes only a few minutes."""
    samples = []
    while len(samples) < REPEATS and sum(samples) < ENOUGH_SECONDS:
        samples.append(seconds(action))
    return statistics.median(samples)


def warm(action):
    action()
    return median_seconds(action)


def edit():
    """The cache knows a pipeline by its contents, so only one that no earlier run has made is compiled."""
    Path("edges.py").write_text(GENERATOR.format(edit=uuid.uuid4().hex))


def cold(action):
    action()
    edit()
    return seconds(action)


def main():
    import hexrig

    small, large = SIZES
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["XDG_DATA_HOME"] = scratch
        for size in SIZES:
            suite = f"cases:\n  - workload: edges.py\n    params: {{input: 'random:{size}', strip: [2, 4, 8, 32]}}\n"
            Path(f"{size}.yaml").write_text(suite)
        print("| Command | Cold | Warm | Warm, 10x | API, warm |\n|---|--:|--:|--:|--:|")
        edit()
        for label, words, call in ROWS:
            if sys.argv[1:] and words.split()[0] not in sys.argv[1:]:
                continue
            usual = command(words, small)
            compiles = "edges.py" in words or words.startswith("bench")
            times = [cold(usual), median_seconds(usual)] if compiles else [None, warm(usual)]
            times.append(warm(command(words, large)) if "{" in words else None)
            names = {"hexrig": hexrig, "arguments": {"input": f"random:{small}"}, "size": small}
            times.append(warm(lambda call=call, names=names: eval(call, names)) if call else None)
            cells = ["" if value is None else f"{value:.2f}" for value in times]
            name, comma, rest = label.partition(",")
            print(f"| `{name}`{comma}{rest} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
