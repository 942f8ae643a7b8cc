"""Texts, pairs of texts or pictures with their labels, divided and stored for training."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.inputs import Preprocessor
from glassformer.corpus.filtering import usable_pairs
from glassformer.corpus.formats.labelled import loosely
from glassformer.corpus.formats.pairs import LeftOut, LineTally, Pair
from glassformer.corpus.pictures import labelled_pictures
from glassformer.corpus.reading import open_corpus
from glassformer.errors import ConfigError, InputError
from glassformer.media.image import load_image
from glassformer.training.data import SAMPLE_ROWS, Say, held_out_count, sample
from glassformer.training.settings import Request
from glassformer.training.token_file import token_file_writer

_SHOWN = 10


class LabelledData:
    """A row's source is its text, or the path of its picture, and its target is its label."""

    def __init__(self, request: Request, say: Say) -> None:
        self._request, self._say = request, say
        self.are_pictures = request.file.is_dir()
        self._all = self._open(request.file, request.target_file)
        self._valid: list[Pair] = []
        self._valid_left_out = LeftOut()
        if request.valid is not None:
            given = self._open(request.valid, request.valid_target)
            self._valid = list(_usable(given, self._valid_left_out))
        counts, self.has_pairs = Counter[str](), False
        for row in _usable(self._all, LeftOut(), self._valid):
            counts[row.target] += 1
            self.has_pairs |= bool(row.second)
        self._check(counts)
        self.labels = sorted(counts, key=lambda one: (len(one) if one.isdecimal() else 99, one))
        rows = sample(_usable(self._all, LeftOut(), self._valid), SAMPLE_ROWS, request.seed)
        if request.valid is None:
            self._valid = _held_out(rows, request.seed)
        held = set(self._valid)
        self.texts = [x for row in rows if row not in held for x in (row.source, row.second) if x]

    def _open(self, file: Path, target_file: Path | None) -> Iterable[Pair]:
        request = self._request
        if self.are_pictures:
            if target_file or request.columns:
                raise ConfigError("Pictures take their labels from their subfolders alone.")
            return [Pair(str(path), label, 0) for path, label in labelled_pictures(file)]
        corpus = open_corpus(
            file, target_file, columns=request.columns, encoding=request.encoding, holds="labels"
        )
        self._say(f"{file}: {'; '.join(corpus.choices)}")
        return corpus

    def _check(self, counts: Counter[str]) -> None:
        file, lone = self._request.file, [label for label, count in counts.items() if count == 1]
        advice = "Check which column holds the labels, and name it with --columns TEXT,LABEL."
        if self.are_pictures:
            advice = "Put the pictures of each label into a subfolder of that name."
        if len(counts) < 2:
            found = f"only the label {_some(counts)}" if counts else "no labelled example"
            raise InputError(f"{file} has {found}, and a classifier needs two labels. {advice}")
        if 2 * len(lone) > counts.total():
            raise InputError(
                f"In {file}, {len(lone):,} of {counts.total():,} examples have a label of their "
                f"own, such as {_some(lone, 2)}, so there is nothing to learn from. {advice}"
            )
        if broken := [label for label in counts if len(label.splitlines()) > 1]:
            raise InputError(f"A label of {file} has a line break: {_some(broken, 1)}. {advice}")
        least, most = min(counts.values()), max(counts.values())
        sizes = f"{least:,} to {most:,}" if least < most else f"{most:,}"
        self._say(f"{len(counts):,} labels, with {sizes} examples each: {_some(counts, 5)}")
        if lone:
            self._say(
                f"Labels with one example, which is trained on: {len(lone):,} ({_some(lone)})"
            )
        spellings = Counter(map(loosely, counts))
        if alike := [label for label in counts if spellings[loosely(label)] > 1]:
            self._say(f"Labels that are nearly the same, and stay apart: {_some(alike)}")

    def store(self, checkpoint: Checkpoint, max_length: int, folder: Path) -> int:
        """Write the stores, and return the number of tokens or patches to train on."""
        request, left_out, valid_left_out = self._request, LeftOut(), self._valid_left_out
        held = set() if request.valid else set(self._valid)
        rows = _usable((one for one in self._all if one not in held), left_out, self._valid)
        train = _Store(checkpoint, max_length, folder / "train", rows, left_out)
        valid = _Store(checkpoint, max_length, folder / "valid", self._valid, valid_left_out)
        for name, part, reasons in (
            (request.file, train, left_out),
            (request.valid or f"{request.file}, held out", valid, valid_left_out),
        ):
            for line in reasons.summary("example"):
                self._say(f"{name}: {line}")
            if part.cut.count:
                self._say(
                    f"{name}: Too long, and cut to {max_length} tokens: {part.cut.describe('text')}"
                )
        if not (train.count and valid.count):
            raise InputError(
                f"No example is left for {'validation' if train.count else 'training'}."
            )
        origin = "for validation" if request.valid else "held out for validation"
        self._say(f"{train.count:,} examples to train on, {valid.count:,} {origin}")
        return train.tokens


def _usable(rows: Iterable[Pair], left_out: LeftOut, valid: Iterable[Pair] = ()) -> Iterator[Pair]:
    def labelled(row: Pair) -> bool:
        if row.source and not row.target:
            left_out.add("having no label", row.line or row.source)
        return bool(row.target or not row.source)

    return usable_pairs(filter(labelled, rows), left_out, valid)


def _held_out(rows: list[Pair], seed: int) -> list[Pair]:
    """From each label in proportion, and never its last example."""
    by_label, rng = defaultdict(list), random.Random(seed)
    for row in rows:
        by_label[row.target].append(row)
    ranked = [
        ((place + rng.random()) / len(alike), row)
        for alike in by_label.values()
        for place, row in enumerate(alike[1:])
    ]
    return [row for _, row in sorted(ranked)[: held_out_count(len(rows))]]


def _some(labels: Iterable[str], most: int = _SHOWN) -> str:
    shown = [repr(label if len(label) <= 40 else label[:39] + "…") for label in labels]
    return ", ".join(shown[:most] + ["..."] * (len(shown) > most))


class _Store:
    """Writes one part, and counts what went into it."""

    def __init__(
        self, model: Checkpoint, limit: int, stem: Path, rows: Iterable[Pair], left_out: LeftOut
    ) -> None:
        self.count, self.tokens, self.cut = 0, 0, LineTally()
        numbers = {label: number for number, label in enumerate(model.label_names)}
        preprocessor, has_segments = Preprocessor(model), model.config.segments > 1
        parts = ["source", "target", *(["segments"] if has_segments else [])]
        with ExitStack() as files:
            add = {x: files.enter_context(token_file_writer(Path(f"{stem}-{x}"))) for x in parts}
            for row in rows:
                if row.target not in numbers:
                    left_out.add("having a label that training lacks", row.line or row.source)
                    continue
                if model.reads_pairs and not row.second:
                    left_out.add("having no second text", row.line)
                    continue
                if model.image:
                    try:
                        picture = load_image(row.source, model.image).tobytes()
                    except InputError:
                        left_out.add("not a picture that can be read", row.source)
                        continue
                    add["source"](np.frombuffer(picture + bytes(-len(picture) % 4), np.int32))
                    self.tokens += model.config.encoder_length
                else:
                    read, was_cut = preprocessor.cut_to_fit(row.source, row.second, limit)
                    if was_cut:
                        self.cut.add(row.line)
                    add["source"](read.ids)
                    if has_segments:
                        add["segments"](read.segments or [0] * len(read.ids))
                    self.tokens += len(read.ids)
                add["target"]([numbers[row.target]])
                self.count += 1
