"""Models' folders: exporting to a new one, and keeping outputs away from those that are read."""

from collections.abc import Sequence
from pathlib import Path

from glassformer.api.model import load
from glassformer.checkpoints.model_files import model_files
from glassformer.files import remove_abandoned, require_not_input


def export_model(name: str | None, folder: Path, file_format: str) -> None:
    from glassformer.checkpoints.huggingface.export import check_destination, export_marian

    for place in folder, folder.resolve().parent:
        remove_abandoned(place / "export")
    check_destination(folder, file_format)
    export_marian(load(name, device="cpu").checkpoint, folder)


def require_not_model_files(outputs: Sequence[Path], name: str | None) -> None:
    require_not_input(outputs, model_files(name))
