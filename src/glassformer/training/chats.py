"""Chats, divided into training and validation, and tokenised into stores."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from pathlib import Path

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.corpus.chats import Chat, ChatFile, open_chats, require_some
from glassformer.corpus.filtering import usable_pairs
from glassformer.corpus.formats.pairs import LeftOut, Pair
from glassformer.errors import InputError
from glassformer.generation.chat_examples import ChatReader, Example
from glassformer.text.tokenizer import Tokenizer
from glassformer.training.data import SAMPLE_ROWS, Say, held_out_count, sample
from glassformer.training.settings import Request
from glassformer.training.token_file import token_file_writer

_SHOWN_TOKENS = 80  # of each stretch of the example


class Chats:
    """`targets` is a sample of the training chats, as text to learn a tokenizer from."""

    def __init__(self, request: Request, say: Say) -> None:
        self._request, self._say = request, say
        self._file = self._open(request.file, request.target_file)
        self._valid: list[Chat] = []
        if request.valid is not None:
            self._valid = list(self._open(request.valid, request.valid_target).read())
        left_out = LeftOut()
        chats = sample(self._usable(self._file.read(), left_out), SAMPLE_ROWS, request.seed)
        require_some(len(chats), request.file, left_out.summary("chat"))
        if request.valid is None:
            if len(chats) < 2:
                raise InputError(f"{request.file} has only one chat, and so none to validate on.")
            held = held_out_count(len(chats))
            self._valid, chats = chats[:held], chats[held:]
        self.answers = [one.content for chat in chats for one in chat.turns if one.learnt]
        self.sources: list[str] = []
        self.targets = [
            f"{one.role.capitalize()}:\n{one.content}\n" for chat in chats for one in chat.turns
        ]

    def _open(self, file: Path, target_file: Path | None) -> ChatFile:
        chats = open_chats(file, target_file, self._request.columns, self._request.encoding)
        self._say(f"{file}: {'; '.join(chats.choices)}")
        return chats

    def _usable(self, chats: Iterable[Chat], left_out: LeftOut) -> Iterator[Chat]:
        latest: list[Chat] = []

        def as_pairs() -> Iterator[Pair]:
            for chat in chats:
                if chat.fault:
                    left_out.add(chat.fault, chat.line)
                else:
                    latest[:] = [chat]
                    yield _as_pair(chat)

        return (latest[0] for _ in usable_pairs(as_pairs(), left_out, map(_as_pair, self._valid)))

    def store(self, checkpoint: Checkpoint, max_length: int, folder: Path) -> int:
        """Write the stores, and return the number of tokens that an epoch reads."""
        request, train, valid = self._request, *(ChatReader(checkpoint, max_length) for _ in "tv")
        held = set() if request.valid else set(self._valid)
        chats = self._usable((x for x in self._file.read() if x not in held), train.left_out)
        count = tokens = learnt = 0
        for examples in _stored(train.examples(chats), folder / "train"):
            if not count:
                self._say("The first chat as the model reads it. It learns what is in ⟦ ⟧:")
                for line in _marked(checkpoint.target_tokenizer, examples[0]).split("\n"):
                    self._say(f"  {line}")
            count, tokens = count + 1, tokens + sum(len(one.ids) for one in examples)
            learnt += sum(len(one.learnt) for one in examples)
        held_count = sum(1 for _ in _stored(valid.examples(self._valid), folder / "valid"))
        for name, reader in (request.file, train), (request.valid or request.file, valid):
            for line in reader.summary():
                self._say(f"{name}: {line}")
        if not (count and held_count):
            raise InputError(
                f"No chat is left for {'validation' if count else 'training'}. If they are longer "
                f"than {max_length} tokens, raise the limit with --set max_length=N."
            )
        origin = "for validation" if request.valid else "held out for validation"
        self._say(
            f"{count:,} chats to train on ({tokens:,} tokens, {learnt:,} of them in answers), "
            f"{held_count:,} {origin}"
        )
        return tokens


def _as_pair(chat: Chat) -> Pair:
    return Pair(repr(chat.turns), "a chat", chat.line)


def _stored(chats: Iterable[list[Example]], stem: Path) -> Iterator[list[Example]]:
    with (
        token_file_writer(Path(f"{stem}-source")) as add_ids,
        token_file_writer(Path(f"{stem}-target")) as add_places,
    ):
        for examples in chats:
            for ids, learnt in examples:
                add_ids(ids)
                add_places(learnt)
            yield examples


def _marked(tokenizer: Tokenizer, example: Example) -> str:
    ids, learnt, text = example.ids, set(example.learnt), ""
    for is_learnt, run in groupby(range(len(ids)), learnt.__contains__):
        places, part = list(run), ""
        shown = [ids[at] for at in places[:_SHOWN_TOKENS]]
        for is_marker, alike in groupby(shown, tokenizer.special_ids.__contains__):
            spell = partial(map, tokenizer.piece) if is_marker else tokenizer.stream
            part += "".join(spell(alike))
        part += " …" if len(places) > _SHOWN_TOKENS else ""
        text += f"⟦{part}⟧" if is_learnt else part
    return text
