"""Operators chained in one pipeline."""

import re
from pathlib import Path

import numpy as np
import pytest

import hexrig
from hexrig_kernels.add.kernel import add_reference
from hexrig_kernels.convolution import packing
from hexrig_kernels.convolution.problem import Convolution, DotProduct
from hexrig_kernels.convolution.reference import accumulators
from hexrig_kernels.depthwise.arithmetic import Filters
from hexrig_kernels.depthwise.packing import pack
from hexrig_kernels.pooling.reference import max_pool_reference
from hexrig_kernels.requantize import Rescale
from hexrig_kernels.requantize_reference import requantize_reference
from hexrig_kernels.window import Axis, Window
from hexrig_kernels.workloads.layer_data import LayerData, LayerFiles
from hexrig_kernels.workloads.tensors import random_tensor
from support.chained_block import ADDITION, INNER, OUTER, RANGE, RESIDUAL, SAME, Block, ChainedBlock
from support.operators import passing

DOCS = Path(__file__).parents[2] / "docs" / "operators.md"


def two_pools(input):
    halving = Axis(3, 2, after=1)
    return max_pool_reference(max_pool_reference(input, Window(halving, halving)), Window.square(2, 2))


@pytest.mark.parametrize("target", ["hexagon", "host"])
def test_two_pools_in_one_pipeline(tmp_path, target):
    generator = tmp_path / "two_pools.py"
    generator.write_text(re.search(r"```python\n(.*?)```", DOCS.read_text(), re.DOTALL)[1])
    result = passing(hexrig.Workload(generator, reference=two_pools), target=target).result
    if target == "hexagon":
        # Four times the vectors that are read: the tensor between them is not gathered a byte at a time.
        assert result.packets < 4 * 64 * (56 * 56 + 28 * 28) / 128


def block_workload(target, blocked):
    """Its reference is dense throughout."""
    block, inputs = Block(DotProduct.of(hexrig.Target.parse(target)), blocked), {"input": random_tensor(OUTER)}

    def layer(name, conv, images, residual=None):
        data = LayerData.load(conv, RANGE.zero, LayerFiles())
        rescale = Rescale.of(data.multipliers, with_residual=bool(residual))
        if name == "filter":
            packed = pack(
                block.filter, Filters.of(data.weights[..., 0], data.bias, data.multipliers, RANGE.zero, RANGE)
            )
        else:
            packed = packing.pack(getattr(block, name), data.weights, data.bias, rescale, RANGE.zero)
        inputs.update({f"{name}_{table}": array for table, array in packed._asdict().items()})
        total = accumulators(conv, images, RANGE.zero, data.weights, data.bias)
        return requantize_reference(total, rescale, RANGE, residual)

    expanded = layer("expand", block.expand.conv, inputs["input"])
    filtered = layer("filter", Convolution(INNER, INNER.channels, SAME, INNER.channels), expanded)
    added = add_reference(max_pool_reference(filtered, SAME), expanded, ADDITION)
    expected = layer("project", block.project.conv, added, (RESIDUAL, inputs["input"]))
    assert len(np.unique(expected)) > 200
    return hexrig.Workload(ChainedBlock, params={"blocked": blocked}, inputs=inputs, reference=lambda: expected)


@pytest.mark.parametrize(
    ("target", "blocked"), [("hexagon", False), ("hexagon", True), ("offload", True), ("arm", True), ("host", False)]
)
def test_a_residual_block_in_one_pipeline(target, blocked):
    result = passing(block_workload(target, blocked), target=target).result
    if target == "hexagon":
        # No tensor between the layers is gathered a byte at a time.
        assert result.packets < 2.5 * INNER.size * OUTER.channels * (SAME.taps + 1) / 256
