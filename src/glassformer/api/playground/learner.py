"""The process of one training run: python -m glassformer.api.playground.learner FOLDER

In a process of its own, a run takes no turn from the server's requests. FOLDER is a temporary
one, with the job and the pairs. The learner saves and ends when a file there tells it to, or when
the server's lock on it is gone. Unlike a signal, both work alike on every platform.
"""

import shutil
import sys
import warnings
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock

from glassformer.api.playground.library import NOTE, Note, is_held, training_lock
from glassformer.checkpoints.folder import is_model_folder
from glassformer.corpus.reading import open_corpus
from glassformer.devices import choose_device
from glassformer.errors import GlassformerError, InputError
from glassformer.files import remove_partial_files, write_json, writing_to
from glassformer.render.page import watch
from glassformer.training.run import run
from glassformer.training.run_folder import RunFolder
from glassformer.training.settings import Request, read_settings

JOB, WATCHED, STOP, SERVER_LOCK = "job.json", "watched.json", "stop", "server.lock"

_WATCHED_CHARACTERS = 30


class TrainingJob(msgspec.Struct, kw_only=True):
    title: str
    file: str  # in the folder
    model: str  # the folder to make
    device: str
    threads: int
    task: str = "translation"
    minutes: float | None = None
    steps: int | None = None
    watch: str | None = None
    settings: dict[str, Any] = {}


def learn(folder: Path) -> None:
    def publish(moments: dict[str, Any], page: Path) -> None:
        write_json(folder / WATCHED, moments)
        watch.write(moments, page)

    def must_end() -> bool:
        return (folder / STOP).exists() or not is_held(folder / SERVER_LOCK)

    job = msgspec.json.decode((folder / JOB).read_bytes(), type=TrainingJob)
    watched = job.watch or _short_example(folder / job.file, job.task)
    example = watched.partition(" => ")[0].strip()
    request = Request(
        file=folder / job.file,
        task=job.task,
        minutes=job.minutes,
        steps=job.steps,
        watch=watched,
        settings=read_settings(None, job.settings),
    )
    model, device = Path(job.model), choose_device(job.device, job.threads)
    with writing_to(model), FileLock(training_lock(model)):
        model.mkdir(0o700)
        try:
            write_json(model / NOTE, msgspec.to_builtins(Note(job.title, example)))
            run(request, model, device, False, publish, must_end)
        finally:
            tidy(model)


def tidy(model: Path) -> None:
    """Leave a model, or nothing. No run resumes, so its copy of the user's pairs goes."""
    if is_model_folder(model):
        remove_partial_files(model)
        RunFolder(model).discard_work()
    else:
        shutil.rmtree(model, ignore_errors=True)


def _short_example(file: Path, task: str) -> str:
    """One that is long enough to show an alignment, and short enough for a table."""
    corpus = open_corpus(file, holds="labels" if task == "classify" else "pairs")
    best = min(
        (one for one in corpus if not one.has_empty_side and " => " not in one.source),
        key=lambda one: abs(max(len(one.source), len(one.target)) - _WATCHED_CHARACTERS),
        default=None,
    )
    if best is None:
        raise InputError(
            f"{file} holds no pairs. It needs two columns: a text, and its translation or label."
        )
    if best.second:
        raise InputError(f"{file} holds pairs of texts. Train on those with `glassformer train`.")
    if task == "classify":  # a review may be too long to watch whole
        return f"{best.source[: _WATCHED_CHARACTERS * 3 // 2]} => {best.target}"
    return best.source


if __name__ == "__main__":
    warnings.showwarning = lambda message, *_: print(message, file=sys.stderr)
    scratch = Path(sys.argv[1])
    try:
        learn(scratch)
    except GlassformerError as error:
        sys.exit(str(error))
    finally:
        if not is_held(scratch / SERVER_LOCK):  # nobody else is left to do it
            shutil.rmtree(scratch, ignore_errors=True)
