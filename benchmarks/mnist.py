"""The ONNX model zoo's MNIST network on HVX, over the whole test set.

python benchmarks/mnist.py FOLDER, where FOLDER holds mnist.onnx and the two t10k files.
"""

import sys
import time
from pathlib import Path

import hexrig

TARGET_ACCURACY = 0.988
TARGET_PACKETS = 5500

if __name__ == "__main__":
    folder, start = Path(sys.argv[1]), time.perf_counter()
    files = {"images": folder / "t10k-images-idx3-ubyte.gz", "labels": folder / "t10k-labels-idx1-ubyte.gz"}
    result = hexrig.run(folder / "mnist.onnx", files).result
    assert result.status == "passed", result.error
    print(f"accuracy: {result.metrics['accuracy']} (target {TARGET_ACCURACY})")
    print(f"packets an image: {result.packets:,} (target {TARGET_PACKETS:,}, limit {result.limit:,})")
    print(f"the whole set, with both references: {time.perf_counter() - start:.1f} s")
    estimate = hexrig.run(folder / "mnist.onnx", files | {"count": 1}, estimate=True).result.estimate
    print(f"estimate: {estimate}, {estimate.cycles / estimate.unstalled_cycles:.2f} times its unstalled time")
    sys.exit(result.metrics["accuracy"] < TARGET_ACCURACY or result.packets > TARGET_PACKETS)
