"""Completions for many clients at once, a piece at a time. One thread runs them all."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from glassformer.api.directions import Models
from glassformer.api.logprobs import log_probabilities
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.inputs import checked_ids
from glassformer.errors import GlassformerError
from glassformer.generation.generate import Writer
from glassformer.inference.stepper import Stepper

CompletionPrompt = str | Sequence[Mapping[str, str]] | list[int]


class Completion:
    def __init__(self, checkpoint: Checkpoint, prompt: CompletionPrompt, **options: Any) -> None:
        self._checkpoint, self._prompt = checkpoint, prompt
        self.writer = Writer(checkpoint, **options)

    def start(self) -> None:
        """Bad input is refused here, before the first piece."""
        self.pieces = self.writer.write(self._prompt)

    def log_probabilities(self, top: int, echo: bool) -> Iterator[dict[str, list[Any]]]:
        return log_probabilities(self._checkpoint, self.writer, top, echo)


def next_pieces(completions: Sequence[Completion]) -> list[str | Exception | None]:
    """From one batch. None is a completion's end."""
    Stepper.look_ahead([one.writer.stepper for one in completions if one.writer.stepper])
    found: list[str | Exception | None] = []
    for one in completions:
        try:
            found.append(next(one.pieces, None))
        except GlassformerError as error:
            found.append(error)
    return found


@dataclass(frozen=True)
class CompletionModel:
    checkpoint: Checkpoint
    conversations: deque[Stepper]  # whose caches are kept for their next turn

    def read(self, given: Any) -> tuple[CompletionPrompt, str]:
        """A text or its ids, as a prompt and as a text."""
        if isinstance(given, str):
            return given, given
        tokenizer = self.checkpoint.source_tokenizer
        ids = checked_ids(given, len(tokenizer))
        return ids, tokenizer.decode(ids)

    def complete(
        self, prompt: CompletionPrompt, repetition_penalty: float | None, **options: Any
    ) -> Completion:
        decoding = self.checkpoint.decoding.override(repetition_penalty=repetition_penalty)
        checkpoint = replace(self.checkpoint, decoding=decoding)
        return Completion(checkpoint, prompt, earlier=self.conversations, **options)


def completion_models(models: Models, conversations: int) -> dict[str, CompletionModel]:
    """Those that can go on from a prompt. Together they keep that many conversations."""
    kept = deque[Stepper](maxlen=conversations)
    return {
        name: CompletionModel(one, kept)
        for name, one in models.checkpoints.items()
        if one.writes_text and one.languages is None
    }
