"""What a schedule needs to know about its target."""

from collections.abc import Sequence
from dataclasses import dataclass

import halide as hl

HVX_BYTES = 128
# A thread needs an HVX unit. Kernels are planned for four, and their larger layers also for the six of recent DSPs.
HVX_THREADS = 4
MOST_HVX_THREADS = 6
# The bytes that one lane of a dot-product instruction takes, and the alignment of a scalar load of them.
WORD = 4

# Every device allocates buffers on an HVX vector's boundary, so one signature serves all targets.
ALIGNMENT = HVX_BYTES

# The multiply-adds of two `vrmpy`, which fill a packet. The operators' limits use it; other instructions can do more.
VRMPY_PEAK = 256

# The threads share the L2 cache. The budgets below divide a small one among four of them.
L2_BYTES = 512 * 1024
# Scalar loads also go through L1, which has 16 KiB for all threads.
L1_LINE_BYTES = 32
L1_SHARE_BYTES = 16 * 1024 // HVX_THREADS
# A task's scratch is most of its thread's share. The rows that stream in and out take the rest.
SCRATCH_BYTES = L2_BYTES // HVX_THREADS * 3 // 4
# A convolution keeps weights that all threads read. What they leave is divided among the threads' strips of input.
WEIGHT_BYTES = 300 * 1024
STRIP_BYTES = (L2_BYTES - WEIGHT_BYTES) // HVX_THREADS - 1024
# The most that one scratch buffer takes of a FastRPC thread's 16 KiB stack.
STACK_BYTES = 3 * 1024
# Allocating takes over 100 packets, so where that counts, all of a layer's scratch may take this much there.
ALL_STACK_BYTES = 12 * 1024
# The width and the height of an l2fetch are 16-bit fields.
PREFETCH_BYTES = 2**16 - 1
# Qualcomm advises requests of no more than this.
ADVISED_PREFETCH_BYTES = 8 * 1024


def ceil_div(value: int, divisor: int) -> int:
    """Divide, and round up."""
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    """The least multiple of `multiple` that is at least `value`."""
    return ceil_div(value, multiple) * multiple


def largest_factor(value: int, most: int) -> int:
    """The largest factor of `value` up to `most`, or 1."""
    return max(factor for factor in range(1, max(most, 1) + 1) if value % factor == 0)


@dataclass(frozen=True)
class Machine:
    """The processor that runs the kernels: the DSP wherever the target has HVX."""

    hvx: bool
    offload: bool
    arm: bool
    vector_bytes: int

    @classmethod
    def of(cls, target: hl.Target) -> "Machine":
        """Describe the processor that runs the kernels of a Halide target."""
        on_dsp = target.arch == hl.TargetArch.Hexagon
        hvx = on_dsp or target.has_feature(hl.TargetFeature.HVX)
        return cls(
            hvx=hvx,
            offload=hvx and not on_dsp,
            arm=not hvx and target.arch == hl.TargetArch.ARM,
            vector_bytes=HVX_BYTES if hvx else target.natural_vector_size(hl.UInt(8)),
        )

    def lanes_within(self, length: int) -> int:
        """The widest vector of bytes that `length` values fill.

        Halide 21 mixes up the lanes when it widens or narrows part of an HVX vector, so only copy with those.
        """
        return min(self.vector_bytes, 1 << length.bit_length() - 1)

    def place(self, stage: hl.Func | hl.Stage) -> None:
        """Send a stage that is computed at the root to the DSP, on an offload target. Call it after its splits."""
        if self.offload:
            stage.hexagon()


def require_dense(buffer: hl.ImageParam | hl.OutputImageParam, extents: Sequence[int]) -> None:
    """Fix a buffer's shape: these extents, no gaps, and aligned. For an output, pass `func.output_buffer()`."""
    stride = 1
    for index, extent in enumerate(extents):
        buffer.dim(index).set_bounds(0, extent).set_stride(stride)
        buffer.dim(index).set_estimate(0, extent)
        stride *= extent
    buffer.set_host_alignment(ALIGNMENT)
