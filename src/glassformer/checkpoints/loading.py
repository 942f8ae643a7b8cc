"""From what the user calls a model to a checkpoint."""

import re
from os import PathLike, fspath
from pathlib import Path

import torch

from glassformer import kernels
from glassformer.accelerate.precision import check_precision, prepare
from glassformer.accelerate.snapshots import keep_private
from glassformer.accelerate.spill import spilling
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.folder import DESCRIPTION, UNFINISHED_RUN, is_model_folder, load_folder
from glassformer.checkpoints.huggingface.importing import CONFIG, import_folder
from glassformer.checkpoints.huggingface.weight_files import shards_of, weights_file
from glassformer.checkpoints.weights import require_memory_for
from glassformer.core.config import Config
from glassformer.errors import ModelError

STARTER = Path(__file__).parent.parent / "starter"

_HUB_NAME = re.compile(r"\w[\w-]*/\w([\w.-]{0,94}\w)?", re.ASCII)
_REVISION = re.compile(r"\w[\w-]*([./]\w[\w-]*)*", re.ASCII)
# The owners of the models that are best known by a bare name
_OWNERS = {
    r"gpt2(-medium|-large|-xl)?": "openai-community",
    r"distilgpt2": "distilbert",
    r"t5-(small|base|large|3b|11b)": "google-t5",
    r"distilbert-base-[\w-]+": "distilbert",
    r"(xlm-)?roberta-(base|large)": "FacebookAI",
    r"bert-(base|large)-(multilingual-)?(un)?cased": "google-bert",
}


@torch.inference_mode(False)  # or its weights could take no part in a gradient
def open_checkpoint(
    model: str | PathLike[str] | None, device: torch.device, precision: str
) -> Checkpoint:
    """Loaded, and set up to decode. Call `expose` before anybody may change its weights."""
    check_precision(precision, device)
    with spilling(precision == "int8" and kernels.library is not None):
        checkpoint = load_checkpoint(model)
        prepare(checkpoint.transformer, device, precision)
    keep_private(checkpoint.transformer)
    return checkpoint


def load_checkpoint(model: str | PathLike[str] | None, weights: bool = True) -> Checkpoint:
    """A folder of ours, a Hugging Face folder, NAME[@REVISION] on the Hub, or the starter.

    Without `weights`, none is fetched or read, and the model is a `skeleton`, of any size. Then a
    config is enough: if there is no tokenizer, it gets an empty one.
    """
    if model is None or (model == "starter" and not _is_model(Path("starter"))):
        checkpoint = load_folder(STARTER, weights)
        checkpoint.name = "the starter model"
        return checkpoint
    if not fspath(model):
        raise ModelError("The model's name is empty. Give a folder or a Hugging Face name.")
    try:
        path = Path(model).expanduser()
        if path.is_dir():
            return _open_folder(path, weights)
        if path.exists():
            raise ModelError(f"{path} is a file. Name the model's folder, such as {path.parent}.")
    except OSError as error:
        raise ModelError(f"Cannot read {fspath(model)}: {error.strerror or error}.") from error
    name, at, revision = fspath(model).partition("@")
    if isinstance(model, str) and (repository := _hub_name(name)):
        if at and not _REVISION.fullmatch(revision):
            raise ModelError(f"In {model}, a branch, a tag or a commit must follow the @.")
        from glassformer.checkpoints.huggingface.hub import open_model  # slow to import

        return open_model(repository, revision or None, weights)
    raise ModelError(
        f"There is no folder {fspath(model)}. Give a model's folder, or a Hugging Face name with "
        "its owner, such as google-t5/t5-small."
    )


def weights_at_hand(model: str | PathLike[str] | None, config: Config) -> bool:
    """Whether those of a model that opens without them are on this machine, and fit its memory."""
    folder = STARTER if model in (None, "starter") else Path(model or "").expanduser()
    if not folder.is_dir():
        from glassformer.checkpoints.huggingface.hub import cached_folder

        name, _, revision = fspath(model or "").partition("@")
        folder = cached_folder(_hub_name(name) or name, revision or None) or folder
    try:
        require_memory_for(config, "")
        index = weights_file({path.name for path in folder.iterdir()}, "")
        return all((folder / file).is_file() for file in shards_of(folder / index))
    except ModelError:
        return False


def _is_model(folder: Path) -> bool:
    return is_model_folder(folder) or (folder / CONFIG).is_file()


def _open_folder(folder: Path, weights: bool) -> Checkpoint:
    if is_model_folder(folder):
        return load_folder(folder, weights)
    if (folder / CONFIG).is_file():
        return import_folder(folder, str(folder), weights)
    if (folder / UNFINISHED_RUN).is_dir():
        raise ModelError(
            f"Training has saved no model in {folder} yet. Wait for its first validation or, "
            "if it has stopped, run the same train command again."
        )
    raise ModelError(f"{folder} is no model folder: it has neither {DESCRIPTION} nor {CONFIG}.")


def _hub_name(text: str) -> str | None:
    """None for what looks like a path, which must never be sent over the network."""
    for pattern, owner in _OWNERS.items():
        if re.fullmatch(pattern, text):
            return f"{owner}/{text}"
    is_name = _HUB_NAME.fullmatch(text) and ".." not in text and "--" not in text
    return text if is_name and not Path(text).parent.is_dir() else None
