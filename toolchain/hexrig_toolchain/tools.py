"""Where the compilers are, and how one is run."""

import importlib.util
import threading
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from hexrig_toolchain import processes
from hexrig_toolchain.errors import BuildError
from hexrig_toolchain.fingerprints import digest, file_digest, fingerprint

C_FOLDER = Path(__file__).parent / "c"
DEFAULT_TIMEOUT_SECONDS = 900.0

# Held while a compiler runs.
compiler_slot = threading.BoundedSemaphore(processes.CORES)


@cache
def package_folder(name: str) -> Path:
    """Find the folder of an installed Python package, without importing it."""
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        raise BuildError(f"The Python package '{name}' is missing. Install hexrig again.")
    return Path(spec.origin).parent


@cache
def versions() -> dict[str, str]:
    """The versions of Halide, zig, NumPy and hexrig, by package name.

    They are read from the names of the installed folders, which is far quicker than importlib.metadata.
    """
    return {
        name: folder.name.removeprefix(f"{name}-").removesuffix(".dist-info")
        for name in ("halide", "ziglang", "hexrig", "numpy")
        for folder in package_folder("halide").parent.glob(f"{name}-*.dist-info")
    }


@cache
def halide_library_folder() -> Path:
    """The folder of the Halide wheel that holds libHalide."""
    return next(package_folder("halide").glob("lib*/libHalide.*")).parent


def halide_header(name: str) -> Path:
    """One of the headers that come with Halide."""
    return package_folder("halide") / "include" / name


@cache
def halide_key() -> str:
    """A part of a cache key that changes when the installed Halide does."""
    return digest(versions().get("halide"), fingerprint(next(halide_library_folder().glob("libHalide.*"))))


@cache
def zig_key() -> str:
    """A part of a cache key that changes when the installed zig does."""
    return digest(versions().get("ziglang"), fingerprint(package_folder("ziglang") / "zig"))


@cache
def headers_key() -> str:
    """A part of a cache key that changes when Halide or any of hexrig's C headers does."""
    return digest(halide_key(), [file_digest(path) for path in sorted(C_FOLDER.rglob("*.h"))])


def run_compiler(
    command: Sequence[str | Path],
    *,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    cwd: Path | None = None,
    environment: Mapping[str, str] | None = None,
) -> processes.Completed:
    """Run a compiler, after waiting until fewer of them are running than there are cores."""
    with compiler_slot:
        return processes.run(command, timeout=timeout, cwd=cwd, environment=environment)
