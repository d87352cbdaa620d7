"""The convolution that `planes` plans: pad a strip, transpose it, sum each tile, and transpose the results back."""

import math
from collections.abc import Callable

import halide as hl

from hexrig_kernels.convolution.constants import Constants
from hexrig_kernels.convolution.packing import BIAS, SHIFT
from hexrig_kernels.convolution.planes import LANES, TILE_PIXELS, Planes
from hexrig_kernels.convolution.prefetching import Fetch, fetcher, kept_alive
from hexrig_kernels.convolution.views import Flat, lane, row, slab
from hexrig_kernels.hvx.funcs import last_update, start_of, type_of
from hexrig_kernels.hvx.opaque import not_carried, unseen_zero
from hexrig_kernels.hvx.transposition import reading
from hexrig_kernels.machine import HVX_BYTES, HVX_THREADS, WORD, ceil_div, largest_factor
from hexrig_kernels.shape import position

vector, channel, dot, tile, block, phase, strip = hl.vars("vector channel dot tile block phase strip")
_PRODUCTS_A_TURN = 200

# (A scaled int16, its offset in the output) -> what is stored.
Finish = Callable[[hl.Expr, hl.Expr], hl.Expr]


def convolve_planes(
    source: Flat, result: Flat, plan: Planes, constants: Constants, finish: Finish, *, traced: bool = False
) -> None:
    """Define and schedule `result`'s Func as the convolution of `source`."""
    output, sharing = result.tensor, plan.sharing
    scratch, outgoing = _planes(source, plan, constants.input_zero), []
    if plan.stores_tiles:
        r = sharing.domain(_tile_loops(plan), "out")
        scaled, own = _tile(scratch[-1], plan, constants, output, r, sharing.turn(r))
        offset = own * plan.conv.output.pixels + _first_output(plan, sharing.turn(r)) + r.z * TILE_PIXELS + r.x
        value, unrolled = finish(scaled, offset), plan.channels
    else:
        length, late = plan.width * plan.stored, plan.storage.wide_results
        results = _results(scratch[-1], plan, constants, (lambda value, _: value) if late else finish)
        where = [slab, strip]
        outgoing = [
            results,
            *plan.outgoing.define("returned", reading(results, where), where, by_turn=plan.stores_turns),
        ]
        if plan.stores_turns:
            together, last = plan.outgoing.last_turn, outgoing.pop()
            r = sharing.domain([HVX_BYTES, together // HVX_BYTES, length // together, plan.output_slabs], "out")
            within, unrolled = r.y * HVX_BYTES + r.x, together // HVX_BYTES
            value, within = last[within, r.z, r.w, sharing.turn(r)], r.z * together + within
            last.compute_at(output, r.z).store_in(hl.MemoryType.Register)
        else:
            r = sharing.domain([HVX_BYTES, ceil_div(length, HVX_BYTES), plan.height, plan.output_slabs], "out")
            within, unrolled = start_of(r.y, HVX_BYTES, length) + r.x, largest_factor(ceil_div(length, HVX_BYTES), 4)
            value = outgoing[-1][r.z * plan.columns * plan.stored + within, r.w, sharing.turn(r)]
            value, within = value if late else value ^ unseen_zero(), r.z * length + within
        offset = (r.w * plan.conv.output.pixels + _first_output(plan, sharing.turn(r))) * plan.stored + within
        value = finish(value, offset) if late else value

    offset += _prefetch(output, r, source, plan, constants) * HVX_BYTES
    output[*(hl.Var(f"d{index}") for index in range(len(result.extents)))] = hl.undef(type_of(value))
    output[result.true_coordinates(offset) if traced else result.coordinates(offset)] = value
    sharing.schedule(output.update().allow_race_conditions().vectorize(r.x).unroll(r.y, unrolled), r)
    for func, is_on_stack in zip(outgoing, plan.result_buffers, strict=True):
        if is_on_stack:
            func.compute_at(output, r[4]).store_in(hl.MemoryType.Stack)
        else:
            scratch.append(func)
    sharing.keep(scratch, output, r, sum(plan.buffers))


def _first_output(plan: Planes, index: hl.Expr) -> hl.Expr:
    """The first output pixel of a strip."""
    output = plan.conv.output
    if plan.is_flat:
        return start_of(index, plan.width, output.pixels)
    image, top = _place(plan, index)
    return (image * output.height + top) * output.width


def _place(plan: Planes, index: hl.Expr) -> tuple[hl.Expr, hl.Expr]:
    """A strip's image, and its first output row."""
    strips = ceil_div(plan.conv.output.height, plan.rows)
    return index / strips, start_of(index % strips, plan.rows, plan.conv.output.height)


def _planes(source: Flat, plan: Planes, fill: hl.Expr) -> list[hl.Func]:
    """The Funcs that lead to the planes, with those last."""
    conv, where = plan.conv, [slab, phase, strip]
    funcs = [] if plan.is_flat else [_padded(source, plan, fill)]

    def read_channels(start: hl.Expr, within: hl.Expr) -> hl.Expr:
        own = hl.min(slab * WORD + start / plan.width, conv.input.channels - 1)
        return source[own * conv.input.pixels + _first_output(plan, strip) + start % plan.width + within]

    def read_words(start: hl.Expr, within: hl.Expr) -> hl.Expr:
        at = [WORD * (start + within) + byte for byte in range(WORD)]
        if funcs:
            return hl.concat_bits([funcs[0][each, *where] for each in at])
        first = (slab * conv.input.pixels + _first_output(plan, strip)) * conv.source.channels
        return hl.concat_bits([source[first + each] for each in at])

    read = read_channels if plan.storage.planar_input else read_words
    turned = plan.incoming.define("planes", read, where)
    if not turned:
        turned = [hl.Func("planes")]
        turned[0][position, *where] = read(hl.Expr(0), position)
        turned[0].bound(position, 0, plan.plane).vectorize(position, LANES)
    turned[-1].bound(slab, 0, plan.slabs).bound(phase, 0, plan.phases[0] * plan.phases[1])
    if plan.overhang:
        turned[-1].bound_storage(position, plan.incoming.size + LANES)
    return funcs + turned


def _padded(source: Flat, plan: Planes, fill: hl.Expr) -> hl.Func:
    """A strip's input, with rows of `columns` pixels of whole words."""
    shape, x, y, across = plan.conv.source, plan.conv.window.x, plan.conv.window.y, plan.phases[0]
    padded, where, pixel = hl.Func("padded"), (slab, phase, strip), plan.words * WORD
    size, rows = plan.plane * pixel, plan.rows + (y.span - 1) // y.stride
    padded[position, *where] = hl.undef(hl.UInt(8))
    padded.bound(position, 0, size + HVX_BYTES)

    def line(index: hl.RVar) -> tuple[hl.Expr, hl.Expr]:
        """Where a row of the strip starts in the input, and whether it lies inside."""
        image, top = _place(plan, strip)
        down = y.source(top + index, 0) + phase / across
        own = (slab * plan.conv.input.batch + image) * shape.height + hl.clamp(down, 0, shape.height - 1)
        return own * shape.row + not_carried(index), (down >= 0) & (down < shape.height)

    if plan.copies_pixels:
        # What a vector takes from beyond its pixel is overwritten next.
        r = hl.RDom([(0, HVX_BYTES), (0, ceil_div(pixel, HVX_BYTES)), (0, plan.columns), (0, rows)], "copy")
        (start, inside), along, within = line(r.w), x.source(r.z, 0) + phase % across, r.y * HVX_BYTES + r.x
        value = source[start + hl.clamp(along, 0, shape.width - 1) * shape.channels + within]
        inside &= (along >= 0) & (along < shape.width)
        padded[(r.w * plan.columns + r.z) * pixel + within, *where] = hl.select(inside, value, fill)
    else:
        r = hl.RDom([(0, HVX_BYTES), (0, ceil_div(rows * plan.columns * pixel, HVX_BYTES))], "fill")
        padded[r.y * HVX_BYTES + r.x, *where] = fill ^ unseen_zero()
        last_update(padded).allow_race_conditions().vectorize(r.x)
        length = plan.copied * pixel
        r = hl.RDom([(0, HVX_BYTES), (0, ceil_div(length, HVX_BYTES)), (0, rows)], "copy")
        (start, inside), within = line(r.z), start_of(r.y, HVX_BYTES, length) + r.x
        padded[(r.z * plan.columns + x.before) * pixel + within, *where] = hl.select(
            inside, source[start + within], fill
        )
    stage = last_update(padded).allow_race_conditions().vectorize(r.x).never_partition_all()
    if (vectors := ceil_div(pixel * (1 if plan.copies_pixels else plan.copied), HVX_BYTES)) <= 8:
        stage.unroll(r.y, vectors)
    return padded


def _results(planes: hl.Func, plan: Planes, constants: Constants, finish: Finish) -> hl.Func:
    """Each output channel's results for a strip, indexed (channel of a slab and pixel, slab, strip)."""
    results, size = hl.Func("results"), plan.outgoing.size
    s = hl.RDom([(0, extent) for extent in _tile_loops(plan)], "tiles")
    scaled, own = _tile(planes, plan, constants, results, s, strip)
    value, at = finish(scaled, hl.Expr(0)), own * plan.outgoing.columns + s.z * TILE_PIXELS + s.x
    results[position, slab, strip] = hl.undef(type_of(value))
    results[hl.unsafe_promise_clamped(at, 0, size - 1), 0, strip] = value
    results.bound(position, 0, size).bound(slab, 0, ceil_div(math.prod(plan.group), plan.stored))
    results.update().allow_race_conditions().vectorize(s.x).unroll(s.y).never_partition_all()
    return results


def _tile_loops(plan: Planes) -> list[int]:
    """A tile's pixels and channels, the tiles of a strip, and the blocks of all groups."""
    return [TILE_PIXELS, plan.channels, plan.tiles, plan.blocks * plan.group[1]]


def _tile(
    planes: hl.Func, plan: Planes, constants: Constants, consumer: hl.Func, s: hl.RDom, which: hl.Expr
) -> tuple[hl.Expr, hl.Expr]:
    """The scaled result and its output channel, within the `_tile_loops` of `s` and in the strip `which`."""
    (x, y), each = vars(plan.conv.window).values(), plan.group[0]
    group, nothing = block / plan.blocks, constants.nothing(tile + block)
    own = group * each + start_of(block % plan.blocks, plan.channels, each) + channel
    first_word = hl.min(group * plan.conv.weights_shape[-1] / WORD, plan.words * plan.slabs - plan.read)

    # A word's operands for one row of the filter, as bytes. The taps along x are shifted out of the same vectors.
    operands, (across, below) = hl.Func("operands"), hl.vars("across below")
    dy = below * y.dilation
    image = (dy % y.stride * plan.phases[0] + across) * plan.slabs * plan.words
    start = (image + first_word + dot) * plan.plane + dy / y.stride * plan.columns
    start += tile * TILE_PIXELS + vector * LANES
    if plan.storage.planar_input:
        value = planes[hl.unsafe_promise_clamped(start * WORD + lane, 0, 0), 0, 0, strip]
    else:
        words = planes[hl.unsafe_promise_clamped(start, 0, 0) + lane / WORD, 0, 0, strip]
        value = hl.extract_bits(hl.UInt(8), words, 8 * (lane % WORD))
    operands[lane, vector, across, dot, below, tile, block, strip] = value

    where = lane, vector, channel, tile, block, strip
    sums, shifted = hl.Func("sums"), hl.Func("shifted")
    most = plan.read if plan.is_unrolled else _PRODUCTS_A_TURN // (WORD * plan.channels * x.filter)
    unrolled = largest_factor(plan.read, most)
    r = hl.RDom([(0, WORD), (0, x.filter), (0, unrolled), (0, plan.read // unrolled), (0, y.filter)], "tap")
    word, dx = r.w * unrolled + r.z, r.y * x.dilation
    place = (((block + nothing) * y.filter + r[4]) * plan.read + word) * x.filter + r.y
    at = hl.unsafe_promise_clamped((vector * LANES + dx / x.stride + lane) * WORD + r.x, 0, 0)
    weight = hl.i8(constants.weights[channel * WORD + r.x, place])
    sums[where] = constants.offsets[lane, BIAS, own + nothing]
    sums[where] += hl.i32(operands[at, 0, dx % x.stride, word, r[4], tile, block, strip]) * hl.i32(weight)
    shifted[where] = constants.method.shifted(sums[where], constants.offsets[lane, SHIFT, own + nothing])

    scaled, half = hl.Func("scaled"), hl.Var("half")
    joined = shifted[hl.unsafe_promise_clamped(half * 2 * LANES + lane, 0, 0), 0, *where[2:]]
    scaled[lane, half, *where[2:]] = constants.method.scaled(joined, constants.multipliers[lane, 0, own + nothing])

    for func, parts, lanes in (sums, vector, LANES), (shifted, vector, LANES), (scaled, half, 2 * LANES):
        func.bound(lane, 0, lanes).bound(parts, 0, TILE_PIXELS // lanes).bound(channel, 0, plan.channels)
        func.compute_at(consumer, s.z).store_in(hl.MemoryType.Register).vectorize(lane).unroll(parts).unroll(channel)
    products = sums.update().reorder(r.x, lane, channel, vector, r.y, r.z, r.w, r[4])
    products.atomic().vectorize(r.x).vectorize(lane).unroll(channel).unroll(vector).unroll(r.y).unroll(r.z)
    if plan.is_unrolled:
        products.unroll(r[4])
    operands.bound(lane, 0, HVX_BYTES).bound(vector, 0, plan.loaded).bound(across, 0, plan.phases[0])
    operands.compute_at(sums, r.z).store_in(hl.MemoryType.Register).vectorize(lane).unroll(vector).unroll(across)
    first = s.w / plan.blocks * each + start_of(s.w % plan.blocks, plan.channels, each)
    return scaled[hl.unsafe_promise_clamped(s.x, 0, 0), 0, s.y, s.z, s.w, which], first + s.y


def _prefetch(output: hl.Func, r: hl.RDom, source: Flat, plan: Planes, constants: Constants) -> hl.Expr:
    """As each strip starts, fetch its input and the next one's. Returns a 0 that the output must use."""
    conv, down = plan.conv, plan.conv.window.y
    # A planar input would take a request for each channel, and only three can wait.
    if plan.sharing.extents[1][1] < HVX_THREADS or plan.storage.planar_input:
        return hl.Expr(0)
    first, pixels, channels = _first_output(plan, row), 2 * plan.width, conv.source.channels
    if not plan.is_flat:
        image, top = _place(plan, row)
        first = (image * conv.input.height + hl.max(down.source(top, 0), 0)) * conv.input.width
        pixels = down.reach(2 * plan.rows) * conv.input.width
    fetch = Fetch(source, first * channels, pixels * channels, plan.slabs, conv.input.pixels * channels)
    hint = fetcher("fetch_input", fetch, constants.zero).compute_at(output, r[4])
    return kept_alive(hint[0, 0, plan.sharing.turn(r), 0, 0], constants.zero)
