"""A modelled time, which is kept apart from every measured one."""

from msgspec import Struct

from hexrig.model.samples import format_seconds

# The four parts of an estimate, each with the causes that it adds up.
PARTS = {
    "issue": ("issue",),
    "stalls": ("operands", "branches", "store_to_load"),
    "memory": ("l1_misses", "instruction_misses", "l2_bandwidth", "memory_latency", "memory_bandwidth"),
    "idle": ("thread_start", "idle_threads"),
}


class Split(Struct, frozen=True):
    """Estimated cycles by cause. They are averaged over the threads, so they add up to the cycles that pass."""

    causes: dict[str, float]
    ddr_bytes: int

    @property
    def cycles(self) -> float:
        """The sum of all causes."""
        return sum(self.causes.values())

    @property
    def parts(self) -> dict[str, float]:
        """The cycles of issue, stalls, memory and idle threads."""
        return {part: sum(self.causes.get(cause, 0) for cause in causes) for part, causes in PARTS.items()}

    def __str__(self) -> str:
        return ", ".join(f"{cycles / (self.cycles or 1):.0%} {part}" for part, cycles in self.parts.items())


class Estimate(Struct, frozen=True):
    """How long one warm call would take on a core, by a model."""

    core: str
    clock_hz: int
    threads: int
    cycles: int
    seconds: float
    split: Split
    unstalled_cycles: int  # if no packet waited and every thread were always busy
    bound: str  # a sentence on what limits the call
    beyond_l2_bytes: int = 0  # to and from the system cache or DDR
    traffic_cycles: int = 0  # to move those at the peak bandwidth

    def __str__(self) -> str:
        threads = f"{self.threads} threads" if self.threads > 1 else "1 thread"
        return (
            f"{format_seconds(self.seconds)}, {self.cycles:,} cycles "
            f"({self.core} at {self.clock_hz / 1e6:.0f} MHz, {threads})"
        )
