"""What an operator provides. The passes, the references and the lowering know operators by this class alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from hexrig import Array, UsageError
from hexrig_kernels.networks.graph.graph import Graph, Layer, Shape
from hexrig_kernels.networks.graph.quantization import Quantization

if TYPE_CHECKING:
    from hexrig_kernels.convolution.problem import DotProduct
    from hexrig_kernels.networks.codegen.lowering import Lowering


@dataclass(frozen=True)
class Operator:
    """A kind of layer. Its fields are its attributes; arrays belong to the `Layer`.

    An operator must define both references and both lowerings. Everything else has a default that is safe.
    """

    takes_clamp: ClassVar[bool] = False
    """Its kernels and its integer reference apply the layer's `low` and `high`, so a Relu or Clip can fold into it."""
    only_moves: ClassVar[bool] = False
    """Each result is one of the inputs' values, or padding. The inputs then share the output's quantisation."""
    is_view: ClassVar[bool] = False
    """It shows all of its input's values in another shape or order, and costs nothing by itself."""
    saturates: ClassVar[bool] = False
    """Its result may rightly stay flat while its first input, which has the same shape, varies."""
    gives_probabilities: ClassVar[bool] = False
    """It turns scores into probabilities. The scores are never clipped, and may come as floats."""
    picks_extremes: ClassVar[bool] = False
    """It says where its input's extreme values lie. That input is kept as precise as an output."""
    channel_axis: ClassVar[int | None] = None
    """For a layer of weights with a row for each output channel: the axis of the channels, in and out."""

    # References. Every array has one more axis, in front, for separate calls. They must not use the kernels.

    def float_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        """Compute the layer in NumPy, in the operands' precision. The caller applies the layer's clamp."""
        raise self.lacks("float reference", "float_reference")

    def integer_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        """Compute the quantised layer in NumPy, clamp included. Every target must give these very bits."""
        raise self.lacks("integer reference", "integer_reference")

    def extra_rounding(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array | None:
        """Return the size of the values by which the float kernel rounds, if they exceed what the reference sums."""
        return None

    # Lowerings.

    def lower_float(self, lowering: "Lowering", layer: Layer) -> None:
        """Add the calls of kernels that compute the layer in float32."""
        raise self.lacks("float32 lowering", "lower_float")

    def lower_integer(self, lowering: "Lowering", layer: Layer) -> None:
        """Add the calls of kernels that compute the quantised layer."""
        raise self.lacks("int8 lowering", "lower_integer")

    # Quantisation.

    def quantize(
        self, graph: Graph, layer: Layer, output: Quantization, means: Array | None
    ) -> tuple[Layer, Quantization]:
        """Return the layer with integer constants, and its output's quantisation: `output`, or a coarser one.

        `graph` is quantised up to this layer. `means` has the mean of each input channel, where that is known.
        """
        return layer, output

    def takes_wide(self, graph: Graph, layer: Layer) -> bool:
        """Whether any of its inputs may have 16 bits. If not, they are narrowed for it."""
        return False

    def gives_wide(self, graph: Graph, layer: Layer) -> bool:
        """Whether its result may have 16 bits, whatever its inputs have."""
        return False

    def precise(self, layer: Layer) -> "Operator | None":
        """Return the operator that takes this one's place where a tensor has 16 bits or gains, if there is one."""
        return None

    def wide_steps(self, graph: Graph, layer: Layer) -> list[tuple["Operator", Shape, Array]]:
        """Return the moves, each with its result's shape and its weights, that do its work on one wide input."""
        return []

    def keeps_gains(self, graph: Graph, layer: Layer, gains: Array) -> bool:
        """Whether an input may have these gains, which then pass to the result with no change to the arithmetic."""
        return False

    def sets_range(self) -> bool:
        """Whether its inputs are best quantised in the range of its result, which is unlike theirs."""
        return False

    def can_give_floats(self, graph: Graph, layer: Layer) -> bool:
        """Whether the quantised layer can give float32 results, as it will if they are the network's last."""
        return False

    # Fusion.

    def fuse(self, graph: Graph, source: Layer, layer: Layer) -> Layer | None:
        """Return one layer that does the work of both, if there is one. Nothing but `layer` reads `source`."""
        return None

    def scaled(self, factor: float) -> "Operator | None":
        """Return the operator whose results are this one's times a positive number, if that costs nothing."""
        return None

    def takes_residual(self, layer: Layer) -> bool:
        """Whether the layer can take one more input, which it adds to its result before the clamp."""
        return False

    # The blocked layout.

    def takes_blocked(self, graph: Graph, layer: Layer) -> bool:
        """Whether the quantised lowering works on tensors in the blocked layout."""
        return False

    def changes_layout(self, layer: Layer) -> bool:
        """Whether its first input may have another layout than its result."""
        return False

    def gains_by_blocking(self, graph: Graph, layer: Layer) -> bool:
        """Whether the blocked layout may make it so much faster that the choice is worth weighing."""
        return False

    def layout_cost(self, graph: Graph, layer: Layer, dot: "DotProduct") -> float:
        """Estimate the layer's packets, as far as they depend on `graph.blocked`."""
        return 0

    # For people.

    def multiply_adds(self, graph: Graph, layer: Layer) -> int:
        """Count the layer's multiply-adds, from which the network's limit is worked out."""
        return 0

    def describe(self, layer: Layer) -> str:
        """Name the operator as the printed graph shows it."""
        return type(self).__name__

    def lacks(self, part: str, method: str) -> UsageError:
        """Make the error for a part that the operator's file leaves out."""
        kind = type(self)
        return UsageError(f"The operator {kind.__name__} has no {part}. Define `{method}` in {kind.__module__}.")


@dataclass(frozen=True)
class Move(Operator):
    """An operator that only moves values, so that one reference and one lowering serve every precision."""

    only_moves = True

    def move(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        """Compute the layer in NumPy, on floats or integers."""
        raise self.lacks("reference", "move")

    def lower(self, lowering: "Lowering", layer: Layer) -> None:
        """Add the calls of kernels that compute the layer, or only note where its result already lies."""
        raise self.lacks("lowering", "lower")

    def takes_wide(self, graph: Graph, layer: Layer) -> bool:
        return True

    def keeps_gains(self, graph: Graph, layer: Layer, gains: Array) -> bool:
        return True

    def float_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        return self.move(graph, layer, operands)

    def integer_reference(self, graph: Graph, layer: Layer, operands: Sequence[Array]) -> Array:
        return self.move(graph, layer, operands)

    def lower_float(self, lowering: "Lowering", layer: Layer) -> None:
        self.lower(lowering, layer)

    def lower_integer(self, lowering: "Lowering", layer: Layer) -> None:
        self.lower(lowering, layer)
