"""A SentencePiece model whose pieces take their ids from a list of their own."""

import base64
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Self

from glassformer.text.imported import ImportedTokenizer, is_marker, is_mask, unused_piece
from glassformer.text.subword import open_processor
from glassformer.text.tokenizer import Tokenizer

UNKNOWN, END, PAD = "<unk>", "</s>", "<pad>"
_SPECIAL = re.compile(r"(</s>|<unk>|<pad>|<extra_id_\d+>|__[a-z]{2,3}__)")  # __de__: a language
LANGUAGE_TAG = re.compile(r">>[^<>]{1,40}<<")  # opens a source, to choose among target languages


def language_tags(tokenizer: Tokenizer) -> frozenset[str]:
    pieces = tokenizer.pieces if isinstance(tokenizer, RenumberedTokenizer) else []
    return frozenset(filter(LANGUAGE_TAG.fullmatch, pieces))


class RenumberedTokenizer(ImportedTokenizer):
    kind = "renumbered"

    def __init__(self, proto: bytes, pieces: Sequence[str]) -> None:
        self.proto, self.pieces = proto, list(pieces)
        self.processor = open_processor(proto)
        self._ids = {piece: index for index, piece in enumerate(pieces)}
        self._unknown, self._end = self._ids[UNKNOWN], self._ids[END]
        self._markers = frozenset(
            index
            for piece, index in self._ids.items()
            if self._is_special(piece) and is_marker(piece)
        )

    def _is_special(self, text: str) -> bool:
        return text in self._ids and bool(_SPECIAL.fullmatch(text))

    def __len__(self) -> int:
        return len(self.pieces)

    def encode(self, text: str) -> list[int]:
        return self._encode(text, self._is_special)

    def encode_literally(self, text: str, masks: bool = False) -> list[int]:
        return self._encode(text, lambda token: masks and is_mask(token))

    def _encode(self, text: str, is_token: Callable[[str], bool]) -> list[int]:
        pieces = list[str]()
        for part, is_whole in self.parts(text, is_token):
            pieces += [part] if is_whole else self.processor.encode(part, out_type=str)
        return [*map(self.id_of, pieces), self._end]

    def id_of(self, piece: str) -> int:
        return self._ids.get(piece, self._unknown)

    def parts(self, text: str, is_token: Callable[[str], bool]) -> Iterator[tuple[str, bool]]:
        """The typed tokens and the text between them, each with whether it is such a token."""
        done = 0
        for special in _SPECIAL.finditer(text):
            if special[0] in self._ids and is_token(special[0]):
                yield from self._tagged(text[done : special.start()])
                yield special[0], True
                done = special.end()
        yield from self._tagged(text[done:])

    def _tagged(self, text: str) -> list[tuple[str, bool]]:
        if (tag := LANGUAGE_TAG.match(text)) and tag[0] in self._ids:
            return [(tag[0], True), (text[tag.end() :], False)]
        return [(text, False)]

    def decode(self, ids: Sequence[int]) -> str:
        silent = self._markers | {self._unknown}
        pieces = [self.pieces[index] for index in ids if index not in silent and index < len(self)]
        # A piece that only the list has comes back as it is, with its mark for a space.
        text = str(self.processor.decode_pieces(pieces)) if pieces else ""
        return text.replace("▁", " ").strip(" ")

    def piece(self, token_id: int) -> str:
        return self.pieces[token_id] if token_id < len(self) else unused_piece(token_id)

    @property
    def special_ids(self) -> frozenset[int]:
        return self._markers

    @property
    def unknown_id(self) -> int:
        return self._unknown

    def to_bytes(self) -> bytes:
        content = {"sentencepiece": base64.b64encode(self.proto).decode(), "pieces": self.pieces}
        return json.dumps(content, ensure_ascii=False).encode("utf-8")

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        stored = json.loads(content)
        return cls(base64.b64decode(stored["sentencepiece"]), stored["pieces"])
