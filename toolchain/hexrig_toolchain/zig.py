"""The clang and lld that zig carries: C for the target, and linking."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from hexrig_toolchain import cache, tools
from hexrig_toolchain.errors import BuildError, UsageError
from hexrig_toolchain.fingerprints import file_digest
from hexrig_toolchain.processes import CORES, Completed, gather
from hexrig_toolchain.targets import Target

# Old enough for any board's Linux.
GLIBC = "2.17"
# The C is scalar, so one build for the oldest core serves every HVX version.
HEXAGON_CPU = "hexagonv62"
# Under QEMU 7.2 a load sometimes misses the store that it follows in a :mem_noshuf packet.
LLVM_OPTION_FOR_QEMU = "-slot1-store-slot0-load=false"
# For Halide's LLVM and for clang's alike.
HVX_LLVM_OPTIONS = (
    # The pass that realigns vector accesses gives different code from one build to the next.
    "-hvc-va=false",
    LLVM_OPTION_FOR_QEMU,
    # LLVM would turn a loop that copies vectors into a call of memmove, taken or not by the buffers' addresses.
    "-disable-memmove-idiom=true",
)


def zig(*arguments: str | Path, cwd: Path | None = None) -> Completed:
    """Run the `zig` program with these arguments, and with its caches kept apart from the user's own."""
    # The shared cache keeps only zig's own libraries, so it does not grow with use.
    with tempfile.TemporaryDirectory(prefix="hexrig-zig-") as scratch:
        environment = {"ZIG_GLOBAL_CACHE_DIR": str(cache.writable_root() / "zig"), "ZIG_LOCAL_CACHE_DIR": scratch}
        return tools.run_compiler(
            [tools.package_folder("ziglang") / "zig", *arguments], cwd=cwd, environment=environment
        )


def target_flags(target: Target) -> list[str]:
    """The flags that make `zig cc` compile for a target.

    It has a C library for Linux, and none for Hexagon or Android.
    """
    if target.arch == "hexagon":
        return ["-target", "hexagon-freestanding", f"-mcpu={HEXAGON_CPU}"]
    if target.os != "linux" or target.bits != 64:
        raise UsageError(f"hexrig can export '{target}' with `hexrig build`, but cannot link a program for it.")
    return ["-target", f"{'x86_64' if target.arch == 'x86' else 'aarch64'}-linux-gnu.{GLIBC}"]


def _compiler(target: Target) -> list[str]:
    if target.os == "linux" and target.arch != "hexagon":
        return ["cc", *target_flags(target), "-g0"]
    machine = (
        ["--target=hexagon", f"-mcpu={HEXAGON_CPU}", "-G0"]
        if target.arch == "hexagon"
        else ["--target=aarch64-linux-android24", "-mno-outline-atomics"]
    )
    headers = [tools.package_folder("ziglang") / "lib" / "include", tools.C_FOLDER / "freestanding"]
    return ["clang", *machine, "-ffreestanding", "-nostdinc", *(f"-isystem{folder}" for folder in headers)]


def compile_c(source: str | Path, target: Target, flags: Sequence[str] = ()) -> Path:
    """Compile C or assembly, and return the object file. A relative name is one of hexrig's own sources."""
    path = tools.C_FOLDER / source
    command = [*_compiler(target), "-O2", "-fPIC", "-fno-stack-protector", "-ffunction-sections", *flags]
    # To zig, -g0 means to strip, whatever follows it.
    command = [word for word in command if word != "-g0" or "-g" not in flags]
    includes = [f"-I{tools.C_FOLDER}", f"-I{tools.package_folder('halide') / 'include'}"]
    # __FILE__ would put the user's folders into an exported library.
    folders = [path.parent, *(flag[2:] for flag in flags if flag.startswith("-I"))]
    includes += [f"-fmacro-prefix-map={folder}=." for folder in folders if path.suffix != ".s"]

    def make(folder: Path) -> None:
        done = zig(*command, *includes, "-MD", "-MF", "depends", "-c", path, "-o", "code.o", cwd=folder)
        if done.status:
            raise compile_error(f"{path.name} does not compile for {target.name}", done)

    if not path.is_file():
        raise UsageError(f"There is no C file '{source}'.")
    if path.is_relative_to(tools.C_FOLDER):
        key: object = (path.name, file_digest(path), command, tools.zig_key(), tools.headers_key())
        return cache.cached("c", key, make) / "code.o"
    # Only the compiler knows what a user's file would read now, and C compiles quickly.
    with tempfile.TemporaryDirectory(prefix="hexrig-") as scratch:
        make(Path(scratch))
        Path(scratch, "depends").touch()  # plain assembly has none
        key = file_digest(Path(scratch, "code.o")), read_depfile(Path(scratch, "depends"))
        return cache.cached("c", key, lambda folder: shutil.copytree(scratch, folder, dirs_exist_ok=True)) / "code.o"


def compile_error(subject: str, done: Completed) -> BuildError:
    """Make the error for a failed C or C++ compiler, with advice if a header is missing."""
    lacks_header = re.search(r"fatal error: .*(?:No such file|file not found)", done.output)
    advice = (
        "\nName the folder of that header with -I DIR, or in the workload's `include_dirs`." if lacks_header else ""
    )
    return BuildError(f"{subject}:\n{done.output[:4000]}{advice}")


def vector_flags(target: Target) -> list[str]:
    """The compiler flags that let a user's C and assembly use the target's HVX."""
    if target.arch != "hexagon":
        return []
    # A `cold` function would otherwise save its registers by helpers that only Qualcomm's libraries have.
    passes = [word for option in (*HVX_LLVM_OPTIONS, "-spill-func-threshold-Os=64") for word in ("-mllvm", option)]
    hvx = [f"-mcpu=hexagonv{target.hvx}", f"-mhvx=v{target.hvx}", "-mhvx-length=128b"]
    return [*hvx, *passes, "-Wno-unused-command-line-argument"]


def compile_all(sources: Sequence[str | Path], target: Target, flags: Sequence[str] = ()) -> list[Path]:
    """Compile several sources side by side, as `compile_c` does, and return their objects in order."""
    # Starting a thread takes longer than finding an object in the cache.
    return gather((partial(compile_c, source, target, flags) for source in sources), workers=CORES)


def read_depfile(path: Path) -> list[str]:
    """The files that a make rule from `-MD` depends on."""
    _, _, names = path.read_text().replace("\\\n", " ").partition(": ")
    words = re.findall(r"(?:\\[ #]|\S)+", names)
    return [str(path.parent / re.sub(r"\\([ #])", r"\1", word).replace("$$", "$")) for word in words]


def libraries(*flags: str) -> list[Path]:
    """The static libraries that `zig cc` links for these flags. The first call builds them, which takes seconds."""

    def make(folder: Path) -> None:
        done = zig("cc", *flags, "-O2", "-v", tools.C_FOLDER / "system/empty.c", "-o", "empty", cwd=folder)
        if done.status:
            raise BuildError(f"zig cannot build its libraries:\n{done.output}")
        shared = re.escape(str(cache.writable_root() / "zig"))
        for number, name in enumerate(dict.fromkeys(re.findall(rf"({shared}/o/\w+/\S+\.a)\b", done.output))):
            (folder / f"{number}-{Path(name).name}").write_bytes(Path(name).read_bytes())

    return sorted(cache.cached("libraries", (flags, tools.zig_key()), make).glob("*.a"))


class UndefinedSymbolsError(BuildError):
    """A link failed because nothing defines the functions in `names`."""

    def __init__(self, names: Sequence[str], where: str) -> None:
        advice = "Define it in a C file and name that with --source or in the workload's c_sources, or do without it."
        if list(names) == ["halide_trace_helper"]:
            advice = "Take the tracing out of the schedule and the target. `hexrig trace` needs neither."
        super().__init__(f"The pipeline calls {', '.join(names)}, which {where} does not have. {advice}")
        self.names = names


def link(name: str, command: Sequence[str | Path], *, where: str) -> Path:
    """Run `zig ld.lld ...` or `zig cc ...` for the file `name`. Paths in the command must be cache entries."""

    def make(folder: Path) -> None:
        done = zig(*command, "-o", name, cwd=folder)
        if missing := re.findall(r"undefined (?:hidden )?symbol: (.+)", done.output):
            raise UndefinedSymbolsError(sorted(set(missing)), where)
        if done.status:
            raise BuildError(f"Linking for {where} failed:\n{done.output}")

    return cache.cached("link", (name, command, tools.zig_key()), make) / name
