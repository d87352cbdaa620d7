import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import hexrig
from hexrig_kernels.add.kernel import Addition, add_reference
from hexrig_kernels.add.workload import add
from hexrig_kernels.shape import Shape
from support.draws import draws
from support.operators import bytes_, extreme_tensor, output_of, shapes, steps_off

ratios = st.builds(lambda sign, power: sign * 2.0**power, st.sampled_from([1, 1, -1]), st.floats(-9, 10))
additions = st.builds(Addition, ratios, ratios, bytes_, bytes_, bytes_, st.integers(0, 40), st.integers(200, 255))


def exact(a, b, addition):
    terms = (a - float(addition.zero_a)) * addition.ratio_a + (b - float(addition.zero_b)) * addition.ratio_b
    return np.clip(terms + addition.output_zero, addition.output_min, addition.output_max)


@settings(max_examples=200)
@given(additions)
def test_every_pair_of_bytes_is_within_a_step(addition):
    a, b = np.indices((256, 256), np.uint8)
    assert steps_off(add_reference(a, b, addition), exact(a, b, addition)) < 0.9


@draws(3, 14)
@given(shapes, additions)
@example(Shape(1, 1, 1), Addition(1.0, 1.0))
@example(Shape(70, 1, 1), Addition(0.6, 0.5, 3, 200, 100))
@example(Shape(129, 1, 1), Addition(40.1, 0.5, 128, 128, 128))
@example(Shape(37, 45, 45, 2), Addition(0.99, -0.99, 0, 0, 128))
def test_any_shape_and_scales(shape, addition):
    a, b = extreme_tensor(shape), extreme_tensor(shape, seed=1)
    output = output_of(add(**vars(shape), **vars(addition)), a=a, b=b)
    assert steps_off(output, exact(a, b, addition)) < 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ratio_a": 5000}, "input a is 5000 times"),
        ({"zero_b": -1}, "zero_b must be from 0 to 255"),
        ({"output_min": 9, "output_max": 8}, "output_min"),
        ({"height": 0}, "height must be at least 1"),
    ],
)
def test_impossible_parameters_are_named(arguments, message):
    with pytest.raises(hexrig.UsageError, match=message):
        hexrig.run("add", arguments)
