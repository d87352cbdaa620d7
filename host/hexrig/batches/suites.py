"""Reads a suite file into its jobs."""

import itertools
import math
import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import yaml
from msgspec import Meta

from hexrig.batches.job import Job
from hexrig.config.documents import compose, read_text
from hexrig.config.reading import Reader, is_empty, scalar_text
from hexrig.loading import catalog
from hexrig.loading.arguments import parse_assignments
from hexrig.model.power import parse_power
from hexrig_toolchain.errors import UsageError, suggest
from hexrig_toolchain.targets import Target

MOST_JOBS = 100_000
_MOST_CHARACTERS = 50_000_000  # of all runs' settings, written out

_SCALARS = {
    "iterations": Annotated[int, Meta(ge=1, le=1_000_000)],
    "threads": Annotated[int, Meta(ge=1, le=256)],
    "timeout": Annotated[float, Meta(gt=0, le=1e6)],
    "tolerance": Annotated[float, Meta(ge=0, le=1e18)],
    "pad": bool,
    "estimate": bool,
    "core": str,
}
# Each reads one value, or raises the reason why it will not do.
_LISTS: dict[str, Callable[[str], str]] = {
    "devices": str,
    "targets": lambda text: Target.parse(text).name.lower(),
    "power": lambda text: str(parse_power(text)),
    "files": str,
    "sources": str,
    "include_dirs": str,
    "defines": str,
}
_PROJECT = ("sources", "include_dirs", "defines")
_SYNONYMS = {"device": "devices", "target": "targets", "workloads": "cases", "parameters": "params"}


def load_suite(
    path: Path | str, *, devices: Sequence[str] = (), targets: Sequence[str] = (), power: Sequence[str] = ()
) -> list[Job]:
    """Read a suite file, and return a job for each distinct run in it. The keywords replace the file's own lists."""
    path = Path(path)
    root = compose(read_text(path, "suite"), path)
    if root is None:
        raise UsageError(f"{path} is empty. A suite lists its cases, such as `cases: [im2col channels=64]`.")
    given = {"devices": devices, "targets": targets, "power": power}
    replaced = {name: [_LISTS[name](text) for text in texts] for name, texts in given.items() if texts}
    reader = _SuiteReader(path)
    jobs = reader.suite(root, replaced)
    reader.raise_mistakes()
    return list({repr((job.workload, sorted(job.arguments.items()), job.options)): job for job in jobs}.values())


class _SuiteReader(Reader):
    count = characters = 0

    def suite(self, node: yaml.Node, replaced: Mapping[str, Any]) -> list[Job]:
        shared, own = self.settings(node, "the suite", ["cases"])
        cases = _items(own["cases"]) if "cases" in own else []
        if not cases:
            self.complain(node, "The suite has no cases. Add some, such as `cases: [im2col channels=64]`.")
        jobs = [(case, job) for case in cases for job in self.case(case, shared, replaced)]
        self.check_distinct(jobs)
        return [job for _, job in jobs]

    def check_distinct(self, jobs: Sequence[tuple[yaml.Node, Job]]) -> None:
        """Of two runs of one case, `compare` and `report` judge only the later, which would hide the other."""
        seen: dict[str, tuple[int, Mapping[str, object]]] = {}
        for node, job in jobs:
            name = catalog.name_of(job.workload)
            case = repr((name, sorted(job.arguments.items()), job.defines, job.device, job.target, job.power))
            path = os.path.abspath(self.folder / os.path.expanduser(str(job.workload)))
            unrecorded = {
                "folder": path,
                "threads": job.threads,
                "tolerance": job.tolerance,
                "core": job.core,
                "sources": job.sources,
            }
            line, first = seen.setdefault(case, (node.start_mark.line + 1, unrecorded))
            if differences := " and ".join(key for key in first if first[key] != unrecorded[key]):
                self.complain(
                    node,
                    f"This {name} differs from that of line {line} only in its {differences}, so their results "
                    "could not be told apart. Put them in two suites, and compare those.",
                )

    def settings(self, node: yaml.Node, name: str, own: Sequence[str]) -> tuple[dict[str, Any], dict[str, yaml.Node]]:
        """What a suite and a case may both say, and the nodes of the keys in `own`."""
        settings: dict[str, Any] = {}
        nodes = {}
        for typed, (key, value) in self.entries(node, name).items():
            word = _SYNONYMS.get(typed, typed)
            if word in settings or word in nodes:
                self.complain(key, f"'{key.value}' repeats '{word}'. Remove one.")
            elif word in own:
                nodes[word] = value
            elif word in _SCALARS:
                settings[word] = self.value(value, _SCALARS[word], word)
            elif word in _LISTS:
                settings[word] = self.listed(value, word, _LISTS[word])
            else:
                self.complain(key, f"Unknown key '{key.value}' in {name}. {suggest(word, [*own, *_LISTS, *_SCALARS])}")
        return settings, nodes

    def listed(self, node: yaml.Node, name: str, read: Callable[[str], Any]) -> list[Any]:
        """One value or a list of them."""
        if not _items(node):
            self.complain(node, f"{name}: there is no value. Give one, or remove the line.")
        values = []
        for item in _items(node):
            try:
                values.append(read(scalar_text(item)))
            except (ValueError, UsageError) as error:
                self.complain(item, f"{name}: {error}")
        return values

    def case(self, node: yaml.Node, shared: Mapping[str, Any], replaced: Mapping[str, Any]) -> list[Job]:
        own: dict[str, Any] = {}
        nodes = {"workload": node}
        if not isinstance(node, yaml.ScalarNode):
            own, nodes = self.settings(node, "a case", ["workload", "params"])
        if "workload" not in nodes:
            self.complain(node, "A case needs a workload. Add `workload: NAME`.")
            return []
        commands = self.listed(nodes["workload"], "workload", self.command)
        sets = [matrix for item in _items(nodes["params"]) for matrix in self.params(item)] if "params" in nodes else []
        settings = {"devices": ["sim"], "targets": ["hexagon"], "power": [None], **shared, **own, **replaced}
        axes = [commands, settings["devices"], settings["targets"], settings["power"]]

        runs = math.prod(map(len, axes)) * sum(math.prod(map(len, item.values())) for item in sets or [{}])
        if not runs:  # an empty list has been complained of
            return []
        longest_set = max((sum(len(name) + _longest(row) for name, row in item.items()) for item in sets), default=0)
        self.count += runs
        self.characters += runs * (
            sum(map(_longest, axes)) + longest_set + len(repr([settings.get(name) for name in ("files", *_PROJECT)]))
        )
        if self.count > MOST_JOBS or self.characters > _MOST_CHARACTERS:
            excess = f"{MOST_JOBS:,} runs" if self.count > MOST_JOBS else "50 MB of settings in its runs"
            self.complain(node, f"With this case the suite has more than {excess}. Split it.")
            self.raise_mistakes()
        chosen = [
            dict(zip(item, row, strict=True)) for item in sets or [{}] for row in itertools.product(*item.values())
        ]
        common: dict[str, Any] = {name: settings[name] for name in _SCALARS if name in settings}
        # A suite may mix targets and devices, of which only some can be estimated.
        common["estimate"] = common.get("estimate") and "auto"
        common |= {name: tuple(settings.get(name, ())) for name in _PROJECT}
        common |= {"folder": self.folder, "files": tuple(map(Path, settings.get("files", ())))}
        return [
            Job(workload, {**typed, **params}, device, target, power, **common)
            for (workload, typed), params, device, target, power in itertools.product(axes[0], chosen, *axes[1:])
        ]

    def command(self, text: str) -> tuple[str, dict[str, str]]:
        """A workload and its arguments, as on the command line."""
        workload, *words = [text] if os.path.isfile(self.folder / text) else shlex.split(text) or [text]
        file = catalog.split_name(workload)[0]
        if not (file.suffix and os.path.isfile(self.folder / os.path.expanduser(file))):
            if file.suffix:
                raise UsageError(f"there is no file '{self.folder / file}'. A path starts from the suite's folder.")
            if workload.lower() not in catalog.shipped_names():
                raise UsageError(f"'{workload}' is not shipped. {suggest(workload, catalog.shipped_names())}")
        return workload, self.assignments(words)

    def assignments(self, words: Sequence[str]) -> dict[str, str]:
        return parse_assignments(f"@{self.folder / word[1:]}" if word.startswith("@") else word for word in words)

    def params(self, node: yaml.Node) -> list[dict[str, list[str]]]:
        """A set of parameters, each with its values: a mapping, or NAME=VALUE words."""
        if isinstance(node, yaml.MappingNode):
            pairs = self.entries(node, "params").values()
            return [{key.value: self.listed(value, key.value, str) for key, value in pairs}]
        typed = self.listed(node, "params", lambda text: self.assignments(shlex.split(text)))
        return [{name: [value] for name, value in item.items()} for item in typed]


def _longest(values: Sequence[object]) -> int:
    return max((len(repr(value)) for value in values), default=0)


def _items(node: yaml.Node) -> list[yaml.Node]:
    return node.value if isinstance(node, yaml.SequenceNode) else [] if is_empty(node) else [node]
