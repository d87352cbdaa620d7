"""Gives a generator the schedule that its `schedule.` arguments describe."""

import re
from collections.abc import Mapping

from hexrig_toolchain import cache, generators
from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.generators import Generator
from hexrig_toolchain.ir.algorithm import Algorithm
from hexrig_toolchain.ir.serialised import read_algorithm
from hexrig_toolchain.scheduling.choices import Choices
from hexrig_toolchain.scheduling.drafts import draft, fingerprint
from hexrig_toolchain.scheduling.writing import write_generator
from hexrig_toolchain.targets import Target


def algorithm_of(generator: Generator, target: Target) -> Algorithm:
    """Run a generator, and read what it computes for this target."""
    return read_algorithm(*generators.serialise(generator, target))


def scheduled(generator: Generator, arguments: Mapping[str, str], target: Target) -> Generator:
    """Return a generator that computes the same values under this schedule."""
    choices, file = Choices.parse(arguments), generator.path.name
    if not target.hvx or target.name == "offload":
        raise UsageError(
            f"A schedule is made for the DSP, and not for '{target.name}'. Leave it out, or use -t hexagon."
        )
    algorithm = algorithm_of(generator, target if choices.written_for == "target" else Target.parse("host"))
    if fingerprint(algorithm) != choices.algorithm:
        raise UsageError(
            f"The schedule was made for another algorithm than the one that {file} now has, with these parameters. "
            "Find a new one with `hexrig schedule`."
        )
    if choices.own:
        return generator
    name = re.sub(r"\W", "_", generator.name or generator.path.stem, flags=re.ASCII).strip("_0123456789") or "pipeline"
    source = write_generator(made := draft(algorithm, choices))
    folder = cache.cached(
        "scheduled", (name, source), lambda folder: (folder / f"{name}_scheduled.py").write_text(source)
    )
    return Generator(
        folder / f"{name}_scheduled.py",
        timeout=generator.timeout,
        project=generator.project,
        original=generator,
        demands=tuple(made.context.demands.sentences),
    )
