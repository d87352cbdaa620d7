"""Everything that one pipeline consists of, compiled for one target."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from hexrig_toolchain import cache, generators, tools, zig
from hexrig_toolchain.errors import BuildError
from hexrig_toolchain.fingerprints import digest, fingerprint
from hexrig_toolchain.generators import Generator, python_files
from hexrig_toolchain.generators.messages import check_features
from hexrig_toolchain.processes import gather
from hexrig_toolchain.progress import progress
from hexrig_toolchain.targets import Target

# The name by which the runner calls every pipeline.
FUNCTION = "hexrig_pipeline"
_NOT_IN_THE_RUNTIME = re.compile(r"trace_.*|profile|no_.*|strict_float|user_context|large_buffers")


@dataclass(frozen=True)
class Sources:
    """What a pipeline is built from: its main generator, the generators of its parts, and its C files."""

    main: Generator
    parts: Mapping[str, Generator] = field(default_factory=dict)  # by function name
    c_files: Sequence[Path] = ()
    exported_as: str | None = None  # the function's name in an app; it then also gets a header and a listing
    also_emit: Sequence[str] = ()  # more of Halide's outputs, from the compilation that makes each object
    c_flags: Sequence[str] = ()  # more, for the C files that are not hexrig's own

    @property
    def as_written(self) -> "Sources":
        """The user's own generators, where hexrig has replaced one to give it a schedule."""
        return replace(self, main=self.main.original or self.main)

    def changed(self, change: Callable[[Generator], Generator]) -> "Sources":
        """Return a copy in which the same change is made to each generator."""
        return replace(self, main=change(self.main), parts={name: change(part) for name, part in self.parts.items()})


@dataclass(frozen=True)
class Pipeline:
    """The object files of one pipeline, compiled for one target."""

    target: Target
    objects: Sequence[Path]  # the main one first; without Halide's runtime
    source_hash: str  # names the user's source files, wherever they are kept, and the pipelines that they made
    notes: Sequence[str] = ()  # Halide's warnings, and the faults of the compiler that were avoided
    function: str = FUNCTION
    source_files: Sequence[str] = ()  # the user's


def compile_pipeline(sources: Sources, target: Target, emit: Sequence[str] = ("object",)) -> Pipeline:
    """Compile every generator and C file. Halide's other outputs in `emit` lie beside the objects."""
    function = sources.exported_as or FUNCTION
    emit = [*emit, "c_header", "assembly"] if sources.exported_as else emit
    emit = [*emit, *sources.also_emit] if "object" in emit else emit
    # The runtime takes longer to compile than a small pipeline, so it is built apart, once.
    bare = target.with_features("no_runtime")
    named = {function: sources.main, **sources.parts}
    generated = gather(partial(generators.generate, generator, bare, name, emit) for name, generator in named.items())
    objects = [each.folder / f"{name}.o" for name, each in zip(named, generated, strict=True)]
    files = {path for each in generated for path in each.identity.sources}
    c_objects = compile_c_files(sources, target)
    included = [path for code in c_objects for path in zig.read_depfile(code.with_name("depends"))]
    c_paths = [os.path.abspath(path) for path in [*map(str, sources.c_files), *included]]
    files.update(filter(python_files.belongs_to_user, c_paths))
    source_hash = digest(sorted(map(fingerprint, files)), [each.identity.pipeline for each in generated])
    notes = dict.fromkeys(note for each in generated for note in each.notes)
    return Pipeline(target, objects + c_objects, source_hash, list(notes), function, sorted(files))


def compile_c_files(sources: Sources, target: Target) -> list[Path]:
    """Compile each C or assembly file that is linked with the pipeline, and return the objects."""
    flags = [*zig.vector_flags(target), *sources.main.project.flags]
    watched = [*flags, *sources.c_flags, "-include", str(tools.C_FOLDER / "runner" / "watched.h")]
    return gather(
        partial(
            zig.compile_c,
            path,
            target,
            watched if path.suffix == ".c" and tools.C_FOLDER not in path.parents else flags,
        )
        for path in sources.c_files
    )


def for_runner(pipeline: Pipeline) -> Pipeline:
    """Return a pipeline that the runner can call, even if its function has an app's name."""
    if pipeline.function == FUNCTION:
        return pipeline
    alias = zig.compile_c("runner/exported.c", pipeline.target, [f"-DEXPORTED={pipeline.function}"])
    return replace(pipeline, objects=[*pipeline.objects, alias])


def halide_runtime(target: Target) -> Path:
    """Build Halide's runtime for a target, unless the cache has it, and return the object file."""
    features = frozenset(feature for feature in target.features if not _NOT_IN_THE_RUNTIME.fullmatch(feature))
    base = replace(target, features=features)

    def make(folder: Path) -> None:
        command = [str(tools.package_folder("halide") / "bin" / "gengen"), "-r", "runtime", "-e", "object"]
        with progress(f"Building Halide's runtime for {target.name}, once"):
            done = tools.run_compiler([*command, "-o", folder, f"target={base}"])
        if done.status:
            check_features(target, done)
            raise BuildError(f"Halide cannot build its runtime for {base}:\n{done.output}")

    return cache.cached("runtime", (str(base), generators.halide_key(base)), make) / "runtime.o"
