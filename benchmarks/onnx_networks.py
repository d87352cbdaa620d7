"""MobileNetV2 and SqueezeNet on HVX, from ONNX files, beside ONNX Runtime's float32 results.

python benchmarks/onnx_networks.py FOLDER, where FOLDER holds the photographs in calibration/ and evaluation/.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnx_models
import onnxruntime

import hexrig
from hexrig_kernels.networks.checking.verdict import distance
from hexrig_kernels.networks.data import photographs

IMAGES = 32


def measure(path: Path, folder: Path) -> None:
    images = {"images": folder / "evaluation", "calibration": folder / "calibration", "normalize": "imagenet"}
    run = hexrig.run(path, {**images, "count": IMAGES}, estimate=True)
    assert run.result.status == "passed", run.result.error
    (ours,), result = (output.reshape(IMAGES, -1) for output in run.outputs.values()), run.result
    files = photographs.image_files(folder / "evaluation")[:IMAGES]
    inputs = photographs.load_images(files, 224, 224, 3, normalize="imagenet").transpose(0, 3, 1, 2)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    theirs = np.stack([session.run(None, {session.get_inputs()[0].name: image[None]})[0].ravel() for image in inputs])
    print(
        f"{path.stem}: {result.packets:,} packets (limit {result.limit:,}), arena {result.metrics['arena_bytes']:,.0f} "
        f"bytes; distance from ONNX Runtime {distance(ours, theirs):.3f}, "
        f"same class on {(ours.argmax(1) == theirs.argmax(1)).sum()} of {IMAGES}; estimate {result.estimate}, "
        f"{result.estimate.cycles / result.estimate.unstalled_cycles:.2f} times its unstalled time"
    )


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(3)
    with tempfile.TemporaryDirectory() as scratch:
        for make in (onnx_models.mobilenet_v2, onnx_models.squeezenet):
            onnx.save(make(), model := Path(scratch) / f"{make.__name__}.onnx")
            measure(model, Path(sys.argv[1]))
