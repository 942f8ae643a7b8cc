"""Running an example through the forward pass."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from torch import Tensor

from glassformer.core.transformer import Transformer
from glassformer.errors import ConfigError
from glassformer.examples.example import Example
from glassformer.examples.exercise import questions, with_repeats
from glassformer.examples.training_step import training_step
from glassformer.tracing.lesson import Lesson
from glassformer.tracing.recorder import record
from glassformer.tracing.recording import Recording
from glassformer.tracing.rounding import rounded

_MOST_DECIMALS = 6


def record_example(
    example: Example,
    *,
    decimals: int = 2,
    round_steps: bool = False,
    exercise: Literal["sheet", "key"] | None = None,
    exercise_steps: Sequence[str] | None = None,  # globs
    train: bool = False,
) -> Recording:
    """Every step of the example. An exercise is always rounded, so that its answers are exact."""
    if not 0 <= decimals <= _MOST_DECIMALS:
        raise ConfigError(f"--decimals must be from 0 to {_MOST_DECIMALS}, not {decimals}.")
    round_steps = round_steps or exercise is not None

    def rounding(x: Tensor) -> Tensor:
        return rounded(x, decimals) if round_steps and x.is_floating_point() else x

    def run(transformer: Transformer) -> Recording:
        return record(transformer, example.ids, edits={"*": rounding})

    recording = run(example.transformer)
    blanked = questions(recording, example.seed, exercise_steps or ["*"]) if exercise else {}
    texts = [example.tokenizers[stack].decode(ids) for stack, ids in example.ids.items()]
    return replace(
        recording,
        tokenizers=example.tokenizers,
        labels=example.labels,
        model_name="a worked example",
        text=texts[0],
        output=texts[1] if len(texts) > 1 else None,
        own_output=False,
        edited=frozenset(),  # a rounded step still follows from its operands
        lesson=Lesson(
            title=example.title,
            note=example.note,
            decimals=decimals,
            rounded=round_steps,
            blanks=with_repeats(recording, blanked) if exercise == "sheet" else {},
            update=training_step(example, run, rounding) if train else None,
            questions=blanked,
            seeded=example.seeded,
        ),
    )
