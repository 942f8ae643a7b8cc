"""What `Model.trace` takes: one input or a list, and what to keep the gradients of."""

from collections.abc import Mapping, Sequence
from typing import Any

from glassformer.api.trace import Trace
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.errors import InputError
from glassformer.questions.backward import Backward
from glassformer.questions.candidates import WordOrId
from glassformer.questions.interventions import measuring
from glassformer.questions.logit import find_logit
from glassformer.questions.prompt import Prompt
from glassformer.tracing.edits import Edit
from glassformer.tracing.text import record_readings

Gradient = WordOrId | tuple[WordOrId, WordOrId]


def trace(
    checkpoint: Checkpoint,
    options: Mapping[str, Any],  # the fields of a `Prompt`, or lists of them
    edits: Mapping[str, Edit] | None,
    steps: Sequence[str] | None,
    gradient: Gradient | list[Gradient] | None,
    position: int | None,
    backward: bool,
) -> Trace | list[Trace]:
    if backward and gradient is not None:
        raise InputError("gradient= is of one logit, and backward= of the loss. Give only one.")
    if gradient is None and position is not None:
        raise InputError("position is the row of the logit in gradient=. Give that too.")
    lists = {name: list(given) for name, given in options.items() if is_list(name, given)}
    inputs = next((name for name in ("text", "image", "audio") if name in lists), None)
    count = 1 if inputs is None else len(lists[inputs])
    if isinstance(gradient, list) and inputs:
        lists["gradient"] = gradient
    for name, items in lists.items():
        if inputs is None or len(items) != count:
            raise InputError(f"{name} has {len(items)} items, but there are {count} inputs.")

    readings, logits, recordings = [], [], []
    for index in range(count):
        own = {**options, "gradient": gradient} | {x: items[index] for x, items in lists.items()}
        words = own.pop("gradient")
        if backward:  # one at a time, since a batch would add up its rows' gradients of a weight
            recordings.append(Backward(checkpoint, **own).record(steps, edits))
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
        recordings = record_readings(checkpoint, readings, edits, steps, logits)
    return list(map(Trace, recordings)) if inputs else Trace(recordings[0])


def is_list(name: str, given: Any) -> bool:
    """Whether the keyword of this name holds many inputs. Ids, pixels and samples are one."""
    if name == "image":
        return isinstance(given, list | tuple) or getattr(given, "ndim", 0) == 4
    if name == "audio":
        return isinstance(given, list)
    if name not in ("text", "target", "pair"):
        return False
    if hasattr(given, "ndim"):
        return bool(given.ndim > 1 or (given.ndim and len(given) and isinstance(given[0], str)))
    if not isinstance(given, Sequence) or isinstance(given, str | bytes):
        return False
    return all(isinstance(one, Sequence) or getattr(one, "ndim", 0) for one in given)
