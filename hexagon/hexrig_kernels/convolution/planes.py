"""The other way to walk a convolution on HVX: pixels fill the lanes, and four weights are the scalar operand.

No lane is wasted, however few the output channels or the channels of a group. In return, each strip of the input is
transposed into planes, which hold one word of every pixel, and the results are transposed back.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

import hexrig
from hexrig_kernels.convolution.packing import Packed, channel_constants
from hexrig_kernels.convolution.problem import Convolution
from hexrig_kernels.hvx.sharing import Sharing
from hexrig_kernels.hvx.transposition import FEWEST_VECTORS, Transposition
from hexrig_kernels.machine import (
    HVX_BYTES,
    SCRATCH_BYTES,
    STACK_BYTES,
    WORD,
    Machine,
    ceil_div,
    round_up,
)
from hexrig_kernels.requantize import Method, Rescale
from hexrig_kernels.window import Axis

LANES = HVX_BYTES // WORD
# A tile is one vector of bytes for each of a few channels, and so four vectors of sums.
TILE_PIXELS = HVX_BYTES
_MOST_CHANNELS, _ROOMY_CHANNELS = 6, 4
_MOST_ROWS = 32
# The taps of a row are unrolled, and their operands are held in registers.
_WIDEST_FILTER = 17
_MOST_UNROLLED_PRODUCTS = 200

# In HVX packets: a tile, each of its channels, and a vector or a row that is copied.
_TILE_COST, _CHANNEL_COST, _COPY_COST, _ROW_COST = 14, 5.5, 2.2, 8
_STRIP_COST, _FETCH_COST, _SPILL_COST = 60, 5, 12


@dataclass(frozen=True)
class Storage:
    """What, beside the `Convolution`, settles how the buffers are read and written."""

    planar_input: bool = False
    """Whether each channel is an image of its own, as in NCHW. Only a 1x1 layer of one image takes that."""
    planar_output: bool = False
    wide_results: bool = False
    """Whether the results keep 16 bits until they are in the output's order, for a residual or a wide output."""
    method: Method = Method.PRODUCT


@dataclass(frozen=True)
class Planes:
    """A strip of `rows` rows is computed at once, as one list of pixels that includes the padding between rows."""

    conv: Convolution
    storage: Storage
    machine: Machine
    rows: int
    """The output rows of a strip or, where the layer `is_flat`, its tiles."""

    @cached_property
    def is_flat(self) -> bool:
        """Whether the input is a list of pixels already, so that a strip is one row of any length."""
        conv = self.conv
        whole_words = self.storage.planar_input or conv.source.channels % WORD == 0
        return conv.is_pointwise and not conv.skips_pixels and whole_words

    @property
    def width(self) -> int:
        """The output pixels in a row of a strip."""
        return self.rows * TILE_PIXELS if self.is_flat else self.conv.output.width

    @property
    def height(self) -> int:
        """The output rows of a strip."""
        return 1 if self.is_flat else self.rows

    @property
    def strips(self) -> int:
        """How many strips cover the output."""
        output = self.conv.output
        return (
            ceil_div(output.pixels, self.width) if self.is_flat else ceil_div(output.height, self.rows) * output.batch
        )

    @property
    def columns(self) -> int:
        """The pixels from one row of a strip to the next, with the padding."""
        return self.width + _margin(self.conv.window.x)

    @property
    def phases(self) -> tuple[int, int]:
        """With a stride, the pixels are dealt into so many images along x and y. A tap then reads adjacent ones."""
        x, y = self.conv.window.x, self.conv.window.y
        return min(x.stride, x.span), min(y.stride, y.span)

    @property
    def copies_pixels(self) -> bool:
        """Whether a strip is padded a pixel at a time, rather than a row at a time."""
        source = self.conv.source
        return self.conv.window.x.stride > 1 or source.channels % WORD > 0 or self.copied * source.channels < HVX_BYTES

    @property
    def copied(self) -> int:
        """The input pixels in a padded row."""
        return min(self.conv.input.width, self.columns - self.conv.window.x.before)

    @property
    def words(self) -> int:
        """The words of a pixel in one slab of the input."""
        return 1 if self.storage.planar_input else ceil_div(self.conv.source.channels, WORD)

    @property
    def slabs(self) -> int:
        """How many slabs the input has. Four channels of a planar input count as one."""
        conv = self.conv
        return (
            ceil_div(conv.input.channels, WORD) if self.storage.planar_input else conv.source.batch // conv.input.batch
        )

    @property
    def stored(self) -> int:
        """The channels of a pixel in one slab of the output."""
        return 1 if self.storage.planar_output else self.conv.result.channels

    @property
    def stores_tiles(self) -> bool:
        """Whether a tile's results are in the output's order as they are, and need no scratch."""
        return self.is_flat and self.stored == 1

    @property
    def stores_turns(self) -> bool:
        """Whether the last pass that transposes the results can store them straight into the output."""
        return self.is_flat and self.outgoing.columns == self.width and self.outgoing.last_turn >= HVX_BYTES

    @property
    def output_slabs(self) -> int:
        """How many slabs the output has."""
        return self.conv.result.size // (self.conv.output.pixels * self.stored)

    @cached_property
    def tiles(self) -> int:
        """How many tiles cover a strip."""
        return ceil_div((self.height - 1) * self.columns + self.width, TILE_PIXELS)

    @property
    def loaded(self) -> int:
        """The vectors of a plane that a tile reads for one row of the filter."""
        return ceil_div(TILE_PIXELS + _margin(self.conv.window.x), LANES)

    @property
    def overhang(self) -> int:
        """The unused lanes of a plane's last load that may lie in the next plane, or in a spare vector after all."""
        is_one_block = self.slabs * self.phases[0] * self.phases[1] == 1
        return -_margin(self.conv.window.x) % LANES if is_one_block else 0

    @cached_property
    def incoming(self) -> Transposition:
        """From a slab's pixels to its planes."""
        window = self.conv.window
        if self.storage.planar_input:
            return Transposition(WORD, self.width, HVX_BYTES)
        pixels = (self.tiles - 1) * TILE_PIXELS + self.loaded * LANES + _margin(window.y) * self.columns
        return Transposition(_turnable(pixels - self.overhang, self.words, LANES), self.words, LANES)

    @property
    def plane(self) -> int:
        """The pixels in a plane of the input."""
        return self.width if self.storage.planar_input else self.incoming.rows

    @cached_property
    def outgoing(self) -> Transposition:
        """From the channels of a slab of the output to its pixels."""
        lanes = HVX_BYTES >> self.storage.wide_results
        return Transposition(self.stored, _turnable(self.tiles * TILE_PIXELS, self.stored, lanes), lanes)

    @cached_property
    def group(self) -> tuple[int, int]:
        """The output channels of a group, and how many groups there are. A slab's spare channels make more."""
        conv, channels = self.conv, self.stored * self.output_slabs
        each = channels if conv.groups == 1 else conv.out_channels // conv.groups
        return each, ceil_div(channels, each)

    @cached_property
    def channels(self) -> int:
        """The output channels of a tile, which belong to one group."""
        each = self.group[0]
        return min(range(1, min(each, _MOST_CHANNELS) + 1), key=lambda n: ceil_div(each, n) * self._tile_cost(n))

    @property
    def blocks(self) -> int:
        """How many tiles cover the channels of a group. The last moves back to end with them."""
        return ceil_div(self.group[0], self.channels)

    @cached_property
    def read(self) -> int:
        """The words of each pixel that a group reads."""
        depth = self.conv.weights_shape[-1]
        return max(ceil_div(group * depth % WORD + depth, WORD) for group in range(min(self.conv.groups, WORD)))

    @property
    def dots(self) -> int:
        """The dot products in one sum."""
        return self.conv.window.taps * self.read

    @property
    def is_unrolled(self) -> bool:
        """Whether a tile has no loop, so that LLVM can overlap its scaling with the next one's products."""
        return WORD * self.channels * self.dots <= _MOST_UNROLLED_PRODUCTS

    @property
    def _copies_results(self) -> bool:
        return not (self.stores_tiles or self.stores_turns)

    @property
    def _result_bytes(self) -> int:
        return self.outgoing.size * self.output_slabs << self.storage.wide_results

    @property
    def result_buffers(self) -> list[bool]:
        """For each buffer in which the results are transposed, whether it is on the stack.

        Halide needs room for up to three at once, but for only one if every other is on the heap.
        """
        is_small = self._result_bytes <= STACK_BYTES
        alternates = self._copies_results and self._result_bytes <= 2 * STACK_BYTES
        count = len(self.outgoing.passes) + self._copies_results
        return [is_small or (alternates and index % 2 == 0) for index in range(count)]

    @cached_property
    def buffers(self) -> list[int]:
        """The bytes of each scratch buffer but the `result_buffers` on the stack."""
        across, down = self.phases
        incoming = WORD * self.plane * self.words * self.slabs * across * down
        outgoing = self.result_buffers.count(False)
        return [incoming] * (len(self.incoming.passes) + (not self.is_flat)) + [self._result_bytes] * outgoing

    @property
    def cost(self) -> float:
        """Estimate the packets of the whole layer."""
        return self.sharing.packets + self.sharing.starting

    @cached_property
    def sharing(self) -> Sharing:
        """How the strips are shared among the threads."""
        images = self.slabs * self.phases[0] * self.phases[1]
        strip = images * self.incoming.cost + self.output_slabs * self.outgoing.cost
        strip += self.tiles * self.group[1] * self.blocks * self._tile_cost(self.channels)
        copy = _COPY_COST * ceil_div(self.width * self.stored, HVX_BYTES) * (1 + self.storage.wide_results)
        strip += self.output_slabs * self.height * (_ROW_COST + copy) * self._copies_results
        if not self.is_flat:
            pixel = ceil_div(self.words, LANES) if self.copies_pixels else self.words / LANES
            padded_rows = images * (self.rows + _margin(self.conv.window.y))
            strip += padded_rows * (_ROW_COST + (_COPY_COST + self.conv.window.x.stride) * self.columns * pixel)
        strip += _STRIP_COST + _FETCH_COST * self.slabs
        return Sharing(self.strips, strip * self.strips, self.machine, len(self.buffers), guarded=True)

    @property
    def extents(self) -> tuple[tuple[int, ...], ...]:
        """The extents of the arrays of `Packed`, in Halide's order."""
        each, groups = self.group
        weights = WORD * self.channels, self.dots * self.blocks * groups
        return weights, (LANES, 3, each * groups), (2 * LANES, 1, each * groups)

    def _tile_cost(self, channels: int) -> float:
        # An unaligned vector takes a packet to load, and so does shifting a tap's operand out of two.
        taps = self.conv.window.x.filter
        operands = self.loaded * self.phases[0] + WORD * (taps - self.phases[0])
        line = max(2 * channels * taps, operands) + 2 * (self.conv.window.taps > 1)
        # LLVM pipelines a short tile, and then spills unless registers are left for that.
        is_pipelined, products = WORD * channels * self.dots <= _MOST_UNROLLED_PRODUCTS, self.dots / taps * line
        if is_pipelined and channels == _ROOMY_CHANNELS:
            return _TILE_COST / 2 + _CHANNEL_COST * channels / 2 + products
        return (
            _TILE_COST
            + _SPILL_COST * (is_pipelined and channels > _ROOMY_CHANNELS)
            + _CHANNEL_COST * channels
            + products
        )


def _margin(axis: Axis) -> int:
    return (axis.span - 1) // axis.stride


def _turnable(pixels: int, other: int, lanes: int) -> int:
    """The fewest pixels, from this many up, that make a block which can be transposed."""
    pixels = round_up(max(pixels, ceil_div(FEWEST_VECTORS * lanes, other) * (other > 1)), lanes)
    return pixels if other.bit_count() == 1 else 1 << (pixels - 1).bit_length()


def possible_planes(conv: Convolution, storage: Storage, machine: Machine) -> Iterator[Planes]:
    """The plans for each height of strip that fits the cache."""
    for rows in range(1, _MOST_ROWS + 1) if conv.window.x.span <= _WIDEST_FILTER else ():
        plan = Planes(conv, storage, machine, rows)
        fits = plan.width <= conv.output.pixels if plan.is_flat else rows <= conv.output.height
        # Only two of the buffers are in use at a time.
        if not fits or 2 * max(plan.buffers, default=0) > SCRATCH_BYTES:
            return
        if plan.width * plan.stored >= HVX_BYTES and (plan.plane == plan.width or not plan.is_flat):
            yield plan


def pack_planes(plan: Planes, weights: hexrig.Array, bias: hexrig.Array, rescale: Rescale, input_zero: int) -> Packed:
    """Lay out a layer's constants as `packing.pack` does. Every lane of a vector has the same channel."""
    conv, (each, groups) = plan.conv, plan.group
    start, shift, multiplier = channel_constants(conv, weights, bias, rescale, input_zero, groups * each)
    depth = weights.shape[-1]
    spread = np.zeros((groups * each, conv.window.taps, plan.read * WORD), np.int8)
    for channel, filters in enumerate(weights.reshape(conv.out_channels, -1, depth)):
        first = channel // each * depth
        first -= min(first // WORD, plan.words * plan.slabs - plan.read) * WORD
        spread[channel, :, first : first + depth] = filters
    firsts = np.minimum(np.arange(plan.blocks) * plan.channels, each - plan.channels)
    by_word = spread.reshape(groups, each, conv.window.y.filter, -1, plan.read, WORD).swapaxes(3, 4)
    blocks = by_word.reshape(groups, each, plan.dots, WORD)[:, firsts[:, None] + np.arange(plan.channels)]
    return Packed(
        blocks.swapaxes(2, 3).reshape(-1, plan.channels * WORD).view(np.uint8),
        np.stack([start, shift, 0 * shift], axis=1).astype(np.int32)[..., None].repeat(LANES, -1),
        multiplier[:, None, None].repeat(2 * LANES, -1),
    )
