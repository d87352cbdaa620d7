"""Terms that are zero, and that steer Halide and LLVM away from harmful rewrites of HVX loads."""

import os

import halide as hl
import numpy as np

from hexrig_kernels.hvx.funcs import table
from hexrig_kernels.machine import HVX_BYTES


def not_carried(loop: hl.Expr) -> hl.Expr:
    """Added to addresses, this stops Halide from keeping loaded vectors for the next turns of `loop`.

    LLVM 21's software pipeliner miscompiles some of the chains of copies that result.
    """
    return _full_words(loop) * HVX_BYTES


def unseen_zero() -> hl.Expr:
    """Stored, or xored with what is copied, this keeps LLVM from calling memset or memcpy, which are scalar."""
    return table(np.zeros(1, np.uint8))[hl.Expr(0)]


def running_on(index: hl.Expr) -> hl.Expr:
    """An index that may run on past its dimension, into those that follow it in memory. Halide takes it for 0."""
    return hl.unsafe_promise_clamped(index, 0, 0)


def keep_loads_after_stores() -> None:
    """Have LLVM keep each load behind the stores before it. In long unrolled code it would load all first, and spill.

    LLVM reads its options once, so this has no effect in a process that has compiled something. No value depends on it.
    """
    options = dict.fromkeys(["-enable-aa-sched-mi=false", *os.environ.get("HL_LLVM_ARGS", "").split()])
    os.environ["HL_LLVM_ARGS"] = " ".join(options)


def _full_words(word: hl.Expr) -> hl.Expr:
    """1 for a word with every bit set. Halide cannot tell when it is 0, but LLVM can from the word's range."""
    return hl.unsafe_promise_clamped(hl.i32(hl.popcount(word) >> 5), 0, 0)
