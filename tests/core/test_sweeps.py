"""A sweep finds faults that only some sizes, strides or origins show, and shrinks them."""

import shlex
from pathlib import Path

import pytest

import hexrig
from support import cli

CAMERA = Path(__file__).parent / "generators" / "camera.py"
FRAGILE = hexrig.Workload(f"{CAMERA}:fragile", reference=lambda input: input[:, :-1] + input[:, 1:])


@pytest.mark.parametrize(
    ("fault", "smallest"),
    [
        (1, {"input": "random:102x3", "output": "101x3"}),
        (2, {"input": "random:16x1", "output": "15x1"}),
        (3, {"input": "random:2x1", "output": "1x1", "output.stride": "2"}),
        (4, {"input": "random:2x1", "input.origin": "0x-1", "output": "1x1", "output.origin": "0x-1"}),
    ],
)
def test_a_failure_is_shrunk(fault, smallest):
    found = hexrig.sweep(FRAGILE, {"fault": fault}, target="host")
    assert (found.status, found.failure.arguments) == ("failed", {"fault": fault, **smallest})


def test_the_printed_command_reproduces_the_failure(tmp_path):
    (tmp_path / "my check.py").write_text(
        f"import hexrig\nworkload = hexrig.Workload('{CAMERA}:fragile', reference=lambda input: input[:, 1:])\n"
    )
    done = cli.hexrig("sweep", "my check.py", "fault=0", "-t", "host", cwd=tmp_path)
    command = done.stdout.partition("The smallest failure: ")[2].splitlines()[0]
    assert (done.returncode, command) == (1, "hexrig run 'my check.py' fault=0 input=random:2x1 output=1x1 -t host")
    assert cli.hexrig(*shlex.split(command)[1:], cwd=tmp_path).returncode == 1


@pytest.mark.hexrig_targets("host")
def test_rejected_sizes_are_skipped_and_the_other_axis_still_varies(hexrig_sweep):
    found = hexrig_sweep(FRAGILE, {"fault": 5, "output": "700x40"}, strides=False, origins=False)
    passed = {case.arguments["output"] for case in found.cases if case.status == "passed"}
    assert found.skipped >= 18
    assert passed >= {"700x1", "700x33"}
    assert all(size.startswith("700x") for size in passed)
    with pytest.raises(pytest.fail.Exception, match=r"The smallest failure: .* output=15x1"):
        hexrig_sweep(FRAGILE, {"fault": 2})


def test_a_sweep_in_which_nothing_ran_is_an_error():
    def broken(input):
        raise ValueError("no such size")

    with pytest.raises(hexrig.UsageError, match=r"(?s)checked nothing.*no such size"):
        hexrig.sweep(
            hexrig.Workload(f"{CAMERA}:fragile", reference=broken), target="host", strides=False, origins=False
        )


def test_planes_of_different_sizes_vary_together():
    found = hexrig.sweep(f"{CAMERA}:planes", {"luma": "random:64x48", "chroma": "random:32x24x2"}, target="host")
    assert (found.status, found.skipped) == ("passed", 0)
    assert found.notes == ["These keep their size: dimension 2 of 'out_uv'."]
    assert {"luma": "random:7x19", "chroma": "random:4x10x2", "out_y": "7x19", "out_uv": "4x10x2"} in [
        case.arguments for case in found.cases
    ]


def test_sizes_vary_where_every_bounds_query_is_refused(generators):
    found = hexrig.sweep(generators / "constraints.py", {"kind": "offset"}, target="host", strides=False, origins=False)
    assert len({case.arguments["out"] for case in found.cases if case.status == "passed"}) > 20
