"""Writing text, perhaps with heads silenced or the stream steered."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from glassformer.api.answer import Answer
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.generation.generate import Writer
from glassformer.questions.steering import Changes
from glassformer.render.answers import comparison
from glassformer.text.chat import Message
from glassformer.tracing.edits import Edit


class Generation:
    """It takes the options of `Model.generate`. In a chat, each call goes on from the last."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        *,
        silence: Sequence[str],
        steer: str | None,
        against: str | None,
        layer: int | None,
        strength: float | None,
        edits: Mapping[str, Edit] | None = None,
        **decoding: Any,
    ) -> None:
        self._changes = Changes(checkpoint, silence, steer, against, layer, strength)
        self._writer = Writer(checkpoint, tap=self._changes.tap(edits), **decoding)
        self._unchanged = self._writer.untapped()
        self.is_changed = bool(self._changes)

    def write(self, prompt: str | Sequence[Message]) -> Iterator[str]:
        return self._writer.write(prompt)

    def compare(self, prompt: str | Sequence[Message]) -> Answer:
        """The text with and without the changes."""
        both = self._changes.compare(self._unchanged, self._writer, prompt)
        return Answer(both, comparison.explain, self._changes.checkpoint.config)
