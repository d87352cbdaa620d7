"""A misaligned scalar access fails on a simulator, as it would on a real core."""

import numpy as np
import pytest

import hexrig

ARGUMENTS = {"input": "uint8[1]", "way": "int32", "offset": "int32", "output": "uint8[1]"}


@pytest.mark.parametrize(("way", "device"), [(0, "sim-board"), (1, "sim"), (2, "sim"), (3, "sim"), (4, "sim")])
def test_only_a_misaligned_access_that_happens_fails(generators, way, device):
    workload = hexrig.Workload(
        hexrig.CFunction(generators / "misaligned.c", "read_word", ARGUMENTS),
        inputs={"input": "random:16"},
        outputs={"output": "4"},
        reference=lambda input, way, offset: input[offset : offset + 4],
    )
    assert hexrig.run(workload, {"way": way, "offset": 4}, device=device).result.status == "passed"
    with pytest.raises(
        hexrig.DeviceError, match=f"misaligned scalar access in {'untyped' if way == 2 else 'read_word'}"
    ):
        hexrig.run(workload, {"way": way, "offset": 2}, device=device)


def test_a_later_item_of_a_stack_is_checked_too(generators):
    workload = hexrig.Workload(
        hexrig.CFunction(generators / "misaligned.c", "read_word", ARGUMENTS),
        inputs={"input": np.uint8([[4] * 16, [8] * 16, [6] * 16]), "way": 5, "offset": 0},
        outputs={"output": "4"},
        stacked=["input"],
        reference=lambda input: input[..., :4],
    )
    with pytest.raises(hexrig.DeviceError, match="in read_word, of 4 bytes, on item 2"):
        hexrig.run(workload)
