"""Small additions to Halide's interface."""

from collections.abc import Sequence

import halide as hl

import hexrig
from hexrig_kernels.shape import Tensor


def last_update(func: hl.Func) -> hl.Stage:
    """The update that was defined last, for scheduling it."""
    return func.update(func.num_update_definitions() - 1)


def choose(index: int | hl.Expr | hl.RVar, values: Sequence[hl.Expr | int]) -> hl.Expr:
    """The value at `index`. This is `hl.mux`, but it also takes a list of one."""
    return hl.mux(index, [*values, values[-1]])


def start_of(index: hl.Expr | hl.Var | hl.RVar, length: int, total: int) -> hl.Expr:
    """Where part `index` starts, if parts of `length` cover `total`. The last moves back to end with it."""
    return index * length if total % length == 0 else hl.min(index * length, total - length)


def type_of(value: hl.Expr) -> hl.Type:
    """The type of an Expr, or of a call of a Func, which has no `type` in Python."""
    return hl.likely(value).type()


def table(values: hexrig.Array) -> hl.Buffer:
    """Constants that are compiled into the pipeline. They are copied, so the array need not outlive the call."""
    return hl.Buffer(values).copy()


def prefetch_region(
    stage: hl.Func | hl.Stage, source: Tensor, loop: hl.Var | hl.RVar, ahead: int = 0, *, guarded: bool = False
) -> None:
    """In each turn of `loop`, start to fetch the part of `source` that it reads `ahead` turns later.

    An l2fetch faults if it starts in unmapped memory, so with `ahead` the reads must be clamped to the source, or the
    fetch must be `guarded`, which leaves it out where it would pass the source's end.
    """
    # Passed by position, an input buffer would be taken for its wrapper Func, which is never stored.
    named = {"image" if isinstance(source, hl.ImageParam) else "func": source, "at": loop, "from": loop}
    strategy = hl.PrefetchBoundStrategy.GuardWithIf if guarded else hl.PrefetchBoundStrategy.NonFaulting
    stage.prefetch(**named, offset=ahead, strategy=strategy)
