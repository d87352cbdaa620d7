"""Turns the inputs of a run that come from image files into interleaved bytes, as an app has them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.binding import Binding
from hexrig_kernels.networks.data.inputs import Input, channel_axis
from hexrig_kernels.networks.data.preprocessing import Preprocessing
from hexrig_kernels.networks.graph.encoding import Encoding
from hexrig_kernels.networks.graph.evaluation import Arrays
from hexrig_kernels.networks.passes.pixels import Pixels, take_bytes

# A level that is further than this from a whole number came from an image of more than 8 bits.
_ROUNDING = 0.01


def as_bytes(
    binding: Binding, calibration: Arrays, images: Mapping[str, Input], how: Preprocessing
) -> tuple[Binding, Arrays, list[str]]:
    """Return the binding and the calibration inputs with these buffers as bytes, and notes on that."""
    notes = []
    for name, wanted in images.items() if how.passed_as != "values" else ():
        shape = binding.graph.shape(binding.graph.inputs[name])
        axis = len(shape) + channel_axis(wanted)
        reverses = shape[axis] > 1 and (how.passed_as == "bgr") != (how.channel_order == "bgr")
        pixels = Pixels(axis, *how.levels(shape[axis], wanted.encoding), reverses)
        levels = [pixels.bytes_of(each[name]) for each in (binding.inputs, calibration)]
        if not all(map(_are_bytes, levels)):
            notes.append(f"Some images for '{name}' have more than 8 bits, so it is passed as the model's values.")
            continue
        encoding = Encoding.of(pixels.quantization)
        run, examples = (np.ascontiguousarray(encoding.decode(np.rint(each))) for each in levels)
        order = (how.passed_as or "rgb") if shape[axis] > 1 else "grey"
        binding = replace(
            binding,
            graph=take_bytes(binding.graph, name, pixels),
            inputs={**binding.inputs, name: run},
            encodings={**binding.encodings, name: encoding},
            pixels={**binding.pixels, name: order},
        )
        calibration = {**calibration, name: examples}
        mean, deviation = (
            ", ".join(dict.fromkeys(f"{x:.6g}" for x in each)) for each in (pixels.mean, pixels.deviation)
        )
        notes.append(
            f"'{name}' is passed as {order} bytes, {'x'.join(map(str, run.shape[1:]))}. "
            f"The network subtracts {mean} and divides by {deviation}."
        )
    return binding, calibration, notes


def _are_bytes(levels: Array) -> bool:
    return bool(np.abs(levels - np.rint(levels).clip(0, 255)).max() < _ROUNDING)
