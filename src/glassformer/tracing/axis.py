"""What the rows of a stack are. Tokens are labelled by a tokenizer, and others by themselves."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor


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


@dataclass(frozen=True, eq=False)
class Patches:
    """The class token, and then a picture's patches, row by row."""

    noun: ClassVar[str] = "patch"

    inputs: Tensor  # the pixels: (channels, side, side)
    picture: NDArray[np.uint8]  # (side, side, channels): the same before normalising
    across: int  # patches in each row, and in each column

    def __len__(self) -> int:
        return 1 + self.across**2

    def label(self, index: int) -> str:
        return "r{}c{}".format(*divmod(index - 1, self.across)) if index else "[class]"


@dataclass(frozen=True, eq=False)
class Frames:
    """Moments of a sound, evenly spaced, and then of the silence that pads it."""

    noun: ClassVar[str] = "frame"

    inputs: Tensor  # the spectrogram: (bands, two columns for each row)
    samples: NDArray[np.float32]  # of one channel
    sample_rate: int
    spacing: float  # seconds from one row to the next
    heard: int  # rows that hold the sound
    alignment_heads: tuple[tuple[int, int], ...] = ()  # layer and head, where the model names any

    def __len__(self) -> int:
        return self.inputs.size(1) // 2

    def label(self, index: int) -> str:
        return f"{index * self.spacing:.2f}s"


Media = Patches | Frames
Rows = Tokens | Vectors | Media
