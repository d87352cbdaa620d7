"""An operator is one file, which is found by itself."""

import re
import sys

import numpy as np
import pytest

import hexrig
from hexrig_kernels.networks import ops
from hexrig_kernels.networks.frontends.onnx.model import onnx_model
from support.onnx_models import imported, model, normal

SINH = """
from dataclasses import dataclass
import halide as hl
import numpy as np
from hexrig_kernels.networks.codegen.kernels.moves import Permute
from hexrig_kernels.networks.graph.operator import Operator
from hexrig_kernels.networks.ops.shared.elementwise import Map
from hexrig_kernels.networks.ops.shared.onnx_node import reader

@dataclass(frozen=True)
class Sinh(Map):
    def apply(self, x): return np.sinh(x)
    def expression(self, x): return hl.sinh(x)

ONNX = {"Sinh": reader(lambda node: node.add(Sinh()))}
"""


@pytest.fixture
def workload_with(tmp_path, monkeypatch):
    """Makes the workload of a Sinh, with this text as one more file of `ops`."""
    monkeypatch.setattr(ops, "__path__", [*ops.__path__, str(tmp_path)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        sys.modules.pop(f"{ops.__name__}.sinh", None)
        ops.readers.cache_clear()

    def make(text, precision):
        (tmp_path / "sinh.py").write_text(text)
        forget()
        proto = imported(model("(float[N, 30] x) => (float[] y) { y = Sinh (x) }"))
        narrow = {"narrow": "*"} if precision == "int8" else {}  # the choice of widths would need the reference first
        return onnx_model(proto, hexrig.Target.parse("host"), x=normal(4, 30), precision=precision, **narrow)

    yield make
    forget()


def test_a_new_file_is_found_and_an_edit_to_it_is_calibrated_again(workload_with):
    for factor in (1, 9):
        workload = workload_with(SINH.replace("np.sinh", f"{factor} * np.sinh"), "int8")
        np.testing.assert_allclose(workload.reference()["y"], factor * np.sinh(normal(4, 30)), atol=0.1 * factor)


def without(method):
    return re.sub(rf".*def {method}.*\n", "", SINH)


BARE = SINH.replace("(Map)", "(Operator)").replace(
    "apply(self, x): return np.sinh(x)", "float_reference(s, g, l, x): return x[0]"
)
COPY = "lowering.call(layer.name, Permute((0, 1)), *inputs, output)"


def lowered(statement):
    method = f"lower_integer(self, lowering, layer): inputs, output = lowering.in_plain_order(layer); {statement}"
    return BARE.replace("expression(self, x): return hl.sinh(x)", method)


@pytest.mark.parametrize(
    ("text", "precision", "message"),
    [
        (without("apply"), "int8", r"Sinh has no float reference\. Define `apply` in .*ops\.sinh"),
        (without("expression"), "float32", "Sinh has no float32 lowering. Define `expression`"),
        (BARE, "float32", "Sinh has no float32 lowering. Define `lower_float`"),
        (BARE, "int8", "Sinh has no int8 lowering. Define `lower_integer`"),
        (lowered(COPY), "int8", "Sinh has no integer reference"),
        (lowered("pass"), "int8", "`lower_integer` of the operator Sinh leaves 'y' unwritten"),
        (BARE.replace("return x[0]", "pass"), "int8", "operator Sinh returned nothing"),
        (SINH.replace("node.add(Sinh())", "None"), "int8", "Sinh: its reader does not return"),
        (SINH.replace('{"Sinh"', '{"Relu"'), "int8", "reads ONNX's Relu, as another file does"),
    ],
    ids=range(9),
)
def test_a_part_that_is_left_out_is_named(workload_with, text, precision, message):
    with pytest.raises(hexrig.UsageError, match=message):
        workload_with(text, precision).reference()
