import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import hexrig
from hexrig_kernels.hvx.generating import window_params
from hexrig_kernels.pooling.arithmetic import Averaging
from hexrig_kernels.pooling.kernel import AveragePool, MaxPool
from hexrig_kernels.pooling.reference import average_pool_reference, max_pool_reference
from hexrig_kernels.shape import Shape
from hexrig_kernels.window import Axis, Window
from support.draws import draws
from support.operators import bytes_, extreme_tensor, output_of, steps_off, window_values, windowed_shapes

averagings = st.builds(Averaging, st.floats(-4, 6).map(lambda power: 2**power), bytes_, bytes_)


def pooled(generator, shape, window, reference, params, target="hexagon"):
    images = extreme_tensor(shape)
    workload = hexrig.Workload(generator, window_params(shape, window) | params, {"input": images}, reference=reference)
    return images, output_of(workload, target)


def check_maximum(shape, window, target="hexagon"):
    images, output = pooled(MaxPool, shape, window, lambda input: max_pool_reference(input, window), {}, target)
    assert np.array_equal(output, np.nanmax(window_values(images, window), axis=-1))


def exact_average(images, window, averaging):
    means = np.nanmean(window_values(images, window), axis=-1)
    return (means - averaging.input_zero) * averaging.ratio + averaging.output_zero


def check_average(shape, window, averaging, target="hexagon"):
    def reference(input):
        return average_pool_reference(input, window, averaging)

    images, output = pooled(AveragePool, shape, window, reference, vars(averaging), target)
    assert steps_off(output, exact_average(images, window, averaging)) < 1


@draws(3, 12)
@given(windowed_shapes())
@example((Shape(1, 1, 1), Window()))
@example((Shape(8, 28, 28), Window.square(2, 2)))
@example((Shape(300, 20, 20, 2), Window.square(20)))
@example((Shape(64, 25, 2), Window(Axis(5, 1, 6, 10, 3), Axis(4, 3, 2))))  # loads that recur for many turns
@example((Shape(32, 7, 7, 41), Window.square(3, 1, 1)))  # several images to a task
@example((Shape(48, 1501, 3, 2), Window.square(3, 2, 1)))  # rows cut into sections
def test_any_maximum(case):
    check_maximum(*case)


@draws(2, 12)
@given(windowed_shapes(), averagings)
@example((Shape(1, 1, 1), Window()), Averaging())
@example((Shape(1, 2, 1), Window(Axis(9, after=8), Axis(3, after=2))), Averaging())  # sums at odd offsets
@example((Shape(64, 10, 4), Window.square(3)), Averaging())  # sums half a vector pair apart
@example((Shape(32, 20, 20), Window.square(20)), Averaging(3.0, 20, 5))
@example((Shape(1000, 13, 13), Window.square(13)), Averaging(1.5, 0, 0))
@example((Shape(128, 7, 7, 2), Window.square(7)), Averaging(40.0, 120, 128))
@example((Shape(32, 7, 7, 90), Window.square(7)), Averaging())  # the threads share images
@example((Shape(160, 33, 33), Window.square(33)), Averaging())  # and here the pixels of one
@example((Shape(65, 700, 2), Window.square(5, 1, 2)), Averaging())  # each section divides by its own counts
def test_any_average(case, averaging):
    check_average(*case, averaging)


@pytest.mark.parametrize("target", ["arm", "host"])
@draws(2, 3)
@given(case=windowed_shapes(), averaging=averagings)
def test_any_pool_on_a_cpu(target, case, averaging):
    check_maximum(*case, target)
    check_average(*case, averaging, target)


@settings(max_examples=100)
@given(windowed_shapes(), averagings)
def test_the_arithmetic_of_an_average_is_within_a_step(case, averaging):
    shape, window = case
    images = extreme_tensor(shape)[:1, ..., :8]
    assert steps_off(average_pool_reference(images, window, averaging), exact_average(images, window, averaging)) < 1


@pytest.mark.parametrize(
    ("workload", "arguments", "message"),
    [
        ("max_pool", {"filter": 2, "pad": 2}, "wholly in the padding"),
        ("max_pool", {"height": 2}, "filter spans 3, but the height is 2"),
        ("average_pool", {"ratio": 0}, "ratio must be a number above 0"),
        ("average_pool", {"ratio": 1e9}, "leaves 32 bits"),
    ],
)
def test_an_impossible_pool_is_named(workload, arguments, message):
    with pytest.raises(hexrig.UsageError, match=message):
        hexrig.run(workload, arguments)


def test_a_global_average_that_aborts_llvms_bit_simplifier():
    arguments = {"channels": 96, "width": 56, "height": 56, "filter": 56, "stride": 1, "pad": 0}
    assert hexrig.run("average_pool", {**arguments, "ratio": 28.558615, "input_zero": 25}).result.status == "passed"
