"""Settles what a run feeds a model, and what calibrates it, from the user's parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Literal

from hexrig import UsageError
from hexrig_kernels.networks.binding import Binding, Model, bind
from hexrig_kernels.networks.codegen.entry import buffer_names
from hexrig_kernels.networks.data.inputs import Source, is_images, is_noise, load_input
from hexrig_kernels.networks.data.preprocessing import Preprocessing
from hexrig_kernels.networks.graph.evaluation import Arrays, count_calls
from hexrig_kernels.networks.images import as_bytes
from hexrig_kernels.networks.passes.layouts import LayoutChoice
from hexrig_kernels.window import require_at_least

Precision = Literal["int8", "float32"]

# Enough for stable ranges, and a few seconds' work for a large network.
_CALIBRATION_INPUTS = 32
# A run that has no inputs of its own takes as many calibration inputs as a simulator gets through in some seconds.
_BORROWED_MULTIPLY_ADDS = 10**10


@dataclass(frozen=True)
class Options:
    """The parameters that every network takes. docs/networks.md describes them."""

    labels: Path | None = None
    count: int | None = None
    precision: Precision | None = None
    calibration: Path | None = None
    layout: LayoutChoice = "auto"
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    wide: str | None = None
    narrow: str | None = None


OPTIONS = [each.name for kind in (Options, Preprocessing) for each in fields(kind) if each.name != "preprocessing"]


@dataclass(frozen=True)
class Feed:
    """A model's graph with the inputs of a run and of its calibration. Both go by the buffers' names."""

    binding: Binding
    calibration: Arrays
    origin: str  # of the calibration inputs, for the record
    notes: list[str]
    noise: list[str]  # the inputs of the run that are random
    calibrates_on_noise: bool
    drops_batch: bool  # whether the calls take the place of a batch of one in the buffers' shapes


def input_names(model: Model) -> dict[str, str]:
    """Choose a buffer's name for each of the model's inputs. None is also the name of an option."""
    return buffer_names([wanted.name for wanted in model.inputs], "input", OPTIONS)


def feed(model: Model, sources: Mapping[str, Source], options: Options) -> Feed:
    """Load the inputs and make the graph for them. `sources` goes by the model's own names.

    An input that is not given takes the calibration's values, or else random ones.
    """
    count, names = options.count, input_names(model)
    require_at_least(1, count=1 if count is None else count)
    missing = [wanted for wanted in model.inputs if wanted.name not in sources]
    if any(not wanted.is_activation or not wanted.is_settled for wanted in missing):
        model.require_supported()
    if options.labels is not None and missing:
        raise UsageError(f"labels needs the inputs that it labels. Add images=FILE or {missing[0].name}=FILE.")
    examples = _calibration_files(options.calibration, model, names)
    borrowed = [wanted.name for wanted in missing if wanted.name in examples]
    sources = {wanted.name: examples.get(wanted.name, "random") for wanted in missing} | dict(sources)
    values = {
        wanted.name: load_input(
            wanted, sources[wanted.name], 1 if wanted.name in borrowed else count, options.preprocessing
        )
        for wanted in model.inputs
    }
    samples, binding = max(map(len, values.values()), default=1), bind(model, values, names)
    drops_batch = binding.calls > 1 or model.always_stacked
    noise = [names[name] for name, source in sources.items() if is_noise(source)]
    used = [name for name in names if names[name] in binding.inputs]
    inputs = {wanted.name: wanted for wanted in model.inputs}
    images = {names[name]: inputs[name] for name in used if is_images(sources[name])}

    if options.calibration:
        calibration = {}
        for name in used:
            wanted = replace(inputs[name], declared=binding.inputs[names[name]].shape[1:])
            # Of several inputs, one that has no file in the folder is reported as that file.
            source = examples.get(name, options.calibration / f"{names[name]}.npy")
            source = options.calibration if len(used) == 1 and name not in examples else source
            calibration[names[name]] = load_input(wanted, source, None, options.preprocessing)
            if not is_images(source):
                images.pop(names[name], None)
        origin, on_noise = (
            f"{count_calls(calibration)} input(s) from {options.calibration}",
            is_noise(options.calibration),
        )
        if set(used) <= set(borrowed):
            affordable = min(
                max(_BORROWED_MULTIPLY_ADDS // max(binding.graph.multiply_adds, 1), 1), _CALIBRATION_INPUTS
            )
            samples = min(count or affordable, count_calls(calibration))
            binding = replace(binding, inputs={name: array[:samples] for name, array in calibration.items()})
    else:
        calibration = {name: array[:_CALIBRATION_INPUTS] for name, array in binding.inputs.items()}
        first = count_calls(calibration)
        origin = "the run's own input" if first == 1 else f"the run's first {first} inputs"
        on_noise = not calibration.keys().isdisjoint(noise)
    if count is not None and count > samples:
        raise UsageError(f"count is {count}, but there are only {samples} inputs.")
    notes = [
        f"'{wanted.name}' was not given, so it is "
        + (
            "taken from the calibration inputs."
            if wanted.name in borrowed
            else "random."
            if wanted.encoding
            else "random, from 0 to 1."
        )
        for wanted in missing
    ]
    binding, examples_used, more = as_bytes(binding, calibration, images, options.preprocessing)
    return Feed(binding, examples_used, origin, notes + more, noise, on_noise, drops_batch)


def _calibration_files(path: Path | None, model: Model, names: Mapping[str, str]) -> dict[str, Path]:
    """One input takes what it takes in a run. For several, `path` is a folder with NAME.npy for each."""
    if path is None:
        return {}
    files = {wanted.name: path / f"{names[wanted.name]}.npy" for wanted in model.inputs if wanted.is_activation}
    found = {name: file for name, file in files.items() if file.is_file()}
    return found if found or len(files) > 1 else dict.fromkeys(files, path)
