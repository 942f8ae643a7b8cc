"""What `Model.trace` takes: text or ids, one or a list, and a logit whose gradient to keep."""

from collections.abc import Mapping, Sequence
from typing import Any

from glassformer.api.trace import Trace
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.inputs import checked_ids
from glassformer.errors import InputError
from glassformer.questions.candidates import WordOrId
from glassformer.questions.interventions import measuring
from glassformer.questions.logit import find_logit
from glassformer.questions.prompt import Prompt
from glassformer.tracing.edits import Edit
from glassformer.tracing.text import TextOrIds, read_text, record_readings

Gradient = WordOrId | tuple[WordOrId, WordOrId]


def trace(
    checkpoint: Checkpoint,
    text: Any,
    target: Any,
    *,
    edits: Mapping[str, Edit] | None,
    steps: Sequence[str] | None,
    prefix: str | None,
    pair: str | Sequence[str] | None,
    chat: bool,
    gradient: Gradient | list[Gradient] | None,
    position: int | None,
) -> Trace | list[Trace]:
    config, many = checkpoint.config, _is_list(text)
    texts = list(text) if many else [text]

    def for_each(given: Any, is_list: bool, name: str) -> list[Any]:
        if is_list and (not many or len(given) != len(texts)):
            raise InputError(f"{name} has {len(given)} items, but there are {len(texts)} texts.")
        return list(given) if is_list else [given] * len(texts)

    if gradient is None and position is not None:
        raise InputError("position is the row of the logit in gradient=. Give that too.")
    if isinstance(gradient, list) and not many:
        gradient = tuple(gradient)  # type: ignore[assignment]
    readings, logits = [], []
    for one, its_target, its_pair, words in zip(
        texts,
        for_each(target, _is_list(target), "target"),
        for_each(pair, _is_list(pair), "pair"),
        for_each(gradient, isinstance(gradient, list), "gradient"),
        strict=True,
    ):
        one = _text_or_ids(one, config.source_vocab_size or config.vocab_size)
        its_target = None if its_target is None else _text_or_ids(its_target, config.vocab_size)
        reading = read_text(checkpoint, one, its_target, prefix, pair=its_pair, chat=chat)
        if gradient is not None:
            words = words if isinstance(words, tuple) else (words, None)
            if len(words) != 2 or words[0] is None:
                raise InputError("gradient takes a word or an id, or a tuple of two for a gap.")
            typed = its_target if isinstance(its_target, str) else None
            prompt = Prompt(checkpoint, reading.text, typed, prefix, its_pair, chat, reading)
            with measuring(checkpoint):
                prompt, logit = find_logit(prompt, *words, position)
            reading = prompt.reading
            logits.append(logit)
        readings.append(reading)
    recordings = record_readings(checkpoint, readings, edits, steps, logits) if readings else []
    return list(map(Trace, recordings)) if many else Trace(recordings[0])


def _is_list(given: Any) -> bool:
    """Of texts or of rows of ids, and not one row."""
    if hasattr(given, "ndim"):
        return bool(given.ndim > 1 or (given.ndim and len(given) and isinstance(given[0], str)))
    if not isinstance(given, Sequence) or isinstance(given, str | bytes):
        return False
    return all(isinstance(one, Sequence) or getattr(one, "ndim", 0) for one in given)


def _text_or_ids(given: Any, size: int) -> TextOrIds:
    if isinstance(given, str):
        return given
    if not (ids := checked_ids(given, size)):
        raise InputError("A row of ids is empty. Give the model something to read.")
    return ids
