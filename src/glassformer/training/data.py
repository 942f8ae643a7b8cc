"""The user's text, divided into training and validation, and tokenised into stores."""

import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.inputs import Preprocessor
from glassformer.corpus.filtering import LeftOut, usable_pairs
from glassformer.corpus.reading import Corpus, Pair, open_corpus
from glassformer.corpus.records import plain_blocks
from glassformer.errors import ConfigError, InputError
from glassformer.files import write_json
from glassformer.text.charset import find_encoding
from glassformer.text.lines import read_blocks
from glassformer.text.streams import InputFile
from glassformer.text.tokenizer import Tokenizer
from glassformer.training.settings import Request
from glassformer.training.stand_ins import with_stand_ins
from glassformer.training.token_file import token_file_writer

Item = TypeVar("Item")
Say = Callable[[str], None]

SAMPLE_ROWS, _SAMPLE_BLOCKS = 100_000, 200  # enough to learn a tokenizer from
_MOST_HELD_PAIRS, _MOST_HELD_CHARACTERS = 1000, 500_000


def sample(items: Iterable[Item], size: int, seed: int) -> list[Item]:
    """Up to `size` items, drawn evenly in one pass, in random order."""
    rng, kept = random.Random(seed), list[Item]()
    for count, item in enumerate(items):
        if count < size:
            kept.append(item)
        elif (slot := rng.randrange(count + 1)) < size:
            kept[slot] = item
    rng.shuffle(kept)
    return kept


def held_out_count(rows: int) -> int:
    return min(max(rows // 20, min(rows // 10, 50), 1), _MOST_HELD_PAIRS)


def open_pairs(request: Request, file: Path, target_file: Path | None) -> Corpus:
    return open_corpus(file, target_file, columns=request.columns, encoding=request.encoding)


class ParallelText:
    """`sources` and `targets` are a sample of the training pairs, or all if `is_whole`."""

    def __init__(self, request: Request, say: Say) -> None:
        self._request, self._say = request, say
        self._corpus = self._open(request.file, request.target_file)
        self._valid_left_out = LeftOut()
        self._valid: list[Pair] = []
        if request.valid is not None:
            pairs = self._open(request.valid, request.valid_target)
            self._valid = list(usable_pairs(pairs, self._valid_left_out))
        usable = usable_pairs(self._corpus, LeftOut(), self._valid)
        drawn = sample(usable, SAMPLE_ROWS, request.seed)
        self.is_whole = len(drawn) < SAMPLE_ROWS
        if len(drawn) < (1 if request.valid else 2):
            raise InputError(
                f"{request.file} has too few pairs to train on ({len(drawn)}), once those that "
                "are empty, duplicates or also in validation are left out."
            )
        if request.valid is None:
            held = held_out_count(len(drawn))
            self._valid, drawn = drawn[:held], drawn[held:]
        self.sources, self.targets = [p.source for p in drawn], [p.target for p in drawn]

    def _open(self, file: Path, target_file: Path | None) -> Corpus:
        corpus = open_pairs(self._request, file, target_file)
        self._say(f"{file}: {'; '.join(corpus.choices)}")
        return corpus

    def _as_read(self, pairs: Iterable[Pair], model: Checkpoint, practice: bool) -> Iterator[Pair]:
        for source, target, line, _ in pairs:
            if model.prose and self._request.stand_ins:
                source, target = with_stand_ins(source, target, model.known_words, practice)
            yield Pair(source, target, line)

    def store(self, checkpoint: Checkpoint, max_length: int, folder: Path) -> int:
        """Write the stores, and return the number of target tokens to train on."""
        # As the saved model will read text: a folder of ours keeps a prefix, and no instructions.
        preprocessor = Preprocessor(replace(checkpoint, instructions=()))
        request, left_out = self._request, LeftOut()
        held = set() if request.valid else set(self._valid)
        pairs = usable_pairs((p for p in self._corpus if p not in held), left_out, self._valid)
        pairs = self._as_read(pairs, checkpoint, practice=True)
        count = tokens = 0
        for _, length in _store_pairs(pairs, preprocessor, max_length, folder / "train", left_out):
            count, tokens = count + 1, tokens + length
        valid_left_out = self._valid_left_out
        valid = self._as_read(self._valid, checkpoint, practice=False)
        stored = _store_pairs(valid, preprocessor, max_length, folder / "valid", valid_left_out)
        references = [pair.target for pair, _ in stored]
        write_json(folder / "valid-references.json", references)

        for name, reasons in (
            (request.file, left_out),
            (request.valid or request.file, valid_left_out),
        ):
            for line in reasons.summary():
                self._say(f"{name}: {line}")
        if not count or not references:
            raise InputError(
                f"No pair is left for {'validation' if count else 'training'}. If they are longer "
                f"than {max_length} tokens, raise the limit with --set max_length=N."
            )
        origin = "for validation" if request.valid else "held out for validation"
        self._say(
            f"{count:,} pairs ({tokens:,} target tokens) to train on, {len(references):,} {origin}"
        )
        return tokens


def _store_pairs(
    pairs: Iterable[Pair],
    preprocessor: Preprocessor,
    max_length: int,
    stem: Path,
    left_out: LeftOut,
) -> Iterator[tuple[Pair, int]]:
    """Yields each pair that it stores, and the length of its target."""
    with (
        token_file_writer(Path(f"{stem}-source")) as add_source,
        token_file_writer(Path(f"{stem}-target")) as add_target,
    ):
        for pair in pairs:
            source = preprocessor.source_ids("".join(preprocessor.prefixes.split(pair.source)))
            target = preprocessor.target_ids(pair.target)
            if max(len(source), len(target)) > max_length:
                left_out.add(f"too long (over {max_length} tokens)", pair.line)
                continue
            add_source(source)
            add_target(target)
            yield pair, len(target)


class RunningText:
    """`targets` is a sample of the text. Without a validation file, its last tenth is held out."""

    def __init__(self, request: Request, say: Say) -> None:
        if request.target_file or request.valid_target or request.columns:
            raise ConfigError("A language model reads one plain text: no target file or columns.")
        self._request, self._say = request, say
        size = sum(map(len, plain_blocks(request.file, request.encoding)))
        encoding = find_encoding(InputFile(request.file), request.encoding)
        say(f"{request.file}: Format: plain text; Encoding: {encoding}")
        self._encoding = encoding.name
        self._cut = size if request.valid else size - min(size // 10, _MOST_HELD_CHARACTERS)
        self.sources: list[str] = []
        self.targets = sample(self._part(held_out=False), _SAMPLE_BLOCKS, request.seed)
        if not any(map(str.strip, self.targets)):
            raise InputError(f"{request.file} has no text to train on.")

    def _part(self, held_out: bool) -> Iterator[str]:
        request, before = self._request, self._cut
        if held_out and request.valid:
            yield from plain_blocks(request.valid, request.encoding)
            return
        for block in read_blocks(request.file, self._encoding):
            if part := block[before:] if held_out else block[:before]:
                yield part
            before = max(0, before - len(block))

    def store(self, checkpoint: Checkpoint, max_length: int, folder: Path) -> int:
        tokenizer = checkpoint.target_tokenizer
        tokens = _store_text(self._part(held_out=False), tokenizer, folder / "train-target")
        held = _store_text(self._part(held_out=True), tokenizer, folder / "valid-target")
        if min(tokens, held) < 2:
            raise InputError(
                f"The text is too short: {tokens} tokens to train on and {held} for validation."
            )
        origin = "for validation" if self._request.valid else "held out from the end"
        self._say(f"{tokens:,} tokens to train on, {held:,} {origin}")
        return tokens


def _store_text(blocks: Iterable[str], tokenizer: Tokenizer, stem: Path) -> int:
    tokens = 0
    with token_file_writer(stem) as add:
        for ids in map(tokenizer.encode, blocks):
            add(ids)
            tokens += len(ids)
    return tokens
