"""Why a model writes one word and not another, or gives one label and not another."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from glassformer.questions.choice import find_choice
from glassformer.questions.integrated_gradients import integrate
from glassformer.questions.interventions import (
    ATTENTIONS,
    Experiment,
    attention_sublayers,
    describe_head,
    measuring,
    typical,
)
from glassformer.questions.prompt import Prompt


def compare_words(prompt: Prompt, word: str | None, instead: str | None) -> dict[str, Any]:
    """Plain data, with the keys that docs/questions.md lists."""
    config = prompt.checkpoint.config
    sublayers = [one for kind in ATTENTIONS for one in attention_sublayers(config, kind)]
    with measuring(prompt.checkpoint):
        choice = find_choice(prompt, word, instead)
        gap = sum(sign * one.untouched() for sign, one in choice.gap)

        def changes(trials: Callable[[Experiment], Tensor]) -> Tensor:
            return torch.stack([sign * trials(one) for sign, one in choice.gap]).sum(dim=0) - gap

        places = [one.positions for _, one in choice.source]
        blanked = changes(lambda one: one.blanking_words(places))

        def slopes(shares: Tensor) -> tuple[Tensor, Tensor]:
            found = [sign * one.fading_words(places, shares) for sign, one in choice.gap]
            both = torch.stack(found).sum(dim=0)
            return both[:, 0], both[:, 1:]

        integrated, blank_gap = integrate(slopes)
        silenced = [changes(partial(Experiment.silencing_heads, sublayer=one)) for one in sublayers]
    words = [
        {"word": name, "positions": list(one.positions), "change": change, "integrated": share}
        for (name, one), change, share in zip(
            choice.source, blanked.tolist(), integrated.tolist(), strict=True
        )
    ]
    heads = [
        describe_head(config, sublayer, head) | {"change": change}
        for sublayer, of_heads in zip(sublayers, silenced, strict=True)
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
        "blank_gap": blank_gap,
        "source_words": sorted(words, key=_largest_first),
        "heads": sorted(heads, key=_largest_first),
        "typical_head_change": typical(torch.cat(silenced)),
    }


def _largest_first(entry: dict[str, Any]) -> float:
    return -abs(float(entry["change"]))
