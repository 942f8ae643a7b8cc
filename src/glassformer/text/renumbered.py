"""A SentencePiece model whose pieces take their ids from a list of their own."""

import base64
import json
import re
from collections.abc import Sequence
from typing import Self

import sentencepiece

from glassformer.text.imported import ImportedTokenizer, is_marker, unused_piece

UNKNOWN, END, PAD = "<unk>", "</s>", "<pad>"
_SPECIAL = re.compile(r"(</s>|<unk>|<pad>|<extra_id_\d+>)")
_LANGUAGE_TAG = re.compile(r">>.*?<<")  # opens a source, to choose among target languages


class RenumberedTokenizer(ImportedTokenizer):
    kind = "renumbered"

    def __init__(self, proto: bytes, pieces: Sequence[str]) -> None:
        self.proto, self.pieces = proto, list(pieces)
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=proto)
        self._processor.encode("a")  # an empty model fails only once it is used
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
        ids: list[int] = []
        for part in filter(None, _SPECIAL.split(text)):
            ids += [self._ids[part]] if self._is_special(part) else self.encode_literally(part)[:-1]
        return [*ids, self._end]

    def encode_literally(self, text: str) -> list[int]:
        pieces = []
        if (tag := _LANGUAGE_TAG.match(text)) and tag[0] in self._ids:
            pieces, text = [tag[0]], text[tag.end() :]
        pieces += self._processor.encode(text, out_type=str)
        return [*(self._ids.get(piece, self._unknown) for piece in pieces), self._end]

    def decode(self, ids: Sequence[int]) -> str:
        silent = self._markers | {self._unknown}
        pieces = [self.pieces[index] for index in ids if index not in silent and index < len(self)]
        # A piece that only the list has comes back as it is, with its mark for a space.
        text = str(self._processor.decode_pieces(pieces)) if pieces else ""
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
