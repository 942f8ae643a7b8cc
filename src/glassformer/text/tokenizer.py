"""What every tokenizer offers, whether we learned it or a public checkpoint brought it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar, Self

from glassformer.errors import InputError

# The first three ids of the tokenizers that we learn. Padding needs no token: masks mark it.
UNKNOWN_ID, START_ID, END_ID = 0, 1, 2
SPECIAL_PIECES = ("<unk>", "<s>", "</s>")

BROKEN = "\ufffd"  # how part of a character is decoded

_CONTEXT = 8  # earlier tokens that can change how a token is written


class Tokenizer(ABC):
    kind: ClassVar[str]  # its name in a model folder
    suffix: ClassVar[str]  # of its file there

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def encode(self, text: str) -> list[int]:
        """The ids as the model reads them, with its markers, such as a closing `</s>`."""

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str:
        """The text, without markers."""

    @abstractmethod
    def piece(self, token_id: int) -> str:
        """A token as the vocabulary spells it, for labels."""

    def any_piece(self, token_id: int) -> str:
        """Some checkpoints pad their embedding beyond the tokenizer."""
        return self.piece(token_id) if token_id < len(self) else f"#{token_id}"

    @property
    def special_ids(self) -> frozenset[int]:
        """The markers: tokens that stand for no text."""
        return frozenset({START_ID, END_ID})

    @property
    def unknown_id(self) -> int | None:
        """The token for text that the vocabulary lacks, if any text can be lacking."""
        return None

    @abstractmethod
    def to_bytes(self) -> bytes: ...

    @classmethod
    @abstractmethod
    def from_bytes(cls, content: bytes) -> Self: ...

    def stream(self, ids: Iterable[int], after: Sequence[int] = ()) -> Iterator[str]:
        """For each id, the text that it adds. Parts of a character wait for the rest of it."""
        written = self._context(after)
        waiting: list[int] = []
        for token_id in ids:
            waiting.append(token_id)
            text = self._added(written, waiting)
            if text.endswith(BROKEN):
                yield ""
            else:
                written, waiting = self._context(written + waiting), []
                yield text
        if waiting:
            yield self._added(written, waiting)

    def decode_cut(self, ids: Sequence[int]) -> str:
        """As `decode`, but without a last character of which the ids hold only a part."""
        text = self.decode(ids)
        return "".join(self.stream(ids)).rstrip(BROKEN) if text.endswith(BROKEN) else text

    def _context(self, ids: Sequence[int]) -> list[int]:
        """From the start of a character, as some decoders give up on a whole run of bytes."""
        latest = list(ids[-_CONTEXT:])
        tails = (latest[start:] for start in range(min(4, len(latest))))
        return next((tail for tail in tails if not self.decode(tail).startswith(BROKEN)), latest)

    def _added(self, written: list[int], new: list[int]) -> str:
        return self.decode(written + new)[len(self.decode(written)) :]


class EmptyTokenizer(Tokenizer):
    """Of a model that neither reads nor writes text. It has no file."""

    def __len__(self) -> int:
        return 0

    def encode(self, text: str) -> list[int]:
        raise InputError("This model reads pictures, not text.")

    def decode(self, ids: Sequence[int]) -> str:
        return "".join(map(self.piece, ids))

    def piece(self, token_id: int) -> str:
        raise InputError(f"There is no token {token_id}: this model has no vocabulary.")

    @property
    def special_ids(self) -> frozenset[int]:
        return frozenset()

    def to_bytes(self) -> bytes:
        return b""

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        return cls()
