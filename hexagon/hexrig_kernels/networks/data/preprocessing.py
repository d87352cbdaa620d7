"""The parameters that say how an image becomes a model's input."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Literal

import numpy as np

from hexrig import Array, UsageError
from hexrig_kernels.networks.graph.encoding import Encoding

Normalization = Literal["unit", "imagenet"]
Fit = Literal["crop", "stretch", "letterbox"]
ChannelOrder = Literal["rgb", "bgr"]
Passing = Literal["rgb", "bgr", "values"]
Levels = str | float | Sequence[float]

WHITE = 255
# As ImageNet's networks were trained: the middle 7/8 of the shorter side, less each channel's mean, over its deviation.
_IMAGENET_CROP = 224 / 256
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Preprocessing:
    """docs/network-inputs.md describes each of these, and what None stands for."""

    normalize: Normalization = "unit"
    image_mean: Levels | None = None
    image_std: Levels | None = None
    channel_order: ChannelOrder | None = None
    fit: Fit | None = None
    crop_share: float | None = None
    letterbox_fill: int | None = None
    passed_as: Passing | None = None

    def __post_init__(self) -> None:
        if self.crop_share is not None and (self.fit not in (None, "crop") or not 0 < self.crop_share <= 1):
            raise UsageError("crop_share is for fit=crop, and must be above 0 and at most 1.")
        if self.letterbox_fill and (self.fit != "letterbox" or not 0 <= self.letterbox_fill <= WHITE):
            raise UsageError(f"letterbox_fill is for fit=letterbox, and must be a level from 0 to {WHITE}.")

    @property
    def changed(self) -> list[str]:
        """The parameters that do not have their defaults, as NAME=VALUE."""
        values = {field: getattr(self, field.name) for field in fields(self)}
        return [f"{field.name}={value}" for field, value in values.items() if not np.array_equal(value, field.default)]  # type: ignore[arg-type]

    @property
    def share(self) -> float:
        """The share of the shorter side that a crop keeps."""
        return self.crop_share or (_IMAGENET_CROP if self.normalize == "imagenet" else 1)

    def levels(self, channels: int, encoding: Encoding | None = None) -> tuple[Array, Array]:
        """The mean and the deviation of each of the model's channels, on a scale where white is 255.

        With none given, an input of bytes takes the image's own.
        """
        given = {"image_mean": self.image_mean, "image_std": self.image_std}
        mean, deviation = (None if text is None else _numbers(name, text, channels) for name, text in given.items())
        in_shares = (deviation is not None and (deviation < 1).all()) or (
            mean is not None and 0 < np.abs(mean).max() < 1
        )
        if self.normalize == "imagenet":
            if channels != len(_IMAGENET[0]):
                raise UsageError(f"normalize=imagenet needs 3 channels, and the input has {channels}.")
            defaults = WHITE * np.array(_IMAGENET)[:, :: -1 if self.channel_order == "bgr" else 1]
        elif mean is None and deviation is None and encoding and np.dtype(encoding.dtype).itemsize == 1:
            defaults = np.outer([encoding.quantization.zero, 1 / encoding.scale], np.ones(channels))
        else:
            # A mean in levels with no deviation leaves the levels as they are.
            defaults = np.outer([0, WHITE if mean is None or in_shares else 1], np.ones(channels))
        mean, deviation = (
            default if each is None else each * (WHITE if in_shares else 1)
            for each, default in zip((mean, deviation), defaults, strict=True)
        )
        if (deviation <= 0).any():
            raise UsageError(f"image_std must be above 0, unlike {self.image_std}.")
        return mean, deviation


def _numbers(name: str, given: Levels, channels: int) -> Array:
    try:
        numbers = np.array(given.split(",") if isinstance(given, str) else given, np.float64, ndmin=1)
    except ValueError:
        numbers = np.empty(0)
    if numbers.shape not in ((1,), (channels,)) or not np.isfinite(numbers).all():
        raise UsageError(f"{name} must be one number, or {channels} with commas between, unlike '{given}'.")
    return np.broadcast_to(numbers, channels)
