// The middle stage is stored only on the DSP, in a schedule that could not be moved to the root as it is.
#include "Halide.h"
using namespace Halide;

class Stages : public Generator<Stages> {
public:
    GeneratorParam<bool> fault{"fault", false};
    Input<Buffer<uint8_t, 2>> source{"source"};
    Output<Buffer<uint8_t, 2>> result{"result"};

    void generate() {
        bool on_dsp = get_target().has_feature(Target::HVX);
        Var x("x"), y("y"), inner("inner");
        Func early("early"), middle("middle"), inlined("inlined");
        early(x, y) = source(x, y) / 2;
        middle(x, y) = early(x, y) + cast<uint8_t>(fault && on_dsp ? select(x == 9 && y == 2, 1, 0) : Expr(0));
        inlined(x, y) = middle(x, y) + 1;
        result(x, y) = inlined(x, y) * 3;

        result.split(x, x, inner, on_dsp ? 128 : 8).vectorize(inner);
        early.compute_at(result, x).store_in(MemoryType::Register).vectorize(x);
        if (on_dsp) middle.compute_at(result, x).vectorize(x);
    }
};

HALIDE_REGISTER_GENERATOR(Stages, stages)
