"""The library that mends Halide's faults as it compiles (c/mends/), and the notes that say what it did."""

import os
import re
from functools import cache as memoize
from pathlib import Path

from hexrig_toolchain import cache, tools
from hexrig_toolchain.errors import BuildError
from hexrig_toolchain.fingerprints import digest, file_digest
from hexrig_toolchain.generators import cpp
from hexrig_toolchain.generators.generator import Generator
from hexrig_toolchain.progress import progress

LIBRARY = "HEXRIG_MENDS"  # the variable that tells a generator's process to load it
NO_COMPILER = "Halide's known faults are not mended, since that needs g++. Install it with: sudo apt-get install g++"

_FOLDER = tools.C_FOLDER / "mends"
_TOLD = re.compile(r"(?:^|\n)hexrig ([a-z ]+): ?(.*)\n?", re.MULTILINE)
_FAULTS = {
    "pairs": "it mixes up the lanes of a value that fills only part of a vector pair",
    "dealt lanes": "it mixes up the even and odd lanes of widened values",
    "guarded stores": "a guarded store of part of a vector writes the wrong lanes",
    "shuffles": "it takes the wrong lanes in some irregular shuffles",
    "conditions": "it takes the wrong lanes when it shuffles conditions",
    "stack": "a stack buffer whose size varies makes a function use r16 before it is set",
    "aligned loads": "it drops the code whose aligned loads reach past a scratch buffer",
    "long shifts": "a shift that narrows loses the high bits of its distance",
    "division": "it has no high product of 32-bit lanes, which a division by a constant needs",
    "odd loads": "it aborts on a load of whole vectors and one more lane",
    "guarded lookups": "it aborts on a lookup in a guarded tail",
    "dot products": "it picks a dot product that HVX lacks, or that does not fit the vector",
    "bounds": "it aborts on the bounds of a vector `select`",
    "strided stores": "it merges strided stores, and gives them the wrong values",
}


def is_wanted(generator: Generator) -> bool:
    """A plain schedule has no vectors, and is the check of all the rest, so it is left to Halide alone."""
    return not ({"plain", "stop"} & set(generator.plan) or os.environ.get("HEXRIG_NO_MENDS"))


def key(generator: Generator) -> object:
    """A part of a cache key that changes when the mends do."""
    return (
        is_wanted(generator) and bool(cpp.compiler()) and (_sources_key(), "ramps" in generator.plan, generator.trusted)
    )


@memoize
def _sources_key() -> str:
    return digest([file_digest(path) for path in sorted(_FOLDER.iterdir())])


def library() -> Path:
    """Build the library, unless the cache has it."""

    def make(folder: Path) -> None:
        options = ["-shared", "-fPIC", "-fvisibility=hidden", "-o", "mends.so", str(_FOLDER / "mends.cpp")]
        with progress("Building the mends for Halide's faults, once"):
            done = tools.run_compiler([*cpp.command(), *options, *cpp.halide_libraries()], cwd=folder)
        if done.status:
            raise BuildError(
                f"{cpp.command()[0]} cannot build the mends for Halide's faults. HEXRIG_NO_MENDS=1 does without them."
                f"\n{done.output[:4000]}"
            )

    return cache.cached("mends", (_sources_key(), cpp.tools_key()), make) / "mends.so"


def told(output: str, what: str) -> list[str]:
    """What the library said under this heading, with nothing repeated."""
    return list(dict.fromkeys(subject for heading, subject in _TOLD.findall(output) if heading == what))


def without_its_lines(output: str) -> str:
    """A generator's output as it would be without the library."""
    return _TOLD.sub("", output)


def listed(names: list[str]) -> str:
    """Funcs as their author knows them, from the names of their buffers or loops."""
    return ", ".join(dict.fromkeys(f"'{re.split(r'[.$]', name)[0]}'" for name in names if name))


def notes(output: str) -> list[str]:
    """A sentence for each fault that was mended."""
    found = {fault: names for fault in _FAULTS if (names := told(output, f"mended {fault}"))}
    return [
        f"hexrig mended a fault of Halide 21{f' in {listed(names)}' if any(names) else ''}: {_FAULTS[fault]}."
        for fault, names in found.items()
    ]
