"""The name of an export's function and files."""

import ctypes
import re
from pathlib import Path

from hexrig.loading.cases import Case
from hexrig_toolchain import generators
from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.linking import android

_KEYWORDS = """alignas alignof and asm auto bool break case catch char class const constexpr continue decltype default
    delete do double else enum explicit export extern false float for friend goto if inline int long main mutable
    namespace new noexcept not nullptr operator or private protected public register restrict return short signed sizeof
    static struct switch template this throw true try typedef typeid typename typeof union unsigned using virtual void
    volatile while xor"""
# A shared library of one of these names would hide the system's, or clash with its own session's functions.
_LIBRARIES = "android c cdsprpc dl log m pthread rpcmem rt session z"


def usual_name(case: Case) -> str:
    """The generator's name, or that of the shipped workload or the model's file."""
    from_file = Path(case.name.partition(":")[0]).suffix in generators.SUFFIXES
    return generators.describe(case.sources.as_written.main).name if from_file else Path(case.name).stem


def check_name(name: str, *, shared: bool) -> None:
    """Refuse a name that an app could not call. A `shared` library must not hide the system's functions either."""
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise UsageError(f"The name '{name}' cannot be that of a C function. Use letters, digits and '_'.")
    if name in _KEYWORDS.split():
        raise UsageError(f"'{name}' has a meaning in C or C++. Choose another name with --name.")
    of_the_system = name in _LIBRARIES.split() or any(name in names for names in android.LIBRARIES.values())
    # Android's list has only what hexrig calls. This computer's C library knows the rest, such as `select`.
    of_the_system |= hasattr(ctypes.CDLL(None), name)
    if shared and (of_the_system or re.match(r"(hexrig|halide)(_|$)", name)):
        raise UsageError(f"The name '{name}' is taken by a library that the app needs. Choose another with --name.")
