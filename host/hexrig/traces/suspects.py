"""The Funcs that may hold a fault which is first seen in a later one, since their own values were not compared."""

import re
from collections.abc import Sequence
from functools import partial

from hexrig.devices.runner import Runner
from hexrig.runs.statements import statement, stored_in
from hexrig.traces.differences import FuncComparison
from hexrig_toolchain.processes import gather


def suspects_before(first: FuncComparison, funcs: Sequence[FuncComparison], runner: Runner) -> list[str]:
    """The stored Funcs that are finished before `first`, and were not traced or could not be compared.

    Those are extern stages, Funcs that were not chosen, and Funcs that Halide cannot compile with tracing.
    """
    distinct = {repr(each): each for each in [runner.sources.main, *runner.sources.parts.values()]}
    main, *parts = map(stored_in, gather(partial(statement, each, runner.target) for each in distinct.values()))
    name = _func_of(first)
    # The parts of a pipeline may be called in any order.
    earlier = [func for stored in [*parts, main] if name in stored for func in stored[: stored.index(name)]]
    earlier += [func for stored in parts if name not in stored for func in stored]
    cleared = {_func_of(func) for func in funcs} - {_func_of(func) for func in funcs if not func.compared}
    return [func for func in dict.fromkeys(earlier) if func not in cleared]


def _func_of(comparison: FuncComparison) -> str:
    return re.sub(r"(\[\d+\])?(#\d+)?$", "", comparison.name, count=1)
