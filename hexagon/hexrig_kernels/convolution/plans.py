"""Chooses what fills the lanes of a convolution: its output channels, as a `Tiling`, or its pixels, as `Planes`."""

from functools import cache

import hexrig
from hexrig_kernels.convolution.choice import BY_RULE, Overrides, choose_tiling
from hexrig_kernels.convolution.costs import cost
from hexrig_kernels.convolution.packing import Packed, pack
from hexrig_kernels.convolution.planes import Planes, Storage, pack_planes, possible_planes
from hexrig_kernels.convolution.problem import Convolution, DotProduct
from hexrig_kernels.convolution.tiling import Tiling
from hexrig_kernels.remembering import remembered
from hexrig_kernels.requantize import Rescale

Plan = Tiling | Planes
# The model of planes leaves out more than that of a tiling does.
_MARGIN = 1.06


@remembered
def choose_plan(conv: Convolution, dot: DotProduct, storage: Storage, overrides: Overrides = BY_RULE) -> Plan:
    """Find the plan with the fewest packets. One whose tile is set by hand has channels in its lanes."""
    planes, fills_lanes = best_planes(conv, dot, storage), conv.out_channels // conv.groups % dot.lanes == 0
    if overrides.lanes == "pixels" or storage.planar_input or storage.planar_output:
        if planes is None:
            raise hexrig.UsageError("lanes=pixels needs HVX, and rows of output from 128 bytes to a few KiB.")
        return planes
    tiling = choose_tiling(conv, dot, overrides, crowded=storage.wide_results, method=storage.method)
    may_turn = overrides == BY_RULE and not fills_lanes
    return planes if planes and may_turn and planes.cost * _MARGIN < cost(tiling) else tiling


@cache
def best_planes(conv: Convolution, dot: DotProduct, storage: Storage) -> Planes | None:
    """The plan with pixels in the lanes that finishes soonest, if there is one."""
    plans = possible_planes(conv, storage, dot.machine) if dot.machine.hvx else []
    return min(plans, key=lambda plan: plan.sharing.time, default=None)


def cost_of(plan: Plan) -> float:
    """Estimate the packets of the whole layer."""
    return plan.cost if isinstance(plan, Planes) else cost(plan)


def pack_for(plan: Plan, weights: hexrig.Array, bias: hexrig.Array, rescale: Rescale, input_zero: int) -> Packed:
    """Lay out a layer's constants for either kind of plan."""
    if isinstance(plan, Planes):
        return pack_planes(plan, weights, bias, rescale, input_zero)
    return pack(plan, weights, bias, rescale, input_zero)
