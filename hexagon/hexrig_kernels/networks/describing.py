"""A graph as a table."""

from collections.abc import Sequence

from hexrig_kernels.networks import graph as ops
from hexrig_kernels.networks.graph import Graph, Layer, Shape
from hexrig_kernels.window import Window


def describe(graph: Graph) -> str:
    """One line for each layer that is left after fusion. %N is the result of line N."""
    numbers = {
        name: f"%{number}" for number, name in enumerate([*graph.inputs.values(), *(x.output for x in graph.layers)])
    }
    rows = [(numbers[tensor], "Input", "", _spell(graph.shape(tensor)), name) for name, tensor in graph.inputs.items()]
    for layer in graph.layers:
        sources = " ".join(numbers[name] for name in layer.inputs)
        rows.append((numbers[layer.output], _operation(layer), sources, _spell(graph.shape(layer.output)), layer.name))
    rows += [
        ("", "Output", numbers[tensor], _spell(graph.shape(tensor)), name) for name, tensor in graph.outputs.items()
    ]
    total = sum(map(graph.multiply_adds, graph.layers))
    return "\n".join([*_aligned(rows), f"{'int8' if graph.quantized else 'float32'}, {total:,} multiply-adds a call"])


def _spell(shape: Shape) -> str:
    return "x".join(map(str, shape)) or "scalar"


def _window(window: Window) -> str:
    x, y = window.x, window.y
    return f"{y.filter}x{x.filter}" + (f"/{y.stride}x{x.stride}" if max(x.stride, y.stride) > 1 else "")


def _operation(layer: Layer) -> str:
    match layer.op:
        case ops.Conv(window, groups):
            text = (
                f"Conv {_window(window)}" + f" in {groups} groups" * (groups > 1) + " + Add" * (len(layer.inputs) > 1)
            )
        case ops.Pool(kind, window):
            text = f"{kind.title()}Pool {_window(window)}"
        case ops.Map(kind, gated=gated):
            text = "x * " * gated + kind.title().replace("_", "")
        case ops.Binary(kind):
            text = kind.title()
        case _:
            text = type(layer.op).__name__
    if not layer.is_clamped:
        return text
    clamp = "Relu" if (layer.low, layer.high) == (0, float("inf")) else f"Clip {layer.low:.3g} to {layer.high:.3g}"
    return clamp if text == "Clip" else f"{text} + {clamp}"


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
