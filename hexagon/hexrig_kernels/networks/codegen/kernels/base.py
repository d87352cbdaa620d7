"""One generator for all of the networks' own kernels. It is told which to build, and what its buffers are."""

import importlib
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import halide as hl
import msgspec

import hexrig
from hexrig_kernels.hvx.tasks import PARALLEL_BYTES, task_size, threads_for
from hexrig_kernels.machine import HVX_THREADS, Machine, ceil_div, require_dense

TYPES = {
    "float32": hl.Float(32),
    "uint8": hl.UInt(8),
    "int8": hl.Int(8),
    "uint16": hl.UInt(16),
    "int16": hl.Int(16),
    "uint32": hl.UInt(32),
    "int32": hl.Int(32),
}
# Below this many operations, waking other threads costs more than it saves.
PARALLEL_WORK = 1 << 16


@dataclass(frozen=True)
class Operand:
    """A kernel's input or output. Its extents are in Halide's order, as are all coordinates in the kernels."""

    func: Any
    extents: tuple[int, ...]
    is_float: bool

    def broadcast(self, coordinates: Sequence[Any], output: "Operand", machine: Machine) -> hl.Expr:
        """Read it at the output's coordinates. An extent of 1 is stretched, and a short row is repeated."""
        at = [0 if extent == 1 else each for each, extent in zip(coordinates, self.extents, strict=True)]
        if self.extents[0] in (1, output.extents[0]):
            return self.func[at]
        repeated, variables = hl.Func("repeated"), self.variables()
        repeated[variables] = self.func[[variables[0] % self.extents[0], *variables[1:]]]
        repeated.compute_root().split(variables[0], hl.Var("copy"), variables[0], self.extents[0])
        machine.place(repeated)
        return repeated[at]

    def variables(self) -> list[hl.Var]:
        """Make a variable for each dimension."""
        return [hl.Var(f"d{index}") for index in range(len(self.extents))]


def encode(value: object) -> str:
    """Spell a kernel or an operator as text, so that it can be a generator's parameter."""
    # Python's JSON, because it keeps infinities.
    return json.dumps([type(value).__module__, type(value).__name__, msgspec.to_builtins(value)])


def decode(text: str) -> Any:
    """Make the kernel or the operator that `encode` spelt."""
    module, name, fields = json.loads(text)
    return msgspec.convert(fields, getattr(importlib.import_module(module), name))


class Kernel(msgspec.Struct, frozen=True):
    """A Halide algorithm with its schedule, for arrays as they are stored. Its fields are compiled in."""

    streams: ClassVar[bool] = False
    """Whether it is defined by `stream`, which takes several short rows as one vector by itself."""

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        """Define and schedule `output.func`."""
        raise hexrig.UsageError(f"The kernel {type(self).__name__} has no `build`, in {type(self).__module__}.")

    def part(self, buffers: Sequence[tuple[str, Sequence[int]]]) -> hexrig.Part:
        """Make the generator for these buffers: the type and NumPy shape of each input, and then of the output."""
        return hexrig.Part(LayerKernel, {"kernel": encode(self), "buffers": json.dumps(buffers)})


@hl.generator(name="layer_kernel")
class LayerKernel:
    """Builds the `Kernel` that its first parameter spells."""

    kernel = hl.GeneratorParam("")
    buffers = hl.GeneratorParam("[]")

    def configure(self: Any) -> None:
        *inputs, (dtype, shape) = json.loads(self.buffers)
        for index, (input_dtype, input_shape) in enumerate(inputs):
            self.add_input(f"input{index}", hl.InputBuffer(TYPES[input_dtype], len(input_shape)))
        self.add_output("output", hl.OutputBuffer(TYPES[dtype], len(shape)))

    def generate(self: Any) -> None:
        buffers = json.loads(self.buffers)
        funcs = [*(getattr(self, f"input{index}") for index in range(len(buffers) - 1)), self.output]
        *inputs, output = (
            Operand(func, tuple(shape[::-1]), dtype == "float32")
            for func, (dtype, shape) in zip(funcs, buffers, strict=True)
        )
        machine = Machine.of(self.target())
        if machine.offload and inputs[0].is_float:
            # HVX has no floats, and the CPU's vectors are far faster than the DSP's scalars.
            machine = Machine(hvx=False, offload=False, arm=True, vector_bytes=16)
        decode(self.kernel).build(inputs, output, machine)
        for operand in inputs:
            require_dense(operand.func, operand.extents)
        require_dense(output.func.output_buffer(), output.extents)


def lanes_for(operand: Operand, extent: int, machine: Machine, *, only_copies: bool) -> int:
    """The widest vector that this many values fill. HVX has no floats, and Halide can only copy part vectors."""
    size = operand.func.type().bytes()
    if machine.hvx and (operand.is_float or extent < (16 if only_copies else machine.vector_bytes)):
        return 1
    return (
        max(1, machine.lanes_within(extent * size) // size)
        if only_copies or operand.is_float
        else machine.lanes_within(extent)
    )


def clamp_float(value: hl.Expr, low: float, high: float) -> hl.Expr:
    """Apply a layer's clamp, leaving out a side that has no limit."""
    value = hl.max(value, hl.f32(low)) if low > -math.inf else value
    return hl.min(value, hl.f32(high)) if high < math.inf else value


def trips_to_a_task(trips: int, operations: int) -> int:
    """Choose how many trips of a loop each task takes, so that four threads or six stay equally busy."""
    return task_size(trips, trips, threads=threads_for(max(operations, PARALLEL_BYTES)))


def sweep(
    output: Operand,
    variables: Sequence[hl.Var],
    machine: Machine,
    along: int | None = 0,
    work: int = 1,
    *,
    only_copies: bool = False,
) -> None:
    """Schedule a pure Func: vectors along one dimension, and its outermost loop shared among threads."""
    func, loops, trips = output.func, list(variables), list(output.extents)
    if along is not None and (lanes := lanes_for(output, trips[along], machine, only_copies=only_copies)) > 1:
        lane = hl.Var("lane")
        func.split(loops[along], loops[along], lane, lanes, hl.TailStrategy.ShiftInwards)
        func.reorder(lane, *loops).vectorize(lane)
        trips[along] = ceil_div(trips[along], lanes)
    outer = max((index for index, count in enumerate(trips) if count >= HVX_THREADS), default=None)
    if outer is not None and (operations := math.prod(output.extents) * work) >= PARALLEL_WORK:
        task = hl.Var("task")
        func.split(
            loops[outer], task, loops[outer], trips_to_a_task(trips[outer], operations), hl.TailStrategy.GuardWithIf
        )
        func.parallel(task)
    machine.place(func)
