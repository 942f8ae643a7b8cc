"""The output folder of a run: the best model so far, and what it takes to resume."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout
from torch import Tensor

from glassformer.checkpoints.folder import (
    DESCRIPTION,
    TARGET_WORDS,
    UNFINISHED_RUN,
    WEIGHTS,
    check_version,
    load_folder,
)
from glassformer.checkpoints.tensors import read_tensors, write_tensors
from glassformer.corpus.pictures import files_in
from glassformer.errors import GlassformerError, InputError, TrainingError
from glassformer.files import remove_partial_files, write_json, writing_to
from glassformer.training.settings import Hyperparameters, Request
from glassformer.training.token_file import TokenFile

FORMAT_VERSION = 1
LOG, CURVES = "log.jsonl", "curves.png"


@dataclass(kw_only=True)
class RunPlan:
    format_version: int = FORMAT_VERSION
    request: dict[str, Any]
    settings: Hyperparameters


@dataclass(kw_only=True)
class RunProgress:
    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, Any]] = field(default_factory=list)  # one entry for each validation
    loss: float = 0.0  # summed since the last validation
    tokens: int = 0
    validation_seconds: float = 0.0


def fingerprint(request: Request, processes: int) -> dict[str, Any]:
    """The request with each file's content in place of its name: data may move, but not change."""
    arguments = {f"--{key.replace('_', '-')}": value for key, value in asdict(request).items()}
    arguments["the training data"] = arguments.pop("--file")
    arguments["the target file"] = arguments.pop("--target-file")
    arguments |= arguments.pop("--settings") | {"the number of processes": processes}
    return {
        key: _digest(value) if isinstance(value, Path) else value
        for key, value in arguments.items()
        if value is not None
    }


def _digest(path: Path) -> dict[str, str]:
    if path.is_dir():  # of pictures, whose places are their labels
        files = [(one.relative_to(path).parts, _digest(one)) for one in files_in(path)]
        return {"sha256": hashlib.sha256(json.dumps(files).encode()).hexdigest()}
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a plain file. Training must read its data more than once.")
    try:
        with path.open("rb") as file:
            return {"sha256": hashlib.file_digest(file, "sha256").hexdigest()}
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.work = path / UNFINISHED_RUN
        self.start = self.work / "start"  # the model before the first step
        self.watch_page = path / "watch.html"
        self._plan, self._state = self.work / "plan.json", self.work / "state.safetensors"

    def replaced_files(self) -> list[Path]:
        """The files now in the folder that a run may write over or delete."""
        own = (DESCRIPTION, WEIGHTS, LOG, CURVES, self.watch_page.name, ".lock", ".*.partial-*")
        patterns = (
            *own,
            TARGET_WORDS,
            "tokenizer.*",
            "source_tokenizer.*",
            f"{UNFINISHED_RUN}/**/*",
        )
        with writing_to(self.path):
            return [path for pattern in patterns for path in self.path.glob(pattern)]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep a second run out. The system lets go of the lock however this process ends."""
        created, lock_file = not self.path.exists(), self.path / ".lock"
        lock = FileLock(lock_file, blocking=False)
        with writing_to(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise TrainingError(
                    f"Another run is training in {self.path}. Stop it, or choose another folder."
                ) from None
        try:
            remove_partial_files(self.path)
            remove_partial_files(self.work)
            yield
        finally:
            TokenFile.close_all_in(self.path)
            if is_over := not self._plan.exists():  # finished, or refused before it began
                shutil.rmtree(self.work, ignore_errors=True)
            lock.release()
            with suppress(OSError):  # on Windows, another run may have opened it by now
                if is_over:
                    lock_file.unlink()
            if created and not any(self.path.iterdir()):
                self.path.rmdir()

    def plan_to_resume(self, request: dict[str, Any], overwrite: bool) -> RunPlan | None:
        """The unfinished run that `request` started. None if a new one may start here."""
        if not self._plan.exists():
            taken = [DESCRIPTION, WEIGHTS, LOG, CURVES, "config.json"]
            found = next((name for name in taken if (self.path / name).exists()), None)
            if found and not overwrite:
                what = "a finished model" if found == DESCRIPTION else found
                raise TrainingError(
                    f"{self.path} already holds {what}. Choose another folder, or add --overwrite."
                )
            return None
        if overwrite and self._find_damage():
            return None
        plan = self.read_plan()
        changed = [
            key for key in plan.request | request if plan.request.get(key) != request.get(key)
        ]
        if not changed and (damage := not overwrite and self._find_damage()):
            raise TrainingError(f"{damage} Or add --overwrite to start again.")
        if not changed:
            return plan
        if overwrite:
            return None
        raise TrainingError(
            f"{self.path} holds an unfinished run, and this command differs from its own in: "
            f"{', '.join(changed)}. Repeat that command to resume it, choose another folder, "
            "or add --overwrite to start again."
        )

    def _find_damage(self) -> str:
        """What keeps the unfinished run from going on, if anything."""
        try:
            self.read_plan()
            self.read_state()
            load_folder(self.start)
            for part in self.work.iterdir():
                if part.suffix in (".ids", ".lengths"):
                    TokenFile(part.with_suffix(""))
        except GlassformerError as error:
            return str(error)
        return ""

    def read_plan(self) -> RunPlan:
        try:
            stored = json.loads(self._plan.read_bytes())
            check_version(stored, FORMAT_VERSION, self._plan)
            return msgspec.convert(stored, RunPlan)
        except (OSError, ValueError) as error:
            raise TrainingError(
                f"{self._plan} is damaged ({error}). Add --overwrite to start again."
            ) from error

    @contextmanager
    def preparing(self) -> Iterator[Path]:
        """A scratch folder that becomes the run's own once whole, in place of any older run's."""
        scratch = self.path / ".run.partial-new"
        try:
            with writing_to(self.path):
                scratch.mkdir()
                yield scratch
                self.discard_work()
                scratch.rename(self.work)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def write_plan(self, plan: RunPlan, scratch: Path) -> None:
        write_json(scratch / self._plan.name, asdict(plan))

    def write_state(self, progress: RunProgress, tensors: dict[str, Tensor]) -> None:
        write_tensors(self._state, tensors, json.dumps(asdict(progress)))

    def read_state(self) -> tuple[RunProgress, dict[str, Tensor]] | None:
        if not self._state.exists():
            return None
        tensors, note = read_tensors(self._state)
        return RunProgress(**json.loads(note)), tensors

    def discard_work(self) -> None:
        TokenFile.close_all_in(self.path)  # Windows renames no folder with an open file
        if self.work.exists():
            shutil.rmtree(self.work.rename(self.path / ".run.partial-old"))  # gone in one step
