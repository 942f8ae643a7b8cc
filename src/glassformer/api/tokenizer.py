"""The public side of a tokenizer."""

from collections.abc import Iterable

from glassformer.checkpoints.inputs import checked_ids, require_utf8
from glassformer.errors import InputError
from glassformer.text.tokenizer import Tokenizer


class ModelTokenizer:
    def __init__(self, tokenizer: Tokenizer, size: int) -> None:
        self._tokenizer, self._size = tokenizer, size

    def encode(self, text: str) -> list[int]:
        """The ids, with markers such as a closing `</s>`, but with no instruction."""
        if not isinstance(text, str):
            raise InputError(f"encode takes one string, not {type(text).__name__}.")
        require_utf8(text, "The text")
        return self._tokenizer.encode(text)

    def tokens(self, ids: Iterable[int] | int) -> list[str]:
        """Each token as the vocabulary spells it."""
        return list(map(self._tokenizer.any_piece, checked_ids(ids, self._size)))

    def decode(self, ids: Iterable[int] | int) -> str:
        """The text, without markers."""
        return self._tokenizer.decode(checked_ids(ids, len(self._tokenizer)))

    def __len__(self) -> int:
        return len(self._tokenizer)

    def __repr__(self) -> str:
        return f"<glassformer tokenizer: {len(self):,} tokens>"
