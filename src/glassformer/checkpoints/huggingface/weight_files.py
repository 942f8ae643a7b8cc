"""The tensors of a Hugging Face folder: safetensors or pickled, in one file or in shards."""

import pickle
import warnings
from collections.abc import Callable, Container
from functools import partial
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from glassformer.checkpoints.huggingface.json_file import JsonFile, damaged
from glassformer.errors import ModelError

# Each can be read once. One tensor at a time is converted, so memory never holds two models.
LazyTensors = dict[str, Callable[[], Tensor]]

_INDEX = ".index.json"
WEIGHT_FILES = tuple(
    name + index for name in ("model.safetensors", "pytorch_model.bin") for index in ("", _INDEX)
)


def weights_file(present: Container[str], origin: str) -> str:
    """The best file of weights, or the index of the best shards."""
    for name in WEIGHT_FILES:
        if name in present:
            return name
    raise ModelError(f"{origin} has no weights: neither model.safetensors nor pytorch_model.bin.")


def shards_of(path: Path) -> list[str]:
    """The names of the files that hold the tensors."""
    if not path.name.endswith(_INDEX):
        return [path.name]
    names = sorted(set(JsonFile(path).typed("weight_map", dict[str, str], {}).values()))
    if not names or any(Path(name).name != name for name in names):
        raise damaged(path, "its weight_map must name files beside it")
    return names


def open_tensors(path: Path) -> LazyTensors:
    stored: LazyTensors = {}
    for shard in map(path.with_name, shards_of(path)):
        if not shard.is_file():
            raise ModelError(f"{shard} is missing, though {path.name} lists it. Copy it here.")
        stored |= _open_safetensors(shard) if shard.suffix == ".safetensors" else _unpickle(shard)
    return stored


def split_lazily(read: Callable[[], Tensor], dim: int) -> list[Callable[[], Tensor]]:
    """The two halves of a stored tensor, which is read when the first is asked for."""
    unread: dict[int, Tensor] = {}

    def half(index: int) -> Tensor:
        if not unread:
            unread.update(enumerate(read().tensor_split(2, dim)))
        return unread.pop(index)

    return [partial(half, 0), partial(half, 1)]


def _open_safetensors(path: Path) -> LazyTensors:
    def read(name: str) -> Tensor:
        try:
            tensor: Tensor = file.get_tensor(name)
        except (SafetensorError, OSError) as error:
            raise damaged(path, error) from error
        return tensor

    try:
        # Not mapped: a mapped page would stay in memory beside its converted copy.
        file = safe_open(path, framework="pt", backend="pread")
    except (SafetensorError, OSError) as error:
        raise damaged(path, error) from error
    return {name: partial(read, name) for name in file.offset_keys()}


def _unpickle(path: Path) -> LazyTensors:
    try:
        with warnings.catch_warnings(action="ignore"):
            tensors = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a bad pickle can raise anything
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            raise ModelError(
                f"{path} holds code as well as tensors, and glassformer never runs a model's "
                "code. Use a copy of the model in safetensors."
            ) from error
        raise damaged(path, "PyTorch cannot read it") from error
    if not isinstance(tensors, dict) or not all(
        isinstance(name, str) and isinstance(tensor, Tensor) for name, tensor in tensors.items()
    ):
        raise damaged(path, "it holds something other than named tensors")
    return {name: partial(tensors.pop, name) for name in tensors}
