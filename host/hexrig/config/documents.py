"""Turns a YAML file into nodes, which keep each line number and each value as typed."""

import re
from pathlib import Path

import yaml

from hexrig_toolchain.errors import UsageError

LIMIT_BYTES = 1 << 20
DEEPEST_NESTING = 100
LONGEST_VALUE = 1 << 16
# What aliases may add to a file, in characters. A node takes about as long to read as ten of them.
_MOST_REPEATED = 2 << 20
_NODE_CHARACTERS = 10


def read_text(path: Path, kind: str = "device file") -> str:
    """Read a UTF-8 file of up to 1 MiB, keeping its byte order mark and line ends. Errors call it a `kind`."""
    try:
        with path.open("rb") as file:
            content = file.read(LIMIT_BYTES + 1)
        if len(content) > LIMIT_BYTES:
            raise UsageError(f"{path} is over 1 MiB, too large for a {kind}.")
        return content.decode()
    except OSError as error:
        raise UsageError(f"Cannot read the {kind} {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}:{line}: This is not UTF-8 text. Save the file as UTF-8.") from None


def compose(text: str, path: Path) -> yaml.Node | None:
    """Parse YAML, or refuse it with the line at fault. The result is None for an empty file, and safe to walk."""
    # YAML forbids tabs in indentation, and knows no other spaces, but editors and web pages put them there.
    lines = text.removeprefix("\ufeff").replace("\xa0", " ").splitlines()
    spaced = "\n".join(re.sub(r"^[ \t]+", lambda indent: indent[0].expandtabs(), line) for line in lines)
    try:
        _check_size(spaced + "\n", path)
        node: yaml.Node | None = yaml.compose(spaced + "\n", yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        # An unclosed quote or bracket is noticed late; the place where it opened is the one to mend.
        unclosed = error.context_mark and re.search("flow|quoted|simple key", error.context or "")
        mark = error.context_mark if unclosed else error.problem_mark
        advice = "Check the indentation, the colon and space after each key, and that brackets and quotes are closed."
        tabbed = [number for number, line in enumerate(lines, 1) if re.match(r" *\t", line)]
        if tabbed and any(line.startswith(" ") for line in lines):
            advice += f" Line {tabbed[0]} is indented with a tab, and others with spaces."
        raise UsageError(
            f"{path}:{mark.line + 1 if mark else 1}: This is not valid YAML: {error.problem}. {advice}"
        ) from None
    except yaml.reader.ReaderError as error:
        line = spaced.encode().count(b"\n", 0, error.position) + 1
        raise UsageError(f"{path}:{line}: There is a control character here. Save the file as UTF-8 text.") from None
    return node


def _check_size(text: str, path: Path) -> None:
    """Measure the document as if each alias were written out, in one pass that follows none of them."""
    anchors: dict[str | None, tuple[int, int]] = {}  # the size and the depth of each finished node that has a name
    unfinished: list[tuple[str | None, int]] = []  # each open collection's anchor, and `size` at its start
    deepest = [0]  # the depth of the deepest child so far, of the document and of each open collection
    size = repeated = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        depth, fault = 0, None
        if isinstance(event, yaml.CollectionStartEvent):
            unfinished.append((event.anchor, size))
            deepest.append(0)
            size += _NODE_CHARACTERS
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, start), depth = unfinished.pop(), deepest.pop() + 1
            anchors[anchor] = size - start, depth
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = _NODE_CHARACTERS + len(event.value), 0
            size += anchors[event.anchor][0]
            if len(event.value) > LONGEST_VALUE:
                fault = f"This value has more than {LONGEST_VALUE:,} characters. Check that its quotes are closed."
        elif isinstance(event, yaml.AliasEvent):
            added, depth = anchors.get(event.anchor, (0, 0))
            size, repeated = size + added, repeated + added
            if any(anchor == event.anchor for anchor, _ in unfinished):
                fault = f"*{event.anchor} is inside what it refers to, so it has no end. Remove it."
            elif repeated > _MOST_REPEATED:
                fault = "Written out, the aliases up to here would take over 2 MiB. Use fewer, or split the file."
        deepest[-1] = max(deepest[-1], depth)
        if len(unfinished) + depth > DEEPEST_NESTING:
            fault = f"Lists, mappings and aliases nest more than {DEEPEST_NESTING} deep here. Flatten them."
        if fault and event.start_mark:
            raise UsageError(f"{path}:{event.start_mark.line + 1}: {fault}")
