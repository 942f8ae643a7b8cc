"""The models that were trained in the playground. They stay until their owner deletes them.

Each is an ordinary model folder. The disk is the only list, so several servers can share it.
"""

import io
import json
import os
import re
import secrets
import shutil
import unicodedata
import zipfile
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import torch
from filelock import FileLock, Timeout
from platformdirs import user_data_path

from glassformer.api.directions import Direction
from glassformer.api.playground.about import describe_model
from glassformer.checkpoints.folder import is_model_folder
from glassformer.checkpoints.loading import open_checkpoint
from glassformer.errors import GlassformerError, InputError
from glassformer.files import writing_to
from glassformer.text.visible import visible
from glassformer.training.log import read_log
from glassformer.training.report import has_learnt
from glassformer.training.validation import kept_entry

DATA_VARIABLE = "GLASSFORMER_DATA"
NOTE = "playground.json"

_Stamp = frozenset[tuple[str, int, int]]


class NotFoundError(InputError):
    pass


class ModelInUseError(InputError):
    pass


class Note(msgspec.Struct):
    title: str
    example: str | None = None


def training_lock(folder: Path) -> Path:
    """Its learner holds it. Beside the folder, so that it is there before the folder is."""
    return folder.with_name(f".{folder.name}.lock")


def is_held(lock: Path) -> bool:
    """The system lets go of a lock however its holder ends."""
    if not lock.exists():
        return False
    try:
        with FileLock(lock, blocking=False):
            return False
    except Timeout:
        return True


def score_of(folder: Path) -> dict[str, Any] | None:
    """Of the model in the folder, which is the best step's and need not be the last one's."""
    try:
        best = kept_entry(read_log(folder))
        name = "accuracy" if "accuracy" in best else "chrf"
        return {"step": int(best["step"]), name: float(best[name]), "hasLearnt": has_learnt(best)}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None  # the page says that it has none


class Library:
    """Only the models' thread reads and deletes them."""

    def __init__(self, device: torch.device) -> None:
        data = os.environ.get(DATA_VARIABLE) or user_data_path("glassformer", appauthor=False)
        self._root, self.device = Path(data).expanduser().absolute() / "playground-models", device
        # A folder's stamp is an argument only so that a changed folder is read again.
        self._opened = lru_cache(maxsize=4)(self._open)
        self._described = lru_cache(maxsize=None)(self._describe)

    def new_folder(self, title: str) -> Path:
        """Its learner makes it."""
        with writing_to(self._root):
            self._root.mkdir(0o700, parents=True, exist_ok=True)
        plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()
        words = re.findall(r"[a-z0-9]+", plain.lower().replace("'", "")[:30]) or ["model"]
        return self._root / "-".join([*words, secrets.token_hex(3)])

    def folder_of(self, name: str) -> Path:
        """A client's text is compared with the names, and never becomes a path."""
        for folder in self._folders():
            if _name(folder) == name:
                if is_held(training_lock(folder)):
                    raise ModelInUseError(f"{name} is still being trained.")
                return folder
        raise NotFoundError(f"This server has no model '{name[:200]}'. Choose another.")

    def open(self, name: str) -> Direction:
        folder = self.folder_of(name)
        return self._opened(folder, _stamp(folder))

    def archive(self, name: str) -> bytes:
        folder = self.folder_of(name)
        with zipfile.ZipFile(content := io.BytesIO(), "w", strict_timestamps=False) as archive:
            for path in sorted(folder.glob("[!.]*.*")):
                archive.write(path, path.relative_to(self._root))
        return content.getvalue()

    def delete(self, name: str) -> None:
        folder = self.folder_of(name)
        try:
            shutil.rmtree(folder)
            training_lock(folder).unlink(missing_ok=True)
        except OSError as error:
            raise ModelInUseError(f"Cannot delete {folder}: {error.strerror or error}.") from error
        self._opened.cache_clear()

    def listed(self) -> list[dict[str, Any]]:
        """The newest first."""
        found = []
        for folder in self._folders():
            with suppress(FileNotFoundError):  # another server has just deleted it
                found.append(self._entry(folder))
        return sorted(found, key=lambda one: -one["time"])

    def _entry(self, folder: Path) -> dict[str, Any]:
        entry = {
            "name": _name(folder),
            "title": visible(_note(folder).title),
            "folder": visible(str(folder)),
            "time": folder.stat().st_mtime,
            "learning": is_held(training_lock(folder)),
            "score": score_of(folder),
        }
        try:
            model = None if entry["learning"] else self._described(folder, _stamp(folder))
        except GlassformerError as error:
            return entry | {"model": None, "trouble": visible(str(error))}
        return entry | {"model": model, "trouble": None}

    def _folders(self) -> list[Path]:
        try:
            return [one for one in self._root.iterdir() if one.is_dir()]
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise InputError(f"Cannot read {self._root}: {error.strerror}.") from error

    def _open(self, folder: Path, _: _Stamp) -> Direction:
        if not is_model_folder(folder):
            raise InputError(f"{folder} holds no model: it is damaged, or its run was cut off.")
        checkpoint = open_checkpoint(folder, self.device, "fp32")
        checkpoint.name = _name(folder)
        return Direction(checkpoint.name, checkpoint)

    def _describe(self, folder: Path, stamp: _Stamp) -> dict[str, Any]:
        """From the model itself, so that damage shows in the list."""
        checkpoint = self._opened(folder, stamp).checkpoint
        return describe_model(checkpoint.name, checkpoint, [], _note(folder).example)


def _name(folder: Path) -> str:
    return visible(folder.name)


def _stamp(folder: Path) -> _Stamp:
    try:
        files = {one.name: one.stat() for one in folder.iterdir()}
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error
    return frozenset((name, one.st_size, one.st_mtime_ns) for name, one in files.items())


def _note(folder: Path) -> Note:
    try:
        return msgspec.convert(json.loads((folder / NOTE).read_bytes()), Note)
    except (OSError, ValueError):
        return Note(folder.name)  # the model is whole without it
