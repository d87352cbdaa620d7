"""What conv and matmul cost, and that they are fit for real hardware."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hexrig
from hexrig_kernels.convolution.choice import choose_tiling
from hexrig_kernels.convolution.passes import Passes
from hexrig_kernels.convolution.problem import Convolution, DotProduct
from hexrig_kernels.convolution.tasks import Tasks
from hexrig_kernels.machine import ceil_div
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Window
from support.draws import draws
from support.operators import passing

FASTRPC_STACK = 16 * 1024
L2 = 512 * 1024


def square(channels, size, out_channels, filter, **others):
    shape = {"channels": channels, "width": size, "height": size, "out_channels": out_channels}
    return shape | {"filter": filter, "pad": filter // 2} | others


@pytest.mark.parametrize(
    ("arguments", "times_the_limit"),
    [
        (square(160, 45, 160, 3, stride=2), 1.15),
        (square(96, 10, 192, 5), 1.1),
        (square(48, 33, 48, 3), 1.45),
        (square(160, 33, 160, 5), 1.15),
        (square(192, 33, 384, 1, residual_ratio=0.8), 1.3),
    ],
)
def test_other_shapes_are_fast_and_spill_nothing(arguments, times_the_limit):
    run = hexrig.profile("conv", arguments)
    result = run.result
    assert result.status == "passed"
    assert result.packets <= times_the_limit * result.limit
    assert result.profile.loops
    assert not any(loop.vector_spills for loop in result.profile.loops)
    assert result.stack_bytes < FASTRPC_STACK * 3 / 4
    assert len(np.unique(run.outputs["output"])) > 240


@pytest.mark.parametrize("arguments", [square(4, 96, 2, 1), square(4, 32, 6, 1)])
def test_transposed_results_fit_the_stack_of_a_fastrpc_thread(arguments):
    assert passing("conv", arguments).result.stack_bytes < FASTRPC_STACK * 3 / 4


@pytest.mark.parametrize(("arguments", "packets_a_pixel"), [(square(64, 33, 144, 1), 60), (square(3, 224, 3, 1), 1)])
def test_closing_up_odd_channels_is_cheap_and_no_tile_spills(arguments, packets_a_pixel):
    result = hexrig.profile("conv", arguments).result
    assert result.packets <= packets_a_pixel * arguments["width"] ** 2
    # The loop over the rows has a few turns, and keeps one constant on the stack.
    assert {loop.vector_spills for loop in result.profile.loops if loop.iterations > 100} == {0}


@draws(40, 150)
@given(
    st.one_of(st.integers(8, 512), st.integers(513, 4096)),
    st.one_of(st.integers(7, 60), st.integers(61, 3000)),
    st.integers(1, 60),
    st.integers(64, 1024),
    st.sampled_from([1, 3, 5]),
    st.sampled_from([1, 2]),
    st.booleans(),
)
def test_large_work_has_four_tasks_whose_tiles_fit_the_cache(channels, width, height, out, filter, stride, blocked):
    window = Window.square(filter, stride, filter // 2)
    conv = Convolution(Shape(channels, width, height), out, window, blocked_input=blocked, blocked_output=blocked)
    tiling = choose_tiling(conv, DotProduct.of(hexrig.Target.parse("hexagon")))
    tasks, blocks = Tasks.of(tiling), tiling.blocks
    if conv.multiply_adds > 4_000_000:
        assert tasks.parallel
        assert ceil_div(tiling.rows, tasks.rows) * tiling.images * (blocks if tasks.by_block else 1) >= 4
    passes = Passes(tiling)
    weights = passes.size * (1 if tasks.by_block else blocks)
    rows = window.y.reach(tasks.rows) * tiling.slabs * tiling.reach // passes.count
    sums = 4 * tiling.block * tiling.columns * tasks.rows if tiling.is_deep else 0
    assert weights + 4 * (rows + sums) <= L2


@pytest.mark.parametrize(
    ("target", "instructions"),
    [("hexagon", ["vrmpy", "l2fetch", "halide_do_par_for"]), ("arm-arm_dot_prod", ["udot"]), ("arm", ["uadalp"])],
)
def test_each_target_uses_its_instructions(target, instructions, tmp_path):
    hexrig.build("conv", square(48, 33, 48, 3), target=target, output=tmp_path)
    assembly = (tmp_path / "conv.s").read_text()
    assert [name for name in instructions if name not in assembly] == []


@pytest.mark.parametrize(
    "arguments", [square(320, 12, 1536, 3, output_zero=0), square(256, 40, 512, 1, residual_ratio=0.8)]
)
def test_a_layer_that_overflows_the_cache_seldom_waits(arguments):
    estimate = passing("conv", arguments, estimate=True).result.estimate
    assert estimate.cycles <= 1.3 * estimate.unstalled_cycles


def test_six_threads_give_the_same_bytes():
    passing("conv", square(96, 10, 192, 5), threads=6)
