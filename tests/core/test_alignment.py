"""A misaligned scalar access fails on a simulator, as it would on a real core."""

import pytest

import hexrig


@pytest.mark.parametrize(("way", "device"), [(0, "sim-board"), (1, "sim"), (2, "sim"), (3, "sim"), (4, "sim")])
def test_only_a_misaligned_access_that_happens_fails(generators, way, device):
    arguments = {"input": "uint8[1]", "way": "int32", "offset": "int32", "output": "uint8[1]"}
    workload = hexrig.Workload(
        hexrig.CFunction(generators / "misaligned.c", "read_word", arguments),
        inputs={"input": "random:16"},
        outputs={"output": "4"},
        reference=lambda input, way, offset: input[offset : offset + 4],
    )
    assert hexrig.run(workload, {"way": way, "offset": 4}, device=device).result.status == "passed"
    with pytest.raises(
        hexrig.DeviceError, match=f"misaligned scalar access in {'untyped' if way == 2 else 'read_word'}"
    ):
        hexrig.run(workload, {"way": way, "offset": 2}, device=device)
