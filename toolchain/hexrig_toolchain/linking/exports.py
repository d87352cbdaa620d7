"""A pipeline as files for an app: a static library, its header and its assembly."""

import re
import shutil
from pathlib import Path

from hexrig_toolchain import tools, zig
from hexrig_toolchain.errors import BuildError, UsageError
from hexrig_toolchain.linking import fastrpc, skels
from hexrig_toolchain.pipelines import Sources, compile_pipeline, halide_runtime
from hexrig_toolchain.processes import gather
from hexrig_toolchain.targets import Target

_EMIT = ("object", "c_header", "assembly")


def export(sources: Sources, target: Target, name: str, folder: Path) -> list[Path]:
    """The library holds Halide's runtime too, unless the target says `no_runtime`."""
    function = re.sub(r"^(?=\d)|\W", "_", name, flags=re.ASCII)
    with_runtime = "no_runtime" not in target.features
    if with_runtime:
        gather([lambda: halide_runtime(target), lambda: compile_pipeline(sources, target, function, _EMIT)])
    pipeline = compile_pipeline(sources, target, function, _EMIT)
    main = pipeline.objects[0]
    library, header, assembly = folder / f"lib{function}.a", folder / f"{function}.h", folder / f"{function}.s"
    runtime_header = folder / "HalideRuntime.h"
    try:
        # A C++ generator often has a header of this very name beside it.
        if header.exists() and b"HALIDE_FUNCTION_ATTRS" not in header.read_bytes():
            raise UsageError(f"{header} is not a header that Halide wrote, and would be lost. Choose another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(main.with_suffix(".h"), header)
        shutil.copyfile(tools.package_folder("halide") / "include" / runtime_header.name, runtime_header)
        generated = pipeline.objects[: 1 + len(sources.parts)]
        assembly.write_bytes(b"\n".join(path.with_suffix(".s").read_bytes() for path in generated))
        library.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}.") from None
    members = [*pipeline.objects, *([halide_runtime(target)] if with_runtime else [])]
    if (done := zig.zig("ar", "qcsD", library.absolute(), *members)).status:
        raise BuildError(f"Cannot make {library}:\n{done.output}")
    offloading = _export_offloading(target, header) if target.kind == "offload" else []
    return [library, header, runtime_header, assembly, *offloading]


def _export_offloading(target: Target, header: Path) -> list[Path]:
    """The two libraries that an app ships, and the header with the power calls."""
    if target.bits != 64:
        raise UsageError(f"hexrig's offload library is for 64-bit programs, and {target} is not one.")
    sources = gather([lambda: fastrpc.host_library(target), lambda: skels.offload_skel(skels.Hooks())])
    sources.append(tools.package_folder("halide") / "include" / "HalideRuntimeHexagonHost.h")
    # As in a header that Halide writes along with its runtime.
    with header.open("a") as file:
        file.write(f'#include "{sources[-1].name}"\n')
    return [Path(shutil.copyfile(path, header.with_name(path.name))) for path in sources]
