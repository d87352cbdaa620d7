import pytest

from hexrig.model.samples import format_seconds, summarize, timing_warnings
from support.results import samples


def test_an_outlier_does_not_move_the_summary():
    assert summarize([9, 10, 11, 8, 500]) == (8, 10, pytest.approx(0.2))
    assert summarize([3.0]) == (3.0, 3.0, 0.0)


@pytest.mark.parametrize("seed", range(5))
def test_quiet_samples_get_no_warning(seed):
    assert timing_warnings(samples(1.0, seed=seed), 40, 60) == []


def test_heating_is_named_with_its_temperatures():
    [warning] = timing_warnings([1 + index / 50 for index in range(20)], 41.2, 78.0)
    assert "slower" in warning
    assert "41 to 78 C" in warning


def test_warming_up_and_noise_are_told_apart():
    assert "warming up" in timing_warnings([2 - index / 50 for index in range(20)])[0]
    assert "noisy" in timing_warnings([1.0, 1.4] * 10)[0]


@pytest.mark.parametrize(("seconds", "text"), [(0.0009996, "1 ms"), (1.254e-5, "12.5 us"), (2, "2 s"), (0, "0 ns")])
def test_times_are_shown_in_a_fitting_unit(seconds, text):
    assert format_seconds(seconds) == text
