"""The loads and stores of a lowered statement, and how the lanes of each find their addresses."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache

from hexrig_toolchain.listings.statements import Line

# With these changes Halide's expressions are Python's. Names become strings, and `(uint8)x` becomes `"uint8"**x`.
_TO_PYTHON = [
    (re.compile(r" aligned\((\d+), (\d+)\)"), r", \1, \2"),
    (re.compile(r"(?<=\d)[fh]\b(?![.$])"), ""),
    (re.compile(r"reinterpret<[^>]*>"), "reinterpret"),
    (re.compile(r"(?<![\w.])([A-Za-z_][\w.$:]*)"), r'"\1"'),
    (re.compile(r'(?<!")\(("(?:u?int|b?float)\d+(?:x\d+)?")\)'), r"\1**"),
    (re.compile(r"&&"), "and"),
    (re.compile(r"\|\|"), "or"),
    (re.compile(r"!(?!=)"), "~"),
]
_VECTOR = re.compile(r"\bramp\(|\bx\d+\(|\dx\d+[()]")
_NAME = re.compile(r"[A-Za-z_][\w.$:]*")
# Halide loads vectors whose stride is at most this as whole ones, and shuffles them.
_LARGEST_SHUFFLED_STRIDE = 4


class Lanes(Enum):
    """How an access finds its addresses."""

    SCALAR = "scalar"
    DENSE = "dense"
    STRIDED = "strided"  # by too much to shuffle, or by a variable
    CLAMPED = "clamped"
    COMPUTED = "computed"
    LOOKED_UP = "looked up"  # from loaded values, whether or not it is a vector


@dataclass(frozen=True)
class Access:
    """A load or a store."""

    buffer: str
    is_store: bool
    lanes: Lanes
    is_vector: bool
    alignment: int  # of its index, in cells


@dataclass(frozen=True)
class Store:
    """A store whose text could be read, with the vectors and loaded values that it knows by name."""

    target: ast.Subscript
    value: ast.expr
    named: dict[str, ast.expr]

    def resolved(self, node: ast.expr) -> ast.expr:
        """The expression that a name stands for. Anything else stands for itself."""
        return self.resolved(self.named[name]) if (name := name_of(node)) in self.named else node

    def parts(self, root: ast.expr) -> Iterator[ast.expr]:
        """The expression and all that it consists of, through names. What is named is given once."""
        pending, seen = [root], set[str]()
        while pending:
            for node in ast.walk(pending.pop()):
                if isinstance(node, ast.expr):
                    yield node
                    if (name := name_of(node)) in self.named.keys() - seen:
                        seen.add(name)
                        pending.append(self.named[name])

    def accesses(self) -> Iterator[Access]:
        """The store itself, and then its loads."""
        for node in (*self.parts(self.target), *self.parts(self.value)):
            if isinstance(node, ast.Subscript):
                index, *aligned = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
                modulus, remainder = map(ast.literal_eval, aligned) if aligned else (1, 0)
                is_vector = any(called(part) == "ramp" for part in self.parts(index))
                alignment = remainder & -remainder or modulus or 1 << 30
                yield Access(name_of(node.value), node is self.target, self._lanes(index), is_vector, alignment)

    def _lanes(self, index: ast.expr) -> Lanes:
        parts = list(self.parts(index))
        if any(isinstance(part, ast.Subscript) for part in parts):
            return Lanes.LOOKED_UP
        if not any(called(part) == "ramp" for part in parts):
            return Lanes.SCALAR
        index = self.resolved(index)
        if isinstance(index, ast.Call) and called(index) == "ramp" and called(index.args[0]) != "ramp":
            stride = ast.unparse(index.args[1]).lstrip("-")
            return Lanes.DENSE if stride.isdigit() and int(stride) <= _LARGEST_SHUFFLED_STRIDE else Lanes.STRIDED
        limited = [part.args for part in parts if isinstance(part, ast.Call) and called(part) in ("min", "max")]
        ramps = [self.resolved(argument) for arguments in limited for argument in arguments]
        if any(isinstance(each, ast.Call) and called(each) == "ramp" for each in ramps):
            return Lanes.CLAMPED
        return Lanes.COMPUTED


def read_stores(lines: Iterable[Line]) -> list[Store]:
    """The stores among these lines. One that cannot be read is left out."""
    stores = []
    for line in lines:
        if line.stored and isinstance(store := parsed(line.text), ast.Assign):
            named, varying = {}, set[str]()
            for name, text in line.definitions().items():
                if "[" in text or _VECTOR.search(text) or varying.intersection(_NAME.findall(text)):
                    varying.add(name)
                    if name not in _NAME.findall(text) and isinstance(value := parsed(text), ast.Expr):
                        named[name] = value.value
            assert isinstance(store.targets[0], ast.Subscript)
            stores.append(Store(store.targets[0], store.value, named))
    return stores


def name_of(node: ast.AST) -> str:
    """The name that a node is, or an empty string."""
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""


def called(node: ast.AST) -> str:
    """The function that a node calls, or an empty string."""
    return name_of(node.func) if isinstance(node, ast.Call) else ""


@lru_cache(1 << 12)
def parsed(text: str) -> ast.stmt | None:
    """An expression or a store as Python's syntax tree, if it can be read."""
    for pattern, replacement in _TO_PYTHON:
        text = pattern.sub(replacement, text)
    try:
        return ast.parse(text).body[0]
    except (SyntaxError, IndexError, RecursionError, MemoryError):
        return None
