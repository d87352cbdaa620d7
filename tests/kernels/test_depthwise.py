import halide as hl
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import hexrig
from hexrig_kernels.blocked import SLAB, from_blocked, to_blocked
from hexrig_kernels.depthwise.arithmetic import Filters
from hexrig_kernels.depthwise.kernel import Depthwise
from hexrig_kernels.depthwise.layout import Layout
from hexrig_kernels.depthwise.packing import pack
from hexrig_kernels.depthwise.registers import choose_strips
from hexrig_kernels.depthwise.tiling import choose_tiling
from hexrig_kernels.depthwise.workload import expected
from hexrig_kernels.hvx.generating import window_params
from hexrig_kernels.machine import Machine
from hexrig_kernels.requantize import Method, OutputRange
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Axis, Window
from hexrig_kernels.workloads.tensors import taps
from support.convolutions import methods, powers_of_two
from support.draws import draws
from support.operators import bytes_, extreme_tensor, output_of, passing, steps_off, window_values, windowed_shapes

L2_SHARE = 512 * 1024 // 4

clamps = st.builds(OutputRange, bytes_, st.integers(0, 40), st.integers(200, 255))
largest_multipliers = st.sampled_from([0.002, 0.015, 0.06, 0.9])


class Layer:
    """Some channels have only the largest weights, to meet the inputs that `extreme_tensor` pins."""

    def __init__(self, shape, window, largest, zero, clamp, method=Method.PRODUCT):
        random, each = np.random.default_rng(2), shape.channels
        weights = random.integers(-128, 128, (each, window.y.filter, window.x.filter), np.int8)
        weights[1::4], weights[2::4] = 127, -128
        real = largest * 2 ** random.uniform(-5, 0, each)
        real[0] = largest
        real = powers_of_two(real, method)
        flat = weights.reshape(each, -1).astype(np.int64)
        bias = np.rint((zero - 128) * flat.sum(axis=1) + random.uniform(-100, 100, each) / real).astype(np.int64)
        self.shape, self.window, self.zero, self.images = shape, window, zero, extreme_tensor(shape)
        self.filters = Filters.of(weights, bias, real, zero, clamp)
        assert self.filters.rescale.method == method or method == Method.PRODUCT
        self.clamp = clamp
        total = np.nansum((window_values(self.images, window) - zero) * flat, axis=-1) + bias
        self.exact = np.clip(total * real + clamp.zero, clamp.low, clamp.high)

    def reference(self, input):
        return self.filters.reference(list(taps(input, self.window, self.zero)))

    def check(self, target="hexagon", blocked=False):
        machine = Machine.of(hl.Target(str(hexrig.Target.parse(target))))
        layout, channels = Layout(self.shape, self.window, machine, blocked), self.shape.channels
        weights, scales = pack(layout, self.filters)
        noisy_spares = np.pad(self.images, [(0, 0)] * 3 + [(0, -channels % SLAB)], "wrap")
        images = to_blocked(noisy_spares) if blocked else self.images
        workload = hexrig.Workload(
            Depthwise,
            window_params(self.shape, self.window) | self.filters.params | {"blocked": blocked},
            {"input": images, "packed_weights": weights, "packed_scales": scales, "input_zero": self.zero},
            reference=lambda input: expected(layout, self.filters, input, self.zero),
        )
        output, clamp = output_of(workload, target), self.clamp
        if blocked:
            output = from_blocked(output, layout.slabs * SLAB)
        assert steps_off(output[..., :channels], self.exact) < 1
        assert np.all(output[..., channels:] == np.clip(clamp.zero, clamp.low, clamp.high))


@draws(2, 12)
@given(windowed_shapes(), largest_multipliers, bytes_, clamps)
@example((Shape(1, 1, 1), Window()), 0.9, 0, OutputRange())
@example((Shape(48, 9, 7), Window.square(5, 1, 2)), 0.007, 255, OutputRange(128))  # a quarter at a time
@example((Shape(24, 9, 4), Window.square(9, 1, 4)), 0.002, 9, OutputRange(128))  # and a word at a time
@example((Shape(11, 3, 3), Window.square(3, 1, 1)), 0.06, 3, OutputRange(128))  # rows shorter than a vector
@example((Shape(160, 33, 5), Window.square(3, 1, 1)), 0.015, 9, OutputRange(125, 3, 251))  # a last row by itself
@example((Shape(384, 14, 4), Window.square(3, 1, 1)), 0.06, 9, OutputRange(125, 3, 251))  # four halves in a turn
@example((Shape(144, 9, 5), Window.square(3, 2, 1)), 0.015, 9, OutputRange(128))  # a first column of one quarter
@example((Shape(48, 13, 5), Window.square(3, 2, 1)), 0.015, 9, OutputRange(128))  # pixels widened to quarters
def test_any_layer(case, largest, zero, clamp):
    Layer(*case, largest, zero, clamp).check()


@draws(2, 20)
@given(windowed_shapes(), largest_multipliers, bytes_, clamps, methods)
def test_any_blocked_layer(case, largest, zero, clamp, method):
    Layer(*case, largest, zero, clamp, method).check(blocked=True)


@pytest.mark.parametrize(
    ("shape", "window", "tiles", "method", "target"),
    [
        (Shape(48, 7, 7, 2), Window.square(3, 1, 1), 1, Method.LATE_SHIFT, "hexagon"),
        (Shape(40, 9, 6), Window(Axis(3, 2, 0, 1), Axis(3, 1, 2, 2, 2)), 1, Method.SHIFT, "offload"),
        (Shape(20, 67, 9), Window.square(5, 2, 2), 2, Method.PRODUCT, "hexagon"),
    ],
)
def test_words_in_registers(shape, window, tiles, method, target):
    layout = Layout(shape, window, Machine.of(hl.Target(str(hexrig.Target.parse(target)))), blocked=True)
    assert layout.in_registers
    assert choose_strips(layout).tiles == tiles
    Layer(shape, window, 0.06, 9, OutputRange(128, 3, 251), method).check(target, blocked=True)


def test_padding_that_is_wider_than_a_tile():
    passing("depthwise", {"channels": 32, "width": 9, "height": 1, "filter": 5, "pad": 14, "blocked": True})


@pytest.mark.parametrize("target", ["arm-arm_dot_prod", "host"])
@draws(2, 4)
@given(case=windowed_shapes(), largest=largest_multipliers, zero=bytes_, clamp=clamps, blocked=st.booleans())
@example(case=(Shape(48, 7, 7, 2), Window.square(3, 1, 1)), largest=0.06, zero=9, clamp=OutputRange(128), blocked=True)
def test_any_layer_on_a_cpu(target, case, largest, zero, clamp, blocked):
    Layer(*case, largest, zero, clamp).check(target, blocked)


@settings(max_examples=150)
@given(st.sampled_from([1, 2, 3, 4, 5, 7]), st.floats(-9, 0), bytes_, clamps)
def test_the_arithmetic_is_within_a_step(filter, power, zero, clamp):
    layer = Layer(Shape(64, 14, 14), Window.square(filter), 2**power, zero, clamp)
    assert steps_off(layer.reference(layer.images), layer.exact) < 1


@pytest.mark.parametrize(("channels", "stride"), [(64, 1), (48, 2)])
def test_wide_rows_are_cut_into_tiles_that_fit_the_cache(channels, stride):
    arguments = {"channels": channels, "width": 1501, "height": 8, "stride": stride, "pad": 1}
    assert passing("depthwise", arguments, threads=4).result.heap_bytes < L2_SHARE


@pytest.mark.parametrize(("target", "threads"), [("hexagon", 4), ("offload", None), ("host", None)])
def test_threads_share_the_tiles_of_one_long_row(target, threads):
    layout = Layout(
        Shape(96, 999, 1), Window(Axis(5, 1, 2, 2)), Machine.of(hl.Target(str(hexrig.Target.parse(target))))
    )
    assert choose_tiling(layout).tasks >= 4
    arguments = {"channels": 96, "width": 999, "height": 1, "filter": 5, "filter_height": 1, "pad": 2, "pad_height": 0}
    passing("depthwise", arguments, target, threads=threads)


def test_a_library_comes_with_its_packed_constants(tmp_path):
    arguments = {"channels": 40, "width": 9, "height": 6, "blocked": True}
    hexrig.build("depthwise", arguments, target="hexagon", output=tmp_path)
    inputs = passing("depthwise", arguments).inputs
    for name in "weights", "scales":
        assert (tmp_path / f"depthwise.{name}").read_bytes() == inputs[f"packed_{name}"].tobytes()


def test_the_cost_does_not_depend_on_the_multipliers(tmp_path):
    arguments = {"channels": 96, "width": 28, "height": 28, "pad": 1, "blocked": True}
    np.save(tmp_path / "large.npy", np.geomspace(0.001, 0.5, 96))
    made_up = passing("depthwise", arguments).result.packets
    assert passing("depthwise", arguments | {"multipliers": str(tmp_path / "large.npy")}).result.packets == made_up
    assert made_up < 18 * 96 * 28 * 28 / 128


def test_a_users_weights_are_used(tmp_path):
    weights = np.zeros((4, 3, 3), np.int8)
    weights[:, 1, 1] = 1
    files = {"weights": weights, "bias": np.zeros(4, np.int32), "multipliers": np.ones(4)}
    for name, array in files.items():
        np.save(tmp_path / f"{name}.npy", array)
    arguments = {"channels": 4, "width": 40, "height": 3, "pad": 1, "input_zero": 9, "output_zero": 9}
    run = passing("depthwise", arguments | {name: str(tmp_path / f"{name}.npy") for name in files})
    assert np.array_equal(run.outputs["output"], np.clip(run.inputs["input"], 3, 251))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"width": 4, "dilation": 2}, "filter spans 5, but the width is 4"),
        ({"filter": 0}, "filter must be at least 1"),
        ({"input_zero": 300}, "input_zero must be from 0 to 255"),
    ],
)
def test_an_impossible_layer_is_named(arguments, message):
    with pytest.raises(hexrig.UsageError, match=message):
        hexrig.run("depthwise", arguments)
