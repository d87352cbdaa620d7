"""Chooses how finely each tensor is stored. A network is first tried in plain bytes, and refined only if that hurts."""

import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import hexrig
from hexrig_kernels.networks.graph.evaluation import Arrays, count_calls
from hexrig_kernels.networks.graph.graph import Graph, Layer
from hexrig_kernels.networks.passes import calibration
from hexrig_kernels.networks.passes.form_costs import estimated_packets
from hexrig_kernels.networks.passes.forms import named_tensors, output_forms, wide_form, with_form
from hexrig_kernels.networks.passes.quantizing import Forms, quantize
from hexrig_kernels.networks.passes.ranges import Form, Ranges
from hexrig_kernels.networks.passes.sensitivity import Trial
from hexrig_kernels.networks.passes.weight_rounding import rounded_layers

# A network that loses less than this in plain bytes is left so. A classifier then keeps about 97% of its answers.
_TOLERABLE = 0.08
# A tensor that loses less than this is left as it is.
_NEGLIGIBLE = 0.015
# Doubling the packets must take this much off the square of the loss.
_PRICE = 0.05
# The trial's inputs are as many as have this many values in all their tensors, within these limits.
_TRIAL_VALUES, _FEWEST_INPUTS, _MOST_INPUTS = 3 * 10**7, 2, 16
_ROUNDED = ("weights", "bias", "weight_scales")


class Choice(NamedTuple):
    """An integer graph, and what went into it."""

    graph: Graph
    is_calibrated: bool
    notes: list[str]


def choose_precision(graph: Graph, inputs: Arrays, wide: str | None = None, narrow: str | None = None) -> Choice:
    """Quantise a float graph, calibrated on `inputs`. `wide` and `narrow` list the layers whose form a user sets."""
    key = cache(lambda: calibration.key(graph, inputs))
    statistics = cache(lambda: calibration.calibrate(graph, inputs, key()))
    ranges = Ranges(graph, lambda tensor: statistics()[tensor])
    narrowed = named_tensors(graph, "narrow", narrow)
    usual = {name: form for name, form in output_forms(ranges).items() if name not in narrowed}
    forms: Forms = usual
    for name in sorted(named_tensors(graph, "wide", wide) - usual.keys()):
        forms = with_form(graph, forms, name, wide_form(ranges, name))
    notes = []
    if not graph.prescribes_quantization and narrow != "*":

        def make(folder: Path) -> None:
            with hexrig.progress("Choosing the precision"):
                _refine(ranges, inputs, forms, narrowed, folder)

        folder = hexrig.cached("precision", [key(), wide, narrow], make)
        found = json.loads((folder / "forms.json").read_text())
        forms, graph = {name: Form(*form) for name, form in found["forms"].items()}, _with_weights(graph, folder)
        if len(found["losses"]) > 1:
            before, after = found["losses"]
            notes.append(
                f"In plain bytes, the error on calibration inputs was {before:.2g}. Refined, it is {after:.2g}."
            )
    if forms != usual:
        notes.append(_cost_note(graph, usual, forms))
    return Choice(quantize(graph, ranges.statistics, forms), statistics.cache_info().currsize > 0, notes)


def _refine(ranges: Ranges, inputs: Arrays, forms: Forms, narrowed: Collection[str], folder: Path) -> None:
    """Save the forms, the losses before and after, and any weights that were rounded with care."""
    graph, calls = ranges.graph, count_calls(inputs)
    values = sum(tensor.size for tensor in graph.tensors.values())
    count = min(max(_TRIAL_VALUES // values, _FEWEST_INPUTS), _MOST_INPUTS, calls)
    trial = Trial(graph, {name: array[np.arange(count) * calls // count] for name, array in inputs.items()})
    plain = quantize(graph, ranges.statistics, forms)
    losses = [trial.loss_of(plain)]
    if losses[0] > _TOLERABLE:
        finer = _worth_their_cost(graph, forms, _remedies(ranges, trial, plain, {*forms, *narrowed}))
        for layer in rounded_layers(graph, quantize(graph, ranges.statistics, finer), inputs):
            np.savez(
                folder / f"{_number(graph, layer.output)}.npz", **{name: getattr(layer, name) for name in _ROUNDED}
            )
        loss = trial.loss_of(quantize(_with_weights(graph, folder), ranges.statistics, finer))
        if loss < losses[0]:
            forms, losses = finer, [*losses, loss]
        else:
            for file in folder.glob("*.npz"):
                file.unlink()
    (folder / "forms.json").write_text(json.dumps({"forms": forms, "losses": losses}))


def _number(graph: Graph, tensor: str) -> int:
    return [layer.output for layer in graph.layers].index(tensor)


def _with_weights(graph: Graph, folder: Path) -> Graph:
    layers = list(graph.layers)
    for file in folder.glob("*.npz"):
        with np.load(file) as arrays:
            layers[int(file.stem)] = replace(layers[int(file.stem)], **arrays)
    return replace(graph, layers=layers)


Losses = Mapping[str, Mapping[Form | None, float]]  # by tensor, for each form; None is the tensor as it is


def _remedies(ranges: Ranges, trial: Trial, plain: Graph, settled: Collection[str]) -> Losses:
    """For each tensor that bytes harm, what it loses in each form that it could have."""
    graph = ranges.graph
    computed = [x.output for x in graph.layers if not x.op.only_moves and x.output not in settled]
    as_bytes = {name: plain.quantization(name) for name in computed if not plain.is_float(name)}
    found = {}
    for tensor, loss in trial.culprits(as_bytes, _NEGLIGIBLE):
        losses: dict[Form | None, float] = {None: loss}
        layer = graph.maker(tensor)
        assert layer is not None
        is_flexible = layer.op.channel_axis is not None or layer.op.precise(layer) is not None
        if is_flexible and ranges.has_channels(tensor):
            losses[Form(by_channel=True)] = trial.loss_by({tensor: ranges.of(tensor, Form(by_channel=True))})
        if is_flexible or layer.op.gives_wide(graph, layer):
            losses[wide_form(ranges, tensor)] = 0
        found[tensor] = {form: each for form, each in losses.items() if not form or _is_kept(graph, tensor, form)}
    return found


def _is_kept(graph: Graph, tensor: str, form: Form) -> bool:
    """Whether some reader makes use of this form. The others get a copy in plain bytes."""

    def uses(layer: Layer) -> bool:
        if layer.op.only_moves:
            return (form.wide or not layer.op.sets_range()) and _is_kept(graph, layer.output, form)
        is_flexible = layer.op.channel_axis is not None or layer.op.precise(layer) is not None
        return is_flexible or (
            form.wide and (layer.op.takes_wide(graph, layer) or bool(layer.op.wide_steps(graph, layer)))
        )

    return tensor in graph.outputs.values() or any(map(uses, graph.readers(tensor)))


def _worth_their_cost(graph: Graph, forms: Forms, losses: Losses) -> Forms:
    """Take the remedy that gains most for its packets, until none is worth them."""
    price = _PRICE / estimated_packets(graph, {})
    while True:
        packets, offers = estimated_packets(graph, forms), []
        for tensor, options in losses.items():
            for form, loss in options.items():
                if form and (gain := options[forms.get(tensor)] ** 2 - loss**2) > _NEGLIGIBLE**2:
                    changed = with_form(graph, forms, tensor, form)
                    offers.append((gain / max(estimated_packets(graph, changed) - packets, 1), changed))
        worth, changed = max(offers, key=lambda offer: offer[0], default=(0, forms))
        if worth < price:
            return forms
        forms = changed


def _cost_note(graph: Graph, usual: Forms, forms: Forms) -> str:
    changed = [form for name, form in forms.items() if form != usual.get(name)]
    wide, (before, after) = sum(form.wide for form in changed), (estimated_packets(graph, x) for x in (usual, forms))
    return (
        f"{wide} layer(s) have 16-bit results, and {len(changed) - wide} have bytes with a scale for each channel. "
        f"On HVX that costs an estimated {float(f'{after - before:.2g}'):,.0f} packets. "
        "wide=LAYER,... and narrow=LAYER,... override the choice."
    )
