"""Which runs are the same case."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from hexrig.model.results import Result, Value
from hexrig.reports.cases import spell
from hexrig_toolchain.errors import UsageError

Params = frozenset[tuple[str, str]]


class CaseKey(NamedTuple):
    """What identifies a case. Runs that agree in all of this measure the same thing."""

    workload: str
    file: str  # only where files of several projects have the workload's name
    params: Params
    device: str
    target: str
    power: str

    @property
    def name(self) -> str:
        """The workload's name, with its project's folder where that is needed."""
        return self.file + "".join(self.workload.partition(":")[1:]) if self.file else self.workload


def case_keys(runs: Sequence[Result]) -> list[CaseKey]:
    """The case of each run, given oldest first. They are worked out together, as one run can complete another."""
    keys = [
        CaseKey(run.workload, file, _params(run.params), run.device, run.target.lower(), run.power.requested or "")
        for run, file in zip(runs, _files(runs), strict=True)
    ]
    workloads = defaultdict[tuple[str, str], list[int]](list)
    for index, key in enumerate(keys):
        workloads[key.workload, key.file].append(index)
    for indices in workloads.values():
        completed = _with_defaults([runs[index] for index in indices], [keys[index].params for index in indices])
        for index, params in zip(indices, completed, strict=True):
            keys[index] = keys[index]._replace(params=params)
    return keys


def _params(params: dict[str, Value]) -> Params:
    # 2 and 2.0 are one value, and tools such as jq write one for the other.
    return frozenset(
        (name, spell(int(value) if isinstance(value, float) and value.is_integer() else value))
        for name, value in params.items()
    )


def _files(runs: Sequence[Result]) -> list[str]:
    """For each run, a name that sets its file apart from the other files of that workload's name, if there are any."""
    groups: dict[str, frozenset[str]] = {}  # for each mark, all those of its file
    for marks in {tuple(run.file.marks) for run in runs if run.file}:
        joined = frozenset(marks).union(*(groups.get(mark, ()) for mark in marks))
        groups.update(dict.fromkeys(joined, joined))
    owners = [groups[run.file.marks[0]] if run.file and run.file.marks else None for run in runs]
    names, uses = defaultdict[str, dict[frozenset[str] | None, str]](dict), Counter[tuple[str, str]]()
    for run, owner in zip(runs, owners, strict=True):
        if run.file and owner and owner not in names[run.workload]:
            uses[run.workload, run.file.name] += 1
            count = uses[run.workload, run.file.name]
            names[run.workload][owner] = run.file.name + (f" ({count})" if count > 1 else "")
    # An older result names no file. Among several, only its commit can tell whose it is.
    by_commit = defaultdict[tuple[str, str | None], set[frozenset[str]]](set)
    for run, owner in zip(runs, owners, strict=True):
        if owner and run.commit:
            by_commit[run.workload, run.commit].add(owner)

    def name(run: Result, owner: frozenset[str] | None) -> str:
        if not owner and len(candidates := by_commit[run.workload, run.commit]) == 1:
            (owner,) = candidates
        return names[run.workload].get(owner, "") if len(names[run.workload]) > 1 else ""

    return list(map(name, runs, owners))


def _with_defaults(runs: Sequence[Result], recorded: Sequence[Params]) -> list[Params]:
    """Give a run the defaults that it lacks, from the next run of its workload that was given the same values.

    A run lacks them if its file did not load, or if the workload has gained a parameter since.
    """
    worked = {params for run, params in zip(runs, recorded, strict=True) if run.status != "error"}
    # An error may have been mended by changing a default, so only what it was given counts.
    known = [
        params if params in worked else frozenset(item for item in params if item[0] not in (run.defaults or ()))
        for run, params in zip(runs, recorded, strict=True)
    ]
    name_sets = {frozenset(name for name, _ in params) for params in known}
    if len(name_sets) == 1:
        return list(recorded)
    fuller = defaultdict[frozenset[str], list[int]](list)  # for a set of names, the runs that have more
    for index, run in enumerate(runs):
        for names in name_sets if run.status != "error" else ():
            if names < run.params.keys() and (run.defaults is None or run.params.keys() - names <= {*run.defaults}):
                fuller[names].append(index)
    by_values = defaultdict[Params, list[int]](list)
    for names, indices in fuller.items():
        for index in indices:
            by_values[frozenset(item for item in recorded[index] if item[0] in names)].append(index)

    completed = list(recorded)
    # The fullest come first, so that a run can follow one that was itself completed.
    for index in sorted(range(len(runs)), key=lambda index: -len(known[index])):
        run, names = runs[index], frozenset(name for name, _ in known[index])
        if fuller[names]:
            did_not_load = (run.error or "").startswith("Loading ")
            params = _as_converted(run, runs[fuller[names][-1]]) if did_not_load else known[index]
            # An older result does not say which of its values are defaults.
            matches = [each for each in by_values[params] if did_not_load or runs[each].defaults is not None]
            if matches:
                completed[index] = completed[next((each for each in matches if each > index), matches[-1])]
    return completed


def _as_converted(run: Result, model: Result) -> Params:
    """The parameters of a run whose file did not load, with the types that they have in one whose file did."""
    from hexrig.loading.arguments import convert

    params = dict(run.params)
    for name in params.keys() & model.params.keys():
        with suppress(UsageError):
            params[name] = convert(name, params[name], type(model.params[name]))
    return _params(params)
