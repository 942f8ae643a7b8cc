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
from glassformer.api.playground.pair_files import holds
from glassformer.checkpoints.folder import is_model_folder
from glassformer.corpus.reading import Corpus, Pair, open_corpus
from glassformer.devices import choose_device
from glassformer.errors import GlassformerError, InputError
from glassformer.files import remove_partial_files, write_json, writing_to
from glassformer.render.page import watch
from glassformer.training.run import run
from glassformer.training.run_folder import RunFolder
from glassformer.training.settings import Request, read_settings

JOB, WATCHED, STOP, SERVER_LOCK = "job.json", "watched.json", "stop", "server.lock"

_WATCHED_CHARACTERS = 30
_WATCHED_BYTES = 56  # which stay within the tokens that a run can watch
_USUAL_TOKENS, _MOST_TOKENS = 256, 1024  # of each side of a pair


class TrainingJob(msgspec.Struct, kw_only=True):
    title: str
    file: str  # in the folder
    model: str  # the folder to make
    device: str
    threads: int
    task: str = "translation"
    columns: str | None = None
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
    corpus = open_corpus(folder / job.file, columns=job.columns, holds=holds(job.task))
    watched, settings = (job.watch, job.settings) if job.watch else _fitted_to(corpus, job.task)
    example = watched.partition(" => ")[0].strip()
    request = Request(
        file=folder / job.file,
        task=job.task,
        columns=job.columns,
        minutes=job.minutes,
        steps=job.steps,
        watch=watched,
        settings=read_settings(None, settings),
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


def _fitted_to(corpus: Corpus, task: str) -> tuple[str, dict[str, Any]]:
    """The pair to watch, and settings that leave room for the longest pairs."""
    pairs = [one for one in corpus if not one.has_empty_side]
    if any(one.second for one in pairs):
        raise InputError("The file holds pairs of texts. Choose one of them, and the labels.")
    # A token is a byte or more, and a text gets two of its own.
    longest = max(len(side.encode()) + 2 for one in pairs for side in (one.source, one.target))
    settings = {"max_length": min(longest, _MOST_TOKENS)} if longest > _USUAL_TOKENS else {}
    return _short_example(pairs, has_labels=task == "classify"), settings


def _short_example(pairs: list[Pair], has_labels: bool) -> str:
    """One that is long enough to show an alignment, and short enough for a table."""

    def misfit(pair: Pair) -> tuple[bool, int]:
        sides = [pair.source] if has_labels else [pair.source, pair.target]
        is_cut = any(_start_of(side) != side for side in sides)
        return is_cut, abs(max(map(len, sides)) - _WATCHED_CHARACTERS)

    best = min(pairs, key=misfit)
    source = _start_of(best.source)
    if misfit(best)[0]:
        print(
            "No pair is short enough to watch whole, so this shows how one starts.", file=sys.stderr
        )
    if has_labels:
        return f"{source} => {best.target}"
    # Which part of the target goes with the start of a source is not known.
    return f"{source} => {_start_of(best.target)}" if source == best.source else source


def _start_of(text: str) -> str:
    """As much as can be watched, in whole words if it has any. The arrow would end it."""
    start = text.partition(" => ")[0].encode()[:_WATCHED_BYTES].decode(errors="ignore")
    return text if start == text else start.rsplit(maxsplit=1)[0]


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
