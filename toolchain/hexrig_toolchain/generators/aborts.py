"""Ways round a compiler that aborts on a correct generator: fewer of LLVM's passes, or fewer vectorised Funcs."""

import re
from collections.abc import Callable, Sequence

from hexrig_toolchain.errors import BuildError
from hexrig_toolchain.generators import mending
from hexrig_toolchain.processes import Completed
from hexrig_toolchain.targets import Target

# Compiles with more of LLVM's options, and with these Funcs unvectorised.
Compile = Callable[[Sequence[str], Sequence[str]], Completed]

NO_PIPELINER = "-enable-pipeliner=false"
_NO_BIT_SIMPLIFIER = "-hexagon-bit=false"
_NO_FLOATS = re.compile(r"Unsupported HVX type.*float|Unhandled HVX multiply.*float", re.DOTALL)
_WIDE_LANES = re.compile(r"(?:Unsupported HVX type|Unhandled HVX multiply|vectors of type).*(?:int|float)64")


def compile_round_aborts(attempt: Compile, subject: str, target: Target) -> tuple[Completed, list[str]]:
    """Compile, and after an abort try the ways round it. The notes say which was taken."""
    first = attempt((), ())
    if not (target.hvx and _has_aborted(first)):
        return first, []
    cause = _cause(first)
    if not mending.told(first.output, "aborted"):
        for options in ([NO_PIPELINER], [_NO_BIT_SIMPLIFIER], [NO_PIPELINER, _NO_BIT_SIMPLIFIER]):
            if not (done := attempt(options, ())).status:
                return done, [f"LLVM aborts on this pipeline ({cause}), so hexrig built it with {' '.join(options)}."]
    vectorised = mending.told(first.output, "vectorised")
    if not vectorised or attempt((), vectorised).status:
        return first, []
    guilty = _fewest(lambda funcs: not attempt((), funcs).status, vectorised, [])
    names = mending.listed(guilty)
    if target.hvx < 68 and _NO_FLOATS.search(first.output):
        raise BuildError(
            f"Building {subject} failed: HVX has no floats before v68, and this is v{target.hvx}. Use fixed point in "
            f"{names}, or leave that unvectorised, or use `-t hexagon-hvx_v68` on a device that has it.\n{cause}"
        )
    way = (
        "HVX has no 64-bit lanes: keep its values to 32 bits, as `mul_shift_right` does for a product's high half"
        if _WIDE_LANES.search(first.output)
        else "Another vector width or tail strategy often compiles, best of all 128 lanes with RoundUp or ShiftInwards"
    )
    note = f"Halide 21 aborts on the vectors of {names} ({cause}), so hexrig left that unvectorised, and far slower."
    return attempt((), guilty), [f"{note} {way}."]


def _has_aborted(done: Completed) -> bool:
    """Whether the compiler failed of itself. Halide's complaints about a generator are no aborts."""
    died = done.status > 128 or "LLVM ERROR" in done.output
    return bool(done.status and not done.timed_out and (died or mending.told(done.output, "aborted")))


def _cause(done: Completed) -> str:
    said = re.findall(r"(?:LLVM ERROR|Error): *(\S.{0,100})|(Couldn't find the register class)", done.output)
    places = [f"a check at {place}" for place in mending.told(done.output, "aborted")]
    return "".join(said[-1]).strip() if said else places[-1] if places else "a crash"


def _fewest(works: Callable[[list[str]], bool], funcs: list[str], given: list[str]) -> list[str]:
    """Find by halving the Funcs that must be added to `given` for it to work. All of them do, and none does not."""
    if len(funcs) == 1:
        return funcs
    left, right = funcs[: len(funcs) // 2], funcs[len(funcs) // 2 :]
    for half in (left, right):
        if works(given + half):
            return _fewest(works, half, given)
    from_left = _fewest(works, left, given + right)
    return from_left + _fewest(works, right, given + from_left)
