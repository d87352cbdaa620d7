"""The compiled model, as a function of arrays.

Importing Numba and loading from its cache takes about a second, so its output is linked into a plain library, once.
"""

import ctypes
import sys
from collections.abc import Callable, Mapping
from functools import cache as memoize
from pathlib import Path

from hexrig.model.workload import Array
from hexrig.timing.tables import ARGUMENTS
from hexrig_toolchain import cache, tools, zig
from hexrig_toolchain.errors import BuildError
from hexrig_toolchain.fingerprints import file_digest
from hexrig_toolchain.progress import progress
from hexrig_toolchain.targets import HOST_ARCH

_FOLDER = Path(__file__).parent
# Numba would free an array with this, but the model owns none.
_NEVER_CALLED = ["--defsym=NRT_MemInfo_call_dtor=hexrig_replay"]


@memoize
def load_model() -> Callable[[Mapping[str, Array]], None]:
    """Load the model, compiling it if need be.

    The function takes the arrays of `ARGUMENTS` by name, and replays until it pauses or ends.
    """
    sources = [_FOLDER / "tables.py", Path(__file__), *sorted((_FOLDER / "replay").glob("*.py"))]
    folder = cache.cached("model", ([file_digest(path) for path in sources], HOST_ARCH), _build)
    function = ctypes.CDLL(str(folder / "model.so")).hexrig_replay

    def replay(arrays: Mapping[str, Array]) -> None:
        ordered = [arrays[name] for name in ARGUMENTS]
        sizes = (ctypes.c_int64 * len(ordered))(*(array.size for array in ordered))
        # Numba's functions first take room for a result and for an exception.
        result, exception = ctypes.c_void_p(), ctypes.c_void_p()
        function(
            ctypes.byref(result),
            ctypes.byref(exception),
            sizes,
            *(ctypes.c_void_p(array.ctypes.data) for array in ordered),
        )

    return replay


def _build(folder: Path) -> None:
    # Code for no processor in particular gives the same figures on every computer. clang optimises it, not Numba.
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_OPT": "0", "NUMBA_DISABLE_JIT": "0", "NUMBA_BOUNDSCHECK": "0"}
    with progress("Compiling the model of the core, once"):
        command = [sys.executable, "-P", "-m", "hexrig.timing.replay", "model.ll"]
        done = tools.run_compiler(command, cwd=folder, environment=settings)
        if not done.status:
            done = zig.zig(
                "clang", "-O2", "-fPIC", "-ffunction-sections", "-w", "-c", "model.ll", "-o", "model.o", cwd=folder
            )
        if not done.status:
            (folder / "exports").write_text("{ global: hexrig_replay; local: *; };")
            link = ["ld.lld", "-shared", "--gc-sections", "--version-script=exports", *_NEVER_CALLED]
            done = zig.zig(*link, "model.o", "-o", "model.so", cwd=folder)
    if done.status:
        raise BuildError(f"The model of the core does not compile:\n{done.output[-3000:]}")
