"""Spells a run as a command that a shell takes."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hexrig.loading.arguments import Arguments, as_text, for_record
from hexrig.loading.catalog import WorkloadSource, name_of
from hexrig.loading.projects import macros_for_record
from hexrig.runs.options import Options


def run_command(workload: WorkloadSource, arguments: Arguments, options: Options) -> str:
    """The `hexrig run` command for this run. An array stands in it as NAME.npy, and a `Workload` as its name."""
    words = [str(workload) if isinstance(workload, str | Path) else name_of(workload)]
    for name, value in arguments.items():
        text = f"{name}.npy" if isinstance(value, np.ndarray) else value
        words += [] if value is None else [f"{name}={text if isinstance(text, str) else as_text(for_record(text))}"]
    return shlex.join(["hexrig", "run", *words, *option_words(options)])


def option_words(options: Mapping[str, Any]) -> list[str]:
    """The words for those of a run's options that differ from the defaults, and that could change its outcome."""
    device = options.get("device", "sim")
    device = device if isinstance(device, str) else device.name
    words = ["-d", device] if device != "sim" else []
    words += ["-t", options["target"]] if options.get("target", "hexagon") != "hexagon" else []
    for key in ("config", "power", "threads", "priority", "timeout", "tolerance"):
        if isinstance(value := options.get(key), str | Path | int | float):
            words += [f"--{key}", str(value)]
    words += ["--pad"] if options.get("pad") else []
    for flag, paths in (("--source", options.get("sources", ())), ("-I", options.get("include_dirs", ()))):
        words += [word for path in paths for word in (flag, str(path))]
    return words + [f"{flag}={text}" for flag, text in macros_for_record(options.get("defines", ())).items()]
