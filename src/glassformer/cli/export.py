from pathlib import Path
from typing import Annotated

import typer

from glassformer.cli import options
from glassformer.cli.output import tell


def export(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    model: options.ModelName = None,
    file_format: Annotated[
        str | None,
        typer.Option(
            "--format", metavar="FAMILY", help="Such as llama. By default, one that fits."
        ),
    ] = None,
) -> None:
    """Write a model for transformers to run. A LoRA also comes out as peft's adapter.

    Example: glassformer export my-export -m my-model
    """
    from glassformer.api.folders import export_model

    class_name, adapter = export_model(model, folder, file_format)
    tell(f"Wrote {folder} ({class_name})" + (f", and {adapter} for peft" if adapter else ""))
