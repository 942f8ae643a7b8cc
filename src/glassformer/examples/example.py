"""A worked example in memory."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from glassformer.checkpoints.checkpoint import Checkpoint, Decoding
from glassformer.core.transformer import Transformer
from glassformer.errors import InputError, did_you_mean
from glassformer.text.tokenizer import END_ID, SPECIAL_PIECES, Tokenizer


@dataclass(frozen=True, kw_only=True)
class Example:
    title: str
    note: str
    transformer: Transformer  # in float64
    ids: dict[str, list[int]]  # by stack
    tokenizers: dict[str, Tokenizer]  # by stack
    labels: list[int] | None  # the right token for each row of the logits
    learning_rate: float
    seed: int
    seeded: frozenset[str]  # the matrices that the file left to chance

    def require_labels(self) -> list[int]:
        if self.labels is None:
            raise InputError(
                "The loss needs the right answers. Add labels = [...] to the example: "
                "for each token, the one that should come next."
            )
        return self.labels

    @property
    def checkpoint(self) -> Checkpoint:
        """To search with. The beam is narrow enough to follow by hand."""
        stacks, config = list(self.tokenizers.values()), self.transformer.config
        pieces = map(stacks[-1].piece, range(config.vocab_size))
        ids = {piece: index for index, piece in enumerate(pieces)}
        start = self.ids["decoder"][0] if config.is_encoder_decoder else None
        return Checkpoint(
            transformer=self.transformer,
            source_tokenizer=stacks[0],
            target_tokenizer=stacks[-1],
            decoding=Decoding(start_id=start, end_id=ids.get(SPECIAL_PIECES[END_ID]), beam=2),
            name="this worked example",
        )


class GivenTokenizer(Tokenizer):
    """A vocabulary exactly as its author listed it: no token is added, so no id moves."""

    kind, suffix = "given", ".json"

    def __init__(self, pieces: Sequence[str]) -> None:
        self._pieces = list(pieces)

    def __len__(self) -> int:
        return len(self._pieces)

    def id_of(self, piece: str) -> int:
        if piece not in self._pieces:
            hint = did_you_mean(piece, self._pieces) or " Add it there."
            raise InputError(f"The token '{piece}' is not in the vocabulary.{hint}")
        return self._pieces.index(piece)

    def encode(self, text: str) -> list[int]:
        return [self.id_of(piece) for piece in text.split()]

    def decode(self, ids: Sequence[int]) -> str:
        return " ".join(self._pieces[one] for one in ids if one not in self.special_ids)

    def piece(self, token_id: int) -> str:
        return self._pieces[token_id]

    @property
    def special_ids(self) -> frozenset[int]:
        return frozenset(n for n, piece in enumerate(self._pieces) if piece in SPECIAL_PIECES)

    def to_bytes(self) -> bytes:
        return json.dumps(self._pieces).encode("utf-8")

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls(json.loads(content))
