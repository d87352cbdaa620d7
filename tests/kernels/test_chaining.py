"""Operators chained in one pipeline, by the example in the docs."""

import re
from pathlib import Path

import pytest

import hexrig
from hexrig_kernels.pooling.reference import max_pool_reference
from hexrig_kernels.window import Axis, Window
from support.operators import passing

DOCS = Path(__file__).parents[2] / "docs" / "operators.md"


def two_pools(input):
    halving = Axis(3, 2, after=1)
    return max_pool_reference(max_pool_reference(input, Window(halving, halving)), Window.square(2, 2))


@pytest.mark.parametrize("target", ["hexagon", "offload", "host"])
def test_two_pools_in_one_pipeline(tmp_path, target):
    generator = tmp_path / "two_pools.py"
    generator.write_text(re.search(r"```python\n(.*?)```", DOCS.read_text(), re.DOTALL)[1])
    result = passing(hexrig.Workload(generator, reference=two_pools), target=target).result
    if target == "hexagon":
        # Four times the vectors that are read: the tensor between them is not gathered a byte at a time.
        assert result.packets < 4 * 64 * (56 * 56 + 28 * 28) / 128
