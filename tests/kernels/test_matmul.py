import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import hexrig
from support.draws import draws
from support.operators import channels, passing, steps_off


@draws(3, 8)
@given(st.one_of(st.integers(1, 9), st.integers(10, 700)), channels, channels)
@example(1, 1, 1)
@example(1, 2048, 1000)
@example(1001, 27, 16)
def test_any_shape(rows, depth, columns):
    run = passing("matmul", {"rows": rows, "depth": depth, "columns": columns})
    assert run.outputs["output"].shape == (rows, columns)


@pytest.mark.parametrize("target", ["hexagon", "arm-arm_dot_prod", "host"])
def test_it_is_the_product_of_a_users_matrices(target, tmp_path):
    random = np.random.default_rng(0)
    arrays = {
        "input": random.choice(np.array([0, 255, 17], np.uint8), (37, 70)),
        "weights": random.choice(np.array([-128, 127, 5], np.int8), (45, 70)),
        "bias": random.integers(-9000, 9000, 45),
        "multipliers": random.uniform(1e-4, 1e-3, 45),
    }
    for name, array in arrays.items():
        np.save(tmp_path / f"{name}.npy", array)
    arguments = {name: str(tmp_path / f"{name}.npy") for name in arrays}
    run = passing("matmul", arguments | {"rows": 37, "depth": 70, "columns": 45, "input_zero": 100}, target)
    real = ((arrays["input"] - 100.0) @ arrays["weights"].T + arrays["bias"]) * arrays["multipliers"] + 125
    assert steps_off(run.outputs["output"], real, 3, 251) < 0.63


@pytest.mark.parametrize("name", ["rows", "depth", "columns"])
def test_an_empty_matrix_is_refused(name):
    with pytest.raises(hexrig.UsageError, match=f"{name} must be at least 1"):
        hexrig.run("matmul", {name: 0})
