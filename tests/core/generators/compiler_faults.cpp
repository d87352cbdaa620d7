// Several generators in one file, since each file takes seconds to compile.
#include "Halide.h"
using namespace Halide;

struct Half : Generator<Half> {
    Input<Buffer<int16_t, 1>> input{"input"};
    Output<Buffer<uint8_t, 1>> output{"output"};

    void generate() {
        Var x("x");
        output(x) = saturating_cast<uint8_t>(rounding_shift_right(input(x), 3));
        input.set_estimates({{0, 256}});
        output.set_estimates({{0, 256}});
        if (!using_autoscheduler()) output.vectorize(x, 64);
    }
};

struct Staged : Generator<Staged> {
    Output<Buffer<uint8_t, 1>> output{"output"};

    void generate() {
        Var x("x");
        Func size("size");
        size.define_extern("size", {}, UInt(8), 1, NameMangling::C);
        output(x) = size.compute_root()(x) + cast<uint8_t>(x);
        output.vectorize(x, 8);
    }
};

struct Zero : Generator<Zero> {
    GeneratorParam<bool> negative{"negative", false};
    Output<Buffer<float, 0>> output{"output"};

    void generate() { output() = negative ? -0.0f : 0.0f; }
};

HALIDE_REGISTER_GENERATOR(Half, half)
HALIDE_REGISTER_GENERATOR_ALIAS(automatic, half, {{"autoscheduler", "Mullapudi2016"}})
HALIDE_REGISTER_GENERATOR(Staged, staged)
HALIDE_REGISTER_GENERATOR(Zero, zero)
