from pathlib import Path
from typing import Annotated

import typer

from glassformer.cli import options
from glassformer.cli.output import tell
from glassformer.files import remove_abandoned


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
    from glassformer.checkpoints.huggingface.export import check_destination, export_marian

    for place in folder, folder.resolve().parent:
        remove_abandoned(place / "export")
    check_destination(folder, file_format)
    export_marian(options.open_model(model, "cpu", None), folder)
    tell(f"Wrote {folder}")
