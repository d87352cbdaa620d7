"""ResNet-50 in int8: its packets on HVX, what a cold and a second run cost, its agreement with float32, and its check.

python benchmarks/resnet50_int8.py FOLDER, where FOLDER holds the photographs in calibration/ and evaluation/.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import hexrig
from hexrig_kernels.networks.data.photographs import image_files
from hexrig_kernels.networks.frontends.resnet50.workload import resnet50

TARGET_PACKETS = 18_500_000
TARGET_ARENA_BYTES = 8_000_000
TARGET_AGREEMENT = 236 / 242
TARGET_CHECKING_SECONDS = 0.125
FEW, MANY = 4, 36


def on_hvx(photographs: Path) -> bool:
    """With an empty cache, so the first run also builds the runner and calibrates."""
    image = image_files(photographs / "evaluation")[0]
    with tempfile.TemporaryDirectory() as scratch:
        hub = os.environ.get("HF_HOME", Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "huggingface")
        environment = os.environ | {"XDG_CACHE_HOME": scratch, "XDG_DATA_HOME": scratch, "HF_HOME": str(hub)}
        arguments = [f"images={image}", f"calibration={photographs / 'calibration'}", "--json", f"{scratch}/run.json"]
        for name in ("cold", "second"):
            start = time.perf_counter()
            command = [sys.executable, "-m", "hexrig", "run", "resnet50", *arguments]
            subprocess.run(command, env=environment, check=True, capture_output=True)
            print(f"{name} run: {time.perf_counter() - start:.1f} s")
        (result,) = hexrig.load_results(Path(scratch) / "run.json")
    print(f"largest process: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6:.2f} GB")
    print(f"packets: {result.packets:,} (target {TARGET_PACKETS:,}, limit {result.limit:,})")
    given = {"images": image, "calibration": photographs / "calibration"}
    estimate = hexrig.run("resnet50", given, estimate=True, no_check=True).result.estimate
    print(f"estimate: {estimate}, {estimate.cycles / estimate.unstalled_cycles:.2f} times its unstalled time")
    print(f"arena: {result.metrics['arena_bytes']:,.0f} bytes (target {TARGET_ARENA_BYTES:,})")
    return result.packets <= TARGET_PACKETS and result.metrics["arena_bytes"] <= TARGET_ARENA_BYTES


def agreement(photographs: Path) -> bool:
    """On the host, whose int8 build gives the same bits. A file's name starts with its class."""
    images = {"images": photographs / "evaluation"}
    labels = np.array([int(file.name.partition("_")[0]) for file in image_files(images["images"])])
    classes = []
    for arguments in ({"precision": "float32"}, {"precision": "int8", "calibration": photographs / "calibration"}):
        run = hexrig.run("resnet50", images | arguments, target="host", iterations=1)
        assert run.result.status == "passed", run.result.error
        classes.append(run.outputs["probabilities"].argmax(1))
        print(f"{arguments['precision']}: {(classes[-1] == labels).sum()} of {len(labels)} right")
    same = classes[0] == classes[1]
    print(f"they agree on {same.sum()}, and their distance is {run.result.metrics['float_distance']:.3f}")
    return bool(same.mean() >= TARGET_AGREEMENT)


def seconds_to_check(photographs: Path, count: int) -> tuple[np.ndarray, str | None]:
    """The wall time and the processor time of both references and the verdict, with no device, and any failure."""
    arguments = {"images": photographs / "evaluation", "calibration": photographs / "calibration", "count": count}
    workload = resnet50(hexrig.Target.parse("host"), precision="int8", **arguments)
    start = time.perf_counter(), time.process_time()
    failure = workload.review(workload.reference()).failure
    return np.subtract((time.perf_counter(), time.process_time()), start), failure


def checking(photographs: Path) -> bool:
    """What each further image takes. The first check only loads the libraries."""
    _, (few, _), (many, failure) = (seconds_to_check(photographs, count) for count in (FEW, FEW, MANY))
    wall, work = (many - few) / (MANY - FEW)
    print(f"checking: {wall:.3f} s an image, and {work:.3f} s of processor time (target {TARGET_CHECKING_SECONDS} s)")
    return bool(failure is None and wall <= TARGET_CHECKING_SECONDS)


if __name__ == "__main__":
    met = [measure(Path(sys.argv[1])) for measure in (on_hvx, agreement, checking)]
    sys.exit(not all(met))
