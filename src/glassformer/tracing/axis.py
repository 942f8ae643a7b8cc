"""What the rows of a stack are. Tokens are labelled by a tokenizer, and others by themselves."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Tokens:
    noun: ClassVar[str] = "token"

    ids: list[int]
    segments: list[int] | None = None  # for each token, if the stack read a pair of texts

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True)
class Vectors:
    """Given to a stack as they are, as `torch.nn.Transformer` takes them."""

    noun: ClassVar[str] = "vector"

    count: int

    def __len__(self) -> int:
        return self.count

    def label(self, index: int) -> str:
        return f"#{index}"


Rows = Tokens | Vectors
