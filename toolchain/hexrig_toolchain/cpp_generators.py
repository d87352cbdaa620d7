"""C++ generators: compiled against the Halide wheel by the system's compiler, then run as programs."""

import os
import re
import shutil
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from hexrig_toolchain import cache, tools
from hexrig_toolchain.errors import BuildError, UsageError, suggest
from hexrig_toolchain.fingerprints import fingerprint
from hexrig_toolchain.progress import progress
from hexrig_toolchain.zig import read_depfile

SUFFIXES = (".cpp", ".cc", ".cxx")


def _compiler() -> str:
    # The wheel's library uses libstdc++, which zig does not have.
    for name in (os.environ.get("CXX"), "g++", "c++", "clang++"):
        if name and (found := shutil.which(name)):
            return found
    raise BuildError("A C++ generator needs the system's C++ compiler. Install it with: sudo apt-get install g++")


def program(source: Path, *, cpu_only: bool, timeout: float, traced: bool = False) -> Path:
    halide, libraries = tools.package_folder("halide"), tools.halide_library_folder()
    compiler = _compiler()
    flags = ["-std=c++17", "-O0", f"-I{halide / 'include'}", *(f"-I{path}" for path in halide.glob("share/tools"))]
    if traced:
        flags += ["-include", str(tools.C_FOLDER / "generators/trace_hook.hpp")]
    if cpu_only:
        flags += ["-include", str(tools.C_FOLDER / "generators/cpu_only.h")]
    linked = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lHalide_GenGen", "-lHalide", "-lpthread", "-ldl"]

    def make(folder: Path) -> list[str]:
        with progress(f"Compiling {source.name}"):
            command = [compiler, *flags, "-MMD", "-MF", "depends", str(source), "-o", "generator", *linked]
            done = tools.run_compiler(command, cwd=folder, timeout=timeout)
        if done.status:
            raise BuildError(f"{source.name} does not compile:\n{done.output[:4000]}")
        # With no arguments it lists its generators.
        listing = tools.run_compiler([folder / "generator", "-o", "."], timeout=timeout).output
        (folder / "names").write_text(listing.partition("available Generators are:")[2])
        return read_depfile(folder / "depends")

    search_paths = [os.environ.get(name) for name in ("CPATH", "CPLUS_INCLUDE_PATH")]
    key = (source, compiler, fingerprint(os.path.realpath(compiler)), flags, search_paths, tools.halide_key())
    return cache.cached_with_dependencies("generator", key, make) / "generator"


def choose(generator: Path, source: Path, name: str | None) -> str:
    names = re.findall(r"^    (\w+)$", generator.with_name("names").read_text(), re.MULTILINE)
    if not names:
        raise UsageError(f"{source.name} registers no generator. Add HALIDE_REGISTER_GENERATOR(Class, name).")
    if name is None and len(names) > 1:
        raise UsageError(
            f"{source.name} holds several generators: {', '.join(names)}. Name one, as {source.name}:NAME."
        )
    if name is not None and name not in names:
        raise UsageError(f"{source.name} has no generator '{name}'. {suggest(name, names)}")
    return name or names[0]


def parameters_among(generator: Path, name: str, candidates: Iterable[str]) -> set[str]:
    """A generator cannot list its parameters, but it does reject the first name that is none."""

    def probe(candidate: str, folder: Path) -> None:
        # "~" sorts last and is never a parameter, so nothing is generated.
        command = [str(generator), "-g", name, "-o", str(folder), "target=host", f"{candidate}=1", "~=1"]
        if f"no GeneratorParam named: {candidate}\n" not in tools.run_compiler(command).output + "\n":
            (folder / "known").touch()

    def is_known(candidate: str) -> bool:
        return (cache.cached("parameter", (generator, name, candidate), partial(probe, candidate)) / "known").exists()

    # Halide counts the target as one, but it is -t's to set.
    return set(filter(is_known, set(candidates) - {"target"}))
