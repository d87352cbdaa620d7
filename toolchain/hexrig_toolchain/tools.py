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
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None:
        raise BuildError(f"The Python package '{name}' is missing. Install hexrig again.")
    return Path(spec.origin).parent


@cache
def versions() -> dict[str, str]:
    """Read from the names of the installed packages' folders, which is far quicker than importlib.metadata."""
    return {
        name: folder.name.removeprefix(f"{name}-").removesuffix(".dist-info")
        for name in ("halide", "ziglang", "hexrig", "numpy")
        for folder in package_folder("halide").parent.glob(f"{name}-*.dist-info")
    }


@cache
def halide_library_folder() -> Path:
    return next(package_folder("halide").glob("lib*/libHalide.*")).parent


def halide_header(name: str) -> Path:
    """One of the headers that come with Halide."""
    return package_folder("halide") / "include" / name


@cache
def halide_key() -> str:
    return digest(versions().get("halide"), fingerprint(next(halide_library_folder().glob("libHalide.*"))))


@cache
def zig_key() -> str:
    return digest(versions().get("ziglang"), fingerprint(package_folder("ziglang") / "zig"))


@cache
def headers_key() -> str:
    return digest(halide_key(), [file_digest(path) for path in sorted(C_FOLDER.rglob("*.h"))])


def run_compiler(
    command: Sequence[str | Path],
    *,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    cwd: Path | None = None,
    environment: Mapping[str, str] | None = None,
) -> processes.Completed:
    """Run with no more compilers at once than there are cores."""
    with compiler_slot:
        return processes.run(command, timeout=timeout, cwd=cwd, environment=environment)
