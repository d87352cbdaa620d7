"""Writes and reads trace packets in the simplest way, as a check on the real reader."""

import struct

import numpy as np

LOAD, STORE, PRODUCE, BEGIN_PIPELINE, END_PIPELINE, TAG = 0, 1, 4, 8, 9, 10


def type_of(dtype):
    if dtype.name == "bfloat16":
        return 4, 16
    return (1, 1) if dtype.kind == "b" else ("iuf".index(dtype.kind), dtype.itemsize * 8)


def packet(event, func, coordinates=(), values=None, *, element=0, tag="", newer=False, number=1, parent=0):
    """`coordinates` has a row for each dimension. The padding is dirty, as Halide's is."""
    coordinates = np.asarray(coordinates, "<i4")
    kind = (3, 0, 0) if values is None else (*type_of(values.dtype), values.size)
    body = coordinates.tobytes() + (b"" if values is None else values.tobytes()) + f"{func}\0{tag}\0".encode()
    body += bytes([number % 255 + 1]) * (-len(body) % 4)
    if not newer:
        return struct.pack("<IiBBHiiii", 28 + len(body), number, *kind, event, parent, element, coordinates.size) + body
    middle = struct.pack("<ii", number, number) if values is None else struct.pack("<iBBH", element, *kind)
    return struct.pack("<Iii", 24 + len(body), event, parent) + middle + struct.pack("<i", coordinates.size) + body


def stores(func, array, origin=None, *, lanes=1, event=STORE, **options):
    """Packets for every cell of an array that is in NumPy's order."""
    places = np.indices(array.shape).reshape(array.ndim, array.size)[::-1]
    places = places + np.reshape(origin or [0] * array.ndim, (-1, 1))
    flat = array.reshape(-1)
    return b"".join(
        packet(event, func, places[:, start : start + lanes], flat[start : start + lanes], number=start, **options)
        for start in range(0, array.size, lanes)
    )


def run(*parts, newer=False):
    return packet(BEGIN_PIPELINE, "p", newer=newer) + b"".join(parts) + packet(END_PIPELINE, "p", newer=newer)


def headers(data):
    """(size, id, code, bits, lanes, event, parent, element, coordinate count) of each packet of Halide 21's."""
    offset = 0
    while offset < len(data):
        yield (header := struct.unpack_from("<IiBBHiiii", data, offset))
        offset += header[0]
    assert offset == len(data)
