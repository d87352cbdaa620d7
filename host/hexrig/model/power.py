"""What a run asks of the DSP's clocks."""

from msgspec import Struct

from hexrig_toolchain.errors import UsageError, suggest

# Slowest first, each with its value in c/fastrpc/protocol.h. `default` is what a new process on the DSP gets.
MODES = {
    "low_2": 5,
    "low": 0,
    "low_plus": 4,
    "nominal": 1,
    "nominal_plus": 6,
    "turbo": 2,
    "turbo_plus": 7,
    "max": 8,
    "default": 9,
}
DEFAULT_MODE = "turbo"


class Vote(Struct, frozen=True, forbid_unknown_fields=True):
    """An explicit vote in place of a mode. A part that is left out is not voted on."""

    mips: int | None = None
    bandwidth: int | None = None  # MB/s
    latency: int | None = None  # microseconds

    def __post_init__(self) -> None:
        given = [value for value in (self.mips, self.bandwidth, self.latency) if value is not None]
        if not given or not all(0 <= value < 2**31 for value in given):
            raise ValueError("a vote needs mips, bandwidth or latency, each from 0 to 2147483647")

    def __str__(self) -> str:
        return "+".join(
            f"{name}={value}" for name in self.__struct_fields__ if (value := getattr(self, name)) is not None
        )


def parse_power(text: str) -> str | Vote:
    """Read a mode's name, or a vote such as `mips=1000+bandwidth=12000+latency=10`."""
    text = text.strip().lower().replace("-", "_") if "=" not in text else text.strip().lower()
    if text in MODES:
        return text
    if "=" not in text:
        raise UsageError(f"Unknown power mode '{text}'. {suggest(text, MODES)}")
    try:
        return Vote(**{name: int(value) for name, value in (part.split("=") for part in text.split("+"))})
    except (TypeError, ValueError):
        raise UsageError(
            f"Cannot read the power vote '{text}'. Write it as mips=1000+bandwidth=12000+latency=10, "
            "with any of the three, each from 0 to 2147483647."
        ) from None
