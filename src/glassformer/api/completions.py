"""Completions for many clients at once, a piece at a time. One thread runs them all."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from glassformer.checkpoints.checkpoint import Checkpoint as Checkpoint
from glassformer.checkpoints.inputs import checked_ids
from glassformer.errors import GlassformerError
from glassformer.generation.generate import Writer
from glassformer.inference.stepper import Stepper

CompletionPrompt = str | Sequence[Mapping[str, str]] | list[int]


class Completion(Writer):
    """Bad input is refused as it is made, before the first piece."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        prompt: CompletionPrompt,
        repetition_penalty: float | None,
        **options: Any,
    ) -> None:
        decoding = checkpoint.decoding.override(repetition_penalty=repetition_penalty)
        self.checkpoint = replace(checkpoint, decoding=decoding)
        super().__init__(self.checkpoint, **options)
        self.pieces = self.write(prompt)


def next_pieces(completions: Sequence[Completion]) -> list[str | Exception | None]:
    """From one batch. None is a completion's end."""
    Stepper.look_ahead([one.stepper for one in completions if one.stepper])
    found: list[str | Exception | None] = []
    for one in completions:
        try:
            found.append(next(one.pieces, None))
        except GlassformerError as error:
            found.append(error)
    return found


def read_prompt(checkpoint: Checkpoint, given: Any) -> tuple[CompletionPrompt, str]:
    """A text or its ids, as a prompt and as a text."""
    if isinstance(given, str):
        return given, given
    ids = checked_ids(given, len(checkpoint.source_tokenizer))
    return ids, checkpoint.source_tokenizer.decode(ids)


def why_no_completions(checkpoint: Checkpoint) -> str | None:
    if checkpoint.languages is not None:
        return "it must be told its languages. Use /translate"
    if checkpoint.config.encoder_input != "tokens":
        return "it reads no text. Drop a file on the playground"
    return None if checkpoint.writes_text else "it writes no text. Explore it in the playground"
