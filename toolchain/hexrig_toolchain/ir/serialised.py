"""Reads the FlatBuffer that Halide 21 serialises a pipeline into. Fields are numbered as in its halide_ir.fbs."""

import re
from typing import Any

import numpy as np
from flatbuffers import number_types as number
from flatbuffers import table

from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.ir import expressions as ir
from hexrig_toolchain.ir.algorithm import Algorithm, Buffer, Func, Scalar, Table, Update, pure_variables
from hexrig_toolchain.ir.algorithm import reduction_variable as rvar
from hexrig_toolchain.ir.expressions import BOOL, Expr, Type

_KINDS = """none int uint float string cast reinterpret add sub mul div mod min max eq ne lt le gt ge and or not select
    load ramp broadcast let call variable shuffle reduce undefined""".split()  # noqa: SIM905
_IMAGE_CALL, _FUNC_CALL = 0, 4
_HINTS = ("likely", "likely_if_innermost")
_ANONYMOUS = re.compile(r"[fb]\d+")


class _Record:
    """One table of the FlatBuffer. A union takes two fields: its kind, and then its table."""

    def __init__(self, data: bytes, position: int) -> None:
        self._table = table.Table(data, position)

    @classmethod
    def root(cls, data: bytes) -> "_Record":
        return cls(data, int.from_bytes(data[:4], "little"))

    def number(self, slot: int, kind: Any = number.Uint8Flags) -> Any:
        return self._table.GetSlot(4 + 2 * slot, 0, kind)

    def text(self, slot: int) -> str:
        offset = self._offset(slot)
        return str(self._table.String(self._table.Pos + offset).decode()) if offset else ""

    def record(self, slot: int) -> "_Record":
        return _Record(self._table.Bytes, self._table.Indirect(self._table.Pos + self._offset(slot)))

    def records(self, slot: int) -> list["_Record"]:
        return [_Record(self._table.Bytes, self._table.Indirect(place)) for place in self._places(slot)]

    def texts(self, slot: int) -> list[str]:
        return [self._table.String(place).decode() for place in self._places(slot)]

    def raw(self, slot: int) -> Any:
        return self._table.GetVectorAsNumpy(number.Uint8Flags, self._offset(slot))

    def type(self, slot: int) -> Type:
        found = self.record(slot)
        return Type(("int", "uint", "float", "handle", "bfloat")[found.number(0)], found.number(1))

    def _offset(self, slot: int) -> int:
        return int(self._table.Offset(4 + 2 * slot))

    def _places(self, slot: int) -> range:
        if not (offset := self._offset(slot)):
            return range(0)
        return range(start := self._table.Vector(offset), start + 4 * self._table.VectorLen(offset), 4)


def read_algorithm(pipeline: bytes, arguments: bytes) -> Algorithm:
    """Read a serialised pipeline, and the small one that carries its arguments."""
    return _Reader(_Record.root(pipeline)).algorithm(_Record.root(arguments))


class _Reader:
    def __init__(self, root: _Record) -> None:
        self._root = root
        self._stored = {record.text(0): record for record in root.records(0)}
        self._constants = {record.text(1): record for record in root.records(7)}
        self._funcs: dict[str, Func] = {}
        self._tables: dict[str, Table] = {}
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()
        self._begun: set[str] = set()  # an update reads its own Func

    def algorithm(self, carrier: _Record) -> Algorithm:
        arguments = {argument.name: argument for argument in map(self._argument, carrier.records(3))}
        self._names = {name: name for name in self._root.texts(1)}
        self._taken = {*arguments, *self._names}
        outputs = {}
        for name in self._root.texts(1):
            self._read_func(name)
            buffers = [arguments.pop(buffer) for buffer in self._stored[name].texts(10)]
            outputs[name] = [buffer for buffer in buffers if isinstance(buffer, Buffer)]
        requirements = [
            (self._one(each, 0, {}), " ".join(part.value for part in self._message(each) if part.op == "string"))
            for each in self._root.records(3)
        ]
        return Algorithm(arguments, outputs, self._funcs, self._tables, requirements)

    def _message(self, requirement: _Record) -> tuple[Expr, ...]:
        """The parts of a requirement's message.

        Halide wraps a requirement's message in a call of its error function, and one that joins the parts.
        """
        return self._one(requirement, 2, {}).args[1].args

    def _argument(self, requirement: _Record) -> Scalar | Buffer:
        """The argument that a requirement describes.

        generators/plans.py describes the message. Halide joins its texts, so each label ends one.
        """
        parts = self._message(requirement)
        values = {text.value.split()[-1]: value for text, value in zip(parts[::2], parts[1::2], strict=False)}
        name, spelt, *rest = parts[0].value.split()
        code, bits = re.findall(r"\d+|\D+", spelt)[:2] if spelt[-1].isdigit() else ("handle", "64")
        type = BOOL if spelt == "bool" else Type(code, int(bits))  # type: ignore[arg-type]
        if not (rest and rest[0].isdigit()):
            return Scalar(name, type, values.get("default"), values.get("least"), values.get("greatest"))
        constraints = {
            ir.field(name, kind, dimension): value
            for dimension in range(int(rest[0]))
            for kind in ("min", "extent", "stride")
            if (value := values.get(f"{kind}.{dimension}"))
        }
        return Buffer(name, type, int(rest[0]), int(rest[1]), constraints)

    def _name(self, given: str, anonymous: str) -> str:
        """A name for a Func that an edit of the schedule cannot change.

        Halide numbers what has no name or a taken one, by a count that any edit of the schedule can change.
        """
        if given not in self._names:
            stem = re.sub(r"\W", "_", given.partition("$")[0])
            stem = anonymous if _ANONYMOUS.fullmatch(stem) else stem
            numbered = (f"{stem}{number}" if number > 1 else stem for number in range(1, len(self._taken) + 2))
            self._names[given] = next(name for name in numbered if name not in self._taken)
            self._taken.add(self._names[given])
        return self._names[given]

    def _read_func(self, given: str) -> str:
        name, record = self._name(given, "stage"), self._stored[given]
        if name in self._begun:
            return name
        if record.text(12):
            raise UsageError(f"'{name}' is an extern stage, whose algorithm hexrig cannot see.")
        self._begun.add(name)
        variables = record.texts(5)
        scope = dict(zip(variables, pure_variables(len(variables)), strict=True))
        values = self._many(record.record(7), 3, scope)
        updates = tuple(self._update(definition, scope) for definition in record.records(8))
        self._funcs[name] = Func(name, len(variables), values, updates)
        return name

    def _update(self, definition: _Record, scope: dict[str, Expr]) -> Update:
        variables = definition.record(7).records(0)
        scope = scope | {each.text(0): rvar(index) for index, each in enumerate(variables)}
        domain = tuple((self._one(each, 1, scope), self._one(each, 3, scope)) for each in variables)
        args, values = self._many(definition, 5, scope), self._many(definition, 3, scope)
        return Update(args, values, domain, self._one(definition, 1, scope))

    def _read_table(self, given: str) -> str:
        name, record = self._name(given, "table"), self._constants[given]
        if name not in self._tables:
            type = record.type(2)
            sides = [[side.number(slot, number.Int32Flags) for slot in range(3)] for side in record.records(4)]
            flat = record.raw(5).view("bool" if type == BOOL else f"{type.code}{type.bits}")
            shape, strides = [side[1] for side in sides[::-1]], [side[2] * flat.itemsize for side in sides[::-1]]
            values = np.ndarray(shape, flat.dtype, flat, strides=strides)
            self._tables[name] = Table(type, tuple(side[0] for side in sides), values)
        return name

    def _one(self, owner: _Record, slot: int, scope: dict[str, Expr]) -> Expr:
        return self._expression(_KINDS[owner.number(slot)], owner.record(slot + 1), scope)

    def _many(self, owner: _Record, slot: int, scope: dict[str, Expr]) -> tuple[Expr, ...]:
        pairs = zip(owner.raw(slot), owner.records(slot + 1), strict=True)
        return tuple(self._expression(_KINDS[kind], record, scope) for kind, record in pairs)

    def _expression(self, kind: str, record: _Record, scope: dict[str, Expr]) -> Expr:
        match kind:
            case "int" | "uint" | "float":
                flags = {"int": number.Int64Flags, "uint": number.Uint64Flags, "float": number.Float64Flags}[kind]
                return ir.const(record.number(0, flags), record.type(1))
            case "string":
                return ir.node("string", Type("handle", 64), (), record.text(0))
            case "cast" | "reinterpret":
                return ir.make(kind, record.type(2), self._one(record, 0, scope))
            case "add" | "sub" | "mul" | "div" | "mod" | "min" | "max" | "eq" | "ne" | "lt" | "le" | "and" | "or":
                return ir.binary(kind, self._one(record, 0, scope), self._one(record, 2, scope))
            case "gt" | "ge":
                return ir.binary(kind.replace("g", "l"), self._one(record, 2, scope), self._one(record, 0, scope))
            case "not":
                return ir.make("not", BOOL, self._one(record, 0, scope))
            case "select":
                return ir.select(*(self._one(record, slot, scope) for slot in (0, 2, 4)))
            case "let":
                return self._one(record, 3, scope | {record.text(0): self._one(record, 1, scope)})
            case "variable":
                return scope.get(record.text(0)) or self._parameter(record)
            case "call":
                return self._call(record, self._many(record, 1, scope))
        raise UsageError(f"The algorithm holds a {kind} expression, which hexrig cannot read.")

    def _parameter(self, record: _Record) -> Expr:
        name = record.text(0)
        if record.text(3):
            known = self._tables[self._read_table(record.text(3))]
            _, kind, dimension = name.rsplit(".", 2)
            return ir.const({"min": known.origin, "extent": known.values.shape[::-1]}[kind][int(dimension)])
        return ir.node("param", record.type(1), (), name)

    def _call(self, record: _Record, args: tuple[Expr, ...]) -> Expr:
        name, type = record.text(0), record.type(8)
        if record.number(3) == _FUNC_CALL:
            return ir.read(self._read_func(name), type, args, record.number(5, number.Int32Flags))
        if record.number(3) == _IMAGE_CALL:
            return ir.read(self._read_table(record.text(6)) if record.text(6) else record.text(7), type, args)
        if name in _HINTS:
            return args[0]
        by = args[1].constant if len(args) == 2 else None
        # As arithmetic, these take part in every later simplification.
        if name in ("shift_left", "shift_right") and by is not None and 0 <= by < type.bits - 1:
            return args[0] * (1 << by) if name == "shift_left" else args[0] // (1 << by)
        if name == "bitwise_and" and by is not None and 0 < by < type.limits[1] and not by & by + 1:
            return args[0] % (by + 1)
        return ir.make(name, type, *args)
