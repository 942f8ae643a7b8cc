from pathlib import Path
from typing import Annotated

import typer

from glassformer.cli import options
from glassformer.cli.output import as_json, emit, tell


def corpus(
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="TSV, CSV, xlsx, JSON Lines, TMX, PO or XLIFF; or the sources."
        ),
    ],
    target_file: options.TargetFile = None,
    columns: options.Columns = None,
    encoding: options.Encoding = None,
) -> None:
    """Print a corpus's pairs as they are read, one JSON object to a line.

    What was chosen (format, encoding, columns) and what was left out go to standard error.

    Example: glassformer corpus phrases.xlsx --columns en,de
    """
    from glassformer.api.corpus import read_pairs

    def report(line: str) -> None:
        emit("", end="", flush=True)  # so that the counts come last where both streams share a pipe
        tell(line)

    for pair in read_pairs(file, target_file, columns, encoding, report):
        emit(as_json(pair))
