"""Pipelines that go wrong on purpose."""

import os
import time

import halide as hl

x, y = hl.vars("x y")


@hl.generator(name="faulty")
class Faulty:
    fault = hl.GeneratorParam("none")
    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        value = g.input[x, y]
        if g.fault == "abort":
            os.abort()
        if g.fault == "endless":
            time.sleep(600)
        if g.fault == "floats":
            value = hl.u8(hl.f32(value) * 0.5)
        if g.fault == "differs" and g.target().has_feature(hl.TargetFeature.HVX):
            value = hl.select((x == 5) & (y >= 2), value + 1, value)
        if g.fault == "saturated":
            value = hl.u8_sat(hl.u16(value) + 1000)
        if g.fault == "partial":
            value = hl.select((x == 7) & (y == 3), hl.undef(hl.UInt(8)), hl.u8(0xA5))
        if g.fault == "nothing":
            value = hl.undef(hl.UInt(8))
        if g.fault == "requirement":
            value = hl.require(value > 255 - hl.u8(g.input.width() > 1), value, 4242)
        g.output[x, y] = value
        if g.fault == "floats":
            g.output.vectorize(x, 32)


@hl.generator(name="external")
class External:
    """Calls a function of faults.c, which does what `mode` says."""

    function = hl.GeneratorParam("misbehave")
    input = hl.InputBuffer(hl.UInt(8), 1)
    mode = hl.InputScalar(hl.Int(32))
    output = hl.OutputBuffer(hl.UInt(8), 1)

    def generate(g):
        arguments = [hl.ExternFuncArgument(g.input), hl.ExternFuncArgument(hl.Expr(g.mode))]
        g.output.define_extern(g.function, arguments, hl.UInt(8), [x])


@hl.generator(name="wild")
class Wild:
    """Its second stage looks far beyond a table, and its last is traced."""

    reach = hl.InputScalar(hl.Int(32))
    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        table, tone = hl.funcs("table tone")
        table[x] = hl.u8(x)
        tone[x, y] = table[hl.unsafe_promise_clamped(hl.i32(g.input[x, y]) * g.reach, 0, 255)]
        g.output[x, y] = tone[x, y]
        table.compute_root().bound(x, 0, 256)
        tone.compute_root()
        g.output.vectorize(x, 128).trace_stores()


@hl.generator(name="packed")
class Packed:
    """The type of its output depends on the target."""

    input = hl.InputBuffer(hl.UInt(8), 2)

    def configure(g):
        g.add_output("output", hl.OutputBuffer(hl.UInt(8 if g.target().has_feature(hl.TargetFeature.HVX) else 16), 2))

    def generate(g):
        g.output[x, y] = hl.cast(g.output.type(), g.input[x, y])


@hl.generator(name="biased")
class Biased:
    """Its output must be as wide as its bias."""

    table = hl.InputBuffer(hl.UInt(8), 2)
    bias = hl.InputBuffer(hl.UInt(8), 1)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        g.output[x, y] = g.table[0, y] + g.bias[x]
        g.output.output_buffer().dim(0).set_bounds(0, g.bias.dim(0).extent())
