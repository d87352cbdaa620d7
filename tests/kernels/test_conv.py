import numpy as np
import pytest
from hypothesis import given

import hexrig
from hexrig_kernels.convolution.choice import Overrides, choose_tiling
from hexrig_kernels.convolution.passes import Passes
from hexrig_kernels.convolution.problem import Convolution, DotProduct
from hexrig_kernels.convolution.reduction import Reduction
from hexrig_kernels.convolution.stores import Stores
from hexrig_kernels.convolution.tasks import Tasks
from hexrig_kernels.requantize import Method, Residual
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Axis, Window
from support.convolutions import check, clamps, convolutions, methods, residuals
from support.draws import draws
from support.onnx_models import model, save
from support.operators import bytes_, passing

HVX = DotProduct.of(hexrig.Target.parse("hexagon"))
SAME = Window.square(3, 1, 1)


def staggered(tiling):
    """The loops of a tile whose vectors skip dots."""
    return Reduction(tiling).is_staggered and len(Reduction(tiling).dot_loops)


# Each takes one path of the kernel, and says how to tell that it does.
PATHS = {
    "one value": (Convolution(Shape(1, 1, 1), 1), lambda t: Stores(t).size == 1),
    "folded": (Convolution(Shape(3, 32, 9), 16, Window.square(7, 2, 3)), lambda t: t.fold > 1),
    "padded channels": (Convolution(Shape(3, 33, 5), 160, SAME), lambda t: t.pixel_bytes == 4),
    "closed up": (Convolution(Shape(40, 13, 3), 46, SAME, 2), lambda t: Stores(t).closes_up),
    "a column in pieces": (Convolution(Shape(96, 14, 6), 576), lambda t: t.blocks > 1 and Stores(t).per_run > 1),
    "a column hangs over": (Convolution(Shape(3, 47, 5), 64, Window.square(3, 2)), lambda t: Stores(t).overhang),
    "staggered in one loop": (Convolution(Shape(3, 46, 5), 32, Window.square(3, 2, 1)), lambda t: staggered(t) == 1),
    "staggered loops": (Convolution(Shape(48, 23, 4), 48, Window.square(5, 1, 2)), lambda t: staggered(t) > 1),
    "passes along a run": (Convolution.matmul(9, 10_007, 70), lambda t: t.is_deep and t.run > Passes(t).size / t.block),
    "passes over slabs": (Convolution(Shape(1190, 5, 4), 40, SAME, blocked_input=True), lambda t: t.is_deep),
    "sections of padded channels": (
        Convolution(Shape(130, 1201, 3), 31, Window.square(1, 2, 1)),
        lambda t: t.sections > 1 and t.reach % t.pixel_bytes,
    ),
    "sections in place": (
        Convolution(Shape(64, 700, 4), 32, Window.square(3)),
        lambda t: t.sections > 1 and not t.is_copied,
    ),
    "slabs in and out": (
        Convolution(Shape(70, 13, 6, 2), 100, SAME, 1, True, True),
        lambda t: t.slabs == 3 and Stores(t).runs > 1,
    ),
    "groups of slabs": (Convolution(Shape(240, 9, 5), 144, SAME, 6, True, True), lambda t: 1 < t.slabs < t.all_slabs),
    "overlapping rows": (Convolution(Shape(16, 37, 31), 8), lambda t: t.fold > 1 and 37 * 31 % t.input.width),
    "tasks by block": (Convolution(Shape(256, 5, 5), 200, SAME), lambda t: Tasks.of(t).by_block),
    "several blocks to a task": (Convolution(Shape(128, 18, 6), 256, SAME), lambda t: t.blocks > 1 and t.is_copied),
    "skipped pixels": (Convolution(Shape(70, 23, 9, 2), 128, Window.square(1, 2)), lambda t: t.copies_pixels),
    "unrolled": (Convolution(Shape(16, 40, 9), 96, blocked_output=True), lambda t: t.unrolled),
    "a tail after the loop": (Convolution(Shape(160, 7, 3), 160), lambda t: Reduction(t).has_tail),
    "one lane over": (Convolution(Shape(131, 1, 1), 33), lambda t: Stores(t).per_run == 2),
    "one long row": (
        Convolution(Shape(32, 999, 1), 64, Window(Axis(5, 1, 2, 2))),
        lambda t: t.sections >= 4,
    ),
    "windows in the padding": (Convolution(Shape(8, 2, 2, 2), 32, Window.square(1, 3, 4)), lambda t: t.is_copied),
}


@draws(8, 30)
@given(convolutions(), bytes_, clamps, residuals, methods)
def test_any_convolution(conv, zero, output, residual, method):
    check(conv, zero, output, residual, method=method)


@pytest.mark.parametrize("target", ["arm", "arm-arm_dot_prod", "host", "x86-64-linux-avx2"])
@draws(2, 3)
@given(conv=convolutions(), zero=bytes_, output=clamps, residual=residuals, method=methods)
def test_any_convolution_on_a_cpu(target, conv, zero, output, residual, method):
    if target.startswith("x86") and hexrig.Target.parse("host").arch != "x86":
        pytest.skip("this is no x86 computer")
    check(conv, zero, output, residual, target, method=method)


@pytest.mark.parametrize("path", PATHS)
def test_each_path(path):
    conv, is_taken = PATHS[path]
    assert is_taken(choose_tiling(conv, HVX))
    check(conv, overrides=Overrides(lanes="channels"))


@pytest.mark.parametrize(
    ("method", "target"), [(Method.SHIFT, "hexagon"), (Method.LATE_SHIFT, "hexagon"), (Method.LATE_SHIFT, "arm")]
)
def test_powers_of_two_need_no_product(method, target):
    conv = Convolution(Shape(16, 40, 9), 80, blocked_output=True)
    assert Reduction(choose_tiling(conv, HVX, method=method)).holds_constants == (method == Method.LATE_SHIFT)
    check(conv, target=target, method=method)


def test_pixels_that_only_align_the_rows_are_not_read():
    conv = Convolution(Shape(3, 24, 9), 32, Window(Axis(3, 2, unread=6), Axis(3, 2)))
    assert conv.output.width == 8
    assert not choose_tiling(conv, HVX).is_copied
    check(conv)


@pytest.mark.parametrize("target", ["arm", "host", "hexagon-hvx_v62"])
def test_padded_channels_groups_and_a_residual_on_every_target(target):
    check(Convolution(Shape(3, 9, 12), 99, Window.square(5, 1, 1), 3), residual=Residual(0.7, 9), target=target)


@pytest.mark.parametrize("target", ["arm-arm_dot_prod", "host", "offload"])
def test_bands_slabs_and_a_residual_on_every_target(target):
    conv = Convolution(Shape(40, 601, 3), 50, SAME, blocked_input=True, blocked_output=True)
    assert choose_tiling(conv, DotProduct.of(hexrig.Target.parse(target))).sections > 1
    check(conv, residual=Residual(0.7, 9), target=target)


@pytest.mark.parametrize("path", ["tasks by block", "passes over slabs"])
def test_shared_preparation_is_offloaded_too(path):
    check(PATHS[path][0], target="offload")


@pytest.mark.parametrize("target", ["arm-arm_dot_prod", "host"])
def test_a_cpu_takes_passes_too(target):
    conv = Convolution.matmul(5, 77_777, 16)
    assert choose_tiling(conv, DotProduct.of(hexrig.Target.parse(target))).is_deep
    check(conv, zero=128, target=target)


@pytest.mark.parametrize(
    "conv",
    [
        Convolution(Shape(96, 12, 2), 164, Window.square(2, 3, 2)),
        Convolution(Shape(128, 14, 3), 128, Window.square(3, 1, 2, 2), 4),
        Convolution(Shape(8, 1, 10), 31, Window.square(2, 1, 1)),
    ],
)
def test_a_residual_on_part_of_a_vector(conv):
    check(conv, residual=Residual(3.0, 255))


@pytest.mark.parametrize("overrides", [Overrides(2, 1, 3, 1), Overrides(1, 7, 14, 5)])
def test_tiles_set_by_hand(overrides):
    check(Convolution(Shape(20, 10, 7), 70, SAME), overrides=overrides)


def test_a_network_skips_what_its_pool_never_reads(tmp_path):
    def packets(pool):
        text = f"""(float[1, 32, 11, 14] x) => (float[1, 32, H, W] y) {{
            a = Conv <pads = [2, 2, 2, 2]> (x, w)
            y = MaxPool <kernel_shape = [3, 3], strides = [3, 3], {pool}> (a) }}"""
        return passing(save(model(text, w=(32, 32, 5, 5)), tmp_path)).result.packets

    # The first pool reads 9 x 12 of the 11 x 14 results, and the second all of them.
    assert packets("ceil_mode = 0") < 0.9 * packets("ceil_mode = 1")


def test_a_users_layer_is_used(tmp_path):
    weights = np.zeros((4, 1, 3, 4), np.int8)
    weights[range(4), 0, 1, range(3, -1, -1)] = 2
    for name, array in {"weights": weights, "bias": np.arange(4), "multipliers": np.full(4, 0.5)}.items():
        np.save(tmp_path / f"{name}.npy", array)
    files = {name: str(tmp_path / f"{name}.npy") for name in ("weights", "bias", "multipliers")}
    shape = {"channels": 4, "out_channels": 4, "width": 40, "height": 3, "pad": 1, "filter_height": 1, "pad_height": 0}
    run = passing("conv", shape | files | {"input_zero": 9, "output_zero": 9})
    assert np.array_equal(run.outputs["output"], np.clip(run.inputs["input"][..., ::-1] + [0, 1, 1, 2], 3, 251))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"width": 4, "dilation": 2}, "filter spans 5, but the width is 4"),
        ({"out_channels": 0}, "out_channels must be at least 1"),
        ({"stride": 0}, "stride must be at least 1"),
        ({"groups": 3}, r"groups \(3\) must divide channels \(64\)"),
        ({"input_zero": 256}, "input_zero must be from 0 to 255"),
        ({"output_min": 252}, r"output_min \(252\) is above output_max"),
        ({"residual_ratio": 3.5}, "at most 3 times the output's"),
        ({"fold": 8}, "fold=8 does not suit this shape"),
        ({"channels": 20_000, "out_channels": 20_000, "width": 3, "height": 3}, "filter would hold"),
    ],
)
def test_an_impossible_layer_is_named(arguments, message):
    with pytest.raises(hexrig.UsageError, match=message):
        hexrig.run("conv", arguments)


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("weights", np.zeros((64, 64, 3, 3), np.int8), r"has the shape \(64, 64, 3, 3\), but this layer takes"),
        ("weights", np.full((64, 3, 3, 64), 0.5), "values that are not int8"),
        ("bias", np.full(64, 2**31 - 1), "could overflow its 32-bit accumulator"),
        ("multipliers", np.full(64, -1.0), "finite and not negative"),
    ],
)
def test_an_unfit_file_is_named(name, array, message, tmp_path):
    np.save(tmp_path / "values.npy", array)
    with pytest.raises(hexrig.UsageError, match=message):
        hexrig.run("conv", {name: str(tmp_path / "values.npy")})
