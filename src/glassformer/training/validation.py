"""Measuring a model on the validation data, and judging a run by those measurements."""

import json
import math
from pathlib import Path
from typing import Any

import torch

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.devices import device_of
from glassformer.inference.decoders import Engine
from glassformer.inference.label_scores import label_scores
from glassformer.inference.sampling import write_tokens
from glassformer.inference.search import search
from glassformer.inference.stepper import Stepper
from glassformer.training.batches import (
    Batches,
    ChatBatches,
    LabelBatches,
    PairBatches,
    RowIndices,
    TextBatches,
)
from glassformer.training.loss import Objective
from glassformer.training.settings import Hyperparameters
from glassformer.training.token_file import TokenFile
from glassformer.translation.scores import translation_scores

Entry = dict[str, Any]

_SAMPLE_TOKENS = 60
_TRAINING_BATCHES = 10
_LARGE_MODEL = 20e6  # parameters, above which fewer sentences are translated


def open_batches(
    folder: Path, part: str, model: Checkpoint, settings: Hyperparameters, seed: int
) -> Batches:
    targets, tokens = TokenFile(folder / f"{part}-target"), settings.batch_tokens
    config, start_id = model.config, model.decoding.start_id
    if not (config.encoder_layers or config.num_labels or (folder / "valid-source.ids").exists()):
        return TextBatches(targets, settings.max_length, tokens, seed)
    sources = TokenFile(folder / f"{part}-source")
    if start_id is not None:
        return PairBatches(sources, targets, start_id, tokens, seed)
    if not config.num_labels:
        return ChatBatches(sources, targets, tokens, seed)
    batches = LabelBatches(
        sources, targets, tokens, seed, config.encoder_length if model.image else 0
    )
    batches.image = model.image
    if config.segments > 1:
        batches.segments = TokenFile(folder / f"{part}-segments")
    return batches


class Validator:
    """Measures on the part "valid", or on a sample of the part "train"."""

    def __init__(
        self, folder: Path, checkpoint: Checkpoint, settings: Hyperparameters, part: str = "valid"
    ) -> None:
        self._checkpoint, self._folder, self._part = checkpoint, folder, part
        self._batches = open_batches(folder, part, checkpoint, settings, seed=0)

    @torch.no_grad()
    def measure(self) -> Entry:
        transformer, batches = self._checkpoint.transformer.eval(), self._batches
        objective, total, count = Objective(transformer, 0.0), 0.0, 0
        most = None if self._part == "valid" else _TRAINING_BATCHES
        chosen = list(map(batches.rows, range(batches.per_epoch)[:most]))
        if isinstance(batches, LabelBatches):
            return self._classify(batches, chosen)
        for rows in chosen:
            total += objective(batches.tensors(rows, device_of(transformer)))[1].item()
            count += batches.label_count(rows)
        entry: Entry = {"valid_loss": total / count}
        if isinstance(batches, PairBatches):
            return entry | self._translate(batches.sources)
        if isinstance(batches, ChatBatches):
            return entry | self._answer(batches.sources[0][: batches.targets[0][0]].tolist())
        assert isinstance(batches, TextBatches)
        prompt = batches.text.read(0, min(8, transformer.config.max_length))
        return entry | self._continue(prompt.tolist())

    def _classify(self, batches: LabelBatches, chosen: list[RowIndices]) -> Entry:
        transformer, names = self._checkpoint.transformer, self._checkpoint.label_names
        outputs, labels = [], []
        for rows in chosen:
            batch = batches.tensors(rows, device_of(transformer))
            outputs.append(transformer(batch.ids, mask=batch.mask, segments=batch.segments)[:, 0])
            labels.append(batch.labels[:, 0])
        logits, right = torch.cat(outputs), torch.cat(labels)
        predicted = [names[one] for one in logits.argmax(dim=-1).tolist()]
        scores = label_scores(predicted, [names[one] for one in right.tolist()])
        loss = torch.nn.functional.cross_entropy(logits, right).item()
        shown = {key: scores[key] for key in ("accuracy", "macro_f1", "examples")}
        guessing = 100 * int(right.bincount().max()) / len(right)  # always the commonest label
        return {"valid_loss": loss, **shown, "guessing": guessing, "samples": []}

    def _answer(self, prompt: list[int]) -> Entry:
        checkpoint, tokenizer = self._checkpoint, self._checkpoint.target_tokenizer
        limit = min(_SAMPLE_TOKENS, checkpoint.config.max_length - len(prompt))
        greedy = checkpoint.decoding.override(beam=1, temperature=0.0, max_tokens=limit)
        written = search(checkpoint.transformer, [prompt], greedy)[0][0].ids
        asked = " ".join(tokenizer.decode(prompt).split())
        asked = asked if len(asked) <= 120 else "…" + asked[-119:]
        return {"samples": [[asked, "".join(tokenizer.stream(written, prompt))]]}

    def _continue(self, prompt: list[int]) -> Entry:
        checkpoint = self._checkpoint
        decoding = checkpoint.decoding.override(temperature=0.8)
        stepper = Stepper(Engine(checkpoint.transformer), [prompt], decoding, _SAMPLE_TOKENS)
        steps = write_tokens(stepper, [_SAMPLE_TOKENS], torch.Generator().manual_seed(0))
        ids, tokenizer = [written[0] for written in steps], checkpoint.target_tokenizer
        return {"samples": [[tokenizer.decode(prompt), "".join(tokenizer.stream(ids, prompt))]]}

    def _translate(self, store: TokenFile) -> Entry:
        """Greedy search on an evenly spread part, so that validation stays a small share."""
        checkpoint = self._checkpoint
        count = min(len(store), 500 if checkpoint.parameter_count < _LARGE_MODEL else 100)
        chosen = [index * len(store) // count for index in range(count)]
        sources = [store[index].tolist() for index in chosen]
        found = search(
            checkpoint.transformer, sources, checkpoint.decoding.override(beam=1, temperature=0.0)
        )
        outputs = [checkpoint.target_tokenizer.decode(best.ids) for best, *_ in found]
        scores = translation_scores(outputs, self._references(chosen))
        samples = [
            [checkpoint.source_tokenizer.decode(s), o]
            for s, o in zip(sources[:2], outputs, strict=False)
        ]
        return {"bleu": scores["bleu"], "chrf": scores["chrf"], "samples": samples}

    def _references(self, chosen: list[int]) -> list[str]:
        if self._part == "valid":
            references = json.loads((self._folder / "valid-references.json").read_bytes())
            return [references[index] for index in chosen]
        targets = TokenFile(self._folder / f"{self._part}-target")  # kept only as tokens
        return [self._checkpoint.target_tokenizer.decode(targets[i].tolist()) for i in chosen]


def _score(entry: Entry) -> tuple[float, float]:
    return entry.get("chrf") or entry.get("accuracy") or 0, -entry["valid_loss"]


def best_entry(history: list[Entry]) -> Entry:
    """By chrF, which works on short outputs too, or accuracy; then by loss."""
    return max(history, key=_score)


def least_accuracy(entry: Entry) -> float:
    """Two standard errors below the one that was measured."""
    accuracy: float = entry["accuracy"]
    return accuracy - 2 * math.sqrt(accuracy * (100 - accuracy) / entry["examples"])


def kept_entry(history: list[Entry]) -> Entry:
    """The best, or a later classifier that is not clearly worse and beats the first one.

    On a few hundred examples an early record is often luck, and the later model is the better.
    """
    best = best_entry(history)
    if "accuracy" not in best:
        return best
    close = [entry for entry in history if entry["accuracy"] >= least_accuracy(best)]
    return next((entry for entry in reversed(close) if _score(entry) > _score(history[0])), best)


def validations_without_gain(history: list[Entry]) -> int:
    """The loss and the score often peak at different times, so a record in either is a gain."""
    lowest_loss = min(history, key=lambda entry: entry["valid_loss"])
    latest = max(lowest_loss["step"], best_entry(history)["step"])
    return sum(entry["step"] > latest for entry in history)
