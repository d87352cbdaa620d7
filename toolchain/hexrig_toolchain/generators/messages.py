"""Reads what Halide printed: its warnings, and the cause of a failure."""

import re
import signal
from pathlib import Path

from hexrig_toolchain import tools
from hexrig_toolchain.errors import BuildError, HexrigError, UsageError, suggest
from hexrig_toolchain.generators import mending
from hexrig_toolchain.generators.generator import Generator
from hexrig_toolchain.processes import Completed
from hexrig_toolchain.targets import Target

_NO_SUCH_PARAMETER = re.compile(r"has no GeneratorParam(?:\(s\))? named: (.+)")
# Halide's own, whose text may start on the next line, and those of Python's `warnings` module.
_WARNING = re.compile(r"^(?:Warning(?: at .*?)?:|.*: (?:User|Runtime)Warning:)\s*(.+)", re.MULTILINE)
_LONGEST_WARNING = 500
_FLOAT_CONSTANT = "will be interpreted as a float32"


def warnings_in(output: str) -> list[str]:
    """List the warnings in Halide's output, each of them once."""
    texts = [text.strip()[:_LONGEST_WARNING] for text in _WARNING.findall(output)]
    # Python's Halide warns of every float constant, and the first makes the point.
    return list({"float" if _FLOAT_CONSTANT in text else text: text for text in reversed(texts)}.values())[::-1]


def check_features(target: Target, done: Completed) -> None:
    """Raise a UsageError if Halide failed on an unknown target feature.

    Only Halide knows its features, and it lists them when it meets one that is none.
    """
    if listed := re.search(r"Did not understand Halide target.*Features are:(.*?)\.", done.output, re.DOTALL):
        known = re.findall(r"\w+", listed[1])
        for feature in sorted(target.features.difference(known, re.findall(r"tune_\w+", done.output))):
            raise UsageError(f"Halide has no target feature '{feature}'. {suggest(feature, known)}")


def _without_our_frames(output: str) -> str:
    """An error that came through Halide's C++ lists every Python frame in its message."""
    ours = (f"  {Path(__file__).parents[1]}/", f"  {tools.package_folder('halide')}/", "  <frozen", "  <string>")
    kept = "\n".join(line for line in output.splitlines() if not line.startswith(ours))
    return kept.strip().removesuffix("At:").strip()


def failure(generator: Generator, target: Target | None, done: Completed) -> HexrigError:
    """The error for a generator that did not end well."""
    subject = f"{generator.path.name}{f' for {target.name}' if target else ''}"
    if done.timed_out:
        return BuildError(f"Building {subject} did not end within {generator.timeout:g} s. --timeout allows longer.")
    if target:
        check_features(target, done)
    if unknown := _NO_SUCH_PARAMETER.search(done.output):
        return UsageError(f"{generator.path.name} has no generator parameter {unknown[1].strip('[]')}.")
    said = _without_our_frames(mending.without_its_lines(done.output)).replace("Unhandled exception: ", "")
    said = said if len(said) < 4000 else f"{said[:2000]}\n...\n{said[-2000:]}"
    if places := mending.told(done.output, "aborted"):
        said = f"Halide failed a check of its own, at {places[-1]}.\n{said.removesuffix('Error:')}"
    how = f"the compiler died of {signal.Signals(done.status - 128).name}" if 128 < done.status < 160 else "failed"
    return BuildError(f"Building {subject}{' ' if how == 'failed' else ': '}{how}:\n{said}".strip())
