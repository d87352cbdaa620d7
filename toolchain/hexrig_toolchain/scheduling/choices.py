"""What a search decides, and a schedule file holds. Everything else is derived from these and the algorithm."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from hexrig_toolchain.booleans import BOOLEANS
from hexrig_toolchain.errors import UsageError, suggest
from hexrig_toolchain.scheduling import SCHEDULE_PREFIX

_ANY = "any"


class Choices(Struct, frozen=True):
    """Each is an argument `schedule.NAME=VALUE`, and those of a buffer are `schedule.NAME.BUFFER=VALUE`."""

    algorithm: str  # a digest
    written_for: Literal["target", "host"] = "target"  # which algorithm it is, where the generator has two
    own: bool = False  # the generator's own schedule is kept
    order: Literal["rows", "columns"] = "rows"  # in which a strip's tiles are visited
    rows: Annotated[int, Meta(ge=1, le=32)] = 4  # of a tile
    vectors: Annotated[int, Meta(ge=1, le=8)] = 1  # across a tile
    strip: Annotated[int, Meta(ge=1, le=65536)] = 64  # rows of a task
    stored: tuple[str, ...] = ()  # Funcs that get a buffer; the others stay in registers
    sliding: bool = True  # a buffer holds a few lines, and not a whole strip
    prefetch: Literal["tiles", "strips", "none"] = "tiles"  # the next ones, or each task's own as it starts
    carry: bool = True  # loaded vectors stay in registers for the next tile
    regroup: bool = True  # sums, minima and maxima
    phases: Literal["both", "across", "none"] = "both"  # where even and odd pixels are computed apart
    aligned: bool = True  # rows start on a vector's boundary
    vtcm: bool = False  # holds histograms and long tables, which are then scattered into and gathered from
    step: Annotated[int, Meta(ge=1, le=16)] = 2  # the most that a resize shrinks by, where parameters decide that
    origin: dict[str, tuple[int, ...]] = {}  # of each buffer that is an image
    extents: dict[str, tuple[int | None, ...]] = {}  # fixed, as the count of channels is

    @classmethod
    def parse(cls, arguments: Mapping[str, str]) -> "Choices":
        """Read them from `schedule.NAME=VALUE` arguments."""
        given: dict[str, Any] = {}
        for full_name, text in arguments.items():
            name, _, buffer = full_name.removeprefix(SCHEDULE_PREFIX).partition(".")
            if name not in cls.__struct_fields__ or bool(buffer) != (name in ("origin", "extents")):
                raise UsageError(f"A schedule has no '{full_name}'. {suggest(name, cls.__struct_fields__)}")
            if buffer:
                given.setdefault(name, {})[buffer] = [None if word == _ANY else word for word in text.split()]
            elif isinstance(getattr(cls(""), name), bool):
                given[name] = BOOLEANS.get(text.lower(), text)
            else:
                given[name] = text.split() if name == "stored" else text
        try:
            return msgspec.convert(given, cls, strict=False)
        except msgspec.ValidationError as error:
            raise UsageError(
                f"The schedule cannot be read: {str(error).replace('`$.', '`' + SCHEDULE_PREFIX)}."
            ) from None

    def arguments(self) -> dict[str, str]:
        """Spell them as `parse` reads them."""
        values: dict[str, Any] = {}
        for name in ("algorithm", "own") if self.own else [name for name in self.__struct_fields__ if name != "own"]:
            value = getattr(self, name)
            values |= (
                {f"{name}.{key}": each for key, each in value.items()} if isinstance(value, dict) else {name: value}
            )
        return {SCHEDULE_PREFIX + name: _spell(value) for name, value in values.items()}


def _spell(value: object) -> str:
    if isinstance(value, tuple):
        return " ".join(map(_spell, value))
    return _ANY if value is None else str(value).lower() if isinstance(value, bool) else str(value)
