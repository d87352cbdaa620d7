"""A pipeline as files for an app: a static library, its header and its assembly."""

import re
import tempfile
from pathlib import Path

from hexrig_toolchain import tools, zig
from hexrig_toolchain.errors import BuildError, UsageError
from hexrig_toolchain.linking import embedded, fastrpc, skels
from hexrig_toolchain.pipelines import Pipeline, halide_runtime
from hexrig_toolchain.processes import gather


def exported_files(pipeline: Pipeline, hooks: skels.Hooks) -> dict[str, bytes]:
    """The contents of each file, by name. The library holds Halide's runtime, unless the target says `no_runtime`."""
    function, target = pipeline.function, pipeline.target
    runtime = [] if "no_runtime" in target.features else [halide_runtime(target)]
    listings = [path.with_suffix(".s") for path in pipeline.objects]
    files = {
        f"lib{function}.a": _archive([*pipeline.objects, *runtime]),
        f"{function}.h": _header(pipeline),
        "HalideRuntime.h": tools.halide_header("HalideRuntime.h").read_bytes(),
        f"{function}.s": b"\n".join(path.read_bytes() for path in listings if path.exists()),
    }
    if target.kind == "offload":
        if target.bits != 64:
            raise UsageError(f"hexrig's offload library is for 64-bit programs, and {target} is not one.")
        files[f"lib{function}.a"] = embedded.with_sorted_symbols(files[f"lib{function}.a"])
        files[f"{function}.s"] = embedded.without_embedded_code(files[f"{function}.s"])
        # The two libraries that an app ships, and the header with the power calls.
        libraries = gather([lambda: fastrpc.host_library(target), lambda: skels.offload_skel(hooks)])
        power_calls = tools.halide_header("HalideRuntimeHexagonHost.h")
        files |= {path.name: path.read_bytes() for path in [*libraries, power_calls]}
        # As in a header that Halide writes along with its runtime.
        files[f"{function}.h"] += b'#include "HalideRuntimeHexagonHost.h"\n'
    return files


def _header(pipeline: Pipeline) -> bytes:
    """Halide names its include guard after the folder in which it wrote the file."""
    header = pipeline.objects[0].with_suffix(".h").read_bytes()
    return re.sub(rb"(?m)^(#ifndef|#define) HALIDE_\w+_h$", rb"\1 HALIDE_%s_h" % pipeline.function.encode(), header)


def _archive(members: list[Path]) -> bytes:
    with tempfile.TemporaryDirectory(prefix="hexrig-") as scratch:
        library = Path(scratch, "library.a")
        if (done := zig.zig("ar", "qcsD", library, *members)).status:
            raise BuildError(f"Cannot make the static library:\n{done.output}")
        return library.read_bytes()
