"""Adds an entry to a device file, and leaves its comments, indentation and line ends as they are."""

import sys
from collections.abc import Mapping
from pathlib import Path

import yaml

from hexrig.config.documents import compose, read_text
from hexrig.config.model import DeviceConfig
from hexrig.config.reading import parse_devices
from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.files import write_atomically

Settings = Mapping[str, object]


def check_entry(path: Path, name: str, settings: Settings) -> DeviceConfig:
    """Return the device that a new entry would describe. A taken name or a bad setting raises UsageError."""
    if name.lower().replace("-", "_") in {key.lower().replace("-", "_") for key in parse_devices(_text(path), path)}:
        raise UsageError(f"{path} has a device '{name}' already. Choose another name, or edit that entry.")
    try:
        return parse_devices(_flow({"devices": {name: settings}}), path)[name]
    except UsageError as error:
        raise UsageError(str(error).replace(f"{path}:1: ", "")) from None


def add_entry(path: Path, name: str, settings: Settings, comment: str = "") -> None:
    """Add a device to the file at `path`, which is created if need be. `comment` goes beside its name."""
    device, old = check_entry(path, name, settings), _text(path)
    new = _with_entry(old, path, name, settings, "".join(filter(str.isprintable, comment)))
    try:
        undisturbed = parse_devices(new, path) == parse_devices(old, path) | {name: device}
    except UsageError:
        undisturbed = False
    if not undisturbed:
        entry = _flow({name: settings})[1:-1]
        raise UsageError(f"Cannot add to {path} as it is laid out. Put this under 'devices' yourself:\n  {entry}")
    write_atomically(path, new.encode())


def _text(path: Path) -> str:
    return read_text(path) if path.exists() else ""


def _flow(value: object) -> str:
    return yaml.safe_dump(
        value, default_flow_style=True, sort_keys=False, allow_unicode=True, width=sys.maxsize
    ).strip()


def _with_entry(text: str, path: Path, name: str, settings: Settings, comment: str) -> str:
    root = compose(text, path)
    devices = root.value[0][1] if isinstance(root, yaml.MappingNode) and root.value else None
    indent, lines = "  ", []
    if devices is None:
        lines.append("devices:")
    elif isinstance(devices, yaml.MappingNode) and devices.value and not devices.flow_style:
        first = text.splitlines()[devices.value[0][0].start_mark.line]
        indent = first[: len(first) - len(first.lstrip())]
    elif isinstance(devices, yaml.MappingNode) and (devices.value or getattr(root, "flow_style", False)):
        inside = _offset(text, devices.start_mark) + 1
        return f"{text[:inside]}{_flow({name: settings})[1:-1]}{', ' if devices.value else ''}{text[inside:]}"
    else:  # `{}` or `null` makes way for the first entry
        text = text[: _offset(text, devices.start_mark)] + text[_offset(text, devices.end_mark) :]
    lines.append(f"{indent}{_flow([name])[1:-1]}:" + (f"  # {comment}" if comment else ""))
    lines += [f"{indent * 2}{_flow({key: value})[1:-1]}" for key, value in settings.items()]
    end = "\r\n" if "\r\n" in text else "\n"
    return text + (end if text and not text.endswith("\n") else "") + end.join(lines) + end


def _offset(text: str, mark: yaml.Mark) -> int:
    """A mark counts in the text that YAML saw, which had no byte order mark, and spaces for its leading tabs."""
    lines = text.removeprefix("\ufeff").splitlines(keepends=True)
    indent = lines[mark.line].removesuffix(lines[mark.line].lstrip(" \t"))
    column = mark.column - len(indent.expandtabs()) + len(indent)
    return text.startswith("\ufeff") + sum(map(len, lines[: mark.line])) + column
