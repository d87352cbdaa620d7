"""A report, in the form that its file name asks for."""

from collections.abc import Sequence
from pathlib import Path

from hexrig.model.results import Result
from hexrig.reports.pages import to_html, to_markdown
from hexrig.reports.rows import tabulate
from hexrig.reports.spreadsheet import to_csv
from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.files import FileKind

_FORMS = {".html": to_html, ".htm": to_html, ".md": to_markdown, ".csv": to_csv}
_REPORT = FileKind("report", rb"(?s)<!doctype html>.{0,500}<title>hexrig report<|workload,params,device,target,")
_MARKDOWN_REPORT = FileKind("report", rb"\s*# hexrig report\r?\n", b"<!-- %s -->")


def write_report(results: Sequence[Result], path: Path | str, *, baseline: Sequence[Result] | None = None) -> None:
    """Write a report of the results, in the format of the path's suffix: .html, .md or .csv."""
    path = Path(path)
    form = _FORMS.get(path.suffix.lower())
    if form is None:
        raise UsageError(f"Cannot tell the form of report from the name '{path}'. End it in .html, .md or .csv.")
    if not results:
        raise UsageError("There are no runs to report.")
    (_MARKDOWN_REPORT if form is to_markdown else _REPORT).write(path, form(tabulate(results, baseline)).encode())
