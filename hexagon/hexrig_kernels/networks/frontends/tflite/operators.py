"""How each of TensorFlow Lite's operators is said in ONNX. Shapes are those that the file declares."""

import math
import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from onnx import helper

from hexrig_kernels.networks.frontends.tflite.steps import TO_MAPS, Step
from hexrig_kernels.networks.ops.shared.onnx_node import UnsupportedError

_CLAMPS = {"RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}
_ACTIVATIONS = {number: name for name, number in vars(schema.ActivationFunctionType).items() if name.isupper()}


def with_activation(step: Step, result: str) -> str:
    """Apply the activation that an operator's options may name."""
    activation = _ACTIVATIONS.get(getattr(step.options, "fusedActivationFunction", 0))
    if activation in _CLAMPS:
        return step.add("Clip", result, *map(step.number, _CLAMPS[activation]))
    if activation not in ("NONE", "TANH"):
        raise UnsupportedError(f"its activation is {activation}")
    return result if activation == "NONE" else step.add("Tanh", result)


# Windows.


def _window(options: Any) -> dict[str, Any]:
    padding = "SAME_UPPER" if options.padding == schema.Padding.SAME else "VALID"
    return {"strides": [options.strideH, options.strideW], "auto_pad": padding}


def _conv(axes: tuple[int, ...], step: Step) -> str:
    groups = step.tensor().shape[-1] // step.tensor(1).shape[axes[1]]
    dilations = [step.options.dilationHFactor, step.options.dilationWFactor]
    operands = step.on_maps(), step.weights(1, axes), step.optional(2)
    return step.add("Conv", *operands, group=groups, dilations=dilations, **_window(step.options))


def _transposed_conv(step: Step, source: int, bias: int, strides: list[int]) -> str:
    step.as_maps = True
    extents, filters = (np.array(step.tensor(index).shape[1:3]) for index in (source, 1))
    excess = (extents - 1) * strides + filters - step.shape[1:3]
    cut, extra = np.maximum(excess, 0), np.maximum(-excess, 0).tolist()
    operands = step.operand(source), step.weights(1, (3, 0, 1, 2)), step.optional(bias)
    pads = np.concatenate([cut // 2, cut - cut // 2]).tolist()
    return step.add("ConvTranspose", *operands, strides=strides, pads=pads, output_padding=extra)


def _mediapipe_transposed_conv(step: Step) -> str:
    """Its options are a C struct of the padding's kind and the strides across and down."""
    if len(step.options) < struct.calcsize("<3i"):
        raise UnsupportedError("its options are cut short")
    _, across, down = struct.unpack_from("<3i", step.options)
    return _transposed_conv(step, 0, 2, [down, across])


def _pool(kind: str, step: Step) -> str:
    window = [step.options.filterHeight, step.options.filterWidth]
    return step.add(kind, step.on_maps(), kernel_shape=window, **_window(step.options))


def _resize_bilinear(step: Step) -> str:
    options = step.options
    mode = "half_pixel" if options.halfPixelCenters else "align_corners" if options.alignCorners else "asymmetric"
    sizes = step.integers([step.shape[axis] for axis in TO_MAPS])
    return step.add("Resize", step.on_maps(), "", "", sizes, mode="linear", coordinate_transformation_mode=mode)


def _resize_nearest(step: Step) -> str:
    (result,), aligns = step.in_any_form(0), step.options.alignCorners
    for axis in (2, 1):
        extent, count = step.tensor().shape[axis], step.shape[axis]
        scale = (extent - 1) / (count - 1) if aligns and count > 1 else extent / count
        places = (np.arange(count, dtype=np.float32) + 0.5 * step.options.halfPixelCenters) * scale
        nearest = np.minimum(np.floor(places + 0.5 * aligns), extent - 1)
        result = step.add("Gather", result, step.integers(nearest), axis=step.axis(axis))
    return result


# Products.


def _fully_connected(step: Step) -> str:
    if step.options and step.options.weightsFormat:
        raise UnsupportedError("its weights are shuffled")
    rows = step.add("Reshape", step.operand(), step.integers([*step.shape[:-1], step.tensor(1).shape[-1]]))
    is_constant = step.tensor(1).cells is not None
    result = step.add(
        "MatMul", rows, step.weights(1, (1, 0)) if is_constant else step.add("Transpose", step.operand(1))
    )
    return step.add("Add", result, bias) if (bias := step.optional(2)) else result


def _batch_matmul(step: Step) -> str:
    sides = []
    for index, swaps in enumerate([step.options.adjX, step.options.adjY]):
        *batch, rows, columns = range(len(step.tensor(index).shape))
        axes = [*batch, columns, rows] if swaps else [*batch, rows, columns]
        is_constant = step.tensor(index).cells is not None
        sides.append(
            step.weights(index, axes) if is_constant else step.add("Transpose", step.operand(index), perm=axes)
        )
    return step.add("MatMul", *sides)


# Value by value.


def _unary(kind: str, *numbers: float) -> Callable[[Step], str]:
    return lambda step: step.add(kind, *step.in_any_form(0), *map(step.number, numbers))


def _binary(kind: str, step: Step) -> str:
    return step.add(kind, *step.in_any_form(0, 1))


def _gelu(step: Step) -> str:
    form = "tanh" if step.options and step.options.approximate else "none"
    return step.add("Gelu", *step.in_any_form(0), approximate=form)


def _cast(step: Step) -> str:
    if step.tensor().scales is not None or step.results[0].scales is not None:
        raise UnsupportedError("it casts a quantised tensor")
    return step.add("Cast", *step.in_any_form(0), to=helper.np_dtype_to_tensor_dtype(np.dtype(step.results[0].dtype)))


# Along axes.


def _softmax(step: Step) -> str:
    (scores,), beta = step.in_any_form(0), step.options.beta
    return step.add("Softmax", scores if beta == 1 else step.add("Mul", scores, step.number(beta)), axis=step.axis(-1))


def _l2_normalization(step: Step) -> str:
    (source,) = step.in_any_form(0)
    squares = step.add("ReduceSum", step.add("Mul", source, source), step.integers([step.axis(-1)]))
    return step.add("Div", source, step.add("Max", step.add("Sqrt", squares), step.number(1e-6)))


def _reduce(kind: str, step: Step) -> str:
    rank, axes = len(step.tensor().shape), step.constant(1).ravel().tolist()
    # A mean over whole maps is a pool, which wants them NCHW.
    if rank == len(TO_MAPS) and {axis % rank for axis in axes} == {1, 2}:
        result = step.add(kind, step.on_maps(), step.integers([2, 3]), keepdims=len(step.shape) == rank)
        step.as_maps = len(step.shape) == rank
        return result
    (source,) = step.in_any_form(0)
    reduced = step.integers(sorted({step.axis(axis, rank) for axis in axes}))
    return step.add(kind, source, reduced, keepdims=len(step.shape) == rank, noop_with_empty_axes=1)


def _arg(kind: str, step: Step) -> str:
    places = step.add(kind, step.operand(), axis=step.constant(1).item(), keepdims=0)
    return step.add("Cast", places, to=helper.np_dtype_to_tensor_dtype(np.dtype(step.results[0].dtype)))


# Moves.


def _concatenation(step: Step) -> str:
    return step.add("Concat", *step.in_any_form(*range(len(step.inputs))), axis=step.axis(step.options.axis))


def _pack(step: Step) -> str:
    axis = step.axis(step.options.axis)
    parts = (step.add("Unsqueeze", step.operand(index), step.integers([axis])) for index in range(len(step.inputs)))
    return step.add("Concat", *parts, axis=axis)


def _take(step: Step, source: str, axis: int, places: range) -> str:
    return step.add("Gather", source, step.integers(places), axis=axis)


def _split(source: int, axis_input: int, step: Step) -> str:
    axis = step.constant(axis_input).item()
    start, (whole,) = sum(each.shape[axis] for each in step.results[: step.output]), step.in_any_form(source)
    return _take(step, whole, step.axis(axis), range(start, start + step.shape[axis]))


def _slice(step: Step) -> str:
    (result,) = step.in_any_form(0)
    for axis, (start, count) in enumerate(zip(step.constant(1).tolist(), step.shape, strict=True)):
        result = _take(step, result, step.axis(axis), range(start, start + count))
    return result


def _strided_slice(step: Step) -> str:
    options, shape, axis = step.options, step.tensor().shape, 0
    limits = list(zip(*(step.constant(index).tolist() for index in (1, 2, 3)), strict=True))
    keeps_axes = not (options.newAxisMask or options.shrinkAxisMask)
    (result,) = step.in_any_form(0) if keeps_axes else [step.operand()]
    for place, (start, end, stride) in enumerate(limits):
        bit = 1 << place
        if options.ellipsisMask & bit:
            axis = len(shape) - sum(not options.newAxisMask >> later & 1 for later in range(place + 1, len(limits)))
        elif not options.newAxisMask & bit:
            end += start * options.offset
            taken = slice(None if options.beginMask & bit else start, None if options.endMask & bit else end, stride)
            places = (
                range(shape[axis])[taken.start :][:1] if options.shrinkAxisMask & bit else range(shape[axis])[taken]
            )
            result, axis = _take(step, result, step.axis(axis, len(shape)), places), axis + 1
    return result if keeps_axes else step.shaped(result)


def _pad(step: Step) -> str:
    (source,), pads = step.in_any_form(0), step.constant(1)
    pads = pads[list(TO_MAPS)] if step.as_maps else pads
    fill = [step.number(step.constant(2).item())] if len(step.inputs) > 2 else []
    return step.add("Pad", source, step.integers(pads.T.ravel()), *fill)


def _mirror_pad(step: Step) -> str:
    (result,), mode = step.in_any_form(0), "symmetric" if step.options.mode else "reflect"
    for axis, (extent, pads) in enumerate(zip(step.tensor().shape, step.constant(1).tolist(), strict=True)):
        places = np.pad(np.arange(extent), pads, mode)  # type: ignore[call-overload]
        result = step.add("Gather", result, step.integers(places), axis=step.axis(axis))
    return result


def _gather(step: Step) -> str:
    if step.options.batchDims:
        raise UnsupportedError("it has batch dimensions")
    return step.add("Gather", step.operand(), step.operand(1), axis=step.options.axis)


def _passed_on(step: Step) -> str:
    return step.in_any_form(0)[0]


_FUNCTIONS = {"LOGISTIC": "Sigmoid", "HARD_SWISH": "HardSwish"} | {
    name.upper(): name for name in ("Tanh", "Elu", "Exp", "Log", "Sqrt", "Abs", "Neg", "Floor", "Ceil", "Round")
}
_PAIRS = {"MAXIMUM": "Max", "MINIMUM": "Min"} | {
    name.upper(): name for name in ("Add", "Sub", "Mul", "Div", "Pow", "PRelu")
}

OPERATORS: dict[str, Callable[[Step], str]] = {
    "CONV_2D": partial(_conv, (0, 3, 1, 2)),
    "DEPTHWISE_CONV_2D": partial(_conv, (3, 0, 1, 2)),
    "TRANSPOSE_CONV": lambda step: _transposed_conv(step, 2, 3, [step.options.strideH, step.options.strideW]),
    "Convolution2DTransposeBias": _mediapipe_transposed_conv,
    "AVERAGE_POOL_2D": partial(_pool, "AveragePool"),
    "MAX_POOL_2D": partial(_pool, "MaxPool"),
    "RESIZE_BILINEAR": _resize_bilinear,
    "RESIZE_NEAREST_NEIGHBOR": _resize_nearest,
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _batch_matmul,
    **{name: _unary(kind) for name, kind in _FUNCTIONS.items()},
    **{name: _unary("Clip", *limits) for name, limits in _CLAMPS.items()},
    **{name: partial(_binary, kind) for name, kind in _PAIRS.items()},
    "RSQRT": _unary("Pow", -0.5),
    "SQUARE": _unary("Pow", 2),
    "SQUARED_DIFFERENCE": lambda step: step.add("Pow", _binary("Sub", step), step.number(2)),
    "LEAKY_RELU": lambda step: step.add("LeakyRelu", *step.in_any_form(0), alpha=float(step.options.alpha)),
    "GELU": _gelu,
    "CAST": _cast,
    "QUANTIZE": _passed_on,
    "DEQUANTIZE": _passed_on,
    "SOFTMAX": _softmax,
    "L2_NORMALIZATION": _l2_normalization,
    "MEAN": partial(_reduce, "ReduceMean"),
    "SUM": partial(_reduce, "ReduceSum"),
    "REDUCE_MAX": partial(_reduce, "ReduceMax"),
    "ARG_MAX": partial(_arg, "ArgMax"),
    "ARG_MIN": partial(_arg, "ArgMin"),
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS"), lambda step: step.shaped(step.operand())),
    "TRANSPOSE": lambda step: step.add("Transpose", step.operand(), perm=(step.constant(1) % len(step.shape)).tolist()),
    "CONCATENATION": _concatenation,
    "PACK": _pack,
    "UNPACK": lambda step: step.add("Gather", step.operand(), step.integers(step.output), axis=step.options.axis),
    "SPLIT": partial(_split, 1, 0),
    "SPLIT_V": partial(_split, 0, 2),
    "SLICE": _slice,
    "STRIDED_SLICE": _strided_slice,
    "PAD": _pad,
    "PADV2": _pad,
    "MIRROR_PAD": _mirror_pad,
    "GATHER": _gather,
    "TILE": lambda step: step.add("Tile", step.operand(), step.integers(step.constant(1))),
    "DEPTH_TO_SPACE": lambda step: step.add("DepthToSpace", step.on_maps(), blocksize=step.options.blockSize),
    "SPACE_TO_DEPTH": lambda step: step.add("SpaceToDepth", step.on_maps(), blocksize=step.options.blockSize),
}
