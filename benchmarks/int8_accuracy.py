"""What quantisation costs some models in accuracy, in plain bytes and by default.

    python benchmarks/int8_accuracy.py FOLDER MODEL.onnx ...

FOLDER holds ImageNet photographs in calibration/ and evaluation/, whose names start with their class. A model is either
a classifier of those, or enlarges a grey image. The integer reference stands in for HVX, which gives the same bits.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import hexrig
from hexrig_kernels.networks.checking.verdict import distance
from hexrig_kernels.networks.data.photographs import image_files
from hexrig_kernels.networks.frontends.onnx.files import read_file
from hexrig_kernels.networks.frontends.onnx.model import as_model, onnx_model

HOST = hexrig.Target.parse("host")
MOST_POINTS_LOST = 3
LEAST_GAIN_KEPT = 0.5
# Each of the enlarger's inputs is a square of this many photographs a side, and it gets so many of them.
TILES, MOSAICS = 3, 8


def outputs(model, calibration, **arguments):
    """In float32, in plain bytes and by default."""
    int8 = {"precision": "int8", "calibration": calibration}
    for options in {}, int8 | {"narrow": "*"}, int8:
        (output,) = onnx_model(model, HOST, **arguments, **options).reference().values()
        yield output


def classifier(model, folder):
    labels = np.array([int(file.name.partition("_")[0]) for file in image_files(folder / "evaluation")])
    exact, plain, chosen = outputs(model, folder / "calibration", images=folder / "evaluation", normalize="imagenet")
    classes = [each.reshape(len(labels), -1).argmax(1) for each in (exact, plain, chosen)]
    right = [int((each == labels).sum()) for each in classes]
    print(
        f"{model.name}: of {len(labels)}, float32 gets {right[0]} right, plain bytes {right[1]}, "
        f"and the default {right[2]}. It agrees with float32 on {(classes[0] == classes[2]).sum()}, "
        f"at a distance of {distance(chosen, exact):.3f}."
    )
    return 100 * (right[0] - right[2]) / len(labels) <= MOST_POINTS_LOST


def mosaics(folder, side):
    """The photographs are small, and would have no fine detail if they were enlarged."""
    tiles = [
        np.asarray(Image.open(file).convert("L"))[: side // TILES, : side // TILES] for file in image_files(folder)
    ]
    squares = np.array(tiles[: min(len(tiles) // TILES**2, MOSAICS) * TILES**2]).reshape(
        -1, TILES, TILES, *tiles[0].shape
    )
    return [Image.fromarray(np.block([list(row) for row in square])) for square in squares]


def values(images, side):
    return (
        np.stack([np.asarray(each.resize((side, side), Image.Resampling.BICUBIC), np.float32) for each in images]) / 255
    )


def enlarger(model, folder, side):
    ((large, *_),) = onnx_model(model, HOST).outputs.values()
    originals, examples = (mosaics(folder / name, large) for name in ("evaluation", "calibration"))
    small = [each.resize((side, side), Image.Resampling.BICUBIC) for each in originals]
    with tempfile.TemporaryDirectory() as scratch:
        inputs, calibration = Path(scratch, "inputs.npy"), Path(scratch, "calibration.npy")
        np.save(inputs, values(small, side)[:, None])
        np.save(calibration, values(examples, side)[:, None])
        results = [values(small, large), *outputs(model, calibration, images=inputs)]
    truth = values(originals, large)
    errors = [np.square(each.reshape(truth.shape).clip(0, 1) - truth).mean((1, 2)) for each in results]
    bicubic, exact, plain, chosen = (float(np.mean(-10 * np.log10(each))) for each in errors)
    print(
        f"{model.name}: bicubic gives {bicubic:.2f} dB, float32 {exact:.2f}, plain bytes {plain:.2f}, "
        f"and the default {chosen:.2f}."
    )
    return chosen - bicubic > LEAST_GAIN_KEPT * (exact - bicubic)


def measure(model, folder):
    _, channels, _, side = as_model(read_file(model)).inputs[0].declared
    return enlarger(model, folder, side) if channels == 1 else classifier(model, folder)


if __name__ == "__main__":
    met = [measure(Path(model), Path(sys.argv[1])) for model in sys.argv[2:]]
    sys.exit(not all(met))
