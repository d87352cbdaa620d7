"""Terms that are zero, and that steer Halide and LLVM away from harmful rewrites of HVX loads."""

import halide as hl
import numpy as np

from hexrig_kernels.machine import HVX_BYTES
from hexrig_kernels.shape import y

# Only a negative int32 times this is 0xFFFF0000, the one word that `unrelated` folds into all ones.
SCRAMBLE = 0x1E3779B1


def _full_words(word: hl.Expr) -> hl.Expr:
    """1 for a word with every bit set. Halide cannot tell when it is 0, but LLVM can from the word's range."""
    return hl.unsafe_promise_clamped(hl.i32(hl.popcount(word) >> 5), 0, 0)


def unrelated(index: int | hl.Expr) -> hl.Expr:
    """Added to unaligned addresses, this hides how far apart those with different indices are.

    LLVM would otherwise replace each load, which takes one packet, with two aligned loads and two shuffles.
    """
    word = hl.u32(y) * SCRAMBLE
    return _full_words(word ^ word >> 16) * index


def not_carried(loop: hl.Expr) -> hl.Expr:
    """Added to addresses, this stops Halide from keeping loaded vectors for the next turns of `loop`.

    LLVM 21's software pipeliner miscompiles some of the chains of copies that result.
    """
    return _full_words(loop) * HVX_BYTES


def unseen_zero() -> hl.Expr:
    """Stored, or xored with what is copied, this keeps LLVM from calling memset or memcpy, which are scalar."""
    return hl.Buffer(np.zeros(1, np.uint8)).copy()[hl.Expr(0)]
