"""Runs random pipelines on HVX against the host, and shrinks and groups those that fail."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import hexrig
from support.random_pipelines import Program, arguments, simpler, source

# LLVM takes many minutes over the few programs that load hundreds of lanes one by one.
_TIMEOUT_SECONDS = 90


@dataclass(frozen=True)
class Failure:
    program: Program
    message: str
    wrong_output: bool

    @property
    def symptom(self):
        """How it failed, without the names and numbers that belong to this one program."""
        if self.wrong_output:
            return "a stray write" if "wrote" in self.message else "wrong values"
        if "--timeout" in self.message:
            return "too slow to build"
        telling = re.search(r"(?:Error: |LLVM ERROR: |Condition failed: )\s*(\S.*)", self.message)
        return re.sub(r"\d+", "N", telling[1] if telling else self.message.splitlines()[0])[:70]

    @property
    def kind(self):
        """The symptom. Wrong values have many causes, so they go by the operations of the shrunk program too."""
        if not self.wrong_output:
            return self.symptom
        definitions = "\n".join(re.findall(r"^ +f\d\[x, y\] = (.*)", source(self.program), re.MULTILINE))
        operations = re.findall(
            r"hl\.([a-z_]{3,})\(|(_sat|table)| ([-+*/%&^]|<<|>>) ", re.sub(r"\[.*?\]", "", definitions)
        )
        return f"{self.symptom} with {' '.join(sorted({''.join(each) for each in operations})) or 'copies'}"

    def __str__(self):
        given = " ".join(f"{name}={value}" for name, value in arguments(self.program).items())
        return f"# hexrig run FILE {given}\n{source(self.program)}\n" + re.sub(r"(?m)^", "# ", self.message)


def failure_of(program):
    """Run a program as `hexrig run` would. Return how it failed, or None."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "random_pipeline.py").write_text(source(program))
        result = hexrig.attempt(file, arguments(program), timeout=_TIMEOUT_SECONDS).result
    return None if result.status == "passed" else Failure(program, result.error, result.status == "failed")


def shrunk(failure, most_runs, run=failure_of):
    """The simplest program with the same symptom that this many runs can find."""
    tried, place = {(source(failure.program), str(arguments(failure.program)))}, 0
    while len(tried) <= most_runs:
        candidates = list(enumerate(simpler(failure.program)))
        # It goes on from where it last succeeded, since the steps before that seldom work later.
        for place, candidate in candidates[place:] + candidates[:place]:  # noqa: B020, B007
            if (key := (source(candidate), str(arguments(candidate)))) not in tried and len(tried) <= most_runs:
                tried.add(key)
                if (found := run(candidate)) and found.symptom == failure.symptom:
                    failure = found
                    break
        else:
            break
    return failure
