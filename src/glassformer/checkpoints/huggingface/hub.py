"""Fetching the files that a model needs from the Hugging Face Hub, once."""

import errno
import hashlib
from collections.abc import Callable, Container
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import constants, errors
from huggingface_hub.utils.tqdm import tqdm

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.huggingface.importing import (
    CONFIG,
    TOKENIZER_OPTIONS,
    has_input_files,
    import_folder,
    may_embed_text,
    optional_files,
    read_config,
)
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.checkpoints.huggingface.sentence_modules import pooling_file
from glassformer.checkpoints.huggingface.weight_files import shards_of, weights_file
from glassformer.errors import GlassformerError, ModelError, warn

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS, errno.ENOTDIR)
_PATIENCE = 15  # seconds to wait for the list of a repository's files


class DownloadError(ModelError):
    """The Hub did not hand over a file, so a cached copy is all that there is."""


class UnreachableError(DownloadError):
    """It did not answer, or not now."""


class _NoProgressBar(tqdm):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options | {"disable": True})  # type: ignore[no-untyped-call]


def open_model(name: str, revision: str | None = None, weights: bool = True) -> Checkpoint:
    """Cached files that turn out to be damaged are downloaded again."""
    shown = f"{name}@{revision}" if revision else name
    try:
        return import_folder(fetch(name, revision, weights), shown, weights)
    except DownloadError:
        raise
    except ModelError:
        folder = cached_folder(name, revision)
        damaged = [path for path in folder.rglob("*") if _is_damaged(path)] if folder else []
        if not (folder and damaged):
            raise
    for path in damaged:
        file = path.relative_to(folder).as_posix()
        warn(f"The cached {file} of {shown} is damaged, so it is downloaded again.")
        try:
            huggingface_hub.hf_hub_download(name, file, revision=folder.name, force_download=True)
        except Exception as error:  # the Hub's client lets the errors of its HTTP library through
            raise ModelError(
                f"{path.resolve()} is damaged, and could not be downloaded again "
                f"({_status(error) or type(error).__name__}). Try later, or restore it from a copy."
            ) from error
    return import_folder(fetch(name, revision, weights), shown, weights)


def _is_damaged(path: Path) -> bool:
    """The cache links to a file that is named by its SHA-256, or by git's hash of it."""
    expected = path.readlink().name if path.is_symlink() and path.is_file() else ""
    if len(expected) not in (40, 64):
        return False
    as_git = hashlib.sha1(f"blob {path.stat().st_size}\0".encode())
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256" if len(expected) == 64 else lambda: as_git)
    return digest.hexdigest() != expected


def fetch(name: str, revision: str | None = None, weights: bool = True) -> Path:
    """The cached folder of a model. With everything there, the network is not touched."""
    folder = cached_folder(name, revision)
    # Another program may have cached only some files: the repository's list tells which exist.
    listed = _cached_list(name, folder) if folder else []
    if folder and listed and _is_whole(folder, listed, name, weights):
        return folder
    try:
        return _download(name, revision, weights)
    except DownloadError:
        if folder and _is_whole(folder, {path.name for path in folder.iterdir()}, name, weights):
            return folder
        raise


def cached_folder(name: str, revision: str | None) -> Path | None:
    config = huggingface_hub.try_to_load_from_cache(name, CONFIG, revision=revision)
    return Path(config).parent if isinstance(config, str) else None


def _gather(
    folder: Path, listed: Container[str], name: str, weights: bool, get: Callable[[str], object]
) -> None:
    """Ask `get` for each file that is needed. The small ones say which others are."""
    family, config = read_config(JsonFile(folder / CONFIG), name, weights)
    if not (weights or has_input_files(family, config, listed)):
        return
    index = weights_file(listed, name) if weights else None
    for file in optional_files(family, config):
        if file in listed:
            get(file)
    if may_embed_text(family, config) and (pooling := pooling_file(folder)):
        get(pooling)
    for file in family.tokenizer_files_among(listed, JsonFile(folder / TOKENIZER_OPTIONS), name):
        get(file)
    if index:
        get(index)
        for file in shards_of(folder / index):
            get(file)


def _is_whole(folder: Path, listed: Container[str], name: str, weights: bool) -> bool:
    read_config(
        JsonFile(folder / CONFIG), name, weights
    )  # no download would mend what this refuses
    try:
        _gather(folder, listed, name, weights, lambda file: (folder / file).stat())
    except (FileNotFoundError, ModelError):
        return False
    return True


def _download(name: str, revision: str | None, weights: bool) -> Path:
    def get(file: str) -> None:
        if not (folder / file).is_file():
            huggingface_hub.hf_hub_download(name, file, revision=folder.name)

    try:
        info = huggingface_hub.model_info(name, revision=revision, timeout=_PATIENCE)
        listed = [file.rfilename for file in info.siblings or ()]
        if CONFIG not in listed:
            raise ModelError(f"{name} has no {CONFIG}, so it is no model in transformers' format.")
        folder = Path(huggingface_hub.hf_hub_download(name, CONFIG, revision=revision)).parent
        _gather(folder, listed, name, weights, get)
    except GlassformerError:
        raise
    except Exception as error:  # the Hub's client lets the errors of its HTTP library through
        raise _explained(error, name, revision) from error
    # Only this call leaves the list of files in the cache. Without it, the next load asks again.
    with suppress(Exception):
        huggingface_hub.snapshot_download(
            name, revision=folder.name, allow_patterns=CONFIG, tqdm_class=_NoProgressBar
        )
    return folder


def _cause(error: Exception) -> BaseException:
    wraps = isinstance(error, errors.LocalEntryNotFoundError | ValueError)
    return error.__cause__ if wraps and error.__cause__ else error


def _status(error: Exception) -> int | None:
    return getattr(getattr(_cause(error), "response", None), "status_code", None)


def _explained(error: Exception, name: str, revision: str | None) -> ModelError:
    cause, status = _cause(error), _status(error)
    if isinstance(cause, errors.GatedRepoError) or status == 403:
        also = " and the revision" if revision else ""
        return DownloadError(
            f"Hugging Face refuses access to {name}. Check the name{also}. If the model is gated, "
            "accept its terms on its page and log in with `hf auth login`."
        )
    if revision and status == 404 and not isinstance(cause, errors.RepositoryNotFoundError):
        return DownloadError(f"{name} has no branch, tag or commit '{revision}' on Hugging Face.")
    if status in (401, 404):
        return DownloadError(
            f"There is no folder {name} here, and no model of that name on Hugging Face. "
            "Check the spelling. For a private model, log in with `hf auth login`."
        )
    if status == 429:
        return UnreachableError(
            f"Hugging Face has had too many requests from here, and holds {name} back (429). "
            "Wait a few minutes, or log in with `hf auth login` for a higher limit."
        )
    if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
        return ModelError(
            f"Cannot store {name} in {constants.HF_HUB_CACHE}: {error.strerror}. "
            "Make room there, or set HF_HOME to another folder."
        )
    way_out = "Try again later" if status else "Check the connection"
    way_out = "Unset HF_HUB_OFFLINE" if constants.HF_HUB_OFFLINE else way_out
    return UnreachableError(
        f"{name} is neither a folder here nor fully downloaded, and Hugging Face cannot be reached "
        f"({status or type(error).__name__}). {way_out}, or name a folder that holds the model."
    )


def _cached_list(name: str, folder: Path) -> list[str]:
    with suppress(errors.CachedRepoTreeNotFoundError):
        return [
            one.path for one in huggingface_hub.get_cached_repo_tree(name, revision=folder.name)
        ]
    return []
