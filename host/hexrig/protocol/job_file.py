"""Writes the job file that c/runner/job.h describes."""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from hexrig.model.layouts import Layout, round_up
from hexrig.model.power import MODES, Vote
from hexrig.model.workload import Array
from hexrig.protocol.conditions import Conditions, repeated
from hexrig.protocol.signature import MAX_DIMENSIONS, Argument, Kind
from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.tools import DEFAULT_TIMEOUT_SECONDS

_PAGE_BYTES = 4096
# A trial's fences are wider, so that a read of some rows too many still finds poison. They share this room.
_WIDEST_FENCE_BYTES, _TRIAL_FENCES_BYTES = 64 << 10, 256 << 10
REPORT_BYTES = 1 << 20
MAX_ITERATIONS = 10_000
# With no --iterations: enough samples for a median, and more while they are cheap.
_FEWEST_PASSES, _MOST_PASSES, _BUDGET_NANOSECONDS = 10, 200, 100_000_000
# The runner's own alarm is only for when its starter has died.
_DEADLINE_MARGIN_SECONDS = 10


class Action(IntEnum):
    """What a job asks of the runner: to describe the pipeline's arguments, make a bounds query, or run it."""

    DESCRIBE = 0
    QUERY = 1
    RUN = 2


@dataclass(frozen=True)
class Settings:
    """How a run is made. None leaves the default."""

    power: str | Vote | None = None
    clock_scaling: bool = False
    iterations: int | None = None
    threads: int | None = None
    priority: int | None = None
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    timed: bool = False
    conditions: Conditions = field(default_factory=Conditions)
    take_turns: bool = False  # whether a simulated DSP runs one thread at a time, so that its counts repeat
    trace_bytes: int = 0

    def __post_init__(self) -> None:
        for name, most in (("iterations", MAX_ITERATIONS), ("threads", 256), ("priority", 255)):
            if (value := getattr(self, name)) is not None and not 1 <= value <= most:
                raise UsageError(f"{name} must be from 1 to {most}, not {value}.")
        if not 0 < self.timeout < 1e7:
            raise UsageError(f"The timeout must be a positive number of seconds below ten million, not {self.timeout}.")


@dataclass(frozen=True)
class Call:
    """Everything that the pipeline is called with."""

    signature: Sequence[Argument]
    layouts: Mapping[str, Layout] = field(default_factory=dict)
    values: Mapping[str, Array] = field(default_factory=dict)  # scalars, and inputs over their whole layout

    @property
    def items(self) -> int | None:
        """How many calls the stacked buffers hold, or None where no buffer is stacked."""
        return max((layout.items for layout in self.layouts.values() if layout.items), default=None)

    def every(self, step: int, first: int = 0) -> "Call":
        """The call with only every `step`th item of its stacks, from the `first`."""
        stacks = {name: layout for name, layout in self.layouts.items() if layout.items}
        layouts = {name: replace(old, items=len(range(first, old.items or 0, step))) for name, old in stacks.items()}
        values = {name: self.values[name][first::step] for name in stacks.keys() & self.values.keys()}
        return Call(self.signature, {**self.layouts, **layouts}, {**self.values, **values})


def buffer_file(index: int) -> str:
    """The name of the file that carries the buffer of this index to the runner and back."""
    return f"b{index:04}"


def buffer_places(call: Call, settings: Settings) -> dict[str, range]:
    """The bytes of each buffer in the runner's arena. Each has a fence before it, and one after its last page."""
    places, end, fence = {}, REPORT_BYTES, _fence_bytes(call, settings)
    for name in (argument.name for argument in call.signature if argument.kind != Kind.SCALAR):
        places[name] = range(end + fence, end + fence + call.layouts[name].bytes)
        end = round_up(places[name].stop, _PAGE_BYTES) + fence
    return places


def encode(action: Action, call: Call, settings: Settings) -> bytes:
    """Make the contents of the job file that asks the runner for this action."""
    records, fence, places = [], _fence_bytes(call, settings), buffer_places(call, settings)
    for argument in call.signature:
        fields = [argument.kind, argument.type_code, argument.type_bits, argument.dimensions]
        dimensions = np.zeros((MAX_DIMENSIONS, 4), "<i4")
        if argument.kind == Kind.SCALAR:
            value = call.values[argument.name].tobytes().ljust(8, b"\0")
            fields += [int.from_bytes(value, "little", signed=True), 0, 0, 0]
        else:
            layout = call.layouts[argument.name]
            for row, side, stride in zip(dimensions, layout.region, layout.strides, strict=False):
                row[:3] = side.start, len(side), stride
            fields += [0, places[argument.name].start, layout.bytes, layout.item_bytes if layout.items else 0]
        records.append(struct.pack("<8q", *fields) + dimensions.tobytes())
    ends = (round_up(place.stop, _PAGE_BYTES) + fence for place in places.values())
    end = max(ends, default=REPORT_BYTES) + settings.trace_bytes
    header = [action, end if action == Action.RUN else REPORT_BYTES, len(records), call.items or 1]
    conditions = settings.conditions
    guards = [repeated(conditions.output_byte), conditions.surroundings, struct.pack("<q", fence)]
    fields = [*header, *_settings_fields(settings, call)]
    return b"".join([struct.pack(f"<{len(fields)}q", *fields), *guards, conditions.encode_plan(), *records])


def encode_for_firmware(settings: Settings) -> bytes:
    """Pack the settings for the simulated firmware, as c/qemu/board_trial.c reads them."""
    return settings.conditions.encode_plan() + struct.pack("<q", settings.take_turns)


def _fence_bytes(call: Call, settings: Settings) -> int:
    share = _TRIAL_FENCES_BYTES // max(1, len(call.layouts)) if settings.conditions.order else 1
    return round_up(min(share, _WIDEST_FENCE_BYTES), _PAGE_BYTES)


def _settings_fields(settings: Settings, call: Call) -> list[int]:
    # Each item of a stacked run is a sample already.
    fewest = math.ceil((settings.iterations or _FEWEST_PASSES) / (call.items or 1))
    vote = settings.power if isinstance(settings.power, Vote) else None
    asked = [MODES[settings.power] if isinstance(settings.power, str) else None]
    asked += [vote.mips, vote.bandwidth, vote.latency] if vote else [None] * 3
    return [
        settings.timed,
        fewest,
        fewest if settings.iterations else max(fewest, _MOST_PASSES // (call.items or 1)),
        _BUDGET_NANOSECONDS,
        settings.threads or 0,
        settings.priority or 0,
        *(-1 if value is None else value for value in asked),
        settings.clock_scaling,
        math.ceil(settings.timeout) + _DEADLINE_MARGIN_SECONDS,
        settings.trace_bytes,
    ]
