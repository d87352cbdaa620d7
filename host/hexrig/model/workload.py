"""What a user writes to give a generator its data and its reference."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Scalar = bool | int | float | str

# A `@hl.generator` class, or a file: "blur.cpp", "filters.py:blur".
GeneratorSource = type | str | Path


@dataclass(frozen=True)
class Tolerance:
    """How far an output may differ. A value is right when |actual - expected| <= absolute + relative * |expected|."""

    absolute: float | Array = 0.0  # an array gives each cell its own
    relative: float = 0.0


@dataclass(frozen=True)
class Part:
    """A generator that is compiled apart and called through `define_extern`."""

    generator: GeneratorSource
    params: Mapping[str, Scalar] = field(default_factory=dict)
    trusted: bool = False
    """Whether C code calls it with buffers that always fit. It then has no bounds query, and no checks on the DSP."""


@dataclass(frozen=True)
class CFunction:
    """A C or assembly function over Halide's buffers, which stands in place of a generator and returns 0."""

    file: str | Path
    name: str
    arguments: Mapping[str, str]
    """In order, with the one output last. "uint8[2]" is a buffer of two dimensions, and "int32" a scalar."""


@dataclass(frozen=True)
class TensorInfo:
    """What an app must know of a dense input or output. A cell stands for the value scale * (cell - zero_point)."""

    shape: Sequence[int]  # in NumPy's order
    layout: str = ""  # a letter for each axis, such as "NCHW", where they are known
    scale: float = 1.0
    zero_point: int = 0


@dataclass(frozen=True)
class LayerInfo:
    """What a profile says of a layer beside its cost."""

    operator: str
    shape: Sequence[int]  # of its result
    limit: int | None = None  # the fewest packets in which HVX could compute it


@dataclass(frozen=True)
class Review:
    """What a workload has to say about its own outputs, beyond their comparison with the reference."""

    metrics: Mapping[str, float] = field(default_factory=dict)
    notes: Sequence[str] = ()  # kept in the result
    text: str = ""  # only shown
    failure: str | None = None  # fails the run, with this reason


@dataclass(frozen=True)
class Workload:
    """A generator with its data and its check. Every field but the first is optional.

    A workload with parameters is a function that returns one of these. Its annotated parameters are set by
    NAME=VALUE, and one named `target` receives the `Target`.
    """

    generator: GeneratorSource | CFunction
    params: Mapping[str, Scalar] = field(default_factory=dict)
    """Generator parameters."""
    inputs: Mapping[str, Array | Scalar | Path] = field(default_factory=dict)
    """Scalars, and for buffers an array in NumPy's order, a file or "random:640x480"."""
    outputs: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """Extents, in Halide's order."""
    reference: Callable[..., Array | Sequence[Array] | Mapping[str, Array]] | None = None
    """Receives the inputs and generator parameters that its own parameters name; returns the right outputs."""
    tolerance: (
        float | Tolerance | Mapping[str, Tolerance] | Callable[[Mapping[str, Array]], Mapping[str, Tolerance]] | None
    ) = None
    """A number is absolute; a mapping goes by output; a function gets the outputs and returns such a mapping.
    By default only floats may differ, by rounding."""
    stacked: Collection[str] = ()
    """Inputs whose first axis lists separate calls. Every output is then stacked the same way."""
    review: Callable[[Mapping[str, Array]], Review] | None = None
    limit: int | None = None
    """The fewest packets in which HVX could do the work."""
    search: Mapping[str, Sequence[Scalar]] = field(default_factory=dict)
    """The values that `hexrig tune` tries when it is given none."""
    parts: Mapping[str, Part] = field(default_factory=dict)
    """More generators to link in, by function name. They compile in parallel and are cached apart."""
    layers: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For a profile: by part, the name of the layer that each of its calls computes, in order."""
    c_sources: Sequence[str | Path] = ()
    """C and assembly files to compile for the target and link in, for extern functions."""
    assets: Mapping[str, bytes | memoryview] = field(default_factory=dict)
    """What an app needs beside the library, such as weights. `hexrig build` writes each as NAME.SUFFIX, by suffix."""
    tensors: Mapping[str, TensorInfo] = field(default_factory=dict)
    """Inputs and outputs of a fixed shape, which `hexrig build` describes in the header."""
    constants: Collection[str] = ()
    """Arrays among `inputs` that never change. They are built into an exported skel, so the app omits them."""
    cannot_export: str | None = None
    """Why `hexrig build` must refuse it, such as that its scales were calibrated on noise."""
    sources: Sequence[str | Path] = ()
    """More C++ files of the generator. A C or assembly file here counts as one of `c_sources`."""
    include_dirs: Sequence[str | Path] = ()
    """Folders of headers, for the generator's C++ and for the target's C."""
    defines: Sequence[str] | Mapping[str, Scalar] = ()
    """Macros for both, as NAME=VALUE or as a dictionary."""
    layer_info: Mapping[str, LayerInfo] = field(default_factory=dict)
    """For a profile: each of `layers` by its name."""
