"""A notebook's worth of JIT pipelines on the simulated DSP. It prints what it saw as JSON, on its last line."""

import json
import sys

import halide as hl
import numpy as np

import hexrig

x = hl.Var("x")
seen = {}
dsp = hexrig.simulate_dsp()

cells = np.arange(256, dtype=np.uint8)
offset, rounds = hl.Param(hl.Int(32), "offset", 0), hl.Param(hl.Int(32), "rounds", 1)
step, churn, output = hl.RDom([(0, rounds)]), hl.Func("churn"), hl.Func("output")
churn[x] = hl.u32(hl.Buffer(cells)[hl.unsafe_promise_clamped(x + offset, 0, 255)])
churn[x] = churn[x] * churn[x] + hl.u32(step.x)
output[x] = hl.print_when(x == 5, churn[x], "from the DSP")
output.hexagon()
churn.compute_at(output, x)
target = hl.Target(sys.argv[1])


def realize():
    return np.array(output.realize([256], target))


def failure():
    try:
        with dsp:
            realize()
    except hl.HalideError as error:
        return "\n".join([str(error), *error.__notes__])
    return None


seen["right"] = bool((realize() == cells.astype(np.uint32) ** 2).all())
seen["calls"] = dsp.usage().calls
offset.set(-1_500_000_000)
seen["crash"] = failure()
offset.set(0)
rounds.set(2000)
realize()
dsp = hexrig.simulate_dsp(timeout=0.5)
seen["calls_anew"] = dsp.usage().calls
rounds.set(2_000_000_000)
seen["hang"] = failure()
rounds.set(1)
seen["right_again"] = bool((realize() == cells.astype(np.uint32) ** 2).all())
print(json.dumps(seen))
