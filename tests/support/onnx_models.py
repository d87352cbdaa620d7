"""Small ONNX models from text, with random weights, and ONNX Runtime's results for them."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from hexrig_kernels.networks.binding import bind
from hexrig_kernels.networks.feeding import input_names
from hexrig_kernels.networks.frontends.onnx.files import upgrade
from hexrig_kernels.networks.frontends.onnx.model import as_model
from hexrig_kernels.networks.graph import evaluation
from hexrig_kernels.networks.graph.encoding import Encoding


def model(text, opset=18, **weights):
    """A weight is an array, or the shape of a random one that keeps its layer's outputs near its inputs in size."""
    proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}, "custom": 1]> net {text}')
    random = np.random.default_rng(1)
    for name, value in weights.items():
        if isinstance(value, tuple):
            value = random.normal(0, np.prod(value[1:] or 4) ** -0.5, value).astype(np.float32)
        proto.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return proto


def save(proto, folder):
    onnx.save(proto, folder / "model.onnx")
    return folder / "model.onnx"


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def bound(proto, **inputs):
    """For one call with these inputs."""
    read = imported(proto)
    return bind(read, {name: value[None] for name, value in inputs.items()}, input_names(read))


def imported(proto):
    return as_model(upgrade("model.onnx", onnx.ModelProto.FromString(proto.SerializeToString())))


def onnx_runtime(proto, **inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options, ["CPUExecutionProvider"])
    return dict(zip((output.name for output in proto.graph.output), session.run(None, inputs), strict=True))


def evaluate(binding):
    found = evaluation.evaluate(binding.graph, binding.inputs)
    return {name: binding.encodings.get(name, Encoding()).encode(calls[0]) for name, calls in found.items()}


def agrees(proto, **inputs):
    """The graph, once its float reference has given what ONNX Runtime gives."""
    binding = bound(proto, **inputs)
    for actual, expected in zip(evaluate(binding).values(), onnx_runtime(proto, **inputs).values(), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-5, strict=True)
    return binding.graph


def classifier():
    """A residual block and a depthwise layer, with a symbolic batch and two outputs."""
    return model(
        """(float[N, 3, 12, 11] x) => (float[N, 10] scores, float[N, 10] probabilities) {
            a = Conv <pads = [1, 1, 1, 1]> (x, w1)
            b = BatchNormalization (a, gamma, beta, mean, variance)
            c = Relu (b)
            d = MaxPool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1> (c)
            e = Conv <group = 24, pads = [1, 1, 1, 1]> (d, w2)
            f = Conv (e, w3, b3)
            g = Add (f, d)
            h = Relu (g)
            i = Flatten (h)
            scores = Gemm <transB = 1> (i, w4, b4)
            probabilities = Softmax (scores)
        }""",
        w1=(24, 3, 3, 3),
        gamma=(24,),
        beta=(24,),
        mean=(24,),
        variance=np.linspace(0.2, 1, 24, dtype=np.float32),
        w2=(24, 1, 3, 3),
        w3=(24, 24, 1, 1),
        b3=(24,),
        w4=(10, 720),
        b4=(10,),
    )


def assortment():
    """Every kind of layer that `classifier` lacks."""
    return model(
        """(float[1, 20, 7, 9] x, float[1, 20, 1, 9] y) => (float[2, 3, 5] product, float[1, 43, 4, 5] maps) {
            a = HardSwish (x)
            b = Sub (a, y)
            c = Conv <group = 2, dilations = [1, 2], pads = [0, 2, 1, 0]> (b, w)
            d = GlobalAveragePool (c)
            e = Sigmoid (d)
            f = Mul (c, e)
            g = Add (f, c)
            h = Mul (g, per_row)
            i = Exp (e)
            j = Div (h, i)
            k = AveragePool <kernel_shape = [2, 3], strides = [2, 2], pads = [1, 1, 0, 1]> (j)
            l = Pad <mode = "reflect"> (x, pads)
            m = Slice (l, starts, ends, axes, steps)
            n = Softmax <axis = 1> (m)
            maps = Concat <axis = 1> (k, n, constant)
            o = Transpose <perm = [0, 3, 1, 2]> (k)
            p = Reshape (o, shape)
            q = Transpose <perm = [0, 2, 1]> (p)
            r = Slice (p, zero, three, one)
            product = MatMul (r, q)
        }""",
        w=(22, 10, 2, 2),
        per_row=np.linspace(-1, 2, 7, dtype=np.float32)[:, None],
        pads=[0, 0, 2, 0, 0, 0, 1, 3],
        starts=[9, 1],
        ends=[1, 11],
        axes=[2, 3],
        steps=[-2, 2],
        constant=(1, 1, 4, 5),
        shape=[2, 5, -1],
        zero=[0],
        one=[1],
        three=[3],
    )
