"""What `why` and `heads` measure in a sound."""

import math
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from glassformer.errors import InputError
from glassformer.questions.choice import Choice
from glassformer.questions.interventions import (
    Experiment,
    attention_sublayers,
    describe_head,
    require_finite,
)
from glassformer.questions.prompt import Prompt
from glassformer.tracing.attention import heard_words
from glassformer.tracing.axis import Frames

_MOST_MUTED = 20  # stretches, each of which costs a pass of the encoder
_MOST_MAPS, _MOST_COLUMNS = 3, 100


def mute_stretches(sound: Frames, choice: Choice, gap: float) -> dict[str, Any]:
    """The gap's change with each stretch of the spectrogram at its lowest value."""

    def muted(rows: range) -> dict[str, float]:
        inputs = sound.inputs.clone()
        inputs[:, 2 * rows.start : 2 * rows.stop] = inputs.min()
        changed = replace(sound, inputs=inputs)

        def score(one: Experiment) -> Tensor:
            return torch.tensor(replace(one, prompt=one.prompt.with_sound(changed)).untouched())

        return _times(sound, rows) | {"change": float(choice.gap_of(score)) - gap}

    return {"stretches": list(map(muted, _stretches(sound, _MOST_MUTED)))}


def rank_sound_heads(prompt: Prompt, sound: Frames, query: str | None) -> dict[str, Any]:
    """Plain data, with the keys that docs/pictures-and-sound.md lists."""
    config, labels = prompt.checkpoint.config, prompt.reading.labels or []
    sublayers = attention_sublayers(config, "cross")
    recording = prompt.record([one.steps["weights"].name for one in sublayers])
    if not (words := heard_words(recording)):
        raise InputError("The transcript has no words to follow. Give one with --target.")
    asked = words
    if query is not None:
        rows = prompt.output_words(labels, "the output").find(query).positions
        if not (asked := [one for one in words if not set(rows).isdisjoint(one.rows)]):
            raise InputError(f"'{query}' is a marker, which is not spoken. Name a word.")
    weights = torch.cat([recording.values[one.steps["weights"].name] for one in sublayers])
    require_finite(prompt.checkpoint, weights)

    own = []
    for word in asked:
        start, end = (round(one / sound.spacing) for one in (word.start, word.end))
        own.append(weights[:, word.rows, start : max(end, start + 1)].sum(dim=2).mean(dim=1))
    scores, stretches = torch.stack(own).mean(dim=0), _stretches(sound, _MOST_COLUMNS)

    def described(rank: int, index: int) -> dict[str, Any]:
        layer, head = divmod(index, config.heads)
        by_word = torch.stack([weights[index, one.rows].mean(dim=0) for one in words])
        binned = None
        if rank < _MOST_MAPS:
            binned = torch.stack([by_word[:, one].sum(dim=1) for one in stretches], dim=1).tolist()
        aligns = (layer, head) in map(tuple, sound.alignment_heads)
        found = {"weight": float(scores[index]), "alignment_head": aligns, "map": binned}
        return describe_head(config, sublayers[layer], head) | found

    order = scores.argsort(descending=True, stable=True).tolist()
    return {
        **prompt.described(),
        "query": None if query is None else " ".join(one.text for one in asked),
        "words": [{"word": one.text, "start": one.start, "end": one.end} for one in words],
        "stretches": [_times(sound, one) for one in stretches],
        "heads": [described(rank, index) for rank, index in enumerate(order)],
    }


def _stretches(sound: Frames, most: int) -> list[range]:
    """Equally long, so the last may reach into the silence that pads the sound."""
    size = math.ceil(sound.heard / most)
    return [range(start, min(start + size, len(sound))) for start in range(0, sound.heard, size)]


def _times(sound: Frames, rows: range) -> dict[str, float]:
    return {"start": rows.start * sound.spacing, "end": rows.stop * sound.spacing}
