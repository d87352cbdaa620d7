"""C++ generators: compiled against the Halide wheel by the system's compiler, then run as programs."""

import json
import os
import re
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

from hexrig_toolchain import cache, tools
from hexrig_toolchain.errors import BuildError, UsageError, suggest
from hexrig_toolchain.fingerprints import file_digest, fingerprint, is_installed
from hexrig_toolchain.generators import plans
from hexrig_toolchain.generators.generator import Description, Generator
from hexrig_toolchain.phases import ANNOUNCING
from hexrig_toolchain.processes import Completed, gather
from hexrig_toolchain.progress import progress
from hexrig_toolchain.zig import compile_error, read_depfile

_HOOK = tools.C_FOLDER / "generators" / "plans.cpp"
# Halide::Internal::generate_filter_main(int, char **), which any generator's main() calls.
_ENTRY = "_ZN6Halide8Internal20generate_filter_mainEiPPc"
_UNDEFINED = re.compile(r"undefined (?:reference to [`']|symbol: )([^'\n]+)")


class _EditedError(Exception):
    """A source changed while it was being compiled."""


def describe(generator: Generator, candidates: Collection[str]) -> Description:
    """Find the generator's name, and which of `candidates` are its parameters.

    A C++ generator cannot list its parameters, but it does reject the first name that is none.
    """
    program, name, _ = _built(generator)

    def probe(candidate: str, folder: Path) -> None:
        # "~" sorts last and is never a parameter, so nothing is generated.
        words = [str(program), "-g", name, "-o", str(folder), "target=host", f"{candidate}=1", "~=1"]
        if f"no GeneratorParam named: {candidate}\n" not in tools.run_compiler(words).output + "\n":
            (folder / "known").touch()

    def is_known(candidate: str) -> bool:
        return (cache.cached("parameter", (program, name, candidate), partial(probe, candidate)) / "known").exists()

    # Halide counts the target as one, but it is -t's to set.
    return Description(name, dict.fromkeys(filter(is_known, set(candidates) - {"target"})))


def run(generator: Generator, arguments: Sequence[str], folder: Path, environment: Mapping[str, str]) -> Completed:
    """Run the generator, with these arguments of Halide's own command line."""
    for key, value in generator.params.items():
        if not value or "=" in value:
            raise UsageError(f"Halide cannot give a C++ generator's '{key}' a value that is empty or holds '='.")
    program, name, sources = _built(generator)
    (folder / plans.SOURCES).write_text(json.dumps(sources))
    words = [str(program), "-g", name, *arguments, *(f"{key}={value}" for key, value in generator.params.items())]
    environment = {**ANNOUNCING, **os.environ, **environment}
    return tools.run_compiler(words, timeout=generator.timeout, cwd=generator.path.parent, environment=environment)


def _built(generator: Generator) -> tuple[Path, str, list[str]]:
    """The program, the generator's name in it, and the user's files that it was compiled from."""
    sources = dict.fromkeys([generator.path, *generator.project.generator_sources])
    compilations: list[Callable[[], tuple[Path, list[str]]]] = [
        partial(_object, generator, source) for source in sources
    ]
    compilations.append(lambda: (_hook(), []))
    objects = gather(compilations)
    codes = [code for code, _ in objects]

    def make(folder: Path) -> None:
        linked = ["-lHalide_GenGen", *halide_libraries()]
        done = tools.run_compiler([*command(), *codes, f"-Wl,--wrap={_ENTRY}", "-o", "generator", *linked], cwd=folder)
        if missing := dict.fromkeys(_UNDEFINED.findall(done.output)):
            raise BuildError(
                f"{generator.path.name} has an undefined reference to {', '.join(list(missing)[:5])}. Name the C++ "
                "files that define such functions with --source FILE, or in the workload's `sources`."
            )
        if done.status:
            raise BuildError(f"{generator.path.name} does not link:\n{done.output[:4000]}")
        # With no arguments it lists its generators.
        listing = tools.run_compiler([folder / "generator", "-o", "."], timeout=generator.timeout).output
        (folder / "names").write_text(listing.partition("available Generators are:")[2])

    folder = cache.cached("generator", codes, make)
    names = re.findall(r"^    (\w+)$", (folder / "names").read_text(), re.MULTILINE)
    own = sorted({path for _, paths in objects for path in paths if not is_installed(path)})
    return folder / "generator", _choose(names, generator), own


def _object(generator: Generator, source: Path) -> tuple[Path, list[str]]:
    """One source, compiled; and the files that it includes."""
    started = time.time()
    text, paths = _preprocessed(generator, source)

    def make(key_holds: bool, folder: Path) -> None:
        with progress(f"Compiling {source.name}"):
            _compile(generator, source, ["-c", "-o", "code.o"], folder)
        if key_holds and any(started <= os.stat(path).st_ctime <= time.time() for path in paths):
            raise _EditedError

    try:
        key = (text, [fingerprint(path) for path in paths], generator.project.flags, tools_key())
        return cache.cached("cpp", key, partial(make, True)) / "code.o", paths
    except _EditedError:
        return cache.cached("cpp", uuid.uuid4(), partial(make, False)) / "code.o", paths


def _preprocessed(generator: Generator, source: Path) -> tuple[str, list[str]]:
    """A digest of all the text that the compiler would see now, and the files that it is from.

    Only the preprocessor knows which headers it would find. It would take a fifth of a second over Halide.h, so it is
    given that header's macros in its place.
    """

    def macros(folder: Path) -> None:
        (folder / "halide.cpp").write_text("#include <Halide.h>\n")
        done = tools.run_compiler([*command(), "-E", "-dM", "halide.cpp"], cwd=folder)
        own = re.findall(r"^#define (?:HALIDE_|halide_|WITH_).*\n", done.stdout, re.MULTILINE)
        (folder / "macros.h").write_text("".join(own))

    known = cache.cached("macros", tools_key(), macros) / "macros.h"
    with tempfile.TemporaryDirectory(prefix="hexrig-") as scratch:
        folder = Path(scratch)
        _compile(generator, source, ["-E", "-w", "-include", known, "-MD", "-MF", "depends", "-o", "text"], folder)
        paths = [path for path in read_depfile(folder / "depends") if path != str(known)]
        return file_digest(folder / "text"), paths


def _hook() -> Path:
    def make(folder: Path) -> None:
        _compile(Generator(_HOOK), _HOOK, ["-c", f"-DENTRY=__wrap_{_ENTRY}", "-o", "plans.o"], folder)

    return cache.cached("hook", tools_key(), make) / "plans.o"


def _compile(generator: Generator, source: Path, arguments: Sequence[str | Path], folder: Path) -> None:
    words = [*command(), *generator.project.flags, source, *arguments]
    if (done := tools.run_compiler(words, cwd=folder, timeout=generator.timeout)).status:
        raise compile_error(f"{source.name} does not compile", done)


def compiler() -> str | None:
    """Find the system's C++ compiler. The wheel's library uses libstdc++, which zig does not have."""
    names = (os.environ.get("CXX"), "g++", "c++", "clang++")
    return next((found for name in names if name and (found := shutil.which(name))), None)


def command() -> list[str]:
    """The start of a command that compiles against Halide."""
    if not (found := compiler()):
        raise BuildError("A C++ generator needs the system's C++ compiler. Install it with: sudo apt-get install g++")
    halide = tools.package_folder("halide")
    return [found, "-std=c++17", "-O0", f"-I{halide / 'include'}", f"-I{halide / 'share' / 'tools'}"]


def halide_libraries() -> list[str]:
    """The end of a command that links with Halide."""
    folder = tools.halide_library_folder()
    return [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lHalide", "-lpthread", "-ldl"]


def tools_key() -> object:
    """A part of a cache key that changes when the compiler, Halide or the hook does."""
    return command(), fingerprint(os.path.realpath(command()[0])), tools.halide_key(), file_digest(_HOOK)


def _choose(names: list[str], generator: Generator) -> str:
    file = generator.path.name
    if not names:
        raise UsageError(f"{file} registers no generator. Add HALIDE_REGISTER_GENERATOR(Class, name).")
    if generator.name is None and len(names) > 1:
        raise UsageError(f"{file} holds several generators: {', '.join(names)}. Name one, as {file}:NAME.")
    if generator.name is not None and generator.name not in names:
        raise UsageError(f"{file} has no generator '{generator.name}'. {suggest(generator.name, names)}")
    return generator.name or names[0]
