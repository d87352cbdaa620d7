"""The operators' packets on the layers of common networks."""

import re
import statistics
from functools import cache
from pathlib import Path

import pytest

from support.draws import every
from support.operators import passing
from support.peers import LAYERS, describe

MANUAL = Path(__file__).parents[2] / "docs" / "operators.md"


def name_of(layer):
    return f"{layer.workload} | {describe(layer.arguments)}"


@cache
def result_of(number):
    return passing(LAYERS[number].workload, LAYERS[number].arguments).result


def published(layer):
    row = re.search(rf"^\| {re.escape(name_of(layer))} \| ([\d,]+) \|", MANUAL.read_text(), re.MULTILINE)
    return int(row[1].replace(",", ""))


@pytest.mark.parametrize("layer", every(3, LAYERS), ids=name_of)
def test_a_layer_meets_its_target_and_the_manuals_figure(layer):
    result = result_of(LAYERS.index(layer))
    assert result.limit == layer.limit
    assert result.packets <= min(layer.target, layer.nnlib or layer.target)
    # Most targets leave room for a large regression. The 100 packets allow for changes to the runtime.
    assert result.packets <= 1.03 * published(layer) + 100


def test_im2col_takes_a_hundredth_of_its_peers_packets():
    layers = [layer for layer in LAYERS if layer.workload == "im2col"]
    speedups = [layer.peer / result_of(LAYERS.index(layer)).packets for layer in layers]
    assert statistics.geometric_mean(speedups) >= 100
