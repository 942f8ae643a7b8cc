"""Labelling texts and pictures, and scoring a classifier."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, Self

from torch import Tensor

from glassformer.api.lists import is_list
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.inputs import Preprocessor
from glassformer.corpus.formats import workbook
from glassformer.corpus.formats.labelled import loosely
from glassformer.corpus.formats.pairs import LeftOut, LineTally, Pair
from glassformer.corpus.pictures import files_in, labelled_pictures
from glassformer.corpus.reading import open_corpus
from glassformer.corpus.records import detect_format
from glassformer.errors import InputError, ModelError, warn
from glassformer.inference.classifying import picture_scores, require_classifier, text_scores
from glassformer.inference.label_scores import label_scores
from glassformer.text.lines import read_lines
from glassformer.text.streams import InputFile
from glassformer.tracing.media import require_one_input

Tell = Callable[[str], None]

_AT_ONCE = 2000  # texts, which are sorted by length
_SHOWN = 5


class Label(str):
    """The likeliest label. `scores` has each label's probability, the likeliest first.

    Where labels can hold together, it is all those above one half, with commas between.
    """

    scores: dict[str, float]

    @classmethod
    def of(cls, checkpoint: Checkpoint, scores: Tensor) -> Self:
        names, function = _names(checkpoint), checkpoint.config.output_function
        ranked = sorted(zip(names, scores.tolist(), strict=True), key=lambda one: -one[1])
        if len(names) == 1:  # only the score tells
            label = cls(f"{ranked[0][1]:.6g}")
        elif function == "sigmoid":
            label = cls(", ".join(name for name, score in ranked if score > 0.5))
        else:
            label = cls(ranked[0][0])
        label.scores = {}
        for name, score in ranked:  # of labels that share a name, the likelier
            label.scores.setdefault(name, score)
        return label


def _names(checkpoint: Checkpoint) -> Sequence[str]:
    return checkpoint.label_names or [f"LABEL_{n}" for n in range(checkpoint.config.num_labels)]


def classify(checkpoint: Checkpoint, texts: Any, pair: Any, image: Any) -> Label | list[Label]:
    require_classifier(checkpoint)
    if checkpoint.config.encoder_input == "image" and image is None:
        texts, image = None, texts
    require_one_input(checkpoint, texts, image, None)
    if image is not None:
        if pair is not None:
            raise InputError("A picture has no second text. Drop --pair.")
        many = is_list("image", image) or isinstance(image, Iterator)
        labels = list(label_pictures(checkpoint, image if many else [image]))
        return labels if many else labels[0]
    labels = label_strings(checkpoint, texts, pair)
    return labels[0] if isinstance(texts, str) else labels


def label_strings(checkpoint: Checkpoint, texts: Any, pair: Any) -> list[Label]:
    require_classifier(checkpoint)
    firsts = _strings(texts, "text")
    seconds = [""] * len(firsts) if pair is None else _strings(pair, "second text")
    if len(seconds) != len(firsts):
        raise InputError(f"There are {len(firsts):,} texts, but {len(seconds):,} in pair.")
    rows = [Pair(text, "", n + 1, seconds[n]) for n, text in enumerate(firsts)]
    return [label for _, label in label_texts(checkpoint, rows) if label is not None]


def _strings(given: Any, what: str) -> list[str]:
    is_many = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    texts = list(given) if is_many else [given]
    for number, text in enumerate(texts, 1):
        place = f"{what.capitalize()} {number:,}" if is_many else f"The {what}"
        if not isinstance(text, str):
            raise InputError(f"{place} is {type(text).__name__}, not a string.")
        if not text.strip():
            raise InputError(f"{place} is empty. Give the model something to read.")
    return texts


def label_texts(
    checkpoint: Checkpoint, rows: Iterable[Pair], at_once: int = _AT_ONCE
) -> Iterator[tuple[Pair, Label | None]]:
    """A row with no text has no label. A text that is too long is cut, with a warning."""
    preprocessor, rows, limit = Preprocessor(checkpoint), iter(rows), checkpoint.config.max_length
    cut, unknown, unknown_id = LineTally(), LineTally(), checkpoint.source_tokenizer.unknown_id
    while chunk := list(islice(rows, at_once)):
        inputs = []
        for row in filter(lambda row: row.source.strip(), chunk):
            if checkpoint.reads_pairs and not row.second:
                raise InputError(
                    f"{checkpoint.name} was trained on pairs of texts, and line {row.line} has "
                    "only one. Give the second with --pair, or in a file after a tab."
                )
            read, was_cut = preprocessor.cut_to_fit(row.source, row.second, limit)
            inputs.append(read)
            for tally, counts in (cut, was_cut), (unknown, unknown_id in read.ids):
                if counts:
                    tally.add(row.line)
        scores = iter(text_scores(checkpoint, inputs))
        for row in chunk:
            yield row, Label.of(checkpoint, next(scores)) if row.source.strip() else None
    if cut.count:
        warn(f"{checkpoint.name} read only the first {limit:,} tokens of {cut.describe('text')}.")
    if unknown.count:
        warn(f"Words or characters of {unknown.describe('text')} are outside the vocabulary.")


def label_pictures(checkpoint: Checkpoint, pictures: Iterable[Any]) -> Iterator[Label]:
    return (Label.of(checkpoint, scores) for scores in picture_scores(checkpoint, pictures))


def label_file(
    checkpoint: Checkpoint, path: Path | None, columns: str | None, encoding: str | None, tell: Tell
) -> Iterator[dict[str, Any]]:
    """For each line, each row of a table, or each picture of a folder. None is standard input."""
    require_classifier(checkpoint)
    if checkpoint.config.encoder_input == "image":
        if path is None:
            raise InputError(f"{checkpoint.name} reads pictures. Give --image, or -i FOLDER.")
        files = files_in(path) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path} holds no pictures.")
        for file, found in zip(files, label_pictures(checkpoint, files), strict=True):
            yield {"file": str(file), "label": found, "scores": found.scores}
        return
    if is_typed := path is None and sys.stdin.isatty():
        tell("Type a line to label. Ctrl-D ends.")
    rows = _rows(checkpoint, path, columns, encoding, tell)
    for row, label in label_texts(checkpoint, rows, 1 if is_typed else _AT_ONCE):
        texts = {"text": row.source} | ({"pair": row.second} if row.second else {})
        yield texts | {"label": label, "scores": {} if label is None else label.scores}


def _rows(
    checkpoint: Checkpoint, path: Path | None, columns: str | None, encoding: str | None, tell: Tell
) -> Iterator[Pair]:
    if path is not None and (columns or _is_table(path)):
        corpus = open_corpus(path, columns=columns, encoding=encoding, holds="texts")
        tell(f"{path}: {'; '.join(corpus.choices)}")
        yield from corpus
        return
    for number, line in enumerate(read_lines(path, encoding), 1):
        first, _, second = line.partition("\t") if checkpoint.reads_pairs else (line, "", "")
        yield Pair(first.strip(), "", number, second.strip())


def _is_table(path: Path) -> bool:
    return bool(
        detect_format(file := InputFile(path)) or (path.is_file() and workbook.recognises(file))
    )


def score_classifier(
    checkpoint: Checkpoint,
    file: Path,
    target_file: Path | None,
    columns: str | None,
    encoding: str | None,
    tell: Tell,
) -> dict[str, Any]:
    require_classifier(checkpoint)
    if checkpoint.config.output_function != "softmax" or checkpoint.config.num_labels < 2:
        raise ModelError(f"Cannot evaluate {checkpoint.name}: it does not choose one label.")
    left_out, rows = LeftOut(), list[Pair]()
    if is_folder := checkpoint.config.encoder_input == "image":
        found = [Pair(str(path), label, 0) for path, label in labelled_pictures(file)]
    else:
        corpus = open_corpus(file, target_file, columns=columns, encoding=encoding, holds="labels")
        tell(f"{file}: {'; '.join(corpus.choices)}")
        found = list(corpus)
    for row in found:  # duplicates stay, or the score would not be the test set's
        if row.has_empty_side:
            left_out.add("having no label" if row.source else "empty", row.line or row.source)
        else:
            rows.append(row)
    for line in left_out.summary("example"):
        tell(line)
    right = _as_the_models(checkpoint, [row.target for row in rows], file, tell)
    if is_folder:
        predicted = list(map(str, label_pictures(checkpoint, (row.source for row in rows))))
    else:
        predicted = [str(label) for _, label in label_texts(checkpoint, rows)]
    return label_scores(predicted, right)


def _as_the_models(checkpoint: Checkpoint, labels: list[str], file: Path, tell: Tell) -> list[str]:
    """A data set may write a label in another case, or give its number."""
    names, given = _names(checkpoint), dict.fromkeys(labels)
    known = {loosely(name): name for name in names} | {name: name for name in names}
    spelt = {one: known.get(one) or known.get(loosely(one)) for one in given}
    numbered = {str(number): name for number, name in enumerate(names)}
    if given and not any(spelt.values()) and given.keys() <= numbered.keys():
        tell(f"The labels of {file} are read as the model's, counted from 0.")
        return [numbered[one] for one in labels]
    unknown = [one for one in given if spelt[one] is None]
    if len(unknown) == len(given):
        raise InputError(
            f"{file} has none of the labels of {checkpoint.name}, such as "
            f"{', '.join(names[:_SHOWN])}. Check its labels, or choose other --columns."
        )
    if unknown:
        shown = ", ".join(map(repr, unknown[:_SHOWN])) + (", ..." if len(unknown) > _SHOWN else "")
        warn(f"The model lacks {len(unknown):,} of the labels, which count as missed: {shown}.")
    return [spelt[one] or one for one in labels]
