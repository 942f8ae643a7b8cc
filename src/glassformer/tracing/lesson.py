"""What a worked example adds to a recording."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from torch import Tensor

Cell = tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Update:
    """One step of gradient descent on the mean cross-entropy of the recording's `labels`."""

    rate: float
    loss_before: float
    loss_after: float
    gradients: dict[str, Tensor]  # by parameter name
    parameters_after: Mapping[str, Tensor]
    values_after: dict[str, Tensor]  # by step name


@dataclass(frozen=True, kw_only=True)
class Lesson:
    title: str
    note: str = ""
    decimals: int = 2
    gradient_decimals: int = 4
    rate: float = 0.001  # of learning, for an update after the backward pass
    rounded: bool = False  # each step was rounded to `decimals` before the next one used it
    blanks: dict[str, frozenset[Cell]] = field(default_factory=dict)  # on an exercise sheet
    update: Update | None = None
    # The cells that an exercise asks for. `blanks` also hides their repeats; a key has no blanks.
    # With a backward pass, both are of gradients alone, under names such as gradient.logits.
    questions: dict[str, frozenset[Cell]] = field(default_factory=dict)
    seeded: frozenset[str] = frozenset()  # the parameters that the author left to chance
