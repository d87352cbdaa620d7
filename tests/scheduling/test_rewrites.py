"""Each rewrite must keep every value, also for the extreme inputs that a run's data seldom holds."""

import operator
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.expressions import I8, I16, I32, U8, U16, U32
from hexrig_toolchain.ir.ranges import Ranges
from hexrig_toolchain.scheduling.context import X, Y
from hexrig_toolchain.scheduling.narrowing import Narrower
from hexrig_toolchain.scheduling.products import WEIGHTS, Products
from hexrig_toolchain.scheduling.regrouping import Regrouper
from hexrig_toolchain.scheduling.rows import distinct_work
from support.draws import draws

TYPES = [U8, I8, U16, I16, I32, U32]
SAMPLES = 400
OPERATIONS = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "eq", "ne", "lt", "le")},
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "min": np.minimum,
    "max": np.maximum,
    "abs": abs,
    "select": np.where,
    "widening_mul": operator.mul,
    "cast": lambda a: a,
    "div": lambda a, b: np.where(b == 0, 0, (a - a % np.maximum(abs(b), 1)) // np.where(b == 0, 1, b)),
    "mod": lambda a, b: a % np.maximum(abs(b), 1),
    "absd": lambda a, b: abs(a - b),
    "halving_add": lambda a, b: (a + b) >> 1,
    "rounding_halving_add": lambda a, b: (a + b + 1) >> 1,
    "rounding_shift_right": lambda a, by: (a + (1 << by) // 2) >> by,
    "mul_shift_right": lambda a, b, by: a * b >> by,
    "saturating_cast": lambda a: a,
}


def evaluate(root, weights=()):
    """Halide's meaning, with unlimited integers. Samples in which 32 signed bits overflow have none."""
    found, is_defined = {}, np.ones(SAMPLES, bool)
    for each in ir.walk(root):
        low, high = each.type.limits
        if each.op == "read" and each.source == WEIGHTS:
            value = np.full(SAMPLES, weights[each.args[0].value], object)
        elif each.op == "read":
            place = [ir.linear(arg)[1] + 100 for arg in each.args]
            random = np.random.default_rng([*each.source.encode(), *place])
            # The first samples are all at one end, and many more are at either.
            value = np.where(np.arange(SAMPLES) % 2, high, low)
            value[20:] = random.choice([low, high, max(low, -1), 1], SAMPLES - 20)
            value[200:] = random.integers(low, high + 1, SAMPLES - 200)
            value = value.astype(object)
        elif each.op in ("const", "var"):
            value = np.full(SAMPLES, each.constant or 0, object)
        else:
            assert (
                each.op == "select"
                or each.op in ("cast", "widening_mul")
                or "shift" in each.op
                or len({arg.type for arg in each.args}) == 1
            )
            value = np.asarray(OPERATIONS[each.op](*(found[arg] for arg in each.args))).astype(object) + 0
            if each.type == I32 and each.op in ("add", "sub", "mul", "div"):
                is_defined &= (low <= value) & (value <= high)
            value = np.clip(value, low, high) if each.op in ("saturating_cast", "mul_shift_right") else value
        found[each] = (value - low) % (1 << each.type.bits) + low
    return found[root], is_defined


def pixel(type=U8, column=0, row=0):
    return ir.read(f"{type.code}{type.bits}", type, [X + column, Y + row])


def tap(index, type=I8):
    return ir.read("taps", type, [ir.const(index)])


def rewritten(value):
    ranges, context = Ranges(), SimpleNamespace(weights=[])
    return Products(context)(Narrower(ranges).same(Regrouper(ranges)(value))), context.weights


def assert_kept(value):
    (expected, is_defined), (made, weights) = evaluate(value), rewritten(value)
    actual, still_defined = evaluate(made, weights)
    assert made.type == value.type
    assert still_defined[is_defined].all()
    assert (actual == expected)[is_defined].all()
    low, high = Ranges()(value)
    assert ((low <= expected) & (expected <= high))[is_defined].all()
    return made


@st.composite
def expressions(draw, type=None, depth=4):
    type = type or draw(st.sampled_from(TYPES))

    def operand(own=type):
        return draw(expressions(own, depth - 1))

    def number(least=-300):
        value = draw(st.integers(least, 300) | st.sampled_from([1, 2, 64, 127, 128, 255, 256, 32767, 65535]))
        return ir.const(min(max(value, type.limits[0]), type.limits[1]), type)

    kinds = "add sub mul scale offset div round mod clamp min select absd cast mask blend".split()  # noqa: SIM905
    match draw(st.sampled_from(["pixel", "tap"] if depth == 0 else ["pixel", *kinds])):
        case "pixel":
            offsets = st.integers(-1, 1)
            return ir.cast(type, pixel(draw(st.sampled_from([U8, U8, I8, U16, I16])), draw(offsets), draw(offsets)))
        case "tap":
            return ir.cast(type, tap(0, draw(st.sampled_from([I8, U8]))))
        case "add" | "sub" | "mul" | "min" as op:
            return ir.binary(op, operand(), operand())
        case "scale" | "offset" as op:
            return ir.binary("mul" if op == "scale" else "add", operand(), number())
        case "div" | "mod" as op:
            return ir.binary(op, operand(), number(1))
        case "round":
            bits = draw(st.integers(1, 6))
            return (operand() + operand() + (1 << bits - 1)) // (1 << bits)
        case "clamp":
            low, high = draw(st.sampled_from([U8, I8, I16, U16])).limits
            return ir.clamp(operand(), *draw(st.sampled_from([(low, high), (number(), number())])))
        case "select":
            return ir.select(ir.binary("lt", operand(), operand()), operand(), operand())
        case "absd":
            return ir.cast(type, ir.make("absd", ir.Type("uint", type.bits), operand(), operand()))
        case "mask":
            return ir.binary(draw(st.sampled_from(["bitwise_and", "bitwise_xor"])), operand(), operand())
        case "blend":
            weight = operand() % draw(st.sampled_from([64, 127]))
            return operand() * (ir.const(64, type) - weight) + operand() * weight
    return ir.cast(type, operand(draw(st.sampled_from(TYPES))))


@draws(150, 30_000)
@given(expressions())
def test_any_expression_keeps_its_values(value):
    assert_kept(value)


@draws(30, 3_000)
@given(
    st.lists(st.integers(-20, 140), min_size=2, max_size=5),
    st.lists(st.integers(-3, 6), min_size=2, max_size=5),
    st.sampled_from([I16, U16, I32]),
    st.sampled_from([1, 9, 16, 256]),
)
def test_any_separable_filter_keeps_its_values(across, down, type, divisor):
    total = ir.const(divisor // 2, type)
    for column, first in enumerate(across):
        for row, second in enumerate(down):
            total += ir.cast(type, pixel(U8, column, row)) * (first * second)
    assert_kept(ir.cast(U8, ir.clamp(total // divisor, 0, 255)))


@pytest.mark.parametrize(("side", "divisor", "widest"), [(3, 16, 16), (3, 64, 16), (3, 2, 32), (5, 16, 32)])
def test_a_filter_with_taps_from_the_arguments(side, divisor, widest):
    total = ir.const(5)
    for index in range(side * side):
        total += ir.cast(I32, ir.cast(I16, pixel(U8, index % side, index // side)) * ir.cast(I16, tap(index)))
    made = assert_kept(ir.cast(U8, ir.clamp(total // divisor, 0, 255)))
    assert max(each.type.bits for each in distinct_work([made])) == widest


def network(last_of_each_column):
    """The median of nine, if that is a column's middle value."""

    def middle(a, b, c):
        return ir.binary("max", ir.binary("min", ir.binary("max", a, b), c), ir.binary("min", a, b))

    def extreme(op, values):
        return ir.binary(op, ir.binary(op, *values[:2]), values[2])

    columns = [[pixel(U8, column, row) for row in (-1, 0, 1)] for column in (-1, 0, 1)]
    lasts = [middle(*each) if last_of_each_column == "middle" else each[0] for each in columns]
    highs, lows = ([extreme(op, each) for each in columns] for op in ("max", "min"))
    return middle(extreme("min", highs), extreme("max", lows), middle(*lasts))


def test_a_median_is_turned_round_and_a_lookalike_is_not():
    median, lookalike = network("middle"), network("first")
    assert len(distinct_work([assert_kept(median)])) < len(distinct_work([median]))
    assert assert_kept(lookalike) is lookalike


def test_sums_of_bytes_are_not_computed_in_32_bits():
    total = sum((ir.cast(I32, pixel(U8, column)) * 3 for column in range(5)), ir.const(7))
    made = assert_kept(ir.cast(U8, total // 15))
    assert max(each.type.bits for each in distinct_work([made])) == 16


def test_rounding_is_not_taken_out_of_a_sum_that_needs_it_to_stay_positive():
    a, b = (ir.cast(I32, pixel(U8, column)) for column in range(2))
    assert_kept(ir.cast(U16, a * 3 - b + 256) // 512)
