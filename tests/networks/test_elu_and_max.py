"""What ONNX's node tests leave out for Elu and Max: values near zero, broadcasting and int8."""

from functools import partial

import numpy as np
import pytest

import hexrig
from hexrig_kernels.networks.frontends.onnx.model import onnx_model
from support.onnx_models import imported, model, normal

TEXT = "(float[1, 4, 40] x, float[4, 1] z) => (float[] e, float[] m) { e = Elu <alpha = 0.5> (x)  m = Max (x, z) }"


@pytest.mark.parametrize(("precision", "relative", "absolute"), [("float32", 1e-5, 0), ("int8", 0, 0.05)])
def test_real_builds_follow_the_formulas(precision, relative, absolute):
    x, z = normal(1, 4, 40) * np.geomspace(1e-6, 1, 40, dtype=np.float32), normal(4, 1)
    arguments = {"x": x, "z": z, "precision": precision}
    run = hexrig.run(partial(onnx_model, imported(model(TEXT))), arguments, target="host", iterations=1)
    assert run.result.status == "passed"
    np.testing.assert_allclose(run.outputs["e"], np.where(x < 0, np.expm1(x) / 2, x), relative, absolute)
    np.testing.assert_allclose(run.outputs["m"], np.maximum(x, z), relative, absolute)
