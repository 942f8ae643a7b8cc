"""From what the user calls a model to a checkpoint."""

from os import PathLike
from pathlib import Path

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.folder import DESCRIPTION, is_model_folder, load_folder
from glassformer.errors import ModelError

STARTER = Path(__file__).parent.parent / "starter"


def load_checkpoint(model: str | PathLike[str] | None) -> Checkpoint:
    if model is None:
        checkpoint = load_folder(STARTER)
        checkpoint.name = "the starter model"
        return checkpoint
    folder = Path(model).expanduser()
    if is_model_folder(folder):
        return load_folder(folder)
    raise ModelError(f"{folder} is no model folder: it has no {DESCRIPTION}.")
