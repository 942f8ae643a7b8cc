"""Why a model writes one word and not another, or gives one label or answer and not another."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from glassformer.questions.choice import Choice, find_choice
from glassformer.questions.integrated_gradients import integrate
from glassformer.questions.interventions import (
    ATTENTIONS,
    Experiment,
    attention_sublayers,
    describe_head,
    measuring,
    typical,
)
from glassformer.questions.pictures import trace_back
from glassformer.questions.prompt import Prompt
from glassformer.questions.sounds import mute_stretches
from glassformer.tracing.axis import Frames, Patches


def compare_words(prompt: Prompt, word: str | None, instead: str | None) -> dict[str, Any]:
    """Plain data, with the keys that docs/questions.md lists."""
    config = prompt.checkpoint.config
    with measuring(prompt.checkpoint):
        choice = find_choice(prompt, word, instead)
        gap = sum(sign * one.untouched() for sign, one in choice.gap)

        def silencing(*attentions: str) -> dict[str, Tensor]:
            return {
                one.name: choice.gap_of(partial(Experiment.silencing_heads, sublayer=one)) - gap
                for attention in attentions
                for one in attention_sublayers(config, attention)
            }

        match prompt.reading.media:
            case Patches():
                of_input, changes = trace_back(prompt, choice)
            case Frames() as sound:  # each of the encoder's heads would cost seconds
                of_input, changes = (
                    mute_stretches(sound, choice, gap),
                    silencing("cross", "decoder"),
                )
            case None:
                of_input, changes = _blank_words(choice, gap), silencing(*ATTENTIONS)
    heads = [
        describe_head(config, prompt.table.sublayers[name], head) | {"change": change}
        for name, of_heads in changes.items()
        for head, change in enumerate(of_heads.tolist())
    ]
    return {
        **prompt.described(),
        "output": choice.output,
        "before": choice.before,
        "subject": choice.subject,
        "word": choice.words[0],
        "instead": choice.words[1],
        "measure": choice.measure,
        "gap": gap,
        **of_input,
        "heads": sorted(heads, key=_largest_first),
        "typical_head_change": typical(torch.cat(list(changes.values()))),
    }


def _blank_words(choice: Choice, gap: float) -> dict[str, Any]:
    places = [one.positions for _, one in choice.source]
    blanked = choice.gap_of(lambda one: one.blanking_words(places)) - gap

    def slopes(shares: Tensor) -> tuple[Tensor, Tensor]:
        both = choice.gap_of(lambda one: one.fading_words(places, shares))
        return both[:, 0], both[:, 1:]

    integrated, blank_gap = integrate(slopes)
    words = [
        {"word": name, "positions": list(one.positions), "change": change, "integrated": share}
        for (name, one), change, share in zip(
            choice.source, blanked.tolist(), integrated.tolist(), strict=True
        )
    ]
    return {"blank_gap": blank_gap, "source_words": sorted(words, key=_largest_first)}


def _largest_first(entry: dict[str, Any]) -> float:
    return -abs(float(entry["change"]))
