"""A run votes for its clock, turns HVX on, works, turns HVX off and gives the clock back."""

import pytest

SMALL = {"channels": 8, "width": 16, "height": 16}


@pytest.mark.parametrize("mode", ["low", "nominal", "turbo"])
def test_the_simulated_board_sees_the_whole_sequence(hexrig_run, mode):
    power = hexrig_run("im2col", SMALL, device="sim-board", power=mode).result.power
    steps = ["work" if "run" in call else call for call in power.calls]
    expected = [mode, "HVX on", "work", "HVX off", "default"]
    assert [step for step in steps if step in expected] == expected
    assert (power.requested, power.applied) == (mode, True)


def test_the_device_takes_each_vote(hexrig_run):
    low, turbo = (hexrig_run("im2col", SMALL, power=mode).result.power for mode in ("low", "turbo"))
    if turbo.applied is None:
        pytest.skip("this device has no clock to vote on")
    assert (low.applied, turbo.applied) == (True, True)
    if turbo.clock_hz:
        assert low.clock_hz < turbo.clock_hz
