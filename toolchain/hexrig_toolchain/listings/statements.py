"""Halide's lowered statement as a tree of lines, each of which knows its Func."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

_FUNCTION = re.compile(r"(?:\w+ )*func (\S+) \(")
_FUNC = re.compile(r"produce (\S+) \{|(?:\w+ )*func \S+ \(__user_context, (\S+?)\.s\d+\.")
_LOOP = re.compile(r"for \(([^,]+),")
_STORE = re.compile(r"([\w.$:]+)\[.*\] = ")
_LET = re.compile(r"let ([\w.$:]+) = (.*)")
# The buffer, its type, its extents and its kind of memory.
ALLOCATION = re.compile(r"allocate (\S+?)\[(\w+)(.*?)\](?: in (\w+))?(?: if .*)?$")
_STACK_BYTES = 16 << 10
_CALL = re.compile(r"let \S+ = (?:\w+::)*(\w+)\((.*)\)$")
_EXTERN_CHECK = re.compile(r'halide_error_(?:extern_stage|bounds_inference_call)_failed\("(?:\w+::)*(\w+)"')
_QUERIED = re.compile(r"([\w.$]+)\.o\d+\.bounds_query\w*$")


@dataclass(eq=False)
class Line:
    """One line, with those that its braces enclose."""

    text: str
    parent: "Line | None" = field(default=None, repr=False)
    children: "list[Line]" = field(default_factory=list, repr=False)

    @cached_property
    def func(self) -> str | None:
        """The Func that is being produced here."""
        if own := _FUNC.match(self.text):
            return own[1] or own[2]
        return self.parent.func if self.parent else None

    @property
    def loop_variable(self) -> str | None:
        """The variable of the serial loop that this line opens."""
        return found[1] if (found := _LOOP.match(self.text)) else None

    @property
    def stored(self) -> str | None:
        """The buffer that this line stores to."""
        return found[1] if (found := _STORE.match(self.text)) else None

    @property
    def allocated(self) -> str | None:
        """The buffer that this line allocates."""
        return found[1] if (found := ALLOCATION.match(self.text)) else None

    @property
    def is_on_heap(self) -> bool:
        """Whether the buffer that it allocates comes from `halide_malloc`, as on a DSP any whose size varies does."""
        if not (found := ALLOCATION.match(self.text)):
            return False
        extents, bits = found[3].split(" * ")[1:], int(re.sub(r"\D", "", found[2]) or 8)
        if not all(map(str.isdigit, extents)):
            return found[4] != "VTCM"
        return found[4] == "Heap" if found[4] else math.prod(map(int, extents)) * bits > _STACK_BYTES * 8

    @property
    def scope(self) -> "Line":
        """The innermost loop round this line, or else its function."""
        assert self.parent
        return self.parent if self.parent.loop_variable or _FUNCTION.match(self.parent.text) else self.parent.scope

    def within(self, *, loops: bool = True) -> "Iterator[Line]":
        """Every line that it encloses, in order. Without `loops`, an inner loop gives only its first line."""
        for child in self.children:
            yield child
            if loops or not child.loop_variable:
                yield from child.within(loops=loops)

    def definitions(self) -> dict[str, str]:
        """The text of each `let` that is in force here, by name."""
        if not self.parent:
            return {}
        earlier = self.parent.children[: self.parent.children.index(self)]
        return self.parent.definitions() | {let[1]: let[2] for line in earlier if (let := _LET.match(line.text))}


class Statement:
    """The functions of one generator's `.stmt` file."""

    def __init__(self, text: str) -> None:
        self.root = current = Line("")
        for row in map(str.strip, text.splitlines()):
            if row.startswith("}") and current.parent:
                current = current.parent
            if row.strip("}"):
                current.children.append(Line(row, current))
                current = current.children[-1] if row.endswith("{") else current
        named = ((_FUNCTION.match(line.text), line) for line in self.root.within())
        self.functions = {as_symbol(found[1]): line for found, line in named if found}
        self._loops = [line for line in self.root.within() if line.loop_variable]

    def loop(self, number: int, func: str) -> Line | None:
        """The loop after which Halide names blocks `NUMBER_for_FUNC...`. It numbers them in order, from 1."""
        found = self._loops[number - 1] if 0 < number <= len(self._loops) else None
        return found if found and (found.loop_variable or "").startswith(f"{func}.") else None

    def extern_stages(self, function: str) -> dict[str, list[str]]:
        """For each function that computes extern stages, the Func of each call that `function` makes to it."""
        lines = list(self.functions[function].within()) if function in self.functions else []
        checked = {name for line in lines for name in _EXTERN_CHECK.findall(line.text)}
        stages: dict[str, list[str]] = {}
        for line in lines:
            if (call := _CALL.match(line.text)) and (call[1] in checked or call[2].endswith(".buffer")):
                queried = _QUERIED.search(call[2])
                if func := queried[1] if queried else line.func:
                    stages.setdefault(call[1], []).append(func)
        return stages


def as_symbol(name: str) -> str:
    """A function's name in the statement, as the object spells it."""
    return re.sub(r"\W", "_", name.replace("$", "__"))
