"""Every run as one line of CSV."""

import csv
import io
from collections.abc import Mapping

from hexrig.model.measurement import MEASURES
from hexrig.reports.rows import Row, Table

# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@")


def to_csv(table: Table) -> str:
    """Render the report as CSV, with a line for each run."""
    lines = [_cells(row) for row in table.rows]
    columns = list(dict.fromkeys(name for line in lines for name in line))
    text = io.StringIO()
    writer = csv.DictWriter(text, columns)
    writer.writeheader()
    writer.writerows({name: _as_text(cell) for name, cell in line.items()} for line in lines)
    return text.getvalue()


def _cells(row: Row) -> Mapping[str, object]:
    run = row.run
    return {
        "workload": run.workload,
        "params": row.params,
        "device": run.device,
        "target": run.target,
        "power": run.power.requested,
        "power_applied": run.power.applied,
        "status": run.status,
        "checked_against": run.validation.against,
        **{kind.column: row.measures.get(unit, (None,))[0] for unit, kind in MEASURES.items()},
        "limit": run.limit,
        "instructions": run.instructions,
        "hvx_instructions": run.hvx_instructions,
        "best_seconds": min(run.seconds) if run.seconds else None,
        "estimated_on": run.estimate.core if run.estimate else None,
        "spread": row.spread,
        "samples": len(run.seconds) if run.seconds else None,
        "ratio": row.ratio,
        "ratio_of": row.ratio_of,
        "verdict": row.verdict,
        "baseline_cost": row.against and row.against.value,
        "baseline_commit": row.against and row.against.version,
        "heap_bytes": run.heap_bytes,
        "stack_bytes": run.stack_bytes,
        "started": run.started,
        "commit": run.commit,
        "modified": row.modified if run.commit else None,
        "file": run.file and run.file.name,
        "error": row.failure,
        "notes": " ".join(row.notes),
        **{f"param.{name}": value for name, value in run.params.items()},
        **{f"metric.{name}": value for name, value in run.metrics.items()},
    }


def _as_text(cell: object) -> object:
    if isinstance(cell, str) and (cell.lstrip().startswith(_FORMULA_STARTS) or cell.startswith(("\t", "\r"))):
        return f"'{cell}"
    return cell
