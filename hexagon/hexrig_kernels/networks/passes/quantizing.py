"""Turns a float graph into one of integers. Each operator's `quantize` deals with its own constants and limits.

Any tensor may be asked to have 16 bits, or a scale for each channel. An operator that cannot take such a tensor gets a
copy in plain bytes.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph.builder import Builder
from hexrig_kernels.networks.graph.graph import Graph, Layer, Shape
from hexrig_kernels.networks.graph.operator import Operator
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.networks.ops.clip import Clip
from hexrig_kernels.networks.ops.shared.weighted import Weighted, input_gains
from hexrig_kernels.networks.ops.shared.wide import Byte, Sum
from hexrig_kernels.networks.passes.calibration import Statistics
from hexrig_kernels.networks.passes.ranges import PLAIN, Form, Ranges, wide_covering

Forms = Mapping[str, Form]

# What a layer that gives floats is offered, since it has no scale to meet.
_FINEST = Quantization(2.0**-64, 0)


def quantize(graph: Graph, statistics: Callable[[str], Statistics], forms: Forms | None = None) -> Graph:
    """Turn a float graph into one of integers. Tensors that have no form of their own, nor inherit one, are bytes.

    `statistics` says what a tensor held in calibration. It is only asked about what the model leaves open.
    """
    quantizer = _Quantizer(Ranges(graph, statistics), forms or {})
    for layer in graph.layers:
        quantizer.add(layer)
    return quantizer.result


class _Quantizer:
    def __init__(self, ranges: Ranges, forms: Forms) -> None:
        self._graph, self._ranges, self._forms = ranges.graph, ranges, forms
        self._wanted, self._builder = _wanted_quantizations(ranges, forms), Builder(dict(ranges.graph.tensors))
        self._copies: dict[tuple[str, Quantization], str] = {}
        self.result = replace(ranges.graph, tensors=self._builder.tensors, layers=self._builder.layers, quantized=True)
        for tensor in ranges.graph.inputs.values():
            self._assign(tensor, self._wanted.get(tensor) or ranges.statistics(tensor).whole_range())

    def add(self, layer: Layer) -> None:
        """Add the layers that do this one's work in integers."""
        if any(map(self.result.is_float, layer.inputs)):
            self._builder.layers.append(layer)
        elif steps := self._wide_steps(layer):
            self._add_steps(layer, steps)
        elif layer.op.only_moves:
            self._add_move(layer)
        elif isinstance(layer.op, Weighted):
            self._add_weighted(layer)
        else:
            self._add_other(layer)

    def _wide_steps(self, layer: Layer) -> list[tuple[Operator, Shape, Array]]:
        source = self.result.quantization(layer.inputs[0]) if layer.inputs else None
        fits = (
            source
            and source.is_wide
            and (source.gains is None or layer.op.keeps_gains(self._graph, layer, source.gains))
        )
        return layer.op.wide_steps(self._graph, layer) if fits else []

    def _add_steps(self, layer: Layer, steps: list[tuple[Operator, Shape, Array]]) -> None:
        tensor, own = layer.inputs[0], self.result.quantization(layer.inputs[0])
        for op, shape, weights in steps:
            name = self._builder.tensor(f"{layer.name}.axis", shape)
            tensor = self._append(Layer(name, op, (tensor,), name, weights), own)
        output = self._wanted.get(layer.output, own) if layer.op.only_moves else self._output(layer)
        self._append(Layer(layer.name, Sum(), (tensor,), layer.output), output)

    def _add_move(self, layer: Layer) -> None:
        if self._forms.get(layer.output, PLAIN).by_channel:
            sources = [self._widened(tensor) for tensor in layer.inputs]
        elif output := self._wanted.get(layer.output):
            output = output if layer.op.takes_wide(self._graph, layer) else _as_bytes(output)
            sources = [self._converted(tensor, output) for tensor in layer.inputs]
        else:
            sources = [self._acceptable(layer, tensor, gains=True) for tensor in layer.inputs]
        layer = replace(layer, inputs=tuple(sources))
        self._append(layer, self._moved(layer))

    def _moved(self, layer: Layer) -> Quantization:
        """Each value takes its scale along. Padding is zero at any scale."""
        first, *others = sources = list(map(self.result.quantization, layer.inputs))
        if first.gains is None and all(other == first for other in others):
            return first
        spread = [
            np.broadcast_to(x.scales, (1, *self.result.shape(t))) for x, t in zip(sources, layer.inputs, strict=True)
        ]
        scales = layer.op.float_reference(self._graph, layer, spread)[0]
        for axis in range(scales.ndim):
            scales = np.where(scales > 0, scales, scales.max(axis, keepdims=True))
        return Quantization.of_scales(scales, first.zero, first.bits)

    def _add_other(self, layer: Layer) -> None:
        sources = list(map(self.result.quantization, layer.inputs))
        if precise := layer.op.precise(layer):
            output = self._output(layer)
            is_plain = all(each.is_plain for each in (*sources, output))
            self._append(layer if is_plain else replace(layer, op=precise), output)
            return
        if (gains := sources[0].gains if len(sources) == 1 else None) is not None and self._passes_on(layer, gains):
            self._append(layer, self._ranges.with_gains(layer.output, gains))
            return
        layer = replace(layer, inputs=tuple(self._acceptable(layer, tensor, gains=False) for tensor in layer.inputs))
        output = _FINEST if self._gives_floats(layer) else self._output(layer)
        if output.is_plain or (output.gains is None and layer.op.gives_wide(self._graph, layer)):
            self._append(layer, output)
            return
        own = self._like(layer.output, wide=output.is_wide and layer.op.gives_wide(self._graph, layer))
        if self._graph.tensors[layer.output].quantization is None:
            self._append(layer, own)
            return
        narrow = self._append(replace(layer, output=self._declare(layer.output, "narrow")), own)
        self._append(Layer(f"{layer.name}.widen", Sum(), (narrow,), layer.output), output)

    def _passes_on(self, layer: Layer, gains: Array) -> bool:
        """Whether the result can have the gains of the layer's one input."""
        if layer.output in self._wanted or self.result.quantization(layer.inputs[0]).is_wide:
            return False
        by_channel = gains.shape == self._ranges.statistics(layer.output).channel_lows.shape
        return by_channel and layer.op.keeps_gains(self._graph, layer, gains)

    def _add_weighted(self, layer: Layer) -> None:
        """The kernels take bytes, so a wide input goes through them twice. They may give 16 bits."""
        source, *residuals = layer.inputs
        if (gains := self.result.quantization(source).gains) is not None and input_gains(layer, gains) is None:
            source = self._converted(source, self._like(source, wide=True))
        layer = replace(layer, inputs=(source, *residuals))
        taken, added = self.result.quantization(source), list(map(self.result.quantization, residuals))
        output = _FINEST if self._gives_floats(layer) and not taken.is_wide else self._output(layer)
        low, high = output.clamp(layer.low, layer.high)
        can_clamp = not output.is_wide or (low % 256, high % 256) == (0, 255)
        if can_clamp and not taken.is_wide and (not added or all(each.is_plain for each in (*added, output))):
            self._append_weighted(layer, output)
            return

        # No term may saturate while the others could still bring the sum back into range.
        reach = sum(_reach(each).max() for each in added) + _reach(output)
        term, terms = replace(layer, low=-math.inf, high=math.inf), []
        if taken.is_wide:
            upper, lower = (self._byte(source, upper=upper) for upper in (True, False))
            rest = replace(term, name=f"{layer.name}.lower", inputs=(lower,), bias=np.zeros_like(layer.bias))
            rest_reach = self._most(rest)
            rest = replace(rest, output=self._declare(layer.output, "lower"))
            terms.append(self._append_weighted(rest, wide_covering(rest_reach)))
            source, reach = upper, reach + rest_reach
        term = replace(term, name=f"{layer.name}.sums", inputs=(source,), output=self._declare(layer.output, "sums"))
        terms += [self._append_weighted(term, wide_covering(reach), like=layer.output), *residuals]
        total = Layer(layer.name, Sum((1,) * len(terms)), tuple(terms), layer.output, low=layer.low, high=layer.high)
        self._append(total, output)

    def _most(self, layer: Layer) -> Array:
        """The most that each channel's products could add up to."""
        source = self.result.quantization(layer.inputs[0])
        weights = layer.weights if source.gains is None else layer.weights * input_gains(layer, source.gains)
        most = np.abs(weights).reshape(len(weights), -1).sum(1) * 255 * source.scale
        shape = np.ones(len(self.result.shape(layer.output)), int)
        shape[layer.op.channel_axis] = -1
        return np.asarray(most.reshape(shape))

    def _append_weighted(self, layer: Layer, output: Quantization, like: str = "") -> str:
        """Gains on either side become part of the weights. `like` is the tensor whose statistics apply."""
        # The means would make a QDQ model's results depend on the calibration inputs.
        tensor = like or layer.output
        known = tensor in self._graph.tensors and not self._graph.prescribes_quantization
        means = self._ranges.statistics(tensor).input_means if known else None
        if (gains := self.result.quantization(layer.inputs[0]).gains) is not None:
            layer = replace(layer, weights=(layer.weights * input_gains(layer, gains)).astype(np.float32))
            means = None if means is None else means / gains.ravel()
        if output.gains is not None:
            own = output.gains.ravel().astype(np.float32)
            weights = layer.weights / own.reshape(-1, *[1] * (layer.weights.ndim - 1))
            scales = None if layer.weight_scales is None else layer.weight_scales / own
            layer = replace(layer, weights=weights, bias=layer.bias / own, weight_scales=scales)
        return self._append(layer, output, means)

    def _append(self, layer: Layer, output: Quantization, means: Array | None = None) -> str:
        layer, given = layer.op.quantize(self.result, layer, output, means)
        if output is not _FINEST:
            self._assign(layer.output, given)
        self._builder.layers.append(layer)
        return layer.output

    def _assign(self, tensor: str, quantization: Quantization) -> None:
        self._builder.tensors[tensor] = replace(self._builder.tensors[tensor], quantization=quantization)

    def _declare(self, tensor: str, role: str) -> str:
        return self._builder.tensor(f"{tensor}.{role}", self._builder.shape(tensor))

    def _output(self, layer: Layer) -> Quantization:
        tensor = layer.output
        if self._graph.tensors[tensor].quantization is None:
            self._builder.tensors[tensor] = replace(self._builder.tensors[tensor], useful=self._ranges.useful(tensor))
        return self._wanted.get(tensor) or self._ranges.of(tensor, PLAIN)

    def _gives_floats(self, layer: Layer) -> bool:
        return layer.output not in self._forms and gives_floats(self._graph, layer)

    def _acceptable(self, layer: Layer, tensor: str, *, gains: bool) -> str:
        """The tensor, or a copy of it that the layer can take."""
        have, takes_wide = self.result.quantization(tensor), layer.op.takes_wide(self._graph, layer)
        takes_gains = have.gains is None or (gains and layer.op.keeps_gains(self._graph, layer, have.gains))
        if takes_gains and (takes_wide or not have.is_wide):
            return tensor
        return self._converted(tensor, self._like(tensor, wide=takes_wide))

    def _like(self, tensor: str, *, wide: bool) -> Quantization:
        """A quantisation for the tensor with one scale."""
        if prescribed := self._graph.tensors[tensor].quantization:
            return wide_covering(_reach(prescribed)) if wide else _as_bytes(prescribed)
        return self._ranges.of(tensor, Form(wide))

    def _widened(self, tensor: str) -> str:
        have = self.result.quantization(tensor)
        fits = have.is_wide and have.zero == 2**15
        return tensor if fits else self._converted(tensor, wide_covering(_reach(have)))

    def _converted(self, tensor: str, wanted: Quantization) -> str:
        have = self.result.quantization(tensor)
        if have != wanted and (tensor, wanted) not in self._copies:
            name, op = self._declare(tensor, "rescale"), Clip() if have.is_plain and wanted.is_plain else Sum()
            self._copies[tensor, wanted] = self._append(Layer(name, op, (tensor,), name), wanted)
        return self._copies.get((tensor, wanted), tensor)

    def _byte(self, tensor: str, *, upper: bool) -> str:
        op = Byte(upper)
        for reader in self.result.readers(tensor):
            if reader.op == op:
                return reader.output
        name = self._declare(tensor, "upper" if upper else "lower")
        return self._append(Layer(name, op, (tensor,), name), op.of(self.result.quantization(tensor)))


def _reach(quantization: Quantization) -> Array:
    """How far from zero each channel's values can lie."""
    return np.asarray(quantization.scales * max(quantization.zero, quantization.top - quantization.zero), np.float64)


def _as_bytes(quantization: Quantization) -> Quantization:
    return quantization if quantization.is_plain else Quantization.covering(*quantization.limits)


def gives_floats(graph: Graph, layer: Layer) -> bool:
    """A final Dense layer and a final Softmax give floats: in bytes, the best two scores would often tie."""
    return layer.op.can_give_floats(graph, layer) and _is_final(graph, layer.output)


def _is_final(graph: Graph, tensor: str) -> bool:
    """Whether nothing but views and Softmax lie between the tensor and the outputs, and nothing is prescribed."""
    return graph.tensors[tensor].quantization is None and all(
        (reader.op.is_view or reader.op.gives_probabilities) and _is_final(graph, reader.output)
        for reader in graph.readers(tensor)
    )


def _wanted_quantizations(ranges: Ranges, forms: Forms) -> dict[str, Quantization]:
    """Those that the model prescribes or a form asks for, and those that spare a later layer from rescaling."""
    graph = ranges.graph
    wanted = {name: tensor.quantization for name, tensor in graph.tensors.items() if tensor.quantization}
    for name, form in forms.items():
        if name not in wanted:
            wanted[name] = ranges.of(name, form)
        elif form.wide and not wanted[name].is_wide:
            wanted[name] = Quantization.covering(*wanted[name].limits, bits=16)
    for layer in reversed(graph.layers):
        if layer.op.sets_range() and layer.output not in wanted:
            wanted[layer.output] = ranges.of(layer.output, PLAIN)
        shares = (layer.op.sets_range() or layer.op.only_moves) and not forms.get(layer.output, PLAIN).by_channel
        if layer.output in wanted and shares:
            for tensor in filter(graph.only_reader, layer.inputs):
                # Only a model can ask an app for 16 bits.
                if wanted[layer.output].is_plain or graph.prescribes_quantization or graph.maker(tensor):
                    wanted.setdefault(tensor, wanted[layer.output])
    return wanted
