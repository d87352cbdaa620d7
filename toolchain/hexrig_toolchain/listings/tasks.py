"""What the lowered statement shows of the memory that the tasks of a parallel loop share."""

import ast
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from hexrig_toolchain.listings.expressions import called, name_of, parsed
from hexrig_toolchain.listings.statements import Line, Statement, as_symbol

# The variable of a function whose innermost kind of task is a parallel loop's, and not one of async().
_PARALLEL = re.compile(r"_par_for_(?:(?!_fork_|_for_)\S)* \(__user_context, ([\w.$]+),")
_MEMBER = re.compile(r"let (\S+) = (?:\(([^)]+)\))?load_typed_struct_member\(.*, (\d+)\)$")
_FUNCTION_USE = re.compile(r"::([\w.$]+)")
_NAME = re.compile(r"[A-Za-z_][\w.$]*")
_LOADED = re.compile(r"([\w.$:]+)\[")
_SERIAL_LOOP = re.compile(r"for \(([^,]+), (.*)")
_GUARD = re.compile(r"(?:\} else )?if |for ")
# Halide names a reduction's variables so, and keeps that in the name of each loop that comes from one.
_REDUCTION_VARIABLE = re.compile(r"_s[1-9]\d*_\w*__[xyzw\d]")
_TUPLE_MEMBER = re.compile(r"\.\d+$")
_LOCKED = re.compile(r"atomic [({]")


class Task:
    """The function that one turn of a parallel loop calls."""

    def __init__(self, statement: Statement, symbol: str) -> None:
        self._statement, self._symbol, self._function = statement, symbol, statement.functions[symbol]

    @cached_property
    def lines(self) -> list[Line]:
        """The task's own lines, and those of the parallel loops inside it."""
        own = list(self._function.within())
        used = {as_symbol(name) for line in own for name in _FUNCTION_USE.findall(line.text)}
        inner = (Task(self._statement, name) for name in used & self._statement.functions.keys())
        return [*own, *(line for task in inner if task._function is not self._function for line in task.lines)]

    @cached_property
    def plain_stores(self) -> list[Line]:
        """The task's stores that are not `atomic`."""
        return [line for line in self.lines if line.stored and not any(map(_LOCKED.match, _enclosing(line)))]

    @cached_property
    def _shared(self) -> set[str]:
        return {found[1] for line in self._function.children if (found := _MEMBER.match(line.text))}

    @property
    def scatters(self) -> bool:
        """Whether tasks may meet in a cell. Only those of a loop over a reduction's variable can, without `atomic`."""
        is_reduction = bool(_REDUCTION_VARIABLE.search(self._symbol.rpartition("_par_for_")[2]))
        return is_reduction and any(line.stored in self._shared for line in self.plain_stores)

    @cached_property
    def updated_funcs(self) -> set[str]:
        """The Funcs in whose cells tasks may meet, and which they read as well as store."""
        stored = {line.stored for line in self.plain_stores if self.scatters and line.stored in self._shared}
        rests = [line.text.removeprefix(line.stored or "") for line in self.lines] if stored else []
        loaded = {name for text in rests for name in _LOADED.findall(text)}
        return {_TUPLE_MEMBER.sub("", name) for name in loaded & stored}

    def captured(self, closure: Sequence[int], pointer_bytes: int) -> dict[str, int]:
        """The address of each pointer that it captures, from its closure's words. The widest members come first."""
        members = [found for line in self._function.children if (found := _MEMBER.match(line.text))]
        addresses, offset = {}, 0
        for name, kind, _ in sorted((found.groups("") for found in members), key=lambda member: int(member[2])):
            # Halide counts a pointer as 64 bits wide in that order, so nothing narrower comes before one.
            size = pointer_bytes if kind.endswith("*") else 8
            offset = -(-offset // size) * size
            if kind.endswith("*") and offset // pointer_bytes < len(closure):
                addresses[name] = closure[offset // pointer_bytes]
            offset += size
        return addresses

    def cells_that_all_change(self) -> Iterator[str]:
        """The buffers in which every task stores a value of its own to one and the same cell, without `atomic`.

        The runner sees a race only where the memory differs after a task. A maximum of random bytes stops changing in
        the first, and scratch may be put back as it was.
        """
        if not (loop := _PARALLEL.search(self._function.text)):
            return
        written = {name for line in self.lines for name in (line.stored, line.allocated) if name}
        for line in self._function.within():
            if (
                line.stored in self._shared
                and line in self.plain_stores
                and isinstance(store := parsed(line.text), ast.Assign)
            ):
                own, cell = _Dependence(line, {loop[1], *written}), store.targets[0]
                assert isinstance(cell, ast.Subscript)
                updates = ast.unparse(cell) in ast.unparse(store.value)
                if own.may_be_common(cell.slice) and (updates or own.varies(store.value)) and own.is_reached_by_all():
                    yield name_of(cell.value)


class _Dependence:
    """Which values at one line may differ from task to task, given some that do."""

    def __init__(self, line: Line, varying: set[str]) -> None:
        self._line, self._definitions, self._varying = line, line.definitions(), varying
        loops = {found[1]: found[2] for text in _enclosing(line) if (found := _SERIAL_LOOP.match(text))}
        texts = self._definitions | loops
        while more := {name for name in texts.keys() - self._varying if self._mentions_one(texts[name])}:
            self._varying |= more

    def _mentions_one(self, text: str) -> bool:
        return not self._varying.isdisjoint(_NAME.findall(text))

    def varies(self, node: ast.AST) -> bool:
        return any(name_of(part) in self._varying for part in ast.walk(node))

    def is_reached_by_all(self) -> bool:
        """Whether no condition or loop round the line can pick out one task."""
        line = self._line
        while line.parent:
            siblings = line.parent.children
            first = last = siblings.index(line)
            while siblings[first].text.startswith("} else"):
                first -= 1
            guards = [each.text for each in siblings[first : last + 1]]
            if any(map(self._mentions_one, filter(_GUARD.match, guards))) or siblings[first - 1].text.startswith(
                "predicate"
            ):
                return False
            line = line.parent
        return True

    def may_be_common(self, node: ast.AST) -> bool:
        """Whether it has one value for all tasks, if only for one side of a `select` whose condition has."""
        if not self.varies(node):
            return True
        if name := name_of(node):
            value = parsed(self._definitions.get(name, ""))
            return (
                isinstance(value, ast.Expr) and name not in map(name_of, ast.walk(value)) and self.may_be_common(value)
            )
        if isinstance(node, ast.Call) and called(node) == "select":
            return not self.varies(node.args[0]) and any(map(self.may_be_common, node.args[1:]))
        return all(map(self.may_be_common, ast.iter_child_nodes(node)))


def _enclosing(line: Line) -> Iterator[str]:
    if line.parent:
        yield line.parent.text
        yield from _enclosing(line.parent)
