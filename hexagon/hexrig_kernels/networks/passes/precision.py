"""Chooses how finely each tensor is stored. A network is first tried in plain bytes, and refined only if that hurts."""

import json
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import hexrig
from hexrig_kernels.networks.checking.variation import SOUND
from hexrig_kernels.networks.graph.evaluation import Arrays, count_calls
from hexrig_kernels.networks.graph.graph import Graph
from hexrig_kernels.networks.passes import calibration
from hexrig_kernels.networks.passes.bias_correction import with_corrected_biases
from hexrig_kernels.networks.passes.form_costs import estimated_packets
from hexrig_kernels.networks.passes.forms import named_tensors, output_forms, wide_form, with_form
from hexrig_kernels.networks.passes.quantizing import Forms, quantize
from hexrig_kernels.networks.passes.ranges import Form, Ranges
from hexrig_kernels.networks.passes.remedies import Remedies
from hexrig_kernels.networks.passes.sensitivity import Trial
from hexrig_kernels.networks.passes.weight_rounding import with_rounded_weights
from hexrig_kernels.networks.passes.weight_splitting import split_weights

# A network that loses less than this in plain bytes is left so. A classifier then keeps about 97% of its answers.
_TOLERABLE = 0.08
# The rounds, which end once the network is sound. Each has a price for packets, the share by which it may add to them,
# and whether weights may have 16 bits.
_ROUNDS = (0.05, 0.03, False), (0.05, math.inf, False), (0.05, math.inf, True), (0.0025, math.inf, True)
# A round is skipped if its forms are expected to leave more than this.
_HOPELESS = 1.25 * SOUND
# If no round makes the network sound, a dearer one must cut the loss to this share.
_PROGRESS = 0.9
# A trial has as many inputs as have this many values in all their tensors, within these limits.
_SMALL_TRIAL, _LARGE_TRIAL = (3 * 10**7, 2, 16), (2 * 10**8, 2, 256)
_CORRECTED = ("weights", "bias", "weight_scales")


class Choice(NamedTuple):
    """An integer graph, and what went into it."""

    graph: Graph
    is_calibrated: bool
    notes: list[str]


@dataclass(frozen=True)
class _Refinement:
    forms: Forms
    wide_weights: Sequence[str] = ()  # by the layers' results
    corrected: Graph | None = None


def choose_precision(
    graph: Graph, inputs: Arrays, wide: str | None = None, narrow: str | None = None, *, on_noise: bool = False
) -> Choice:
    """Quantise a float graph, calibrated on `inputs`. `wide` and `narrow` list the layers whose form a user sets."""
    key = cache(lambda: calibration.key(graph, inputs))
    statistics = cache(lambda: calibration.calibrate(graph, inputs, key()))
    ranges = Ranges(graph, lambda tensor: statistics()[tensor])
    narrowed = named_tensors(graph, "narrow", narrow)
    usual = {name: form for name, form in output_forms(ranges).items() if name not in narrowed}
    forms: Forms = usual
    for name in sorted(named_tensors(graph, "wide", wide) - usual.keys()):
        forms = with_form(graph, forms, name, wide_form(ranges, name))
    chosen, notes = _Refinement(forms), []
    final, final_forms = ranges, forms
    if not graph.prescribes_quantization and narrow != "*":

        def make(folder: Path) -> None:
            with hexrig.progress("Choosing the precision"):
                _save(folder, *_refine(ranges, inputs, forms, narrowed, on_noise))

        folder = hexrig.cached("precision", [key(), wide, narrow, on_noise], make)
        found = json.loads((folder / "forms.json").read_text())
        chosen = _Refinement({name: Form(*form) for name, form in found["forms"].items()}, found["wide_weights"])
        final, final_forms = _with_wide_weights(ranges, inputs, chosen)
        if found["losses"]:
            final = replace(final, graph=_with_corrections(final.graph, folder))
            notes.append(
                "In plain bytes, the error on calibration inputs was {:.2g}. Refined, it is {:.2g}.".format(
                    *found["losses"]
                )
            )
    if final_forms != usual:
        added = estimated_packets(final.graph, final_forms) - estimated_packets(graph, usual)
        notes.append(_cost_note(chosen, usual, added))
    return Choice(quantize(final.graph, final.statistics, final_forms), statistics.cache_info().currsize > 0, notes)


def _refine(
    ranges: Ranges, inputs: Arrays, forms: Forms, narrowed: Collection[str], on_noise: bool
) -> tuple[_Refinement, list[float]]:
    """Return what was chosen, and if anything changed, the losses before and after."""
    graph, best = ranges.graph, _Refinement(forms)
    small, plain = _trial(graph, inputs, *_SMALL_TRIAL), quantize(graph, ranges.statistics, forms)
    if small.loss_in(small.outputs_of(plain)) <= _TOLERABLE:
        return best, []
    large = _trial(graph, inputs, *_LARGE_TRIAL)
    before = least = large.loss_in(large.outputs_of(plain))
    for each in _refinements(ranges, Remedies(ranges, small, plain, {*forms, *narrowed}), forms, narrowed):
        own, own_forms = _with_wide_weights(ranges, inputs, each)
        fitted = _corrected(own, own_forms, large.inputs)
        outputs = large.outputs_of(quantized := quantize(fitted, own.statistics, own_forms))
        loss, is_sound = large.loss_in(outputs), large.accepts(quantized, outputs, on_noise=on_noise)
        if loss < (before if is_sound else _PROGRESS * least):
            best, least = replace(each, corrected=fitted), loss
        if is_sound:
            break
    return best, [before, least] if best.corrected else []


def _corrected(ranges: Ranges, forms: Forms, inputs: Arrays) -> Graph:
    """The float graph with the weights and the biases that suit these forms."""
    rounded = with_rounded_weights(ranges.graph, quantize(ranges.graph, ranges.statistics, forms), inputs)
    return with_corrected_biases(ranges.graph, rounded, quantize(rounded, ranges.statistics, forms), inputs)


def _trial(graph: Graph, inputs: Arrays, values: int, fewest: int, most: int) -> Trial:
    calls, affordable = count_calls(inputs), values // sum(tensor.size for tensor in graph.tensors.values())
    count = min(max(affordable, fewest), most, calls)
    return Trial(graph, {name: array[np.arange(count) * calls // count] for name, array in inputs.items()})


def _refinements(ranges: Ranges, remedies: Remedies, forms: Forms, narrowed: Collection[str]) -> Iterator[_Refinement]:
    """Yield ever dearer ones."""
    last = None
    for price, budget, widens_weights in _ROUNDS:
        finer, weights = remedies.forms(forms, price, budget), []
        if widens_weights:
            weights = remedies.wide_weights(finer, quantize(ranges.graph, ranges.statistics, finer), narrowed, price)
        elif remedies.loss_left(finer) > _HOPELESS:
            continue
        if last != (last := _Refinement(finer, weights)):
            yield last


def _with_wide_weights(ranges: Ranges, inputs: Arrays, chosen: _Refinement) -> tuple[Ranges, Forms]:
    if not chosen.wide_weights:
        return ranges, chosen.forms
    quantized = quantize(ranges.graph, ranges.statistics, chosen.forms)
    graph, forms = split_weights(ranges.graph, chosen.forms, quantized, chosen.wide_weights)
    return Ranges(graph, calibration.calibrate(graph, inputs).__getitem__), forms


def _save(folder: Path, chosen: _Refinement, losses: Sequence[float]) -> None:
    found = {"forms": chosen.forms, "wide_weights": chosen.wide_weights, "losses": losses}
    (folder / "forms.json").write_text(json.dumps(found))
    for number, layer in enumerate(chosen.corrected.layers if chosen.corrected else ()):
        if layer.op.channel_axis is not None:
            # Weights that have no scales yet are the model's own.
            names = ["bias"] if layer.weight_scales is None else _CORRECTED
            np.savez(folder / f"{number}.npz", **{name: getattr(layer, name) for name in names})


def _with_corrections(graph: Graph, folder: Path) -> Graph:
    layers = list(graph.layers)
    for file in folder.glob("*.npz"):
        with np.load(file) as arrays:
            layers[int(file.stem)] = replace(layers[int(file.stem)], **arrays)
    return replace(graph, layers=layers)


def _cost_note(chosen: _Refinement, usual: Forms, packets: float) -> str:
    changed = [form for name, form in chosen.forms.items() if form != usual.get(name)]
    wide = sum(form.wide for form in changed)
    return (
        f"{wide} layer(s) have 16-bit results, and {len(changed) - wide} have bytes with a scale for each channel. "
        + f"{len(chosen.wide_weights)} have 16-bit weights. " * bool(chosen.wide_weights)
        + f"On HVX that costs an estimated {float(f'{packets:.2g}'):,.0f} packets. "
        "wide=LAYER,... and narrow=LAYER,... override the choice."
    )
