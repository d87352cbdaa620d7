"""Links for 64-bit Android without the NDK, against stubs that only name what the device's libraries have."""

from collections.abc import Sequence
from pathlib import Path

from hexrig_toolchain import zig
from hexrig_toolchain.linking.arithmetic import MATHS
from hexrig_toolchain.processes import gather
from hexrig_toolchain.progress import progress
from hexrig_toolchain.targets import Target

_LIBC = """__cxa_atexit __errno __libc_init abort access atoi bcopy calloc clock_gettime close exit fclose fflush
    fileno fopen fputs fread free fwrite getauxval getenv getpagesize gettimeofday malloc memalign memchr memcmp
    memcpy memmove memset mincore posix_memalign printf pthread_cond_broadcast pthread_cond_destroy pthread_cond_init
    pthread_cond_signal pthread_cond_wait pthread_create pthread_getspecific pthread_join pthread_key_create
    pthread_mutex_destroy pthread_mutex_init pthread_mutex_lock pthread_mutex_unlock pthread_setspecific puts qsort
    read realloc realpath sched_yield setenv snprintf strchr strcmp strcpy strdup strlen strncmp strncpy strrchr
    strstr syscall sysconf unsetenv usleep vsnprintf write"""
# All of these are in Android 7.
LIBRARIES = {
    "libc.so": _LIBC.split(),
    "libm.so": [name + suffix for name in [*MATHS.split(), "sincos"] for suffix in ("", "f")],
    "libdl.so": ["dl_iterate_phdr", "dladdr", "dlclose", "dlerror", "dlopen", "dlsym"],
    "liblog.so": ["__android_log_print"],
}
# Devices with 16 KiB pages refuse a smaller alignment.
_FLAGS = "-z max-page-size=16384 -z now -z text --hash-style=both --no-undefined --gc-sections --error-limit=0"


def link(name: str, inputs: Sequence[Path], target: Target, *, shared: bool = False) -> Path:
    """Link an executable, or with `shared` a library, for 64-bit Android."""
    if shared:
        kind: list[str | Path] = ["-shared", "-soname", name, "-z", "nodelete"]
    else:
        kind = ["-pie", "--dynamic-linker", "/system/bin/linker64", zig.compile_c("android/start.c", target)]
    command: list[str | Path] = ["ld.lld", *_FLAGS.split(), *kind, *inputs, "--as-needed", *_stubs(target)]
    try:
        return zig.link(name, command, where="Android")
    except zig.UndefinedSymbolsError as error:
        if not all(symbol.startswith("__") for symbol in error.names):
            raise
    # Few pipelines need the compiler's helpers. Android keeps x18 for itself.
    with progress("Building the compiler's helpers for Android, once"):
        helpers = zig.libraries("-target", f"aarch64-linux-gnu.{zig.GLIBC}", "-mcpu=generic+reserve_x18")
    return zig.link(name, [*command, *(path for path in helpers if "compiler_rt" in path.name)], where="Android")


def _stubs(target: Target) -> list[Path]:
    stub = zig.compile_c("android/stub.c", target)

    def library(name: str) -> Path:
        aliases = [f"--defsym={function}=hexrig_stub" for function in LIBRARIES[name]]
        return zig.link(name, ["ld.lld", "-shared", "-soname", name, stub, *aliases], where="Android")

    return gather([lambda name=name: library(name) for name in LIBRARIES])
