"""TensorFlow Lite models give what LiteRT gives."""

import struct

import numpy as np
import pytest

import hexrig
from hexrig_kernels.networks.frontends.tflite.model import tflite_model
from support.onnx_models import normal
from support.tflite_models import Model, litert

HOST = hexrig.Target.parse("host")
MAPS = (1, 6, 7, 4)
SAME, VALID, RELU6 = 0, 1, 3
X = None  # stands for the maps


def strides(down, across):
    return {"strideH": down, "strideW": across}


def weights(*shape):
    return normal(*shape, seed=len(shape))


# The operator, its inputs, the shapes of its outputs, and its options.
CASES = [
    ("CONV_2D", [X, weights(5, 3, 2, 4), weights(5)], [(1, 3, 7, 5)], "Conv2D", strides(2, 1)),
    (
        "CONV_2D",
        [X, weights(6, 2, 2, 2), weights(6)],
        [(1, 4, 6, 6)],
        "Conv2D",
        strides(1, 1) | {"padding": VALID, "dilationHFactor": 2, "fusedActivationFunction": RELU6},
    ),
    (
        "DEPTHWISE_CONV_2D",
        [X, weights(1, 3, 3, 8), weights(8)],
        [(1, 3, 4, 8)],
        "DepthwiseConv2D",
        strides(2, 2) | {"depthMultiplier": 2},
    ),
    (
        "TRANSPOSE_CONV",
        [[1, 12, 21, 3], weights(3, 3, 4, 4), X, weights(3)],
        [(1, 12, 21, 3)],
        "TransposeConv",
        strides(2, 3),
    ),
    (
        "TRANSPOSE_CONV",
        [[1, 14, 15, 3], weights(3, 3, 3, 4), X],
        [(1, 14, 15, 3)],
        "TransposeConv",
        strides(2, 2) | {"padding": VALID},
    ),
    (
        "Convolution2DTransposeBias",
        [X, weights(3, 2, 2, 4), weights(3)],
        [(1, 12, 14, 3)],
        struct.pack("<3i", 1, 2, 2),
        {},
    ),
    ("AVERAGE_POOL_2D", [X], [(1, 3, 4, 4)], "Pool2D", strides(2, 2) | {"filterHeight": 3, "filterWidth": 2}),
    (
        "MAX_POOL_2D",
        [X],
        [(1, 2, 6, 4)],
        "Pool2D",
        strides(2, 1) | {"filterHeight": 3, "filterWidth": 2, "padding": VALID},
    ),
    *(
        (kind, [X, [11, 5]], [(1, 11, 5, 4)], options, flags)
        for kind, options in [
            ("RESIZE_BILINEAR", "ResizeBilinear"),
            ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor"),
        ]
        for flags in ({}, {"alignCorners": True}, {"halfPixelCenters": True})
    ),
    ("FULLY_CONNECTED", [X, weights(5, 168), weights(5)], [(1, 5)], "FullyConnected", {}),
    ("FULLY_CONNECTED", [X, weights(5, 4), weights(5)], [(1, 6, 7, 5)], "FullyConnected", {"keepNumDims": True}),
    ("BATCH_MATMUL", [X, X], [(1, 6, 7, 7)], "BatchMatMul", {"adjY": True}),
    *(
        (kind, [X], [MAPS], None, {})
        for kind in [
            "LOGISTIC",
            "TANH",
            "HARD_SWISH",
            "ELU",
            "EXP",
            "ABS",
            "NEG",
            "SQUARE",
            "RELU",
            "RELU6",
            "RELU_N1_TO_1",
            "FLOOR",
        ]
    ),
    *((kind, [X, weights(7, 1)], [MAPS], None, {}) for kind in ["MAXIMUM", "MINIMUM", "PRELU", "SQUARED_DIFFERENCE"]),
    *((kind.upper(), [weights(4), X], [MAPS], kind, {}) for kind in ["Add", "Sub", "Mul", "Div"]),
    ("LEAKY_RELU", [X], [MAPS], "LeakyRelu", {"alpha": 0.3}),
    ("GELU", [X], [MAPS], "Gelu", {"approximate": True}),
    ("SOFTMAX", [X], [MAPS], "Softmax", {"beta": 0.5}),
    ("L2_NORMALIZATION", [X], [MAPS], "L2Norm", {}),
    ("MEAN", [X, [1, 2]], [(1, 4)], "Reducer", {}),
    ("SUM", [X, [-1]], [(1, 6, 7, 1)], "Reducer", {"keepDims": True}),
    ("REDUCE_MAX", [X, [1]], [(1, 7, 4)], "Reducer", {}),
    ("TRANSPOSE", [X, [0, 3, 1, 2]], [(1, 4, 6, 7)], None, {}),
    ("CONCATENATION", [X, weights(1, 6, 2, 4)], [(1, 6, 9, 4)], "Concatenation", {"axis": -2}),
    ("PACK", [X, X], [(1, 6, 2, 7, 4)], "Pack", {"valuesCount": 2, "axis": 2}),
    ("UNPACK", [X], [(1, 6, 7)] * 4, "Unpack", {"num": 4, "axis": 3}),
    ("SPLIT", [3, X], [(1, 6, 7, 2)] * 2, "Split", {"numSplits": 2}),
    ("SPLIT_V", [X, [2, -1], 1], [(1, 2, 7, 4), (1, 4, 7, 4)], "SplitV", {"numSplits": 2}),
    ("SLICE", [X, [0, 1, 2, 1], [1, -1, 3, 2]], [(1, 5, 3, 2)], None, {}),
    ("STRIDED_SLICE", [X, [0, 4, 1, 0], [1, 0, -1, 0], [1, -2, 2, 1]], [(1, 2, 3, 4)], "StridedSlice", {"endMask": 8}),
    (
        "STRIDED_SLICE",
        [X, [0, -2], [0, -1], [1, 1]],
        [(1, 6, 7)],
        "StridedSlice",
        {"ellipsisMask": 1, "shrinkAxisMask": 2},
    ),
    ("PADV2", [X, [[0, 0], [1, 0], [0, 2], [0, 3]], np.float32(0.5)], [(1, 7, 9, 7)], None, {}),
    *(
        ("MIRROR_PAD", [X, [[0, 0], [2, 0], [1, 3], [0, 0]]], [(1, 8, 11, 4)], "MirrorPad", {"mode": mode})
        for mode in (0, 1)
    ),
    ("GATHER", [X, [5, 0, 2]], [(1, 6, 3, 4)], "Gather", {"axis": 2}),
    ("TILE", [X, [1, 2, 1, 3]], [(1, 12, 7, 12)], None, {}),
    ("DEPTH_TO_SPACE", [X], [(1, 12, 14, 1)], "DepthToSpace", {"blockSize": 2}),
]


@pytest.mark.parametrize(("kind", "inputs", "shapes", "options", "fields"), CASES, ids=[case[0] for case in CASES])
def test_each_operator_after_a_convolution_with_float16_weights(tmp_path, kind, inputs, shapes, options, fields):
    model, x = Model(), normal(*MAPS)
    filters = model.add("DEQUANTIZE", [model.constant(weights(4, 1, 1, 4).astype("f2"))], [model.tensor((4, 1, 1, 4))])
    operands = [model.input(MAPS), filters, model.constant(weights(4))]
    maps = model.add("CONV_2D", operands, [model.tensor(MAPS)], "Conv2D", **strides(1, 1))
    outputs = list(map(model.tensor, shapes))
    model.add(kind, [maps if each is X else model.constant(each) for each in inputs], outputs, options, **fields)
    path = model.save(tmp_path, *outputs)
    for ours, theirs in zip(tflite_model(path, HOST, v2=x).reference().values(), litert(path, x), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-5, strict=True)


def full_integer(folder):
    """From int8 to int8 probabilities and int32 classes."""
    model, random, scales = Model(), np.random.default_rng(0), np.geomspace(0.001, 0.004, 8, dtype=np.float32)
    x = model.input((1, 12, 12, 3), "int8", scale=0.02, zero=-5)
    filters = model.constant(random.integers(-127, 128, (8, 3, 3, 3), np.int8), scale=scales)
    bias = model.constant(random.integers(-999, 999, 8, np.int32), scale=scales * 0.02)
    scores = model.tensor((1, 12, 12, 8), "int8", scale=0.04, zero=3)
    model.add("CONV_2D", [x, filters, bias], [scores], "Conv2D", **strides(1, 1))
    shares = model.add("LOGISTIC", [scores], [model.tensor((1, 12, 12, 8), "int8", scale=1 / 256, zero=-128)])
    classes = model.add(
        "ARG_MAX", [scores, model.constant(3)], [model.tensor((1, 12, 12), "int32")], "ArgMax", outputType=2
    )
    return model.save(folder, shares, classes)


def test_a_full_integer_model_takes_and_gives_its_own_integers(tmp_path):
    path, x = full_integer(tmp_path), np.random.default_rng(1).integers(-128, 128, (1, 12, 12, 3), np.int8)
    run = hexrig.run(path, {"v0": x}, target="host", iterations=1)
    assert run.result.status == "passed", run.result.error
    (shares, classes), (their_shares, their_classes) = run.outputs.values(), litert(path, x)
    assert (shares.dtype, classes.dtype) == (np.int8, np.int32)
    # One step of a score moves a share by up to three.
    assert np.abs(shares.astype(int) - their_shares).max() <= 3
    assert (shares == their_shares).mean() > 0.9
    assert (classes == their_classes).mean() > 0.97


def test_values_that_an_integer_input_cannot_hold_are_refused(tmp_path):
    for values, message in (np.uint8(200), "integers from -128 to 127"), (np.float32(200), "real values from -2.46"):
        with pytest.raises(hexrig.UsageError, match=message):
            tflite_model(full_integer(tmp_path), HOST, v0=np.full((1, 12, 12, 3), values))


def test_everything_unsupported_is_listed_at_once(tmp_path):
    model = Model()
    x = model.add("Magic", [model.add("SIN", [model.input(MAPS)], [model.tensor(MAPS)])], [model.tensor(MAPS)])
    y = model.add("CONV_2D", [x, x], [model.tensor(MAPS)], "Conv2D", **strides(1, 1))
    with pytest.raises(hexrig.UsageError, match=r"(?s)operator SIN \(v1\).*operator Magic.*'v2' must be a constant"):
        tflite_model(model.save(tmp_path, y), HOST)


def test_other_files_and_damaged_ones_are_refused(tmp_path):
    path = full_integer(tmp_path)
    for content in b"", b"version https://git-lfs.github.com/spec/v1\n", path.read_bytes()[:300]:
        path.write_bytes(content)
        with pytest.raises(hexrig.UsageError, match=r"model\.tflite is (not|damaged)"):
            tflite_model(path, HOST)
