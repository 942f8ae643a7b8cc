from pathlib import Path
from typing import Annotated

import typer

from glassformer.cli import options
from glassformer.cli.output import tell


def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    model: options.ModelName = None,
    file_format: Annotated[
        str, typer.Option("--format", metavar="FORMAT", help="The only one is marian.")
    ] = "marian",
) -> None:
    """Write a model for transformers and CTranslate2 to run.

    Example: glassformer export my-marian -m my-model
    """
    from glassformer.api.folders import export_model

    export_model(model, folder, file_format)
    tell(f"Wrote {folder}")
