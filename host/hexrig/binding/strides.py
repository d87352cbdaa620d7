"""Strides that meet a pipeline's constraints, from those that its bounds query proposes."""

import math

from hexrig.model.layouts import Layout, Region, dense_strides, round_up

_LARGEST_ALIGNMENT = 1024


def fitting_strides(region: Region, proposal: Layout) -> tuple[int, ...]:
    """Choose strides for a region that meet the pipeline's constraints.

    Halide proposes dense strides for the proposed region, and changes only those that are constrained.
    """
    unconstrained = dense_strides(proposal.region)
    order = list(range(len(region)))
    if region and proposal.strides[0] > 1:
        order.sort(key=lambda dimension: dimension == 0 or proposal.strides[dimension] != 1)
    strides = [0] * len(region)
    span = proposed_span = 1
    for dimension in order:
        stride = proposal.strides[dimension]
        if stride in (unconstrained[dimension], proposed_span):
            # An alignment that the proposal meets by chance cannot be seen, so data of another size keeps it.
            strides[dimension] = span if span == proposed_span else round_up(span, _alignment(stride))
        else:
            strides[dimension] = stride if stride >= span else round_up(span, _alignment(stride))
        span = strides[dimension] * len(region[dimension])
        proposed_span = max(stride, proposed_span) * len(proposal.region[dimension])
    return tuple(strides)


def _alignment(stride: int) -> int:
    """The largest that a constraint could have rounded this stride to."""
    return math.gcd(stride, _LARGEST_ALIGNMENT)
