"""Turns a device file into its types. Suites are read with the same `Reader`."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec
import yaml
from msgspec import Meta, Struct
from msgspec.structs import replace

from hexrig.config import values
from hexrig.config.documents import compose
from hexrig.config.model import BUILT_IN_DEVICES, DeviceConfig, DeviceFile
from hexrig.model.power import Vote
from hexrig_toolchain.booleans import BOOLEANS
from hexrig_toolchain.errors import UsageError, suggest

NAME_PATTERN = r"\w[\w.-]*"
_MOST_MISTAKES = 50
_EXAMPLES = {"ssh": "{host: rb5.lab}", "adb": "{serial: 1A2B3C4D}", "devices": "{phone: {adb: {serial: 1A2B3C4D}}}"}
_INDENTED = "Is it indented as it should be?"
_HINTS = {
    "password": "Keep the password out of the file: under ssh, password_env names a variable that holds it.",
    **dict.fromkeys(("host", "port", "user", "key", "known_hosts", "jump"), f"It belongs under 'ssh'. {_INDENTED}"),
    **dict.fromkeys(("serial", "address", "server"), f"It belongs under 'adb'. {_INDENTED}"),
    **dict.fromkeys(DeviceConfig.__struct_fields__, f"It belongs under a device's name. {_INDENTED}"),
}


def parse_devices(text: str, path: Path) -> dict[str, DeviceConfig]:
    """Return the devices that `text` describes, by name. `path` anchors relative paths and is named in errors."""
    root = compose(text, path)
    if root is None:
        return {}
    reader = Reader(path)
    file = reader.struct(root, DeviceFile, "the file")
    reader.raise_mistakes()
    return dict(file.devices)


def is_empty(node: yaml.Node) -> bool:
    """Whether nothing, or `null`, stands where a value belongs."""
    return node.tag.endswith(":null")


class Reader:
    """Reads YAML nodes as typed settings.

    Each method notes its mistakes and returns None for them, so that one pass finds them all.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.folder = path.absolute().parent
        self.mistakes: set[tuple[int, str]] = set()
        self._complaints = 0  # an alias repeats a mistake, which is listed once

    def complain(self, node: yaml.Node, text: str) -> None:
        """Note a mistake on the node's line."""
        self.mistakes.add((node.start_mark.line + 1, text))
        self._complaints += 1
        if self._complaints >= _MOST_MISTAKES:
            self.raise_mistakes()

    def raise_mistakes(self) -> None:
        """Raise one UsageError that lists the mistakes noted so far, if there are any."""
        if self.mistakes:
            raise UsageError("\n".join(f"{self.path}:{line}: {mistake}" for line, mistake in sorted(self.mistakes)))

    def entries(self, node: yaml.Node, name: str) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """A mapping's keys and values, by the key in lower case, with what `<<` merges in."""
        if is_empty(node):
            return {}
        if not isinstance(node, yaml.MappingNode):
            example = f"{name}: {_EXAMPLES[name]}" if name in _EXAMPLES else "key: value"
            self.complain(node, f"Expected keys and values for {name}. Write it as `{example}`.")
            return {}
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                self.complain(key, "A key is a plain word. Remove the brackets around it.")
            elif (word := key.value.lower().replace("-", "_")) in own:
                first = own[word][0].start_mark.line + 1
                self.complain(key, f"'{key.value}' is repeated; it is also on line {first}. Remove or rename one.")
            else:
                own[word] = key, value
        merged = {}
        if merge := own.pop("<<", None):
            for source in reversed(merge[1].value) if isinstance(merge[1], yaml.SequenceNode) else [merge[1]]:
                merged.update(self.entries(source, "<<"))
        return merged | own

    def struct(self, node: yaml.Node, kind: type[Struct], name: str) -> Any:
        """Read a mapping as an instance of `kind`. Messages call it `name`."""
        fields = {field.name: field for field in msgspec.structs.fields(kind)}
        before = self._complaints
        found = {}
        for word, (key, value) in self.entries(node, name).items():
            if word not in fields:
                self.complain(key, f"Unknown key '{key.value}' in {name}. {_HINTS.get(word) or suggest(word, fields)}")
            else:
                found[word] = self.devices(value) if word == "devices" else self.value(value, fields[word].type, word)
        if self._complaints > before or None in found.values():
            return None
        if missing := [field.name for field in fields.values() if field.required and field.name not in found]:
            self.complain(node, f"{name} needs '{missing[0]}'. Write it as `{name}: {_EXAMPLES[name]}`.")
            return None
        try:
            return kind(**found)
        except ValueError as error:
            self.complain(node, f"In {name}, {error}.")
            return None

    def devices(self, node: yaml.Node) -> dict[str, DeviceConfig]:
        """Read the mapping under `devices`."""
        devices = {}
        for key, value in self.entries(node, "devices").values():
            if key.value.lower() in BUILT_IN_DEVICES:
                self.complain(key, f"'{key.value}' is a built-in device. Choose another name.")
            elif not re.fullmatch(NAME_PATTERN, key.value):
                self.complain(key, f"'{key.value}' cannot name a device. Use letters, digits, '.', '-' and '_'.")
            elif is_empty(value):
                # Left alone, a slip of indentation would turn a phone into this computer.
                self.complain(key, f"'{key.value}' has no settings. Indent them under it; {{}} means this computer.")
            elif device := self.struct(value, DeviceConfig, f"device '{key.value}'"):
                local_sdk = device.sdk and not (device.sdk_is_at_site and device.is_remote)
                sdk = values.local_path(device.sdk, self.folder) if local_sdk else device.sdk
                devices[key.value] = replace(device, sdk=sdk)
        return devices

    def value(self, node: yaml.Node, annotation: Any, name: str) -> object:
        """Read the setting `name` as the type that `annotation` gives it."""
        if type(None) in get_args(annotation):
            annotation = get_args(annotation)[0]
        kind, *notes = get_args(annotation) if get_origin(annotation) is Annotated else [annotation]
        form = next((note.extra["form"] for note in notes if note.extra), None)
        if isinstance(kind, type) and issubclass(kind, Struct):
            return self.struct(node, kind, name)
        if form == "power" and isinstance(node, yaml.MappingNode):
            return self.struct(node, Vote, name)
        try:
            if get_origin(kind) is tuple:
                return self.words(node, form)
            if form in values.READERS:
                return values.READERS[form](scalar_text(node), self.folder)
            return _scalar(scalar_text(node), kind, notes)
        except ValueError as error:
            self.complain(node, f"{name}: {error}")
            return None

    def words(self, node: yaml.Node, form: str | None) -> tuple[str, ...]:
        """Read a list of words, or one text that the reader named `form` splits into them."""
        listed = isinstance(node, yaml.SequenceNode)
        words: Any = (
            [scalar_text(item) for item in node.value]
            if listed
            else values.READERS[form](scalar_text(node), self.folder)
        )
        if form != "command":
            return tuple(words)
        if not words:
            raise ValueError("the command is empty. Name a program, or remove the line.")
        return (values.program(words[0], self.folder), *words[1:])


def scalar_text(node: yaml.Node) -> str:
    """Return a single value as it was typed. Anything else raises ValueError with the fix."""
    if not isinstance(node, yaml.ScalarNode):
        raise ValueError("expected one value. Remove the brackets, or put the value in quotes.")
    text: str = node.value.strip()
    if not text or (is_empty(node) and text != "~"):
        raise ValueError("there is no value. Give one, or remove the line.")
    if not text.isprintable():
        raise ValueError("the value has a line break or an invisible character. Type it again on one line.")
    return text


def _scalar(text: str, kind: Any, notes: list[Meta]) -> object:
    if kind is str:
        return text
    if kind is bool or get_origin(kind) is Literal:
        choices = BOOLEANS if kind is bool else {choice: choice for choice in get_args(kind)}
        if (word := text.lower().replace("_", "-")) not in choices:
            raise ValueError(f"'{text}' is not known. {suggest(text, choices)}")
        return choices[word]
    limits = next((note for note in notes if note.le), None)
    try:
        return msgspec.convert(kind(text), Annotated[kind, limits] if limits else kind)
    except (ValueError, msgspec.ValidationError):
        span = f" from {limits.ge or 'above 0'} to {limits.le:.0f}" if limits else ""
        raise ValueError(
            f"'{text}' will not do. Give a {'whole ' * (kind is int)}number{span}, with no unit."
        ) from None
