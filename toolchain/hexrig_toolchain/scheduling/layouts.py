"""How each image lies in memory, and what the schedule demands of it."""

from dataclasses import dataclass, field, replace

from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.algorithm import Buffer
from hexrig_toolchain.ir.expressions import Expr, Type
from hexrig_toolchain.scheduling.choices import Choices

VECTOR_BYTES = 128


def lanes_of(type: Type) -> int:
    """How many values of this type fill a vector."""
    return VECTOR_BYTES * 8 // max(type.bits, 8)


@dataclass(frozen=True)
class Layout:
    """The part that each dimension of an image plays."""

    origin: tuple[int, ...]
    channels: dict[int, int] = field(default_factory=dict)  # the fixed extent of each such dimension
    step: int | None = 1  # elements from one pixel to the next
    interleaved: int | None = None  # the dimension whose values lie side by side within a pixel

    @property
    def free(self) -> list[int]:
        """The dimensions that are not channels. Vectors run along the first, and the second counts rows."""
        return [dimension for dimension in range(len(self.origin)) if dimension not in self.channels]

    @property
    def is_dense(self) -> bool:
        """Whether a row is one run of memory, which vectors can cover."""
        return self.step == 1 or self.interleaved is not None


class Demands:
    """The arguments' own constraints, with those that the schedule adds, each of which it can state."""

    def __init__(self, buffers: dict[str, Buffer], choices: Choices) -> None:
        self.buffers = dict(buffers)
        self.stated: dict[str, list[str]] = {}
        self.requirements: dict[Expr, str] = {}
        if strangers := [name for name in [*choices.origin, *choices.extents] if name not in buffers]:
            raise UsageError(f"The schedule names a buffer '{strangers[0]}', which the pipeline does not have.")
        self.layouts = {name: self._layout(name, origin, choices) for name, origin in choices.origin.items()}

    @property
    def facts(self) -> dict[Expr, Expr]:
        """The fields of buffers that can have only one value."""
        pairs = (pair for buffer in self.buffers.values() for pair in buffer.constraints.items())
        return {name: value for name, value in pairs if value.constant is not None}

    @property
    def sentences(self) -> list[str]:
        """Each new demand, in words."""
        own = [f"'{name}' must {', '.join(dict.fromkeys(parts))}." for name, parts in self.stated.items()]
        return [*own, *self.requirements.values()]

    def state(self, name: str, words: str) -> None:
        """Record a demand that Halide checks without being told to."""
        self.stated.setdefault(name, []).append(words)

    def align(self, name: str) -> None:
        """Demand that every row of a buffer starts on a vector's boundary."""
        buffer, layout = self.buffers[name], self.layouts[name]
        others = [index for index in range(buffer.dimensions) if index not in (layout.free[0], layout.interleaved)]
        is_new = [self._multiple(name, "stride", index, lanes_of(buffer.type)) for index in others]
        if any(is_new) or buffer.alignment < VECTOR_BYTES:
            self.state(name, f"have each row aligned to {VECTOR_BYTES} bytes")
        self.buffers[name] = replace(self.buffers[name], alignment=max(buffer.alignment, VECTOR_BYTES))

    def reach_back(self, name: str, dimension: int) -> None:
        """Make a bounds query extend what is needed of an input back to its fixed start.

        By itself, Halide would move the region there and keep its extent.
        """
        start, extent = (ir.field(name, kind, dimension) for kind in ("min", "extent"))
        if extent not in self.buffers[name].constraints:
            self._constrain(name, extent, extent + start - self.layouts[name].origin[dimension])

    def whole_periods(self, name: str, dimension: int, rows: int) -> None:
        """Demand that a buffer's height is a multiple of `rows`."""
        if self._multiple(name, "extent", dimension, rows):
            self.state(name, f"have a multiple of {rows} rows")

    def _multiple(self, name: str, kind: str, dimension: int, of: int) -> bool:
        own = ir.field(name, kind, dimension)
        value = self.buffers[name].constraints.get(own, own)
        if (value % of).constant == 0:
            return False
        if value is own:
            self._constrain(name, own, own // of * of)
        elif value.constant is None and own in ir.walk(value):
            self._constrain(name, own, value // of * of)
        else:
            raise UsageError(
                f"The generator fixes the {kind} of '{name}', which the schedule needs a multiple of {of}."
            )
        return True

    def _constrain(self, name: str, own: Expr, value: Expr) -> None:
        self.buffers[name] = replace(self.buffers[name], constraints={**self.buffers[name].constraints, own: value})

    def _fix(self, name: str, kind: str, dimension: int, value: int) -> bool:
        own = ir.field(name, kind, dimension)
        if (before := self.buffers[name].constraints.get(own)) and before.constant is not None:
            if before.constant != value:
                raise UsageError(f"The schedule has {value} as {own.value}, and the generator {before.constant}.")
            return False
        if before and own not in ir.walk(before):
            self.requirements[ir.binary("eq", before, value)] = f"{own.value} must be {value}."
        self._constrain(name, own, ir.const(value))
        return True

    def _layout(self, name: str, origin: tuple[int, ...], choices: Choices) -> Layout:
        extents = choices.extents.get(name, (None,) * len(origin))
        if not len(origin) == len(extents) == self.buffers[name].dimensions or all(extents):
            raise UsageError(f"The schedule's origin or extents do not suit the dimensions of '{name}'.")
        layout = Layout(origin, {dimension: extent for dimension, extent in enumerate(extents) if extent})
        if sum(self._fix(name, "min", dimension, start) for dimension, start in enumerate(origin)):
            self.state(name, f"start at ({', '.join(map(str, origin))})")
        for dimension, extent in layout.channels.items():
            if self._fix(name, "extent", dimension, extent):
                self.state(name, f"have {extent} channel{'s' * (extent > 1)}")

        def stride(dimension: int) -> int | None:
            own = ir.field(name, "stride", dimension)
            return ir.substitute(self.buffers[name].constraints.get(own, own), self.facts).constant

        across, inner = layout.free[0], next((each for each in layout.channels if stride(each) == 1), None)
        if stride(across) is None:
            self._fix(name, "stride", across, 1 if inner is None else layout.channels[inner])
            self.state(name, "have no gaps between pixels")
        is_interleaved = inner is not None and layout.channels[inner] <= (stride(across) or 0) <= 8
        return replace(layout, step=stride(across), interleaved=inner if is_interleaved else None)
