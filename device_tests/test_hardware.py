"""What only a DSP with a clock can show. With a simulator as the device, these use the simulated DSP's made-up one."""

import statistics
from itertools import pairwise
from pathlib import Path

import pytest

import hexrig
from support.dsp_devices import pretend_hardware

# Its 48 tasks divide evenly among two, four and six threads.
CHURN = (Path(__file__).with_name("churn.py"), {"input": "random:1024x48"})
RISING = ("low", "nominal", "turbo")


@pytest.fixture(scope="module")
def timed(hexrig_device):
    """Gives the result of a passed run, and runs each set of options once."""
    device = hexrig_device if hexrig_device.config.is_hardware else pretend_hardware()
    iterations, results = 30 if device is hexrig_device else 2, {}

    def run(power="turbo", threads=None):
        if (power, threads) not in results:
            result = hexrig.run(*CHURN, device=device, power=power, threads=threads, iterations=iterations).result
            assert result.status == "passed", result.error
            results[power, threads] = result
        return results[power, threads]

    return run


def median(result):
    return statistics.median(result.seconds)


def test_times_fall_as_the_mode_rises(timed):
    # Neighbouring corners are about a fifth apart, and these modes are two corners apart.
    for slower, faster in pairwise(RISING):
        assert median(timed(faster)) < 0.9 * median(timed(slower)), (slower, faster)
    assert median(timed("max")) < 1.03 * median(timed("turbo"))


def test_the_clock_follows_the_vote(timed):
    for mode in (*RISING, "max"):
        assert timed(mode).power.applied, timed(mode).notes
    low, nominal, turbo, highest = (timed(mode).power.clock_hz for mode in (*RISING, "max"))
    assert low < nominal < turbo <= highest


@pytest.mark.parametrize("mode", RISING)
def test_cycles_and_time_agree_with_the_clock(timed, mode):
    result = timed(mode)
    assert result.cycles, result.notes
    assert statistics.median(result.cycles) / median(result) == pytest.approx(result.power.clock_hz, rel=0.05)


def test_threads_speed_a_kernel_up(timed):
    assert timed().metrics["threads"] >= 2
    assert median(timed(threads=1)) > 1.5 * median(timed())


def test_the_dsp_counts_about_the_packets_that_the_simulator_does(timed):
    result = timed(threads=1)
    if "pmu_packets" not in result.metrics:
        pytest.skip(next(note for note in result.notes if "no packets" in note))
    # The counters also see the firmware, and any other process on the DSP.
    assert result.metrics["pmu_packets"] == pytest.approx(hexrig.run(*CHURN).result.packets, rel=0.2)
