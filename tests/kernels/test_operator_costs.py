"""What the operators other than conv and matmul cost, and that they are fit for real hardware."""

import re
from functools import cache

import numpy as np
import pytest

import hexrig
from support.operators import passing

FASTRPC_STACK = 16 * 1024
L2_SHARE = 512 * 1024 // 4

# None of these is a shape that the schedules were tuned on.
LARGE = {
    "im2col": {"channels": 80, "width": 33, "height": 33},
    "add": {"channels": 48, "width": 45, "height": 45},
    "max_pool": {"channels": 48, "width": 45, "height": 45, "pad": 1},
    "average_pool": {"channels": 160, "width": 33, "height": 33, "filter": 3, "pad": 1},
    "depthwise": {"channels": 48, "width": 45, "height": 45, "pad": 1},
    "softmax": {"classes": 300, "rows": 40},
}


@cache
def profiled(name):
    return hexrig.profile(name, LARGE[name])


@pytest.mark.parametrize(
    ("name", "packets_a_vector"),
    [("im2col", 2.9), ("add", 4.8), ("max_pool", 24), ("average_pool", 16), ("depthwise", 26.5), ("softmax", 88)],
)
def test_other_shapes_are_as_fast(name, packets_a_vector):
    run = profiled(name)
    assert run.result.packets <= packets_a_vector * run.outputs["output"].size / 128


@pytest.mark.parametrize("name", LARGE)
def test_no_hot_loop_spills_and_memory_is_small(name):
    result = profiled(name).result
    assert result.profile.loops
    assert [loop.vector_spills for loop in result.profile.loops] == [0] * len(result.profile.loops)
    assert result.stack_bytes < FASTRPC_STACK / 2
    assert result.heap_bytes < L2_SHARE


@pytest.mark.parametrize(
    ("name", "arguments", "times_the_limit"),
    [
        ("max_pool", {"channels": 3, "width": 224, "height": 224, "filter": 2}, 7.5),
        ("im2col", {"channels": 3, "width": 100, "height": 20}, 55),
        ("softmax", {"classes": 21, "rows": 1000}, 78),
        ("average_pool", {"channels": 48, "width": 45, "height": 45, "filter": 45}, 1.6),
        ("average_pool", {"channels": 32, "batch": 64}, 2.9),
        ("add", {"channels": 32, "width": 7, "height": 7, "batch": 64}, 2.3),
    ],
)
def test_narrow_pixels_and_small_images_share_vectors(name, arguments, times_the_limit):
    result = passing(name, arguments).result
    assert result.packets < times_the_limit * result.limit


@pytest.mark.parametrize(("name", "window"), [("im2col", {}), ("average_pool", {"filter": 3, "pad": 1})])
def test_a_wide_row_is_cut_to_fit_the_cache(name, window):
    assert passing(name, {"channels": 64, "width": 3000, "height": 3} | window).result.heap_bytes < L2_SHARE


def test_a_large_depthwise_filter_does_not_spill():
    result = hexrig.profile("depthwise", {"channels": 160, "width": 33, "height": 33, "filter": 5, "pad": 2}).result
    assert {loop.vector_spills for loop in result.profile.loops} == {0}


@pytest.mark.parametrize("name", LARGE)
def test_work_is_shared_and_prefetched(name, tmp_path):
    hexrig.build(name, LARGE[name], target="hexagon-no_runtime", output=tmp_path, no_check=True)
    assembly = (tmp_path / f"{name}.s").read_text()
    assert "l2fetch" in assembly
    assert re.search(r"call .*halide_do_par_for", assembly)
    passing(name, LARGE[name], threads=6)


@pytest.mark.parametrize("name", LARGE)
def test_the_test_data_spreads(name):
    output = profiled(name).outputs["output"]
    assert len(np.unique(output)) > (40 if name == "softmax" else 150)


# The device tests run each on ARM, and im2col offloaded. test_chaining.py offloads max_pool and depthwise.
@pytest.mark.parametrize(
    ("name", "target"),
    [
        *((name, target) for name in LARGE for target in ("host", "hexagon-hvx_v62")),
        *((name, "offload") for name in ("add", "average_pool", "softmax")),
    ],
)
def test_every_target_gives_the_same_bytes(name, target):
    run = passing(name, LARGE[name], target)
    assert np.array_equal(run.outputs["output"], profiled(name).outputs["output"])
    if target == "offload":
        assert run.result.hvx_instructions


def test_a_long_softmax_row_is_shared_and_prefetched(tmp_path):
    arguments = {"classes": 50_257}
    assert {loop.vector_spills for loop in hexrig.profile("softmax", arguments).result.profile.loops} == {0}
    hexrig.build("softmax", arguments, target="hexagon-no_runtime", output=tmp_path, no_check=True)
    assembly = (tmp_path / "softmax.s").read_text()
    assert "l2fetch" in assembly
    assert re.search(r"call .*halide_do_par_for", assembly)
