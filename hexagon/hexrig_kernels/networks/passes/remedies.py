"""Weighs what finer forms and 16-bit weights would gain against the packets that they would cost."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property

from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.ops.conv import Conv
from hexrig_kernels.networks.passes.form_costs import estimated_packets
from hexrig_kernels.networks.passes.forms import wide_form, with_form
from hexrig_kernels.networks.passes.quantizing import Forms
from hexrig_kernels.networks.passes.ranges import PLAIN, Form, Ranges
from hexrig_kernels.networks.passes.sensitivity import Trial
from hexrig_kernels.networks.passes.weight_splitting import split_weights, with_nearest_weights

# A tensor or a layer's weights that lose less than this are left as they are.
_NEGLIGIBLE = 0.015
# Any budget has room for so many packets, and for a form that would be worth this price.
_TRIFLING_PACKETS, _BARGAIN = 20_000, 1


class Remedies:
    """What a trial shows about the tensors of `plain` that are not `settled`.

    A price is what doubling the packets must take off the square of the loss.
    """

    def __init__(self, ranges: Ranges, trial: Trial, plain: Graph, settled: Collection[str]) -> None:
        self._graph, self._ranges, self._trial, self._plain, self._settled = ranges.graph, ranges, trial, plain, settled
        self._packets = estimated_packets(ranges.graph, {})

    def forms(self, forms: Forms, price: float, budget: float) -> Forms:
        """Add the form that gains most for its packets, until none is worth them or fits the `budget`, a share."""
        left = max(budget * self._packets, _TRIFLING_PACKETS)
        # An offer's cost holds until another form is given to one of the layers that it touches.
        costs: dict[tuple[str, Form], tuple[float, set[str]]] = {}
        while True:
            packets, offers = estimated_packets(self._graph, forms), []
            for tensor, form, gain in self._gains(forms):
                if (tensor, form) not in costs:
                    changed = self._with_form(forms, tensor, form)
                    touched = _touched(self._graph, (name for name, _ in changed.items() - forms.items()))
                    costs[tensor, form] = estimated_packets(self._graph, changed) - packets, touched
                cost = costs[tensor, form][0]
                worth = gain * self._packets / max(cost, 1)
                if worth >= (price if cost <= max(left, 0) else _BARGAIN):
                    offers.append((worth, tensor, form))
            if not offers:
                return forms
            _, tensor, form = max(offers)
            forms, (cost, touched) = self._with_form(forms, tensor, form), costs[tensor, form]
            left, costs = left - cost, {offer: each for offer, each in costs.items() if touched.isdisjoint(each[1])}

    def loss_left(self, forms: Forms) -> float:
        """Estimate what the tensors still lose with these forms."""
        return float(sum(options.get(forms.get(name), 0) ** 2 for name, options in self._losses.items()) ** 0.5)

    def wide_weights(self, forms: Forms, quantized: Graph, narrowed: Collection[str], price: float) -> list[str]:
        """The results of the layers whose weights are worth 16 bits. `quantized` has these forms."""
        graph, packets = self._graph, estimated_packets(self._graph, forms)
        layers = [layer for layer in graph.layers if isinstance(layer.op, Conv) and layer.output not in narrowed]
        rounded = {layer.output: with_nearest_weights(quantized, layer) for layer in layers}

        def cost(result: str) -> float:
            return estimated_packets(*split_weights(graph, forms, quantized, [result])) - packets

        culprits = self._trial.culprits(rounded, _NEGLIGIBLE)
        return [result for result, loss in culprits if loss**2 * self._packets >= price * cost(result)]

    def _gains(self, forms: Forms) -> Iterator[tuple[str, Form, float]]:
        """Yield what each further form would take off the square of the loss."""
        for tensor, options in self._losses.items():
            for form, loss in options.items():
                if form and (gain := options.get(forms.get(tensor), 0) ** 2 - loss**2) > _NEGLIGIBLE**2:
                    yield tensor, form, gain

    def _with_form(self, forms: Forms, tensor: str, form: Form) -> Forms:
        layer = self._graph.maker(tensor)
        source = self._source_to_widen(layer) if layer else None
        if source and not forms.get(source, PLAIN).wide:
            forms = with_form(self._graph, forms, source, wide_form(self._ranges, source))
        return with_form(self._graph, forms, tensor, form)

    def _source_to_widen(self, layer: Layer) -> str | None:
        """A pool gives 16 bits only if it gets them."""
        maker = self._graph.maker(layer.inputs[0]) if layer.op.wide_steps(self._graph, layer) else None
        return maker.output if maker and _is_flexible(maker) and maker.output not in self._settled else None

    @cached_property
    def _losses(self) -> Mapping[str, Mapping[Form | None, float]]:
        """For each tensor that bytes harm, what it loses in each form that it could have. None is its own."""
        graph, ranges, by_channel = self._graph, self._ranges, Form(by_channel=True)
        computed = [x for x in graph.layers if not x.op.only_moves and x.output not in self._settled]
        forms = {x.output: self._possible_forms(x) for x in computed if not self._plain.is_float(x.output)}
        as_bytes = {name: self._plain.quantization(name) for name in forms if forms[name]}
        return {
            tensor: {None: loss}
            | {
                form: self._trial.loss_by({tensor: ranges.of(tensor, form)}) if form == by_channel else 0
                for form in forms[tensor]
            }
            for tensor, loss in self._trial.culprits(as_bytes, _NEGLIGIBLE)
        }

    def _possible_forms(self, layer: Layer) -> list[Form]:
        graph, tensor, forms = self._graph, layer.output, []
        if _is_flexible(layer) and self._ranges.has_channels(tensor):
            forms.append(Form(by_channel=True))
        if _is_flexible(layer) or layer.op.gives_wide(graph, layer) or self._source_to_widen(layer):
            forms.append(wide_form(self._ranges, tensor))
        return [form for form in forms if _is_kept(graph, tensor, form)]


def _touched(graph: Graph, tensors: Iterable[str]) -> set[str]:
    """The results of the layers whose packets depend on the forms of these tensors."""
    found = set()
    for tensor in tensors:
        readers = graph.readers(tensor)
        found |= {tensor, *(layer.output for layer in readers)}
        found |= _touched(graph, (layer.output for layer in readers if layer.op.only_moves))
    return found


def _is_flexible(layer: Layer) -> bool:
    """Whether the layer takes and gives every form."""
    return layer.op.channel_axis is not None or layer.op.precise(layer) is not None


def _is_kept(graph: Graph, tensor: str, form: Form) -> bool:
    """Whether some reader makes use of this form. The others get a copy in plain bytes."""

    def uses(layer: Layer) -> bool:
        if layer.op.only_moves:
            return (form.wide or not layer.op.sets_range()) and _is_kept(graph, layer.output, form)
        return _is_flexible(layer) or (
            form.wide and (layer.op.takes_wide(graph, layer) or bool(layer.op.wide_steps(graph, layer)))
        )

    return tensor in graph.outputs.values() or any(map(uses, graph.readers(tensor)))
