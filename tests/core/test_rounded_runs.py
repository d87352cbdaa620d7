import numpy as np
import pytest

import hexrig

SOURCE = """
import halide as hl

@hl.generator(name="laplacian")
class Laplacian:
    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.Float(32), 2)

    def generate(g):
        x, y = hl.vars("x y")
        weights = [0.1, 0.3, -0.8, 0.3, 0.1]
        g.output[x, y] = sum(hl.f32(g.input[x + k, y]) * hl.f32(weight) for k, weight in enumerate(weights))
"""


@pytest.mark.parametrize("check", ["reference", "stored", "host"])
def test_a_run_tells_the_rounding_in_flat_parts_from_a_fault(tmp_path, check):
    def filtered(input):
        return sum(input[:, k : k + 60] * weight for k, weight in enumerate([0.1, 0.3, -0.8, 0.3, 0.1]))

    image = np.random.default_rng(0).integers(0, 256, (40, 64), np.uint8)
    image[:20] = 201
    (tmp_path / "laplacian.py").write_text(SOURCE)
    reference = {"reference": filtered, "stored": lambda: filtered(image), "host": None}[check]
    workload = hexrig.Workload(tmp_path / "laplacian.py", inputs={"input": image}, reference=reference)
    result = hexrig.run(workload).result
    assert result.status == "passed"
    assert result.validation.absolute < 1e-3
