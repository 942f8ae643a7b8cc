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
from glassformer.core.config import Config
from glassformer.errors import InputError
from glassformer.files import write_json
from glassformer.inference.search import search
from glassformer.render.page.store import decimals_for, pack_numbers
from glassformer.steps.table import step_table
from glassformer.tracing.recorder import evaluating, record
from glassformer.tracing.text import read_text, tokenizers_of
from glassformer.training.data import open_pairs
from glassformer.training.run_folder import RunFolder, RunProgress
from glassformer.training.settings import Request
from glassformer.training.validation import best_entry

Publish = Callable[[dict[str, Any], Path], None]  # writes the page

_TEXT = "watch.json"
_ARROW = " => "
_ROLES = ("q", "k", "v", "weights")
_MOST_TOKENS = 64
_CONTINUATION = 16  # tokens
_COLUMNS = 16  # that are kept of each head's Q, K and V
_MOMENTS = 30  # moment n comes when (n / 30)³ of the run is behind
_ALWAYS = 3  # every third is kept; the others only while they take under this share of the time:
_MOST_TIME = 0.03


def prepare_watch(request: Request, checkpoint: Checkpoint, work: Path) -> None:
    """Read the text once, before the run, so that a bad one stops nothing half done."""
    assert request.watch is not None
    checkpoint, text, target = replace(checkpoint, instructions=()), request.watch, None
    if checkpoint.config.is_encoder_decoder:
        text, _, given = text.partition(_ARROW)
        text = text.strip()
        target = given.strip() or _translation_in_data(request, text)
    if not text.strip():
        raise InputError("--watch is empty. Give it a text to follow.")
    # Without a target only the encoder's ids count, and a search would be wasted.
    lacks_target = checkpoint.config.is_encoder_decoder and target is None
    reading = read_text(checkpoint, text, text if lacks_target else target)
    sizes = [len(row) for row in reading.ids.values()]
    if not 2 <= sizes[0] <= max(sizes) <= _MOST_TOKENS:
        raise InputError(f"--watch takes from 2 to {_MOST_TOKENS} tokens, not {max(sizes):,}.")
    ids, labels = next(iter(reading.ids.values())), None if target is None else reading.labels
    watched = {"text": text, "target": target, "ids": ids, "labels": labels}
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
            watched["kept"] = step = best_entry(progress.history)["step"]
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
        given = self._watched["ids"]
        transformer, tokenizer = checkpoint.transformer, checkpoint.target_tokenizer
        start, labels = checkpoint.decoding.start_id, self._watched["labels"]
        limit = _CONTINUATION if start is None else min(_MOST_TOKENS, 2 * len(labels or given) + 2)
        greedy = checkpoint.decoding.override(
            beam=1, temperature=0.0, max_tokens=limit, spare_tokens=0
        )
        with evaluating(transformer):
            written = search(transformer, [given], greedy)[0][0].ids
        if start is None:
            ids, labels = {"decoder": given}, given[1:]
            output = "".join(tokenizer.stream(written, given))
        else:
            labels, output = labels or written, tokenizer.decode(written)
            ids = {"encoder": given, "decoder": [start, *labels[:-1]]}
        names = [name for one in self._attentions for name in one["steps"].values()]
        recording = record(transformer, ids, steps=[*names, "logits"])
        logits, tokenizers = recording.values["logits"][: len(labels)], tokenizers_of(checkpoint)
        loss = float(torch.nn.functional.cross_entropy(logits, torch.tensor(labels)))
        return {
            "output": output,
            "loss": loss if math.isfinite(loss) else None,
            "tokens": {s: list(map(tokenizers[s].any_piece, row)) for s, row in ids.items()},
            "written": list(map(tokenizer.any_piece, labels)),
            "steps": {
                step.name: _packed(x if step.role == "weights" else x[..., :_COLUMNS])
                for step, x in zip(recording.steps, recording.values.values(), strict=True)
                if step.sublayer
            },
        }


def _moment_due(share: float) -> int:
    """Of the latest moment that is due."""
    return math.floor(_MOMENTS * math.cbrt(share))


def _packed(x: Tensor) -> dict[str, Any]:
    """With one decimal fewer than a trace's page has, which is enough for a picture."""
    entry, blob = pack_numbers(x.nan_to_num(0, 0, 0), max(2, decimals_for(x) - 1))
    return entry | {"blob": blob}
