"""One run's record, as a results file stores it."""

from typing import Literal

from msgspec import Struct, field

from hexrig.model.estimate import Split
from hexrig.model.measurement import Figures

Status = Literal["passed", "failed", "error", "unchecked"]
AGAINST = {"reference": "the NumPy reference", "host": "its algorithm on this computer, with a plain schedule"}
Value = bool | int | float | str


class Picture(Struct):
    """Shows where an output is wrong. The spans are a first and a last coordinate for each of Halide's dimensions."""

    png: str  # in base64
    dimensions: list[int]  # the one that runs across, and the one that runs down
    spans: list[tuple[int, int]]
    wrong_spans: list[tuple[int, int]]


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
    picture: Picture | None = None


class Validation(Struct):
    """How a run's outputs were checked, and where they were wrong."""

    against: Literal["reference", "host", "none"] = "none"
    absolute: float = 0.0
    relative: float = 0.0
    mismatches: list[Mismatch] = []
    picture: str | None = None  # the PNG of the first mismatch, which is all that an older file has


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
    hvx_packets: int | None = None  # those of its packets that have an HVX instruction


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


class WorkloadFile(Struct, frozen=True):
    """The user's file that a workload came from. Two runs that share a mark are of one file, in whichever clone."""

    name: str  # with its project's folder
    marks: list[str]  # digests of its full path, and of its path under the first commit and under the remote


class Checkout(Struct, frozen=True):
    """How the code stood in git."""

    committed: str  # ISO 8601, UTC; never before that of a parent
    depth: int  # the count of commits up to this one, which orders those of one second
    modified: bool  # a source file differed from the commit
    detached: bool = False  # no branch was checked out, as while bisecting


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
    checkout: Checkout | None = None
    file: WorkloadFile | None = None
    defaults: list[str] | None = None  # the parameters that were not given
    device_facts: dict[str, str] = field(default_factory=dict)
