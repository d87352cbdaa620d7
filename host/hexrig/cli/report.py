"""hexrig report"""

from pathlib import Path

import click

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("files", metavar="[RESULTS.json]...", nargs=-1, type=_PATH)
@click.option("-o", "--output", required=True, metavar="FILE", type=_PATH, help="Ends in .html, .md or .csv.")
@click.option(
    "--baseline",
    metavar="FILE",
    type=_PATH,
    help="The results to set costs against.  [default: each case's previous run]",
)
@click.option("--history", is_flag=True, help="Add the earlier runs of these cases from the local history.")
def command(files: tuple[Path, ...], output: Path, baseline: Path | None, history: bool) -> None:
    """Write results up as HTML, Markdown or CSV.

    With no results file, the report is of the whole local history.
    """
    from hexrig.formats.history import load_history, load_results
    from hexrig.reports.timelines import with_earlier_runs
    from hexrig.reports.writing import write_report

    results = [result for file in files for result in load_results(file)] if files else load_history()
    if files and history:
        results = with_earlier_runs(results, load_history())
    write_report(results, output, baseline=load_results(baseline) if baseline else None)
    click.echo(f"Wrote {output}: {len(results):,} run{'' if len(results) == 1 else 's'}.")
