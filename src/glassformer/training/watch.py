"""Watching one text through a run: its attention, output and loss, most often at the start."""

import base64
import json
import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.folder import load_folder
from glassformer.checkpoints.inputs import Preprocessor
from glassformer.core.config import Config
from glassformer.errors import InputError
from glassformer.files import write_json
from glassformer.inference.search import search
from glassformer.render.page.store import decimals_for, pack_numbers
from glassformer.steps.table import step_table
from glassformer.tracing.recorder import evaluating, record_batch, rows_of
from glassformer.tracing.text import read_text, tokenizers_of
from glassformer.training.data import open_pairs
from glassformer.training.run_folder import RunFolder, RunProgress
from glassformer.training.settings import Request
from glassformer.training.validation import kept_entry

Publish = Callable[[dict[str, Any], Path], None]  # writes the page

_TEXT = "watch.json"
_ARROW, _BAR = " => ", " | "
_ROLES = ("q", "k", "v", "weights")
_MOST_TOKENS = 64
_CONTINUATION = 16  # tokens
_COLUMNS = 16  # that are kept of each head's Q, K and V
_MOMENTS = 30  # moment n comes when (n / 30)³ of the run is behind
_ALWAYS = 3  # every third is kept; the others only while they take under this share of the time:
_MOST_TIME = 0.03


def prepare_watch(request: Request, task: str, checkpoint: Checkpoint, work: Path) -> None:
    """Read the text once, before the run, so that a bad one stops nothing half done."""
    assert request.watch is not None
    checkpoint, text, target = replace(checkpoint, instructions=()), request.watch, None
    if checkpoint.image:
        raise InputError("--watch follows a text, and this model reads pictures. Drop it.")
    if task != "lm":
        text, _, given = text.partition(_ARROW)
        text, target = text.strip(), given.strip() or None
    if not text.strip():
        raise InputError("--watch is empty. Give it a text to follow.")
    watched: dict[str, Any] = {"text": text, "task": task}
    if task == "classify":
        first, _, second = text.partition(_BAR) if checkpoint.reads_pairs else (text, "", "")
        if checkpoint.reads_pairs and not second:
            raise InputError(f"This model reads pairs. Give --watch 'FIRST{_BAR}SECOND'.")
        if target not in (None, *checkpoint.label_names):
            raise InputError(f"--watch names the label '{target}', which the data lacks.")
        reading = read_text(checkpoint, first, pair=second or None)
        labels = None if target is None else [checkpoint.label_names.index(target)]
    elif task == "chat":
        reading = read_text(checkpoint, text, chat=True)
        labels = None if target is None else Preprocessor(checkpoint).encode_chat(target)
    else:
        if task == "translation":
            target = target or _translation_in_data(request, text)
        # Without a target only the encoder's ids count, and a search would be wasted.
        reading = read_text(checkpoint, text, (target or text) if task == "translation" else None)
        labels = None if target is None else reading.labels
    sizes = [len(row) for row in reading.ids.values()]
    if task == "chat":
        sizes[0] += len(labels or ())
    if not 2 <= sizes[0] <= max(sizes) <= _MOST_TOKENS:
        raise InputError(f"--watch takes from 2 to {_MOST_TOKENS} tokens, not {max(sizes):,}.")
    ids = next(iter(reading.ids.values()))
    watched |= {"target": target, "ids": ids, "labels": labels, "segments": reading.segments}
    write_json(work / _TEXT, watched | {"attentions": _attentions(checkpoint.config)})


def _attentions(config: Config) -> list[dict[str, Any]]:
    """Where each attention stands, and the names of its watched steps by role."""
    table = step_table(config)
    return [
        {"stack": step.stack, "key_stack": step.key_stack}
        | {"steps": {role: table.sublayers[step.owner].steps[role].name for role in _ROLES}}
        for step in table.find("weights")
    ]


def _translation_in_data(request: Request, text: str) -> str | None:
    for file, second in (request.valid, request.valid_target), (request.file, request.target_file):
        for pair in open_pairs(request, file, second) if file else ():
            if pair.source.strip() == text:
                return pair.target
    return None


def watched_so_far(folder: RunFolder, first: int = 0) -> dict[str, Any]:
    """The text, and its moments from the `first` on."""
    watched: dict[str, Any] = json.loads((folder.work / _TEXT).read_bytes())
    moments = [_read_moment(path) for path in _files(folder)[first:]]
    return watched | {"moments": moments, "kept": None}


def _read_moment(path: Path) -> dict[str, Any]:
    moment: dict[str, Any] = json.loads(path.read_bytes())
    for name, array in moment["steps"].items():
        if "unit" in array:  # earlier releases stored one signed byte for each number
            units = torch.frombuffer(bytearray(base64.b64decode(array["bytes"])), dtype=torch.int8)
            moment["steps"][name] = _packed(array["unit"] * units.view(array["shape"]))
    return moment


def _files(folder: RunFolder) -> list[Path]:
    return sorted(folder.work.glob("watch-*.json"))


class Watcher:
    """Each moment is a file of the unfinished run, so a resumed run has the earlier ones."""

    def __init__(self, folder: RunFolder, checkpoint: Checkpoint, publish: Publish) -> None:
        self._folder, self._checkpoint, self._publish = folder, checkpoint, publish
        self._watched = json.loads((folder.work / _TEXT).read_bytes())
        self._attentions = _attentions(checkpoint.config)
        self._seconds, self._optional = 0.0, False
        self._batch_loss: float | None = None

    def begin(self, progress: RunProgress) -> None:
        for path in _files(self._folder):
            if path > self._file_of(progress.step):  # a killed run had got past its last save
                path.unlink()
        if not progress.step:
            self._save_moment(progress)

    def is_due(self, before: float, share: float, batch_loss: float) -> bool:
        """After each step, which took the run from one share to the other."""
        last, number = _moment_due(before), _moment_due(share)
        self._batch_loss, self._optional = batch_loss, last // _ALWAYS == number // _ALWAYS
        return number > last

    def look(self, progress: RunProgress, share: float) -> None:
        allowed = _MOST_TIME * progress.seconds / share * _moment_due(share) / _MOMENTS
        if not (self._optional and self._seconds > allowed):
            self._save_moment(progress)

    def publish(self, progress: RunProgress) -> None:
        """With a moment of the model that is kept, which need not be the last step's."""
        if not self._file_of(progress.step).exists():
            self._save_moment(progress)
        # A run that an earlier release began has not stored its attentions.
        watched = watched_so_far(self._folder) | {"attentions": self._attentions}
        moments = watched["moments"]
        if progress.history:
            watched["kept"] = step = kept_entry(progress.history)["step"]
            if not self._file_of(step).exists():
                measured = self._measure(load_folder(self._folder.path))
                moments.append({"step": step, "batch_loss": None, **measured})
                moments.sort(key=lambda one: one["step"])
        self._publish(watched, self._folder.watch_page)

    def _save_moment(self, progress: RunProgress) -> None:
        began = time.monotonic()
        measured = self._measure(self._checkpoint)
        moment = {"step": progress.step, "batch_loss": self._batch_loss, **measured}
        write_json(self._file_of(progress.step), moment)
        self._seconds += time.monotonic() - began

    def _file_of(self, step: int) -> Path:
        return self._folder.work / f"watch-{step:09}.json"

    def _measure(self, checkpoint: Checkpoint) -> dict[str, Any]:
        config, given, labels = checkpoint.config, self._watched["ids"], self._watched["labels"]
        if config.num_labels:
            ids, output, first = {"encoder" if config.encoder_layers else "decoder": given}, "", 0
        else:
            ids, labels, output, first = self._write(checkpoint)
        names = [name for one in self._attentions for name in one["steps"].values()]
        rows = rows_of(ids, self._watched.get("segments"))
        (recording,) = record_batch(checkpoint.transformer, [rows], None, [*names, "logits"])
        logits, tokenizers = recording.values["logits"], tokenizers_of(checkpoint)
        if config.num_labels:
            best = int(logits[0].argmax())
            output = f"{checkpoint.label_names[best]} ({logits[0].softmax(dim=0)[best]:.0%})"
            labels, written = labels or [best], []
        else:
            written = list(map(checkpoint.target_tokenizer.any_piece, labels))
        predicting = logits[first : first + len(labels)]
        loss = float(torch.nn.functional.cross_entropy(predicting, torch.tensor(labels)))
        return {
            "output": output,
            "loss": loss if math.isfinite(loss) else None,
            "tokens": {s: list(map(tokenizers[s].any_piece, row)) for s, row in ids.items()},
            "written": written,
            "steps": {
                step.name: _packed(x if step.role == "weights" else x[..., :_COLUMNS])
                for step, x in zip(recording.steps, recording.values.values(), strict=True)
                if step.sublayer
            },
        }

    def _write(self, checkpoint: Checkpoint) -> tuple[dict[str, list[int]], list[int], str, int]:
        """What each stack reads, the labels, the output, and the row that predicts the first."""
        given, labels = self._watched["ids"], self._watched["labels"]
        transformer, tokenizer = checkpoint.transformer, checkpoint.target_tokenizer
        start = checkpoint.decoding.start_id
        limit = _CONTINUATION if start is None else min(_MOST_TOKENS, 2 * len(labels or given) + 2)
        greedy = checkpoint.decoding.override(
            beam=1, temperature=0.0, max_tokens=limit, spare_tokens=0
        )
        with evaluating(transformer):
            written = search(transformer, [given], greedy)[0][0].ids
        labels = labels or written
        if start is not None:
            ids = {"encoder": given, "decoder": [start, *labels[:-1]]}
            return ids, labels, tokenizer.decode(written), 0
        output = "".join(tokenizer.stream(written, given))
        if self._watched.get("task") == "chat":
            return {"decoder": given + labels[:-1]}, labels, output, len(given) - 1
        return {"decoder": given}, given[1:], output, 0


def _moment_due(share: float) -> int:
    """Of the latest moment that is due."""
    return math.floor(_MOMENTS * math.cbrt(share))


def _packed(x: Tensor) -> dict[str, Any]:
    """With one decimal fewer than a trace's page has, which is enough for a picture."""
    entry, blob = pack_numbers(x.nan_to_num(0, 0, 0), max(2, decimals_for(x) - 1))
    return entry | {"blob": blob}
