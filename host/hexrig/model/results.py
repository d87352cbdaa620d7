"""One run's record, as a results file stores it."""

from typing import Literal

from msgspec import Struct, field

Status = Literal["passed", "failed", "error"]
Value = bool | int | float | str


class Mismatch(Struct):
    """Where one output differs from what was expected."""

    output: str
    count: int
    total: int
    first: list[int]  # in Halide's order
    actual: Value
    expected: Value
    unwritten: int = 0
    largest: float | None = None  # of the finite differences


class Validation(Struct):
    against: Literal["reference", "host", "none"] = "none"
    absolute: float = 0.0
    relative: float = 0.0
    mismatches: list[Mismatch] = []
    picture: str | None = None  # a base64 PNG of where the first failed output differs


class Power(Struct):
    requested: str | None = None
    applied: bool | None = None  # None where the device has no clock to vote on
    clock_hz: int | None = None
    celsius_before: float | None = None
    celsius_after: float | None = None
    calls: list[str] = []  # in order, where a simulated device recorded them


class Cost(Struct):
    """One part of a profile."""

    name: str
    packets: int | None = None
    seconds: float | None = None


class Loop(Struct):
    """A hot loop. Every figure but `packets` and `iterations` is for one iteration."""

    func: str
    packets: int
    iterations: int
    packets_per_iteration: int
    instructions: int
    hvx_instructions: int
    vector_spills: int
    verdict: str
    assembly: str


class Profile(Struct):
    funcs: list[Cost] = []
    layers: list[Cost] = []
    loops: list[Loop] = []


class Result(Struct, kw_only=True):
    workload: str
    params: dict[str, Value] = {}
    device: str
    target: str
    status: Status
    packets: int | None = None
    seconds: list[float] | None = None
    power: Power = field(default_factory=Power)
    metrics: dict[str, float] = {}

    halide_target: str | None = None
    instructions: int | None = None
    hvx_instructions: int | None = None
    cycles: list[int] | None = None
    heap_bytes: int | None = None
    stack_bytes: int | None = None
    limit: int | None = None
    validation: Validation = field(default_factory=Validation)
    error: str | None = None  # why the status is not "passed"
    notes: list[str] = []
    profile: Profile | None = None

    started: str | None = None  # ISO 8601, UTC
    source_hash: str | None = None
    commit: str | None = None
    tools: dict[str, str] = {}
    device_facts: dict[str, str] = {}
