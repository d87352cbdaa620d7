import halide as hl
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hexrig
from hexrig_kernels.requantize import OutputRange, Rescale, Residual, to_byte
from hexrig_kernels.requantize_reference import requantize_reference
from support.operators import bytes_, steps_off

CHANNELS = 64


def accumulators_for(real, seed):
    """Most of them land within a few output ranges, and some are as large as the channel allows."""
    random = np.random.default_rng(seed)
    steps = random.uniform(-1100, 1100, (500, CHANNELS))
    steps[:2] = [[1e7], [-1e7]]
    return np.rint(np.clip(steps / real, -(2**30), 2**30)).astype(np.int64)


def multipliers_for(seed):
    real = 2 ** np.random.default_rng(seed).uniform(-34, 4, CHANNELS)
    real[:3] = 0.5, np.nextafter(0.5, 0), 1
    return real


@given(st.integers(0, 2**32), bytes_)
def test_it_is_within_five_eighths_of_a_step(seed, zero):
    real = multipliers_for(seed)
    total = accumulators_for(real, seed)
    assert steps_off(requantize_reference(total, Rescale.of(real), OutputRange(zero)), total * real + zero) <= 0.625


@given(st.integers(0, 2**32), bytes_, st.floats(0.001, 3), bytes_)
def test_with_a_residual_it_is_within_three_quarters_of_a_step(seed, zero, ratio, residual_zero):
    real = multipliers_for(seed)
    total = accumulators_for(real, seed)
    values = np.random.default_rng(seed).integers(0, 256, total.shape, np.uint8)
    rescale, term = Rescale.of(real, with_residual=True), Residual(ratio, residual_zero)
    result = requantize_reference(total, rescale, OutputRange(zero), (term, values))
    assert steps_off(result, total * real + zero + (values - float(residual_zero)) * ratio) <= 0.75


def test_halide_and_numpy_agree():
    real, output = multipliers_for(0), OutputRange(77, 5, 240)
    total, rescale = accumulators_for(real, 0), Rescale.of(real)
    channel, row = hl.vars("channel row")
    rounded, shift, multiplier = map(
        hl.Buffer, [(total + rescale.half).astype(np.int32), rescale.shift, rescale.multiplier]
    )
    result = hl.Func("result")
    shifted = rescale.method.shifted(rounded[channel, row], shift[channel])
    result[channel, row] = to_byte(rescale.method.scaled(shifted, multiplier[channel]), output)
    actual = np.asarray(result.vectorize(channel, 16).realize(total.shape[::-1]))
    assert np.array_equal(actual, requantize_reference(total, rescale, output))


def test_a_channel_of_no_weight_gives_the_zero_point():
    assert requantize_reference(np.array([[2**30]]), Rescale.of(np.zeros(1)), OutputRange(9)) == 9


def test_an_accumulator_that_a_left_shift_would_overflow_is_refused():
    rescale = Rescale.of(np.array([2.0**-10, 1.0]))
    rescale.require_fits(np.array([2**30, 2**26]))
    with pytest.raises(hexrig.UsageError, match="channel 1 could overflow"):
        rescale.require_fits(np.array([2**30, 2**27]))
