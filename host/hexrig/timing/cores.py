"""The figures of a Hexagon core, from one of the shipped files or from a user's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import yaml

from hexrig.config.documents import compose, read_text
from hexrig.model.power import Vote
from hexrig.timing import tables
from hexrig_toolchain.errors import UsageError, suggest

DEFAULT_CORE = "v73"
_FOLDER = Path(__file__).parent / "core_files"
_LARGEST = 1e6
# The figures that count something, each with the most that the model has room for.
COUNTS = {
    **dict.fromkeys(["hvx_units", "clusters"], tables.MAX_THREADS),
    **dict.fromkeys(["l1_ways", "l2_ways"], 32),
    **dict.fromkeys(["l1_kib", "instruction_cache_kib"], tables.MAX_LINES << tables.L1_LINE_SHIFT >> 10),
    **dict.fromkeys(["l2_kib", "system_cache_kib"], tables.MAX_LINES << tables.LINE_SHIFT >> 10),
    **dict.fromkeys(["vector_queue_packets", "miss_slots", "dcfetch_slots", "l2fetch_slots"], tables.MAX_SLOTS),
    "l2fetch_requests": tables.MAX_REQUESTS,
}


class Figure(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A number, and one sentence on where it comes from."""

    value: float
    published: str | None = None
    fitted: str | None = None
    guessed: str | None = None


class CoreFile(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """The contents of a core file. What a file leaves out comes from the shipped core that it extends."""

    name: str
    extends: str | None = None
    figures: dict[str, Figure] = {}
    megahertz: dict[str, Figure] = {}


@dataclass(frozen=True)
class Core:
    """The figures by name, and the clock of each power mode."""

    name: str
    figures: Mapping[str, float]
    megahertz: Mapping[str, float]

    def changed(self, **figures: float) -> "Core":
        """The same core with some other figures."""
        return replace(self, figures={**self.figures, **figures})

    def clock_hz(self, power: str | Vote) -> int:
        """A mode's clock. A vote for MIPS gets the lowest clock with that many cycles a microsecond."""
        if not isinstance(power, Vote):
            return round(self.megahertz[power] * 1e6)
        if not power.mips:
            return self.clock_hz("default")
        clocks = sorted(clock for mode, clock in self.megahertz.items() if mode != "default")
        return round(next((clock for clock in clocks if clock >= power.mips), clocks[-1]) * 1e6)


def shipped_cores() -> list[str]:
    """The names that `--core` takes besides a file's."""
    return sorted(path.stem for path in _FOLDER.glob("*.yaml"))


def load_core(name: str | Path = DEFAULT_CORE) -> Core:
    """A shipped core, or a file such as `hexrig calibrate` saves."""
    shipped = str(name).lower() in shipped_cores()
    path = _FOLDER / f"{str(name).lower()}.yaml" if shipped else Path(name)
    if not path.exists():
        raise UsageError(f"'{name}' is neither a core nor a file. Choose from: {', '.join(shipped_cores())}.")
    file = _read(path)
    own = [{name: figure.value for name, figure in table.items()} for table in (file.figures, file.megahertz)]
    if shipped and not file.extends:
        return Core(file.name, *own)
    if (extends := file.extends or DEFAULT_CORE) not in shipped_cores():
        raise UsageError(f"{path}: There is no core '{extends}' to extend. {suggest(extends, shipped_cores())}")
    base = load_core(extends)
    for table, known in zip(own, (base.figures, base.megahertz), strict=True):
        for key, value in table.items():
            if fault := _fault(key, value, known):
                raise UsageError(f"{path}: {fault}")
    return Core(file.name, {**base.figures, **own[0]}, {**base.megahertz, **own[1]})


def _read(path: Path) -> CoreFile:
    node = compose(read_text(path, "core file"), path)
    try:
        document = yaml.constructor.SafeConstructor().construct_document(node) if node else None
        return msgspec.convert(document, CoreFile, strict=False)
    except (msgspec.ValidationError, yaml.YAMLError, ValueError) as error:
        raise UsageError(f"{path} is not a core file: {error}") from None


def _fault(key: str, value: float, known: Mapping[str, float]) -> str | None:
    if key not in known:
        return f"There is no figure '{key}'. {suggest(key, known)}"
    if key in COUNTS and value not in range(1, COUNTS[key] + 1):
        return f"'{key}' must be a whole number from 1 to {COUNTS[key]}, not {value:g}."
    least = 0 if key.endswith(("_cycles", "_ns")) and key != "vector_packet_cycles" else 0.01
    if not least <= value <= _LARGEST:
        return f"'{key}' must be from {least} to {_LARGEST:,.0f}, not {value:g}."
    return None
