"""hexrig's target names, and the Halide targets they stand for."""

import platform
from dataclasses import dataclass, field, replace
from typing import Literal

from hexrig_toolchain.errors import UsageError, suggest

HVX_VERSIONS = (62, 65, 66, 68)
# These run v68 code, the newest that Halide generates.
LATER_CORES = (69, 71, 73, 75, 77, 79, 81)
DEFAULT_HVX = 66
# From this core on, a float vector loses its extra bits when it is spilled.
_ROUNDS_SPILLED_FLOATS = 79
HOST_ARCH = {"x86_64": "x86", "aarch64": "arm", "arm64": "arm"}.get(platform.machine(), platform.machine())

Kind = Literal["hexagon", "arm", "offload", "host"]

_NAMES = {
    "hexagon": "hexagon-32-qurt-hvx",
    "arm": "arm-64-{os}",
    "offload": "arm-64-{os}-hvx",
    "android": "arm-64-android",
    "android32": "arm-32-android",
    "host": "host",
}
# For `build` alone: the whole pipeline on the DSP, behind a library for the CPU that each name stands for.
_APPS = {"android-dsp": "android", "linux-dsp": "arm"}
_ARCHES = ("hexagon", "arm", "x86")
_SYSTEMS = ("qurt", "noos", "linux", "android")


@dataclass(frozen=True)
class Target:
    """A Halide target. `name` is what the user typed, and `str()` gives Halide's string."""

    name: str
    arch: str
    bits: int
    os: str
    features: frozenset[str]
    native: bool = False
    core: int | None = field(default=None, compare=False)  # a core after v68 that was named; it changes no code

    @classmethod
    def parse(
        cls, name: str, *, hvx: int = DEFAULT_HVX, os: str = "linux", arm_features: frozenset[str] = frozenset()
    ) -> "Target":
        """Read a name, a name with features (`hexagon-hvx_v68`) or a full Halide string.

        The keywords are what the device has; they fill in what the name leaves open.
        """
        dsp, cpu = split_app_target(name)
        if cpu:
            raise UsageError(f"The target '{name}' is only for `hexrig build`. `-t {dsp}` runs the same code.")
        head, *rest = name.strip().lower().split("-")
        spelled_out = bool(rest) and rest[0].isdigit()
        if not spelled_out:
            if head not in _NAMES:
                raise UsageError(f"Unknown target '{name}'. {suggest(head, [*_NAMES, *_APPS])}")
            head, *rest = [*_NAMES[head].format(os=os).split("-"), *rest]
        if head == "host":
            target = cls(name, HOST_ARCH, 64, "linux", frozenset(rest), native=True)
        elif head in _ARCHES and len(rest) >= 2 and rest[0] in ("32", "64") and rest[1] in _SYSTEMS:
            inherited = arm_features if head == "arm" and not spelled_out else frozenset()
            target = cls(name, head, int(rest[0]), rest[1], frozenset(rest[2:]) | inherited)
        else:
            raise UsageError(
                f"Cannot use the target '{name}'. A full target is ARCH-BITS-OS[-FEATURE...], with ARCH one of "
                f"{', '.join(_ARCHES)} and OS one of {', '.join(_SYSTEMS)}."
            )
        return target._with_hvx_version(hvx)

    def _with_hvx_version(self, default: int) -> "Target":
        versions = {feature for feature in self.features if feature.startswith("hvx_v")}
        known = {f"hvx_v{version}": version for version in (*HVX_VERSIONS, *LATER_CORES)}
        if unknown := versions.difference(known):
            raise UsageError(f"There is no feature '{min(unknown)}'. Choose from: {', '.join(known)}.")
        if self.arch != "hexagon" and not versions and not self.features & {"hvx", "hvx_128"}:
            return self
        named = [known[feature] for feature in versions] or [max(default, HVX_VERSIONS[0])]
        built = {f"hvx_v{max(version for version in HVX_VERSIONS if version <= core)}" for core in named}
        core = max(named) if max(named) > HVX_VERSIONS[-1] else None
        return replace(self, features=self.features - versions | {"hvx", *built}, core=core)

    @property
    def notes(self) -> list[str]:
        """What a user should be told about the code that is built for this target."""
        if not self.core:
            return []
        note = f"The code is built for v{self.hvx}, the newest HVX that Halide generates; v{self.core} runs it."
        if self.core >= _ROUNDS_SPILLED_FLOATS:
            note += " Float vectors may round differently there."
        return [note]

    def with_features(self, *features: str) -> "Target":
        """Return a copy that also has these Halide features."""
        return replace(self, features=self.features.union(features))

    @property
    def hvx(self) -> int | None:
        """The HVX version, where the target has HVX."""
        return max((version for version in HVX_VERSIONS if f"hvx_v{version}" in self.features), default=None)

    @property
    def kind(self) -> Kind:
        """Where the code runs: `hexagon`, `offload` (a CPU with stages on the DSP), `arm` or `host`."""
        if self.arch == "hexagon":
            return "hexagon"
        if self.hvx:
            return "offload"
        return "host" if self.native or self.arch == "x86" else "arm"

    def __str__(self) -> str:
        base = "host" if self.native else f"{self.arch}-{self.bits}-{self.os}"
        return "-".join([base, *sorted(self.features)])


def split_app_target(name: str) -> tuple[str, str | None]:
    """The names of the pipeline's target and of the app's CPU. The latter is None but for android-dsp and linux-dsp."""
    words = name.strip().lower().split("-")
    cpu = _APPS.get("-".join(words[:2]))
    return ("-".join(["hexagon", *words[2:]]) if cpu else name), cpu
