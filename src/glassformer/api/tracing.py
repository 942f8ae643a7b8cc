"""What `Model.trace` takes: one input or a list, and what to keep the gradients of."""

from collections.abc import Mapping, Sequence
from typing import Any

from glassformer.api.lists import Edits, spread
from glassformer.api.trace import Trace
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.errors import InputError
from glassformer.questions.backward import Backward
from glassformer.questions.candidates import WordOrId
from glassformer.questions.interventions import measuring
from glassformer.questions.logit import find_logit
from glassformer.questions.prompt import Prompt
from glassformer.tracing.text import record_readings

Gradient = WordOrId | tuple[WordOrId, WordOrId]


def trace(
    checkpoint: Checkpoint,
    options: Mapping[str, Any],  # the fields of a `Prompt`, or lists of them
    edits: Edits,
    steps: Sequence[str] | None,
    gradient: Gradient | list[Gradient] | None,
    position: int | None,
    backward: bool,
) -> Trace | list[Trace]:
    if backward and gradient is not None:
        raise InputError("gradient= is of one logit, and backward= of the loss. Give only one.")
    if gradient is None and position is not None:
        raise InputError("position is the row of the logit in gradient=. Give that too.")
    each, many = spread({**options, "gradient": gradient, "edits": edits, "position": position})
    readings, logits, recordings, changes = [], [], [], []
    for own in each:
        words, position = own.pop("gradient"), own.pop("position")
        changes.append(own.pop("edits"))
        if backward:  # one at a time, since a batch would add up its rows' gradients of a weight
            recordings.append(Backward(checkpoint, **own).record(steps, changes[-1]))
            continue
        prompt = Prompt(checkpoint, **own)
        if gradient is not None:
            words = words if isinstance(words, tuple | list) else (words, None)
            if len(words) != 2 or words[0] is None:
                raise InputError("gradient takes a word or an id, or a tuple of two for a gap.")
            with measuring(checkpoint):
                prompt, logit = find_logit(prompt, words[0], words[1], position)
            logits.append(logit)
        readings.append(prompt.reading)
    if readings:
        recordings = record_readings(checkpoint, readings, changes, steps, logits)
    return list(map(Trace, recordings)) if many else Trace(recordings[0])
