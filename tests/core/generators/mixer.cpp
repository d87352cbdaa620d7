#include "Halide.h"
#include "weights.h"

using namespace Halide;

// An array of inputs, a Tuple, a parameter, and a .hexagon() whatever the target.
class Mixer : public Generator<Mixer> {
public:
    GeneratorParam<int> bias{"bias", 0};
    Input<Buffer<uint8_t, 2>[2]> layers{"layers"};
    Input<uint8_t> floor{"floor", 3};
    Output<Func> mixed{"mixed", {UInt(16), UInt(8)}, 2};

    void generate() {
        Var x, y;
        Expr sum = cast<uint16_t>(layers[0](x, y)) * WEIGHT + layers[1](x, y) + (int)bias;
        mixed(x, y) = Tuple(sum, max(layers[0](x, y), floor));
        Func(mixed).hexagon().vectorize(x, 128, TailStrategy::GuardWithIf);
    }
};

HALIDE_REGISTER_GENERATOR(Mixer, mixer)
