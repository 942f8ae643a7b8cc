"""The playground's training run. The server holds it, so that it outlasts a page."""

import json
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import torch
from filelock import FileLock

from glassformer.api.playground import learner, toys
from glassformer.api.playground.library import Library, score_of, training_lock
from glassformer.api.playground.pair_files import name_on_disk, title_of
from glassformer.api.playground.wording import for_page
from glassformer.checkpoints.folder import is_model_folder
from glassformer.render.page.watch import printable
from glassformer.text.visible import visible
from glassformer.training.log import read_log
from glassformer.training.run_folder import RunFolder
from glassformer.training.watch import watched_so_far

_SAVING_SECONDS = 60
# What the reader should not have to find among the other messages
_WARNING = re.compile(
    r": (Left out as (too long|empty|having)|Too long, and cut)|, which is a guess, "
    r"|Extra cells not used|^No pair is short enough"
)


def plan_training(
    library: Library, name: str, content: bytes, minutes: float, task: str, columns: str | None
) -> tuple[bytes, learner.TrainingJob]:
    """The pairs and the job: of a file's content or, without any, of the toy with that name."""
    toy = None if content else toys.TOYS.get(name)
    title = toy.title if toy else title_of(name)
    model, device = str(library.new_folder(title)), str(library.device)
    job = partial(learner.TrainingJob, title=title, model=model, device=device)
    if toy:
        watch = " => ".join(toy.example)
        return toy.table().encode(), job(
            file="pairs.tsv", steps=toy.steps, watch=watch, settings=toys.SETTINGS, threads=1
        )
    file, threads = name_on_disk(title), torch.get_num_threads()
    return content, job(file=file, task=task, columns=columns, minutes=minutes, threads=threads)


class TrainingRun:
    def __init__(self, content: bytes, job: learner.TrainingJob) -> None:
        self._job, self._model = job, Path(job.model)
        self.name = self._model.name
        self._scratch = tempfile.TemporaryDirectory(prefix="glassformer-")
        self._folder, self._stopping = Path(self._scratch.name), False
        self._ending: str | None = None
        self._lock = FileLock(self._folder / learner.SERVER_LOCK, thread_local=False)
        self._lock.acquire()
        (self._folder / job.file).write_bytes(content)
        (self._folder / learner.JOB).write_bytes(msgspec.json.encode(job))
        with (self._folder / "messages").open("wb") as messages:
            self._process = subprocess.Popen(
                [sys.executable, "-X", "utf8", "-m", learner.__name__, self._folder],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=messages,
                start_new_session=True,  # or closing the terminal would kill it before it saves
            )

    @property
    def is_going(self) -> bool:
        return self.state() in ("running", "stopping")

    def state(self) -> str:
        if (code := self._process.poll()) is None:
            return "stopping" if self._stopping else "running"
        if self._ending is None:
            if code:
                learner.tidy(self._model)  # a killed learner has not
            training_lock(self._model).unlink(missing_ok=True)
            (self._folder / self._job.file).unlink(missing_ok=True)
            if not is_model_folder(self._model):
                self._ending = "cancelled" if self._stopping else "failed"
            else:
                self._ending = "failed" if code else "stopped" if self._stopping else "finished"
        return self._ending

    def report(self, first: int) -> dict[str, Any]:
        """With the moments from the `first` on, or all once the kept model's has joined them."""
        state, watched, share = self.state(), None, 0  # first, so that the rest is no older
        with suppress(FileNotFoundError):  # the run has not begun, or is just ending
            if (self._folder / learner.WATCHED).exists():
                whole = json.loads((self._folder / learner.WATCHED).read_bytes())
                first = first if whole["kept"] is None else 0
                watched = printable(whole | {"moments": whole["moments"][first:]})
            else:
                watched = printable(watched_so_far(RunFolder(self._model), first))
                share = read_log(self._model)[-1]["share"]
        messages = self._messages()
        return {
            "name": self.name,
            "title": visible(self._job.title),
            "state": state,
            "share": share,
            "score": score_of(self._model),
            "watched": watched,
            "messages": messages,
            "warnings": list(dict.fromkeys(filter(_WARNING.search, messages))),
        }

    def _messages(self) -> list[str]:
        text = (self._folder / "messages").read_text("utf-8", "replace")
        text = text.replace(str(self._folder / self._job.file), self._job.title)
        lines = [visible(for_page(line)) for line in text.splitlines()]
        if (self._process.returncode or 0) < 0:  # by a signal, so it could not say why
            lines.append("The run was killed, perhaps for lack of memory.")
        return lines

    def stop(self) -> None:
        if self.is_going:
            self._stopping = True
            (self._folder / learner.STOP).touch()

    def close(self) -> None:
        """Waits for the learner to save. Its model stays."""
        self.stop()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SAVING_SECONDS)
        self._process.kill()  # if it hangs, its best model so far is on the disk already
        self._process.wait()
        self.state()
        self._lock.release()
        self._scratch.cleanup()
