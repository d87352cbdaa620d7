"""The two layouts of a trace packet, and what makes a packet sound."""

import struct
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum

MOST_DIMENSIONS = 24
MOST_NAME_BYTES = 1 << 16
_MOST_ELEMENTS = 1 << 16
_TYPE_NAMES = {
    **{(0, bits): f"int{bits}" for bits in (8, 16, 32, 64)},
    **{(1, bits): f"uint{bits}" for bits in (1, 8, 16, 32, 64)},
    **{(2, bits): f"float{bits}" for bits in (16, 32, 64)},
    (3, 64): "handle64",
    (4, 16): "bfloat16",
}


class Event(IntEnum):
    """What a packet records. The numbers are Halide's own."""

    LOAD = 0
    STORE = 1
    BEGIN_REALIZATION = 2
    END_REALIZATION = 3
    PRODUCE = 4
    END_PRODUCE = 5
    CONSUME = 6
    END_CONSUME = 7
    BEGIN_PIPELINE = 8
    END_PIPELINE = 9
    TAG = 10
    BEGIN_TASK = 11
    END_TASK = 12


@dataclass(frozen=True)
class Layout:
    """Where the fields of a packet's header lie, in 32-bit words.

    The size is always first, and the number of coordinates last.
    """

    header_words: int
    event_at: int
    type_at: int
    element_at: int
    id_at: int
    parent_at: int


V21 = Layout(header_words=7, event_at=3, type_at=2, element_at=5, id_at=1, parent_at=4)
AFTER_V21 = Layout(header_words=6, event_at=1, type_at=4, element_at=3, id_at=3, parent_at=2)


@dataclass(frozen=True, order=True)
class Track:
    """What becomes one array: a Func, or one element of a Func's Tuple."""

    func: str
    element: int
    type: str  # as Halide names it
    dimensions: int
    value_bytes: int


@dataclass(frozen=True)
class Kind:
    """What packets have in common when they differ only in ids, coordinates and values."""

    event: Event
    track: Track | None = None  # for loads and stores
    lanes: int = 0


class DamagedPacketError(Exception):
    """A packet is not sound. The message completes "the packet ..."."""


class CutPacketError(Exception):
    """The data ends inside a packet that is sound so far."""


def parse(data: memoryview, layout: Layout) -> Kind:
    """Check the packet with which `data` starts, and return its kind."""
    if len(data) < 4 * layout.header_words:
        raise CutPacketError
    header = struct.unpack_from(f"<{layout.header_words}I", data)
    size, number, coordinates = header[0], header[layout.event_at], header[-1]
    if number > max(Event):
        raise DamagedPacketError(f"has the unknown event {number}")
    event = Event(number)
    is_access = event <= Event.STORE
    code, bits, lanes = struct.unpack_from("<BBH", data, 4 * layout.type_at) if is_access else (0, 0, 0)
    value_bytes = (bits + 7) // 8
    if is_access:
        _check_access(code, bits, lanes, coordinates, header[layout.element_at])
    name_at = 4 * (layout.header_words + coordinates) + lanes * value_bytes
    if size % 4 or size < name_at + 2 or (event != Event.TAG and size > name_at + MOST_NAME_BYTES):
        raise DamagedPacketError(f"claims {size} bytes, which does not fit its {coordinates} coordinates and its name")
    if len(data) < size:
        raise CutPacketError
    if not is_access:
        return Kind(event)
    name, *rest = bytes(data[name_at:size]).split(b"\0", 2)
    if len(rest) < 2 or len(rest[1]) > 3:
        raise DamagedPacketError("does not end with a Func's name and a tag")
    func = name.decode(errors="backslashreplace")
    track = Track(func, header[layout.element_at], _TYPE_NAMES[code, bits], coordinates // lanes, value_bytes)
    return Kind(event, track, lanes)


def _check_access(code: int, bits: int, lanes: int, coordinates: int, element: int) -> None:
    if (code, bits) not in _TYPE_NAMES:
        raise DamagedPacketError(f"has an unknown type, with code {code} and {bits} bits")
    if lanes == 0 or coordinates % lanes:
        raise DamagedPacketError(f"has {coordinates} coordinates for {lanes} lanes")
    if coordinates // lanes > MOST_DIMENSIONS:
        raise DamagedPacketError(f"has {coordinates // lanes} dimensions, and the limit is {MOST_DIMENSIONS}")
    if element >= _MOST_ELEMENTS:
        raise DamagedPacketError(f"is for element {element} of a Tuple")


def detect_layout(start: memoryview) -> Layout:
    """Tell from a trace's first bytes which layout its packets have.

    A trace has no version. It opens with begin-pipeline, unless its head was cut off at a packet's edge.
    """
    sound: dict[Layout, Kind] = {}
    for layout in (V21, AFTER_V21):
        with suppress(DamagedPacketError, CutPacketError):
            sound[layout] = parse(start, layout)
    openers = [layout for layout, kind in sound.items() if kind.event == Event.BEGIN_PIPELINE]
    return [*openers, *sound, V21][0]
