"""For operators that work along one axis, with their vectors across the others."""

import math

from hexrig_kernels.machine import HVX_BYTES
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.codegen.plan import Buffer
from hexrig_kernels.networks.graph.graph import Layer


def with_long_rows(lowering: Lowering, layer: Layer, axis: int) -> tuple[Buffer, Buffer]:
    """Return the layer's input and output as (outer, axis, inner). They may differ along the axis.

    On HVX, the axis is first moved outwards until the inner part fills a vector, if the tensor is large enough.
    """
    shape, order = lowering.graph.shape(layer.inputs[0]), list(lowering.natural(layer.inputs[0]))
    place = order.index(axis)
    while lowering.target.hvx and place and math.prod(shape[each] for each in order[place + 1 :]) < HVX_BYTES:
        place -= 1
        order.insert(place, order.pop(place + 1))
    outer, inner = (math.prod(shape[each] for each in part) for part in (order[:place], order[place + 1 :]))
    source, output = lowering.read(layer.inputs[0], tuple(order)), lowering.write(layer.output, tuple(order))
    return source.reshape(outer, shape[axis], inner), output.reshape(outer, output.shape[place], inner)
