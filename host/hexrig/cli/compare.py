"""hexrig compare"""

from pathlib import Path

import click


def _fraction(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    try:
        return None if text is None else float(text.removesuffix("%")) / 100
    except ValueError:
        raise click.BadParameter(f"'{text}' is not a percentage, such as 2.5.") from None


@click.command()
@click.argument("old", type=click.Path(path_type=Path))
@click.argument("new", type=click.Path(path_type=Path))
@click.option(
    "--threshold",
    metavar="PERCENT",
    callback=_fraction,
    help="The growth that counts as a regression.  [default: 1% for packets and estimates, 5% for time]",
)
@click.option("--fail-on-missing", is_flag=True, help="Also exit 1 where NEW lacks a case of OLD.")
@click.option("--no-estimate", is_flag=True, help="Compare packets even where both runs have an estimate.")
@click.option("--ignore-names", is_flag=True, help="Set one workload against another, such as C against Halide.")
@click.option("--all", "everything", is_flag=True, help="In a long table, list the unchanged cases too.")
def command(
    old: Path,
    new: Path,
    threshold: float | None,
    fail_on_missing: bool,
    no_estimate: bool,
    ignore_names: bool,
    everything: bool,
) -> None:
    """Compare two results files.

    Exits 1 where a case is slower or newly fails.
    """
    from hexrig.formats.history import load_results
    from hexrig.reports.comparison import compare
    from hexrig.reports.terminal import plain_console, print_comparison

    comparison = compare(
        load_results(old), load_results(new), threshold=threshold, estimates=not no_estimate, ignore_names=ignore_names
    )
    print_comparison(plain_console(), comparison, everything=everything)
    if comparison.regressions or (fail_on_missing and comparison.missing):
        raise SystemExit(1)
