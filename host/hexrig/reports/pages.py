"""The HTML and Markdown reports, from the files in templates/."""

import re
from collections import Counter
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

import msgspec

from hexrig.model.samples import format_seconds
from hexrig.reports.cases import headings_of, measure, place, title
from hexrig.reports.rows import Table

if TYPE_CHECKING:
    import jinja2

_TEMPLATES = files("hexrig.reports") / "templates"
_SCRIPTS = ["common", "view", "filter", "labels", "table", "charts", "estimates", "history", "details", "main"]


def to_html(table: Table) -> str:
    """Render the report as one HTML page, which holds its data, its scripts and the charting library."""
    library = (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
    return _template("report.html").render(
        style=(_TEMPLATES / "report.css").read_text(encoding="utf-8"),
        # Without "<", no name can close the script element that holds it.
        data=msgspec.json.encode(table).decode().replace("<", "\\u003c"),
        library=library,
        script="\n".join((_TEMPLATES / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS),
    )


def to_markdown(table: Table) -> str:
    """Render the newest run of each case as a Markdown report."""
    rows = table.newest
    return _template("report.md").render(
        table=table,
        rows=rows,
        beside=headings_of((row.run for row in rows), after_first=True),
        statuses=Counter(row.run.status for row in rows),
        code=_code_span,
        cell=lambda text: _code_span(text).replace("|", "\\|"),
        block=_code_block,
        title=title,
        name=lambda row: f"{row.name} {row.params}".rstrip(),
        place=place,
        measure=measure,
        format_seconds=format_seconds,
    )


@cache
def _template(name: str) -> "jinja2.Template":
    import jinja2

    source = (_TEMPLATES / name).read_text(encoding="utf-8")
    return jinja2.Environment(
        trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    ).from_string(source)


def _code_span(text: str | None) -> str:
    """Code is the one place where Markdown leaves links, mentions and HTML as text."""
    line = " ".join((text or "").split())
    if "`" not in line:
        return f"`{line}`" if line else ""
    fence = _fence(line, shortest=1)
    return f"{fence} {line} {fence}"


def _code_block(text: str) -> str:
    fence = _fence(text, shortest=3)
    return f"{fence}\n{text.rstrip()}\n{fence}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
