"""Running an example forward, and maybe backward."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from torch import Tensor

from glassformer.core.transformer import Transformer
from glassformer.errors import ConfigError
from glassformer.examples.example import Example
from glassformer.examples.exercise import (
    gradient_questions,
    questions,
    with_gradient_repeats,
    with_repeats,
)
from glassformer.examples.training_step import training_step
from glassformer.tracing.backward import by_the_rules, decimals_to_show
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
    backward: bool = False,
    train: bool = False,  # implies `backward`
) -> Recording:
    """Every step of the example. An exercise is always rounded, so that its answers are exact."""
    if not 0 <= decimals <= _MOST_DECIMALS:
        raise ConfigError(f"--decimals must be from 0 to {_MOST_DECIMALS}, not {decimals}.")
    round_steps = round_steps or exercise is not None
    backward = backward or train
    labels = example.require_labels() if backward else None

    def rounding(x: Tensor) -> Tensor:
        return rounded(x, decimals) if round_steps and x.is_floating_point() else x

    def run(transformer: Transformer) -> Recording:
        found = record(transformer, example.ids, edits={"*": rounding}, labels=labels)
        return replace(found, edited=frozenset())  # a rounded step still follows from its operands

    recording, finer = run(example.transformer), decimals + 2
    ask, with_copies = questions, with_repeats
    if backward:
        ask, with_copies = gradient_questions, with_gradient_repeats
        exact = record(example.transformer, example.ids, labels=labels).gradients
        most = min(finer + 2, _MOST_DECIMALS + 2)
        finer = max(decimals_to_show(one, 2, finer, most) for one in exact.values())
        if round_steps:  # rounding has no slope, so autograd cannot follow it
            recording = by_the_rules(recording, lambda _, gradient: rounded(gradient, finer))
    blanked = ask(recording, example.seed, exercise_steps or ["*"]) if exercise else {}
    texts = [example.tokenizers[stack].decode(ids) for stack, ids in example.ids.items()]
    return replace(
        recording,
        tokenizers=example.tokenizers,
        labels=example.labels,
        model_name="a worked example",
        text=texts[0],
        output=texts[1] if len(texts) > 1 else None,
        own_output=False,
        lesson=Lesson(
            title=example.title,
            note=example.note,
            decimals=decimals,
            gradient_decimals=finer,
            rate=example.learning_rate,
            rounded=round_steps,
            blanks=with_copies(recording, blanked) if exercise == "sheet" else {},
            update=training_step(example, recording, run) if train else None,
            questions=blanked,
            seeded=example.seeded,
        ),
    )
