"""What exporters spell out becomes one layer, and what only resembles it does not."""

import numpy as np
import pytest

from support.onnx_models import agrees, model, normal

NUMBERS = {"half": 0.5, "one": 1, "two": 2, "three": 3, "six": 6, "zero": 0, "root2": 2**0.5, "eps": 1e-3}
NUMBERS |= {"cubic": 0.044715, "slope": (2 / np.pi) ** 0.5}
CENTRED = "m = ReduceMean (x, last)  d = Sub (x, m)"
DEVIATION = "p = Pow (d, two)  v = ReduceMean (p, last)  e = Add (v, eps)  s = Sqrt (e)"
FORMS = {
    "a = Add (x, three)  b = Clip (a, zero, six)  c = Mul (x, b)  y = Div (c, six)": ["HardSwish"],
    "a = HardSigmoid <alpha = 0.16666667> (x)  y = Mul (x, a)": ["HardSwish"],
    "a = Sigmoid (x)  y = Mul (a, x)": ["SiLU"],
    "a = Div (x, root2)  b = Erf (a)  c = Add (b, one)  d = Mul (x, c)  y = Mul (d, half)": ["Gelu"],
    """h = Mul (x, half)  a = Pow (x, three)  b = Mul (a, cubic)  c = Add (x, b)  d = Mul (c, slope)  e = Tanh (d)
        f = Add (e, one)  y = Mul (h, f)""": ["Gelu, tanh form"],
    "a = Exp (x)  b = Add (a, one)  c = Log (b)  d = Tanh (c)  y = Mul (x, d)": ["Function of 5 steps"],
    "a = Sigmoid (x)  b = Mul (a, x)  c = Mul (a, gamma)  y = Add (b, c)": ["Sigmoid", "Mul", "Affine", "Add"],
    f"{CENTRED}  {DEVIATION}  n = Div (d, s)  g = Mul (n, gamma)  y = Add (g, beta)": ["LayerNorm"],
    f"""{CENTRED}  {DEVIATION}  r = Reciprocal (s)  g = Mul (r, gamma)  a = Mul (x, g)  b = Mul (m, g)
        c = Sub (beta, b)  y = Add (a, c)""": ["LayerNorm"],
    f"""{CENTRED}  p = Mul (x, x)  q = ReduceMean (p, last)  mm = Mul (m, m)  v = Sub (q, mm)  e = Add (v, eps)
        s = Sqrt (e)  y = Div (d, s)""": ["LayerNorm"],
    f"{CENTRED}  {DEVIATION}  y = Div (d, s)".replace("last", "middle"): ["LayerNorm"],
    f"{CENTRED}  {DEVIATION}  n = Div (d, s)  y = Mul (n, by_row)": ["LayerNorm", "Affine"],
}
LOOKALIKES = [
    f"{CENTRED}  {DEVIATION}  y = Div (x, s)",
    f"{CENTRED}  {DEVIATION.replace('last', 'middle')}  y = Div (d, s)",
    f"{CENTRED}  {DEVIATION.replace('(d, two)', '(x, two)')}  y = Div (d, s)",
]


def layers_of(nodes):
    constants = {name: np.float32(value) for name, value in NUMBERS.items()}
    constants |= {"last": [-1], "middle": [1], "gamma": (6,), "beta": (6,), "by_row": (6, 1)}
    graph = agrees(model(f"(float[2, 6, 6] x) => (float[] y) {{ {nodes} }}", **constants), x=2 * normal(2, 6, 6))
    return [layer.op.describe(layer) for layer in graph.layers if not layer.op.is_view]


@pytest.mark.parametrize(("nodes", "layers"), FORMS.items(), ids=range(len(FORMS)))
def test_spelt_out_forms_are_recognised(nodes, layers):
    assert layers_of(nodes) == layers


@pytest.mark.parametrize("nodes", LOOKALIKES, ids=range(len(LOOKALIKES)))
def test_what_only_resembles_a_layer_norm_is_left_alone(nodes):
    assert "LayerNorm" not in layers_of(nodes)
