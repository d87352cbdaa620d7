"""A graph as a table."""

from collections.abc import Mapping, Sequence

from hexrig_kernels.networks.graph.graph import Graph, Layer, Shape


def describe(graph: Graph, errors: Mapping[str, float] | None = None) -> str:
    """Return one line for each layer. %N is the result of line N. `errors` goes by tensor."""
    numbers = {
        name: f"%{number}" for number, name in enumerate([*graph.inputs.values(), *(x.output for x in graph.layers)])
    }

    def result(tensor: str) -> list[str]:
        error = f"{errors[tensor]:.3f}" if errors and tensor in errors else ""
        return [_spell(graph.shape(tensor)), *([_storage(graph, tensor), error] if errors else [])]

    rows: list[Sequence[str]] = [("", "", "", "", "bits", "error", "")] if errors else []
    rows += [(numbers[tensor], "Input", "", *result(tensor), name) for name, tensor in graph.inputs.items()]
    for layer in graph.layers:
        sources = " ".join(numbers[name] for name in layer.inputs)
        rows.append((numbers[layer.output], operation(layer), sources, *result(layer.output), layer.name))
    rows += [("", "Output", numbers[tensor], *result(tensor), name) for name, tensor in graph.outputs.items()]
    precision = "int8" if graph.quantized else "float32"
    return "\n".join([*_aligned(rows), f"{precision}, {graph.multiply_adds:,} multiply-adds a call"])


def _storage(graph: Graph, tensor: str) -> str:
    if graph.is_float(tensor):
        return "float"
    used = graph.quantization(tensor)
    return f"{used.bits}" + (" by channel" * (used.gains is not None))


def _spell(shape: Shape) -> str:
    return "x".join(map(str, shape)) or "scalar"


def operation(layer: Layer) -> str:
    """Name a layer's operator, with its clamp."""
    text = layer.op.describe(layer)
    if not layer.is_clamped:
        return text
    clamp = "Relu" if (layer.low, layer.high) == (0, float("inf")) else f"Clip {layer.low:.3g} to {layer.high:.3g}"
    return clamp if text == "Clip" else f"{text} + {clamp}"


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
