"""What a pipeline's lowered statement tells of it."""

import re
from collections.abc import Iterator

from hexrig.devices.runner import Runner
from hexrig_toolchain import generators
from hexrig_toolchain.generators import Generator
from hexrig_toolchain.listings.statements import Line, Statement
from hexrig_toolchain.pipelines import FUNCTION
from hexrig_toolchain.targets import Target

_FLOAT = re.compile(r"\bb?float(16|32|64)(x\d+)?\b|\d\.\d+[fh]\b")
_PRODUCE = re.compile(r"produce (.+) \{")


def statement(generator: Generator, target: Target) -> str:
    """Lower a generator as far as its loops, and return them as Halide prints them."""
    folder = generators.generate(generator, target, FUNCTION, ["conceptual_stmt"]).folder
    return (folder / f"{FUNCTION}.conceptual.stmt").read_text()


def stored_in(text: str) -> list[str]:
    """The Funcs that a statement stores, in the order in which they are finished, so producers come first."""
    return list(dict.fromkeys(_finished(Statement(text).root)))


def _finished(line: Line) -> Iterator[str]:
    for child in line.children:
        yield from _finished(child)
    if produced := _PRODUCE.fullmatch(line.text):
        yield produced[1]


def has_floats(runner: Runner) -> bool:
    """Whether a pipeline takes, gives or computes any float."""
    if any(each.dtype.kind not in "biu" for each in runner.signature):
        return True
    sources = runner.sources
    return any(_FLOAT.search(statement(each, runner.target)) for each in [sources.main, *sources.parts.values()])
