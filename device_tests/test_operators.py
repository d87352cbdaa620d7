"""Every shipped operator, against its reference. The odd sizes leave a partial vector at each edge."""

import numpy as np
import pytest

from hexrig.loading.catalog import shipped_names

IMAGE = {"channels": 32, "width": 19, "height": 9}
OPERATORS = {
    "add": IMAGE,
    "average_pool": {**IMAGE, "filter": 3, "stride": 2},
    "conv": {**IMAGE, "out_channels": 40, "filter": 3, "pad": 1},
    "depthwise": {**IMAGE, "filter": 3, "pad": 1},
    "im2col": IMAGE,
    "matmul": {"rows": 21, "depth": 68, "columns": 40},
    "max_pool": {**IMAGE, "filter": 3, "stride": 2},
    "softmax": {},
}


def test_no_shipped_workload_is_left_out():
    assert set(shipped_names()) == {*OPERATORS, "resnet50"}


@pytest.mark.hexrig_targets("hexagon", "arm")
@pytest.mark.parametrize("name", OPERATORS)
def test_operator(hexrig_run, hexrig_target, name):
    result = hexrig_run(name, OPERATORS[name]).result
    assert result.validation.against == "reference"
    if hexrig_target == "hexagon" and result.packets is not None:
        assert result.hvx_instructions > 0
        assert result.packets >= result.limit


@pytest.mark.hexrig_targets("hexagon", "arm", "offload")
def test_im2col_puts_each_neighbour_in_its_place(hexrig_run):
    image = np.random.default_rng(0).integers(1, 256, (1, 9, 19, 32), np.uint8)
    windows = hexrig_run("im2col", {**IMAGE, "input": image}).outputs["output"].reshape(9, 19, 3, 3, 32)
    np.testing.assert_array_equal(windows[:, :, 1, 1], image[0])
    np.testing.assert_array_equal(windows[1:, :, 0, 1], image[0, :-1])
    assert not windows[0, :, 0].any()


def test_im2col_keeps_to_its_budget(hexrig_run):
    # A tenth of what the im2col of Halide's nn_ops takes.
    hexrig_run("im2col", {"channels": 8, "width": 16, "height": 16}, max_packets=9_865)
