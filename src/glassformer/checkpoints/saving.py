"""Saving a model that a user's own code may have changed."""

import json
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import torch
from torch import Tensor, nn

from glassformer.accelerate.swap import plain_class
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.folder import DESCRIPTION, UNFINISHED_RUN, save_folder
from glassformer.checkpoints.languages import named_pair
from glassformer.checkpoints.loading import STARTER
from glassformer.checkpoints.weights import assemble, require_names, skeleton
from glassformer.core.transformer import Transformer
from glassformer.errors import ModelError, OutputError
from glassformer.files import writing_to

_OUTPUT = "output_head.w_out.weight"


def save_checkpoint(checkpoint: Checkpoint, folder: Path) -> None:
    """To a new or empty folder, or over a model of ours: even its own, as no file stays open."""
    _require_free(folder)
    transformer = _as_it_would_open(checkpoint.transformer, checkpoint.name)
    pair = named_pair(checkpoint)  # OPUS-MT has it only in its name
    save_folder(
        replace(checkpoint, transformer=transformer, language_pair=pair), folder, tasks=True
    )


def _require_free(folder: Path) -> None:
    with writing_to(folder):
        if not folder.exists():
            return
        if not folder.is_dir():
            cause = "it is a file"
        elif folder.samefile(STARTER):
            cause = "it holds the model that comes with glassformer"
        elif (folder / UNFINISHED_RUN).exists():
            cause = "it holds a training run that has not finished"
        elif _is_ours(folder) or all(x.match(".*.partial-*") for x in folder.iterdir()):
            return
        else:
            cause = "it holds files, but no glassformer model"
    raise OutputError(f"Cannot save to {folder}: {cause}. Name a new or empty folder.")


def _is_ours(folder: Path) -> bool:
    """Other programs write a model.json too."""
    try:
        stored = json.loads((folder / DESCRIPTION).read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(stored, dict) and stored.keys() >= {"format_version", "config", "decoding"}


def _as_it_would_open(transformer: Transformer, name: str) -> Transformer:
    """A folder holds a config and weights, so any other change to the modules is refused."""
    config = transformer.config
    weights = {
        path: one.data.cpu() for path, one in transformer.named_parameters(remove_duplicate=False)
    }
    built = skeleton(config)
    _require_same_modules(transformer, built, name)
    expected = dict(built.named_parameters(remove_duplicate=False))
    require_names(expected, weights, name)
    first_names: dict[Tensor, str] = {}
    for path, placeholder in expected.items():
        first = first_names.setdefault(placeholder, path)
        if first != path and not _equal(weights[first], weights[path]):
            if path != _OUTPUT:
                _refuse(name, f"{path} is no longer {first}")
            config = replace(config, tie_output=False)
    # Copied where the user has tied what the config keeps apart
    seen, own = set[int](), {}
    for path, _ in skeleton(config).named_parameters():
        place = weights[path].untyped_storage().data_ptr()
        own[path] = weights[path].clone() if place in seen else weights[path]
        seen.add(place)
    return assemble(config, own, name)


def _require_same_modules(transformer: Transformer, built: Transformer, name: str) -> None:
    found, expected = (dict(x.named_modules(remove_duplicate=False)) for x in (transformer, built))
    for path in dict.fromkeys([*expected, *found]):
        module, usual = found.get(path), expected.get(path)
        if module is None or usual is None or plain_class(module) is not plain_class(usual):
            _refuse(name, f"{path or 'its class'} is not the module that its config builds")
        if isinstance(module, nn.Dropout):  # it has no part in what a model answers
            continue
        settings = {key: one for key, one in vars(usual).items() if not key.startswith("_")}
        settings |= dict(usual.named_buffers(recurse=False))
        for key in settings.keys() - {"training", "config"}:
            if not _equal(getattr(module, key, None), settings[key]):
                _refuse(name, f"{path}.{key} is not what its config says")
        if "forward" in vars(module):
            _refuse(name, f"{path}.forward has been replaced")


def _equal(found: object, expected: object) -> bool:
    if isinstance(found, Tensor) and isinstance(expected, Tensor):
        return torch.equal(found, expected.to(found))
    return repr(found) == repr(expected)  # a copy of a partial function is not equal to it


def _refuse(name: str, cause: str) -> NoReturn:
    raise ModelError(
        f"Cannot save {name}: {cause}. A folder holds only a config and its weights. Undo that "
        "change, or keep the module itself with torch.save."
    )
