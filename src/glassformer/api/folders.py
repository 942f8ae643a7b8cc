"""Models' folders: saving, exporting, and keeping outputs away from those that are read."""

from collections.abc import Sequence
from os import PathLike, fspath
from pathlib import Path

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.checkpoints.model_files import model_files
from glassformer.checkpoints.saving import save_checkpoint
from glassformer.errors import OutputError
from glassformer.files import require_not_input


def save_model(checkpoint: Checkpoint, folder: str | PathLike[str]) -> None:
    """As a glassformer folder, with its weights as they are now."""
    if not fspath(folder):
        raise OutputError("The folder's name is empty. Name a new or empty folder.")
    save_checkpoint(checkpoint, Path(folder).expanduser())


def export_model(
    name: str | None, folder: Path, file_format: str | None
) -> tuple[str, Path | None]:
    """Returns the class of transformers that reads the folder, and the folder of any adapter."""
    from glassformer.checkpoints.huggingface.export import (
        ADAPTER,
        check_destination,
        export_checkpoint,
    )

    check_destination(folder, file_format)
    checkpoint = load_checkpoint(name)
    class_name = export_checkpoint(checkpoint, folder, file_format)
    return class_name, folder / ADAPTER if checkpoint.config.lora_rank else None


def require_not_model_files(outputs: Sequence[Path], name: str | None) -> None:
    require_not_input(outputs, model_files(name))
