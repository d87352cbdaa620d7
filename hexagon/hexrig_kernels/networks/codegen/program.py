"""A graph as what hexrig builds: one pipeline, its parts, its driver and its one buffer of weights."""

import hashlib
import json
import math
import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

import hexrig
from hexrig import Array, Part, Target
from hexrig_kernels.hvx.floats import byte_numbers, can_scale
from hexrig_kernels.machine import ALIGNMENT, HVX_BYTES
from hexrig_kernels.networks.codegen import boundary
from hexrig_kernels.networks.codegen.entry import Network
from hexrig_kernels.networks.codegen.kernels import moves
from hexrig_kernels.networks.codegen.layer_info import describe_layers
from hexrig_kernels.networks.codegen.lowering import Lowering
from hexrig_kernels.networks.codegen.plan import Buffer
from hexrig_kernels.networks.graph.encoding import Encoding
from hexrig_kernels.networks.graph.graph import Graph, Shape
from hexrig_kernels.window import require_addressable

_FOLDER = Path(__file__).parent
_KINDS = {"f": "float", "i": "int", "u": "uint"}


@dataclass(frozen=True)
class Program:
    """Everything that is compiled or sent to the device for one network."""

    entry: Part
    parts: Mapping[str, Part]
    layers: Mapping[str, Sequence[str]]  # for each part, the layer of each of its calls
    driver: Path
    weights: Array
    arena_bytes: int
    layer_info: Mapping[str, hexrig.LayerInfo]


def lower(graph: Graph, target: Target, shapes: Mapping[str, Shape], encodings: Mapping[str, Encoding]) -> Program:
    """Lower a graph. `shapes` and `encodings` have what each buffer shows. A shape has its tensor's size."""
    if "user_context" in target.features:
        raise hexrig.UsageError("A network's layers take no user context. Leave user_context out of the target.")
    lowering = Lowering(graph, target, encodings=encodings)
    lowering.run()
    for index, (name, tensor) in enumerate(graph.outputs.items()):
        block = _output_cells(lowering, tensor, encodings[name]).block
        block.space, block.index = "output", index
    plan = lowering.plan
    plan.drop_unread()
    weights, arena_bytes = plan.pack_weights(), plan.place_in_arena()
    require_addressable(arena=arena_bytes, weights=weights.size)
    parts, functions = plan.name_parts()
    layers = defaultdict(list)
    calls = []
    for call, function in zip(plan.calls, functions, strict=True):
        layers[function].append(call.layer)
        calls.append({"function": function, "arguments": list(map(_describe, call.arguments))})
    table = {"calls": calls, "arena_bytes": max(arena_bytes, ALIGNMENT), "offload": target.kind == "offload"}
    table["lives"] = plan.last_uses()
    counts = {"inputs": len(graph.inputs), "outputs": len(graph.outputs)}
    function = f"hexrig_network_{hashlib.sha256(json.dumps(table).encode()).hexdigest()[:12]}"
    previous = dict(zip(parts, [functions[0], *parts], strict=False))
    driver = _write_driver(function=function, parts=parts, previous=previous, alignment=ALIGNMENT, **counts, **table)
    signature = {
        "function": function,
        "types": {name: encodings[name].dtype for name in shapes},
        "inputs": {name: shapes[name] for name in graph.inputs},
        "outputs": {name: shapes[name] for name in graph.outputs},
        "weight_bytes": weights.size,
    }
    entry = Part(Network, {"signature": json.dumps(signature)})
    return Program(entry, parts, layers, driver, weights, arena_bytes, describe_layers(lowering))


def _output_cells(lowering: Lowering, tensor: str, encoding: Encoding) -> Buffer:
    if not encoding.is_float and (cells := boundary.integer_output(lowering, tensor, encoding)):
        return cells
    return boundary.rounded_output(lowering, tensor, _output_floats(lowering, tensor), encoding)


def _output_floats(lowering: Lowering, tensor: str) -> Buffer:
    size = lowering.graph.tensors[tensor].size
    source = lowering.read(tensor, lowering.plain(tensor)).reshape(size)
    if source.dtype != np.float32 or source.block.space != "arena":
        result = lowering.plan.allocate([size], np.float32)
        if source.dtype == np.float32:
            lowering.call(f"{tensor}.copy", moves.Permute((0,)), source, result)
        elif _has_plain_bytes(lowering, tensor):
            numbers = byte_numbers(lowering.graph.quantization(tensor).zero, lowering.graph.quantization(tensor).scale)
            lowering.call(
                f"{tensor}.dequantize", moves.DequantizeBytes(), source, numbers, result.view(np.uint32, size)
            )
        else:
            quantization, shape = lowering.graph.quantization(tensor), lowering.graph.shape(tensor)
            scales, floats = np.array(quantization.scales, ndmin=len(shape)), result.reshape(*shape)
            if lowering.uses_hvx(source.dtype) and can_scale(scales):
                scales, floats = scales.view(np.uint32), result.view(np.uint32, *shape)
            operands, zero = (
                [source.reshape(*shape), lowering.plan.constant(scales)],
                np.array([quantization.zero], np.uint32),
            )
            lowering.call_broadcast(f"{tensor}.dequantize", moves.Dequantize(), operands, [zero], floats)
        source = result
    return source


def _has_plain_bytes(lowering: Lowering, tensor: str) -> bool:
    """Whether `DequantizeBytes` can take the tensor."""
    quantization, size = lowering.graph.quantization(tensor), lowering.graph.tensors[tensor].size
    return bool(lowering.target.hvx) and size >= HVX_BYTES and quantization.is_plain and can_scale(quantization.scales)


def _describe(argument: Buffer | np.generic) -> dict[str, Any]:
    if not isinstance(argument, Buffer):
        return {"space": "SCALAR", "offset": int.from_bytes(argument.tobytes(), "little")}
    block, extents = argument.block, argument.shape[::-1]
    return {
        "space": f"{block.space.upper()} + {block.index}",
        "offset": block.offset,
        "size": block.size,
        "kind": _KINDS[argument.dtype.kind],
        "bits": 8 * argument.dtype.itemsize,
        "dimensions": [(extent, math.prod(extents[:index])) for index, extent in enumerate(extents)],
    }


def _write_driver(**values: Any) -> Path:
    header = jinja2.Template((_FOLDER / "plan.h.j2").read_text()).render(values)

    def write(folder: Path) -> None:
        (folder / "plan.h").write_text(header)
        shutil.copy(_FOLDER / "driver.c", folder)

    return hexrig.cached("network", [header, (_FOLDER / "driver.c").read_text()], write) / "driver.c"
