"""Python generators, each run in a process of its own, since Halide and LLVM abort on some valid pipelines."""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hexrig_toolchain import forking, tools
from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.generators import messages
from hexrig_toolchain.generators.generator import Description, Generator
from hexrig_toolchain.processes import Completed


def describe(generator: Generator) -> Description:
    """Load the generator's file, and read its name and its parameters."""
    with tempfile.TemporaryDirectory(prefix="hexrig-") as scratch:
        done = run(generator, [], Path(scratch), {})
        if done.status or not (reply := _reply(Path(scratch))):
            raise messages.failure(generator, None, done)
    return Description(reply["name"], reply["parameters"])


def uses_hexrig(generator: Generator) -> bool:
    """Whether loading its file imports hexrig, if only through another module. The file may then hold a workload."""
    with tempfile.TemporaryDirectory(prefix="hexrig-") as scratch:
        with suppress(UsageError):
            run(generator, [], Path(scratch), {})
        return bool(_reply(Path(scratch)).get("uses_hexrig"))


def run(generator: Generator, arguments: Sequence[str], folder: Path, environment: Mapping[str, str]) -> Completed:
    """Run the generator, with these arguments of Halide's own command line. With none, it is only loaded."""
    if forking.CHILD_MARK in os.environ:
        raise UsageError(
            f'{generator.path.name} starts a build when it is imported. Put that under `if __name__ == "__main__":`.'
        )
    request = (str(generator.path), generator.name, dict(generator.params), generator.variables, arguments, folder)
    with tools.compiler_slot:
        done = forking.call(request, timeout=generator.timeout, cwd=generator.path.parent, environment=environment)
    if usage := _reply(folder).get("usage"):
        raise UsageError(usage)
    return done


def _reply(folder: Path) -> dict[str, Any]:
    path = folder / "reply.json"
    return dict(json.loads(path.read_text())) if path.exists() else {}
