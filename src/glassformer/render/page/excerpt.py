"""Cutting the steps of a picture or a sound to their first rows, where they are too many to hold.

A row of a step follows from the same row of its operands, and from all the keys and values. So
those stay whole, and every row that is kept has its arithmetic.
"""

import math
from dataclasses import replace

from torch import Tensor

from glassformer.core.config import Config
from glassformer.steps.step import Step
from glassformer.tracing.axis import Frames
from glassformer.tracing.recording import Recording

_FEWEST_ROWS = 8
_STACK_ROWS = "token", "query", "patch", "frame"


def reads_media(config: Config, stack: str) -> bool:
    return stack == "encoder" and config.encoder_input != "tokens"


def excerpt(recording: Recording, steps: list[Step], most: float) -> Recording:
    """The embedder, each layer's attention weights and the rest get about `most` numbers each."""
    cut = [step for step in steps if _can_cut(recording, step)]
    embedder = [step for step in cut if step.part == "embedder" and step.role != "mask"]
    weights = [[step] for step in cut if step.role == "weights"]
    rest = [step for step in cut if step not in embedder and step.role != "weights"]
    values = dict(recording.values)
    for group in (embedder, *weights, rest):
        if sum(values[step.name].numel() for step in group) > most:
            values |= _first_rows(recording, group, most)
    return replace(recording, values=values)


def _can_cut(recording: Recording, step: Step) -> bool:
    config = recording.config
    if len(step.axes) < 2 or step.axes[-2] not in _STACK_ROWS or step.axes[-1] == "choice":
        return False
    if step.part == "end" and step.role == "output" and config.pooling not in ("none", "first"):
        return False  # pooling reads every row
    has_media_keys = step.axes[-1] == "key" and reads_media(config, step.key_stack)
    return reads_media(config, step.stack) or (has_media_keys and step.role != "weights")


def _first_rows(recording: Recording, steps: list[Step], most: float) -> dict[str, Tensor]:
    values, media = recording.values, recording.rows["encoder"]
    per_row = sum(values[step.name].numel() / len(recording.rows[step.stack]) for step in steps)
    heard = max(_FEWEST_ROWS, media.heard) if isinstance(media, Frames) else math.inf
    rows = min(max(_FEWEST_ROWS, int(most / per_row)), heard)

    def kept(step: Step) -> int:
        if step.role == "spectrogram":  # the last window reads one frame more
            return int(2 * heard + 1)
        # A sound's first steps have two rows for each of the encoder's.
        return math.ceil(rows * values[step.name].size(-2) / len(recording.rows[step.stack]))

    return {step.name: values[step.name][..., : kept(step), :] for step in steps}


def worked_rows(whole: Recording, held: Recording) -> dict[str, int]:
    """For each step that is cut or reads one that is: how many of its rows have their operands."""
    cut = {
        name: (one.size(-2), whole.values[name].size(-2))
        for name, one in held.values.items()
        if one.shape != whole.values[name].shape
    }
    return {
        step.name: max(1, min(rows * whole.values[step.name].size(-2) // of for rows, of in read))
        for step in whole.steps
        if (read := [cut[name] for name in (step.name, *step.operands) if name in cut])
    }
