"""Says in words why a job did not end well."""

from hexrig.protocol.report import Report
from hexrig.sites.site import Finished

_MOST_PRINTED = 100


def describe_failure(finished: Finished, report: Report, timeout: float) -> str | None:
    """Say why a job that did not crash failed, from how the runner ended and what it reported."""
    if finished.timed_out:
        return f"The run did not end within {timeout:g} s, and was stopped. --timeout allows longer."
    if failures := report.texts("failure"):
        return "\n".join(failures)
    if not report.is_whole or report.last("status") is None:
        said = f"{finished.stdout}\n{finished.stderr}".strip()[-2000:]
        return f"The runner ended with status {finished.status} and left no report.\n{said}".strip()
    if status := report.last("status"):
        return "\n".join([f"The pipeline returned error {status}:", *dict.fromkeys(report.texts("error"))])
    return None


def with_what_was_printed(failure: str, report: Report) -> str:
    """Add the last lines that the pipeline printed before it failed, unless the text has them already."""
    printed = [text for text in report.texts("again") or report.texts("print") if text]
    if all(text in failure.splitlines() for text in printed[-1:]):
        return failure
    left_out = [f"({len(printed) - _MOST_PRINTED:,} earlier lines)"] if len(printed) > _MOST_PRINTED else []
    return "\n".join([failure, "Before that, the pipeline printed:", *left_out, *printed[-_MOST_PRINTED:]])
