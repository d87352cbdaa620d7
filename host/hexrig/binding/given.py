"""Reads what the user and the workload give each argument: its value, and settings such as `input.stride`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from hexrig.binding import frames, inputs
from hexrig.binding.inputs import Random
from hexrig.binding.references import members_of
from hexrig.binding.strides import Strides, read_strides, strides_of_view
from hexrig.formats import raw
from hexrig.loading.cases import Case
from hexrig.model.extents import parse_numbers
from hexrig.model.layouts import Origin, Region, region_of, shape_of, spell
from hexrig.model.workload import Array
from hexrig.protocol.signature import Argument, Kind
from hexrig_toolchain.errors import UsageError, listed, suggest

KEYS = ("stride", "origin", *frames.FILE_KEYS)


@dataclass
class Entry:
    """What one argument was given, not yet read."""

    value: Any = None
    folder: Path = Path()  # where a relative path starts
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def raw_file(self) -> Path | None:
        """The path, if the value is a file without a header."""
        if not isinstance(self.value, str | Path):
            return None
        path = self.folder / Path(self.value).expanduser()
        return path if raw.is_raw(path) or ("format" in self.settings and path.is_file()) else None


@dataclass
class Given:
    """All that was given for one call."""

    scalars: dict[str, Array] = field(default_factory=dict)
    data: dict[str, Array | Random] = field(default_factory=dict)  # of every input
    regions: dict[str, Region] = field(default_factory=dict)  # from 0, where the extents are known
    origins: dict[str, Origin] = field(default_factory=dict)
    strides: dict[str, Any] = field(default_factory=dict)  # as `read_strides` takes them; these are never changed
    preferred: dict[str, Strides] = field(default_factory=dict)  # of views that may be copied instead
    hints: list[str] = field(default_factory=list)  # notes that only an error shows


def entries(case: Case, signature: Sequence[Argument]) -> dict[str, Entry]:
    """What each argument was given, with the user's values over those of the workload."""
    found = {argument.name: Entry() for argument in signature}
    workload = case.workload
    for values, folder in (({**workload.inputs, **workload.outputs}, case.folder), (case.bindings, Path())):
        for word, value in sorted(values.items(), key=lambda item: not members_of(item[0], found)):
            name, _, key = (word, "", "") if members_of(word, found) else word.rpartition(".")
            if not (members := members_of(name, found)) or key not in ("", *KEYS):
                known = [*found, *case.parameter_names]
                advice = f"A buffer's settings are {', '.join(KEYS)}." if members else suggest(word, known)
                raise UsageError(f"{case.name} has no parameter, input or output '{word}'. {advice}")
            for member in members:
                if key:
                    found[member].settings[key] = value
                    continue
                old, new = found[member], Entry(value, folder, found[member].settings)
                of_a_file = old.raw_file or old.settings.keys() & frames.FILE_KEYS
                # What the workload says of its raw file also holds for another one, but for nothing else.
                found[member] = Entry(value, folder) if of_a_file and not new.raw_file else new
    _share_frames(found)
    return found


def _share_frames(found: Mapping[str, Entry]) -> None:
    """The planes of a 4:2:0 frame are described once, on any of them."""
    by_file: dict[Path, list[Entry]] = {}
    for entry in found.values():
        if isinstance(entry.value, str | Path):
            by_file.setdefault((entry.folder / entry.value).absolute(), []).append(entry)
    for path, group in by_file.items():
        shared = {
            key: value for entry in group for key, value in entry.settings.items() if key not in ("plane", "origin")
        }
        if frames.format_of(path, shared) in raw.YUV:
            for entry in group:
                entry.settings = shared | entry.settings


def read_given(case: Case, signature: Sequence[Argument], notes: list[str]) -> Given:
    """Load the files and check every value. What a user should know of that is added to `notes`."""
    given, found = Given(), entries(case, signature)
    unset: dict[str, list[str]] = {}  # by the value that they get
    for argument in signature:
        name, entry = argument.name, found[argument.name]
        _check_keys(argument, entry)
        if argument.kind == Kind.SCALAR:
            given.scalars[name] = inputs.scalar_or_default(argument, entry.value)
            if entry.value is None and not inputs.has_own_value(argument):
                unset.setdefault(str(given.scalars[name]), []).append(name)
            continue
        if "stride" in entry.settings:
            given.strides[name] = entry.settings["stride"]
        if argument.kind == Kind.INPUT:
            _read_input(argument, entry, name in case.workload.stacked, given, notes)
        elif (extents := entry.settings.get("extents", entry.value)) is not None:
            given.regions[name] = inputs.region_for(argument, extents)
        if "origin" in entry.settings:
            given.origins[name] = _origin(argument, entry.settings["origin"], given)
    for value, names in unset.items():
        rest = (
            "were not given and have no estimates, so they are"
            if names[1:]
            else "was not given and has no estimate, so it is"
        )
        notes.append(f"{listed(names)} {rest} {value}.")
    _check_replacements(case, given.regions)
    return given


def _check_keys(argument: Argument, entry: Entry) -> None:
    name = argument.name
    for key in entry.settings:
        if not argument.dimensions:
            raise UsageError(f"'{name}' is a single value, so it has no {key}.")
        if key in frames.FILE_KEYS and argument.kind == Kind.OUTPUT and key != "extents":
            raise UsageError(f"'{name}' is an output, so it has no {key}. The suffix of --output chooses a format.")
        if key in frames.FILE_KEYS and argument.kind == Kind.INPUT and not entry.raw_file:
            raise UsageError(
                f"{name}.{key} describes a raw file, but '{name}' is given none. Such a file has {name}.format, "
                f"or ends in one of {', '.join(raw.SUFFIXES)}."
            )


def _read_input(argument: Argument, entry: Entry, stacked: bool, given: Given, notes: list[str]) -> None:
    name, value = argument.name, entry.value
    item: Array | Random = Random()
    if path := entry.raw_file:
        item, given.strides[name] = frames.read_frame(argument, path, entry.settings, notes)
        given.hints += [f"The stride of '{name}' is that of its file."] if given.strides[name] else []
    elif value is not None:
        item = inputs.buffer_value(argument, value, entry.folder, notes, stacked=stacked)
    given.data[name] = item
    if (region := item.region if isinstance(item, Random) else region_of(item.shape[stacked:][::-1])) is not None:
        given.regions[name] = region
    if isinstance(value, np.ndarray) and name not in given.strides and not stacked:
        own, is_crop = strides_of_view(value.reshape(shape_of(given.regions[name])))
        if is_crop:
            given.strides[name] = own
            given.hints.append(
                f"'{name}' is a NumPy view, which keeps its strides. numpy.ascontiguousarray drops them."
            )
        elif own:
            given.preferred[name] = own
    elif region and name in given.strides:
        given.strides[name] = read_strides(argument, given.strides[name], region)


def _origin(argument: Argument, text: Any, given: Given) -> Origin:
    name = argument.name
    origin = parse_numbers(text, f"the origin of '{name}'", "16x8", least=-(2**31))
    if len(origin) != argument.dimensions:
        raise UsageError(f"'{name}' has {argument.dimensions} dimensions, but its origin '{text}' has {len(origin)}.")
    if argument.kind == Kind.INPUT and name not in given.regions:
        raise UsageError(f"'{name}' has an origin, so it needs a size too, such as {name}=random:640x480.")
    if any(abs(start) >= 2**30 for start in origin):
        raise UsageError(f"The origin of '{name}' must lie within {2**30 - 1} of 0, since coordinates have 32 bits.")
    return origin


def _check_replacements(case: Case, regions: Mapping[str, Region]) -> None:
    """A workload that fixes its outputs was made for inputs of one size."""
    for name in case.bindings.keys() & regions.keys():
        own = case.workload.inputs.get(name)
        if isinstance(own, np.ndarray) and case.workload.outputs and name not in case.workload.stacked:
            expected = region_of(own.shape[::-1])
            if regions[name] != expected and not case.bindings.keys() & case.workload.outputs.keys():
                raise UsageError(
                    f"With these parameters '{name}' must be {spell(expected)}, not {spell(regions[name])}."
                )
