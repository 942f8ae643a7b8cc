"""Why a model writes one word and not another, or gives one label and not another."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.errors import InputError
from glassformer.questions.choice import Choice, masked_choice, written_choice
from glassformer.questions.integrated_gradients import integrate
from glassformer.questions.interventions import (
    ATTENTIONS,
    Experiment,
    measuring,
    sublayers,
    typical,
)
from glassformer.questions.label_choice import label_choice
from glassformer.questions.prompt import Prompt
from glassformer.questions.words import checked_word
from glassformer.tracing.arithmetic import kv_head_of


def compare_words(
    checkpoint: Checkpoint,
    text: str,
    word: str | None,
    *,
    instead: str | None = None,
    target: str | None = None,
    prefix: str | None = None,
    pair: str | None = None,
    chat: bool = False,
) -> dict[str, Any]:
    """Plain data, with the keys that docs/questions.md lists."""
    word = None if word is None else checked_word(word, "--word")
    instead = None if instead is None else checked_word(instead, "--instead")
    prompt = Prompt(checkpoint, text, target, prefix, pair, chat)
    with measuring(checkpoint):
        choice = _choice(prompt, word, instead)
        gap = sum(sign * one.untouched() for sign, one in choice.gap)

        def changes(trials: Callable[[Experiment], Tensor]) -> Tensor:
            return torch.stack([sign * trials(one) for sign, one in choice.gap]).sum(dim=0) - gap

        places = [one.positions for _, one in choice.source]
        blanked = changes(lambda one: one.blanking_words(prompt.stack, places))

        def slopes(shares: Tensor) -> tuple[Tensor, Tensor]:
            found = [
                sign * one.fading_words(prompt.stack, places, shares) for sign, one in choice.gap
            ]
            both = torch.stack(found).sum(dim=0)
            return both[:, 0], both[:, 1:]

        integrated, blank_gap = integrate(slopes)
        silenced = {
            name: changes(partial(Experiment.silencing_heads, sublayer=name))
            for attention in ATTENTIONS
            for name in sublayers(checkpoint, attention)
        }
    words = [
        {"word": name, "positions": list(one.positions), "change": change, "integrated": share}
        for (name, one), change, share in zip(
            choice.source, blanked.tolist(), integrated.tolist(), strict=True
        )
    ]
    heads = [
        {
            "sublayer": name,
            "layer": int(name.split(".")[1]),
            "head": head,
            "kv_head": kv_head_of(checkpoint.config, head),
            "change": change,
        }
        for name, of_heads in silenced.items()
        for head, change in enumerate(of_heads.tolist())
    ]
    return {
        "model": checkpoint.name,
        "text": text,
        "pair": pair,
        "output": choice.output,
        "before": choice.before,
        "subject": choice.subject,
        "word": choice.words[0],
        "instead": choice.words[1],
        "measure": choice.measure,
        "gap": gap,
        "blank_gap": blank_gap,
        "source_words": sorted(words, key=_largest_first),
        "heads": sorted(heads, key=_largest_first),
        "typical_head_change": typical(torch.cat(list(silenced.values()))),
    }


def _choice(prompt: Prompt, word: str | None, instead: str | None) -> Choice:
    checkpoint = prompt.checkpoint
    if checkpoint.config.num_labels:
        return label_choice(prompt, word and word.strip(), instead and instead.strip())
    if word is None:
        raise InputError(
            f"Name the word to explain with --word. {checkpoint.name} has no labels to choose from."
        )
    return (written_choice if checkpoint.writes_text else masked_choice)(prompt, word, instead)


def _largest_first(entry: dict[str, Any]) -> float:
    return -abs(float(entry["change"]))
