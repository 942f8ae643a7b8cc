"""Tokenizers that look whole words or single characters up in a list."""

import json
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

import regex

from glassformer.text.tokenizer import END_ID, SPECIAL_PIECES, UNKNOWN_ID, Tokenizer


class ListTokenizer(Tokenizer):
    """`sentences` end with `</s>`; running text does not. What the list lacks becomes `<unk>`."""

    suffix = ".json"

    def __init__(self, pieces: Sequence[str], sentences: bool) -> None:
        self._pieces = [*SPECIAL_PIECES, *pieces]
        self._ids = {piece: index for index, piece in enumerate(pieces, len(SPECIAL_PIECES))}
        self._sentences = sentences

    @staticmethod
    @abstractmethod
    def split(text: str) -> list[str]: ...

    @staticmethod
    @abstractmethod
    def join(pieces: Sequence[str]) -> str: ...

    @classmethod
    def learn(cls, texts: Iterable[str], size: int, sentences: bool) -> Self:
        counts = Counter(piece for text in texts for piece in cls.split(text))
        kept = counts.most_common(size - len(SPECIAL_PIECES))
        return cls([piece for piece, _ in kept], sentences)

    def __len__(self) -> int:
        return len(self._pieces)

    def encode(self, text: str) -> list[int]:
        ids = list(map(self.id_of, self.split(text)))
        return [*ids, END_ID] if self._sentences else ids

    def id_of(self, piece: str) -> int:
        return self._ids.get(piece, UNKNOWN_ID)

    def decode(self, ids: Sequence[int]) -> str:
        markers = self.special_ids
        return self.join([self._pieces[index] for index in ids if index not in markers])

    def piece(self, token_id: int) -> str:
        return self._pieces[token_id]

    @property
    def unknown_id(self) -> int:
        return UNKNOWN_ID

    def to_bytes(self) -> bytes:
        content = {"pieces": list(self._ids), "sentences": self._sentences}
        return json.dumps(content, ensure_ascii=False, indent=0).encode("utf-8")

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(**json.loads(content))


class CharacterTokenizer(ListTokenizer):
    kind = "character"

    @staticmethod
    def split(text: str) -> list[str]:
        return list(text)

    @staticmethod
    def join(pieces: Sequence[str]) -> str:
        return "".join(pieces)


_PIECE = regex.compile(r"\w+(?:['’]\w+)*| ?[^\w\s] ?|\s")
_WORD = regex.compile(r"\w|<unk>")


class WordTokenizer(ListTokenizer):
    """Words are bare, as in files of word vectors, and one space between two is implied.

    A punctuation mark carries the space on either side of it, so the text can be put back.
    """

    kind = "word"

    @staticmethod
    def split(text: str) -> list[str]:
        found = ["", *_PIECE.findall(text), ""]
        return [
            piece
            for before, piece, after in zip(found, found[1:], found[2:], strict=False)
            if not (piece == " " and _WORD.match(before) and _WORD.match(after))
        ]

    @staticmethod
    def join(pieces: Sequence[str]) -> str:
        return "".join(
            " " + piece if _WORD.match(before) and _WORD.match(piece) else piece
            for before, piece in zip(["", *pieces], pieces, strict=False)
        )
