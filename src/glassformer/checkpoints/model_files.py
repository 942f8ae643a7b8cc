"""The files that a model's name stands for, found without opening the model."""

from pathlib import Path

from glassformer.checkpoints.folder import TARGET_WORDS
from glassformer.checkpoints.loading import STARTER

# A model's folder is a natural place for its translations too, and those may be written again.
_SUFFIXES = (".json", ".jsonl", ".safetensors", ".bin", ".model", ".spm", ".jinja")
_NAMES = ("merges.txt", "vocab.txt", TARGET_WORDS)


def model_files(model: str | None) -> list[Path]:
    """For a Hugging Face name, the folder of the whole cache."""
    folders = [STARTER] if model in (None, "starter") else []
    if model is not None:
        folders.append(Path(model).expanduser())
    try:
        paths = [path for folder in folders if folder.is_dir() for path in folder.iterdir()]
    except OSError:  # opening the model will say why
        return []
    if not paths:
        from huggingface_hub.constants import HF_HUB_CACHE

        return [Path(HF_HUB_CACHE)]
    return [path for path in paths if path.suffix in _SUFFIXES or path.name in _NAMES]
