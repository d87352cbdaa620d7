"""Small generators for the DSP, each for `hexagon` and for `offload`."""

import halide as hl

x, y = hl.Var("x"), hl.Var("y")


def on_dsp(generator, func):
    if generator.target().arch != hl.TargetArch.Hexagon:
        func.hexagon()
    return func


@hl.generator(name="brighten")
class Brighten:
    """`gain` above 100 is an error, raised on the DSP."""

    input = hl.InputBuffer(hl.UInt(8), 2)
    gain = hl.InputScalar(hl.UInt(8))
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        gain = hl.require(g.gain + hl.u8(y & 0) <= hl.u8(100 + (y >> 20)), g.gain, y)
        g.output[x, y] = g.input[x, y] + gain
        on_dsp(g, g.output).vectorize(x, 128).parallel(y)


@hl.generator(name="on_cpu")
class OnCpu:
    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        g.output[x, y] = g.input[x, y] / 2


@hl.generator(name="by_rows")
class ByRows:
    """One call to the DSP for each row."""

    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        row = hl.Func("row")
        row[x, y] = g.input[x, y] / 2
        g.output[x, y] = row[x, y] + 1
        on_dsp(g, row.compute_at(g.output, y)).vectorize(x, 128)


@hl.generator(name="shared_rows")
class SharedRows:
    """The CPU's threads each have the DSP write one row of a buffer that is too small to be shared with it."""

    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        rows = hl.Func("rows")
        rows[x, y] = g.input[x, y] / 2
        g.output[x, y] = rows[x, y] + 1
        rows.compute_root().parallel(y).hexagon(x)


@hl.generator(name="stray")
class Stray:
    """Reads `offset` bytes from its input's start, unchecked, and takes `steps` steps for each cell."""

    input = hl.InputBuffer(hl.UInt(8), 1)
    offset = hl.InputScalar(hl.Int(32))
    steps = hl.InputScalar(hl.Int(32))
    output = hl.OutputBuffer(hl.UInt(32), 1)

    def generate(g):
        step, churn = hl.RDom([(0, g.steps)]), hl.Func("churn")
        churn[x] = hl.u32(g.input[hl.unsafe_promise_clamped(x + g.offset, 0, 255)])
        churn[x] = churn[x] * churn[x] + hl.u32(step.x)
        g.output[x] = churn[x]
        on_dsp(g, g.output)


@hl.generator(name="deep")
class Deep:
    """Each task keeps `kib` KiB on its stack."""

    kib = hl.GeneratorParam(1)
    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        stages = [hl.Func(f"stage{index}") for index in range(max(g.kib // 15, 1))]
        for index, stage in enumerate(stages):
            stage[x, y] = g.input[x % 256, y] + hl.u8(index)
            stage.compute_at(g.output, y).bound(x, 0, 15 << 10).vectorize(x, 128).store_in(hl.MemoryType.Stack)
        g.output[x, y] = sum(stage[hl.i32(g.input[x, y]) * 60, y] for stage in stages)
        on_dsp(g, g.output).parallel(y)


@hl.generator(name="maths")
class Maths:
    """Needs the division helpers, doubles and C's maths functions."""

    input = hl.InputBuffer(hl.UInt(8), 1)
    output = hl.OutputBuffer(hl.Float(64), 1)

    def generate(g):
        value = hl.f64(g.input[x]) / 256 + 0.001
        single = hl.f32(value)
        functions = [hl.sin, hl.tan, hl.asin, hl.acos, hl.atan, hl.sinh, hl.cosh, hl.tanh, hl.asinh, hl.sqrt, hl.log]
        total = sum(function(value) + hl.f64(function(single)) for function in functions)
        total += hl.pow(value, hl.f64(1.7)) + hl.atan2(value, hl.f64(0.3)) + hl.round(value * 10) + hl.exp(value)
        g.output[x] = total + hl.f64(hl.i64(1000003) / (hl.i64(g.input[x]) + 1) + 70001 % (hl.i32(g.input[x]) + 1))
        on_dsp(g, g.output)


@hl.generator(name="scratch")
class Scratch:
    """Each task allocates `copies` blocks of `kib` KiB, on the heap or in VTCM."""

    kib = hl.GeneratorParam(1)
    copies = hl.GeneratorParam(1)
    vtcm = hl.GeneratorParam(False)
    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        memory = hl.MemoryType.VTCM if g.vtcm and g.target().has_feature(hl.TargetFeature.HVX) else hl.MemoryType.Heap
        stages = [hl.Func(f"stage{index}") for index in range(g.copies)]
        for index, stage in enumerate(stages):
            stage[x, y] = g.input[x, y] + hl.u8(index + 1)
            stage.compute_at(g.output, y).bound_storage(x, g.kib << 10).vectorize(x, 128).store_in(memory)
        g.output[x, y] = sum(stage[x, y] for stage in stages)
        on_dsp(g, g.output).vectorize(x, 128).parallel(y)


@hl.generator(name="forked")
class Forked:
    """A producer and its consumer are two `async()` tasks."""

    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        half = hl.Func("half")
        half[x, y] = g.input[x, y] / 2
        g.output[x, y] = half[x, y] + 1
        half.compute_at(g.output, y).vectorize(x, 128).async_()
        on_dsp(g, g.output).vectorize(x, 128)


@hl.generator(name="prefetching")
class Prefetching:
    """It prefetches the row `ahead` rows further on, wherever that is."""

    ahead = hl.GeneratorParam(1)
    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        g.output[x, y] = g.input[x, y] / 2
        unchecked = {"image": g.input, "at": y, "from": y, "strategy": hl.PrefetchBoundStrategy.NonFaulting}
        on_dsp(g, g.output).vectorize(x, 128).prefetch(offset=g.ahead, **unchecked)


@hl.generator(name="uneven")
class Uneven:
    """`heavy` does 300 times the work of `light`."""

    input = hl.InputBuffer(hl.UInt(8), 2)
    output = hl.OutputBuffer(hl.UInt(8), 2)

    def generate(g):
        light, heavy, step = hl.Func("light"), hl.Func("heavy"), hl.RDom([(0, 300)])
        light[x, y] = g.input[x, y] / 2
        heavy[x, y] = light[x, y]
        heavy[x, y] = heavy[x, y] * heavy[x, y] + hl.u8(step.x)
        g.output[x, y] = heavy[x, y]
        light.compute_at(g.output, y).vectorize(x, 128)
        heavy.compute_at(g.output, y).vectorize(x, 128).update().vectorize(x, 128)
        g.output.vectorize(x, 128).parallel(y)
