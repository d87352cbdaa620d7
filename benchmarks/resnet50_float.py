"""ResNet-50 in float32 on this computer, beside ONNX Runtime on the same weights and input."""

import sys
import time

import numpy as np
import onnx_models
import onnxruntime

import hexrig

TARGET_RATIO = 1.25
ROUNDS = 2
ITERATIONS = 25


def onnx_runtime(model: bytes, image: hexrig.Array, threads: int) -> tuple[float, hexrig.Array]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    seconds = []
    for _ in range(ITERATIONS):
        start = time.perf_counter()
        (probabilities,) = session.run(None, {"input": image})
        seconds.append(time.perf_counter() - start)
    return min(seconds), probabilities


def compare(model: bytes, threads: int) -> bool:
    """The two take turns, so that a busy spell meets both. Each one's best time counts."""
    ours, theirs = [], []
    for _ in range(ROUNDS):
        run = hexrig.run("resnet50", {"seed": 123}, target="host", threads=threads, iterations=ITERATIONS)
        assert run.result.status == "passed", run.result.error
        ours += run.result.seconds
        seconds, probabilities = onnx_runtime(model, run.inputs["input"].transpose(0, 3, 1, 2).copy(), threads)
        theirs.append(seconds)
    difference, ratio = np.abs(run.outputs["probabilities"] - probabilities).max(), min(ours) / min(theirs)
    print(
        f"{threads} thread(s): hexrig {min(ours) * 1e3:.1f} ms, ONNX Runtime {min(theirs) * 1e3:.1f} ms, "
        f"ratio {ratio:.2f} (target {TARGET_RATIO}); the probabilities differ by at most {difference:.1e}"
    )
    return bool(ratio <= TARGET_RATIO and difference <= 1e-5)


if __name__ == "__main__":
    serialized = onnx_models.resnet50().SerializeToString()
    met = [compare(serialized, threads) for threads in (1, 2)]
    sys.exit(not all(met))
