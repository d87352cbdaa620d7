"""The files through which an app runs a whole pipeline on the DSP."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from hexrig.exports.rendering import render
from hexrig.loading.cases import Case
from hexrig.model.power import MODES
from hexrig.platforms.fastrpc.dsps import file_holding
from hexrig.protocol.signature import Argument, Kind
from hexrig_toolchain import cache, tools
from hexrig_toolchain.errors import UsageError, suggest
from hexrig_toolchain.fingerprints import digest, file_digest
from hexrig_toolchain.linking import apps, skels
from hexrig_toolchain.pipelines import Pipeline
from hexrig_toolchain.processes import gather
from hexrig_toolchain.progress import progress
from hexrig_toolchain.targets import Target

# A FastRPC call has up to 255 buffers each way. The request takes one, and the reply and the answer two.
_MOST_BUFFERS = 253


@dataclass(frozen=True)
class Constant:
    """An input that is built into the skel."""

    file: Path
    shape: tuple[int, ...]


@dataclass(frozen=True)
class DspExport:
    """One pipeline under the name by which an app calls it."""

    name: str
    case: Case
    pipeline: Pipeline  # as `hexrig run` compiles it
    signature: Sequence[Argument]
    hooks: skels.Hooks

    def __post_init__(self) -> None:
        for argument in self.signature:
            if argument.is_handle and argument.name != "__user_context":
                raise UsageError(f"'{argument.name}' is a pointer, which the DSP cannot follow. Pass a buffer instead.")
        if sum(self.signature[index].kind != Kind.SCALAR for index in self.passed) > _MOST_BUFFERS:
            raise UsageError(f"One call to the DSP can take up to {_MOST_BUFFERS} buffers.")

    @cached_property
    def constants(self) -> dict[int, Constant]:
        """The workload's constant inputs, by their place in the signature."""
        inputs = {argument.name: index for index, argument in enumerate(self.signature) if argument.kind == Kind.INPUT}
        constants = {}
        for name in self.case.workload.constants:
            if name not in inputs:
                raise UsageError(f"The constant '{name}' is no input buffer. {suggest(name, inputs)}")
            constants[inputs[name]] = _constant(self.case, self.signature[inputs[name]])
        return dict(sorted(constants.items()))

    @property
    def passed(self) -> list[int]:
        """The places of the arguments that the app passes."""
        return [index for index in range(len(self.signature)) if index not in self.constants]

    @cached_property
    def skel(self) -> Path:
        """The DSP's library."""
        source = self._c_file("constants.c", constants=self.constants, signature=self.signature)
        return apps.app_skel(self.name, self.pipeline, source, self.hooks)

    def library(self, cpu: Target) -> Path:
        """The CPU's library."""
        return apps.app_library(self.name, self._c_file("library.c"), cpu)

    def files(self, cpu: Target) -> dict[str, bytes]:
        """The contents of each file, by name."""
        with progress("Linking the app's libraries"):
            libraries = gather([lambda: self.library(cpu), lambda: self.skel])
        texts = {f"{self.name}.h": "header.h", f"{self.name}Config.cmake": "config.cmake"}
        texts[f"README-{self.name}.md"] = "readme.md"
        values = {**self._values, "target": f"{cpu.os}-dsp", "system": cpu.os, "modes": MODES}
        return {
            **{path.name: path.read_bytes() for path in [*libraries, tools.halide_header("HalideRuntime.h")]},
            **{name: render(template, **values).encode() for name, template in texts.items()},
        }

    @cached_property
    def _values(self) -> dict[str, Any]:
        contents = [*self.pipeline.objects, *(constant.file for constant in self.constants.values())]
        return {
            "name": self.name,
            "skel": apps.skel_name(self.name),
            "passed": [self.signature[index] for index in self.passed],
            "build": digest(list(map(file_digest, contents)), self.passed, tools.headers_key())[:16],
            "halide_target": str(self.pipeline.target),
            "hvx": self.pipeline.target.hvx,
        }

    def _c_file(self, name: str, **values: Any) -> Path:
        text = render(name, **self._values, **values)
        return cache.cached("export", text, lambda folder: (folder / name).write_text(text)) / name


def _constant(case: Case, argument: Argument) -> Constant:
    name = argument.name
    if name in case.bindings:
        raise UsageError(f"'{name}' is a constant of {case.name}, so the check must use the workload's own.")
    array = case.workload.inputs.get(name)
    if not isinstance(array, np.ndarray) or (array.dtype, array.ndim) != (argument.dtype, argument.dimensions):
        raise UsageError(
            f"'{name}' is a constant, so the workload's inputs must give it as a {argument.dimensions}-dimensional "
            f"array of {argument.dtype.name}."
        )
    return Constant(file_holding(array.tobytes()), array.shape)
