"""`hexrig profile` on a real DSP, here against the simulated one's made-up clock."""

import statistics

import pytest

import hexrig
from support.dsp_devices import PIPELINES, pretend_hardware


def test_the_time_is_divided_among_the_funcs():
    result = hexrig.profile(
        f"{PIPELINES}:uneven", {"input": "random:1024x64"}, device=pretend_hardware(), iterations=5
    ).result
    times = {cost.name: cost.seconds for cost in result.profile.funcs}
    assert sum(times.values()) == pytest.approx(statistics.median(result.seconds))
    assert times["heavy"] > times.get("light", 0)
    assert not result.profile.layers


def test_each_layer_of_a_network_is_timed(shared):
    model, arguments = shared / "data/mnist/mnist.onnx", {}
    counted = hexrig.profile(model, arguments).result.profile.layers
    result = hexrig.profile(model, arguments, device=pretend_hardware(), threads=1, iterations=50).result
    convolution = counted[0]
    assert (convolution.operator.split()[0], len(convolution.shape)) == ("Conv", 4)
    assert all(0 < layer.limit <= layer.packets for layer in counted[:-1])
    *layers, between = result.profile.layers
    assert [layer.name for layer in layers] == [layer.name for layer in counted[:-1]]
    assert sum(layer.seconds for layer in result.profile.layers) == pytest.approx(statistics.median(result.seconds))
    # The simulated DSP runs a packet in each cycle, so a layer's share of the time is its share of the packets.
    longest, most = max(layers, key=lambda layer: layer.seconds), max(counted, key=lambda layer: layer.packets)
    assert (longest.name, longest.seconds) == (most.name, pytest.approx(most.packets / result.power.clock_hz, rel=0.15))
    assert 0 < between.seconds < longest.seconds
