"""Connects the buffers of a network whose inputs or outputs are integers to the tensors that its layers use."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from hexrig_kernels.networks.codegen.kernels.recoding import Recode
from hexrig_kernels.networks.codegen.plan import Block, Buffer
from hexrig_kernels.networks.graph.encoding import Encoding

if TYPE_CHECKING:
    from hexrig_kernels.networks.codegen.lowering import Lowering


def read_input(lowering: "Lowering", tensor: str, index: int, encoding: Encoding | None) -> Buffer:
    """Return an input as the layers store it. With no `encoding`, the caller passes it so."""
    size, stored = lowering.graph.tensors[tensor].size, _stored(lowering, tensor)
    given = encoding or stored
    block = Block("input", size * np.dtype(given.dtype).itemsize, index=index)
    return _recoded(lowering, f"{tensor}.decode", _cells(block, given), given, stored)


def integer_output(lowering: "Lowering", tensor: str, encoding: Encoding) -> Buffer | None:
    """Return an output's cells in the arena, or None if it has another scale, and so has to go by way of floats."""
    stored = _stored(lowering, tensor)
    if stored.is_float or lowering.graph.quantization(tensor) != replace(stored, scale=encoding.scale).quantization:
        return None
    source = lowering.read(tensor, lowering.plain(tensor)).reshape(lowering.graph.tensors[tensor].size)
    must_copy = source.block.space != "arena"
    return _recoded(lowering, f"{tensor}.encode", source, stored, encoding, must_copy)


def rounded_output(lowering: "Lowering", tensor: str, floats: Buffer, encoding: Encoding) -> Buffer:
    """Return the cells for an output's floats."""
    return _recoded(lowering, f"{tensor}.encode", floats, Encoding(), encoding)


def _stored(lowering: "Lowering", tensor: str) -> Encoding:
    return Encoding() if lowering.graph.is_float(tensor) else Encoding.of(lowering.graph.quantization(tensor))


def _cells(block: Block, encoding: Encoding) -> Buffer:
    count = block.size // np.dtype(encoding.dtype).itemsize
    is_split = encoding.dtype == "int64"
    return Buffer(block, (count, 2) if is_split else (count,), np.dtype("int32" if is_split else encoding.dtype))


def _recoded(
    lowering: "Lowering", name: str, source: Buffer, have: Encoding, wanted: Encoding, must_copy: bool = False
) -> Buffer:
    if have == wanted and not must_copy:
        return source
    result = _cells(lowering.plan.allocate(source.shape[:1], wanted.dtype).block, wanted)
    lowering.call(name, Recode(have, wanted), source, result)
    return result
