"""hexrig dump"""

import sys
from pathlib import Path

import click

from hexrig.cli._progress import showing_progress


@click.command()
@click.option(
    "-i", "--input", "source", metavar="TRACE", required=True, help="A binary trace, or - for standard input."
)
@click.option(
    "-t",
    "--type",
    "file_type",
    type=click.Choice(["png", "jpg", "pgm", "tmp", "mat", "npy"], case_sensitive=False),
    required=True,
    help="The type of the files to write.",
)
@click.option("-f", "--func", "funcs", metavar="NAME", multiple=True, help="A name or a pattern.  [default: all]")
@click.option("-o", "--output", type=click.Path(path_type=Path), default=".", help="The folder.  [default: this one]")
def command(source: str, file_type: str, funcs: tuple[str, ...], output: Path) -> None:
    """Write each Func of a Halide trace as an image or an array.

    A truncated trace gives what it holds, and exit status 2.
    """
    from hexrig.traces.dumping import dump_trace
    from hexrig.traces.reading import read_trace
    from hexrig.traces.summary import summary_lines
    from hexrig_toolchain.errors import UsageError

    if source == "-" and sys.stdin is None:
        raise UsageError("-i - reads the standard input, which is closed.")
    with showing_progress():
        trace = read_trace(sys.stdin.buffer if source == "-" else source, funcs, allow_truncated=True)
        written = dump_trace(trace, file_type, output, keep=Path(source))
    click.echo("\n".join(summary_lines(trace, written)))
    if problems := [text for text in [*(dumped.failure for dumped in written.values()), trace.truncation] if text]:
        raise UsageError("\n".join(problems))
    click.echo("Done.")
