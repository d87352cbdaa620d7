"""The softmax workload."""

import numpy as np

import hexrig
from hexrig_kernels.hvx.generating import params_of
from hexrig_kernels.machine import HVX_BYTES, ceil_div
from hexrig_kernels.softmax.arithmetic import Logits, softmax_reference
from hexrig_kernels.softmax.kernel import Softmax
from hexrig_kernels.workloads.signature import by_field

# Probabilities sum to 256 steps, so only a few logits of a row can stand out and still give different outputs.
LEADERS = 12


@by_field
def softmax(logits: Logits = Logits(classes=1000, rows=1, input_scale=0.08)) -> hexrig.Workload:
    """Probabilities in 256ths, from each row of quantised logits."""
    classes, rows = logits.classes, logits.rows
    random = np.random.default_rng(0)
    values = random.integers(0, 180, (rows, classes), np.uint8)
    np.put_along_axis(
        values, random.integers(0, classes, (rows, LEADERS)), random.integers(200, 256, (rows, LEADERS), np.uint8), 1
    )
    return hexrig.Workload(
        Softmax,
        params=params_of(logits),
        inputs={"input": values},
        outputs={"output": (classes, rows)},
        reference=lambda input: softmax_reference(input, logits.input_scale),
        limit=ceil_div(classes * rows, HVX_BYTES),
    )
