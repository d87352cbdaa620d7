"""One run's record, as a results file stores it."""

from typing import Literal

from msgspec import Struct, field

from hexrig.model.estimate import Split
from hexrig.model.measurement import Figures

Status = Literal["passed", "failed", "error", "unchecked"]
AGAINST = {"reference": "the NumPy reference", "host": "its algorithm on this computer, with a plain schedule"}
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
    """How a run's outputs were checked, and where they were wrong."""

    against: Literal["reference", "host", "none"] = "none"
    absolute: float = 0.0
    relative: float = 0.0
    mismatches: list[Mismatch] = []
    picture: str | None = None  # a base64 PNG of where the first failed output differs


class Cost(Struct):
    """One part of a profile."""

    name: str
    packets: int | None = None
    seconds: float | None = None
    estimate: Split | None = None
    # For a network's layer: as in `LayerInfo`.
    operator: str | None = None
    shape: list[int] | None = None
    limit: int | None = None


class Loop(Struct):
    """A hot loop. Every figure but `packets`, `iterations` and `estimate` is for one iteration."""

    func: str
    packets: int
    iterations: int
    packets_per_iteration: int
    instructions: int
    hvx_instructions: int
    vector_spills: int
    verdict: str
    assembly: str
    estimate: Split | None = None


class Profile(Struct):
    """Where a run's cost lies: by Func, by a network's layer, and by hot loop."""

    funcs: list[Cost] = []
    layers: list[Cost] = []
    loops: list[Loop] = []


class Result(Figures, kw_only=True):
    """One run: its case, its status, its figures, and where it came from."""

    workload: str
    params: dict[str, Value] = field(default_factory=dict)
    device: str
    target: str
    status: Status

    halide_target: str | None = None
    limit: int | None = None
    validation: Validation = field(default_factory=Validation)
    error: str | None = None  # why the status is not "passed"
    profile: Profile | None = None

    started: str | None = None  # ISO 8601, UTC
    source_hash: str | None = None
    commit: str | None = None
    device_facts: dict[str, str] = field(default_factory=dict)
