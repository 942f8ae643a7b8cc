"""What a question is asked about: the user's input, as the model reads it.

Questions run the model through a `Prompt`, and ask it what the rows are. So only this file knows
what a stack is given.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.inputs import checked_ids
from glassformer.core.tap import NO_TAP, Tap
from glassformer.devices import device_of
from glassformer.errors import InputError
from glassformer.questions.words import Word, Words, count_characters
from glassformer.steps.table import StepTable, step_table
from glassformer.tracing.axis import Frames, Tokens
from glassformer.tracing.media import read_picture, read_sound, require_one_input
from glassformer.tracing.recorder import batched
from glassformer.tracing.recording import Recording
from glassformer.tracing.text import Reading, TextOrIds, read_text, record_readings, tokenizers_of


@dataclass(frozen=True, eq=False)
class Prompt:
    """A text, a picture or a sound, with the options that say how to read it."""

    checkpoint: Checkpoint
    text: TextOrIds | None = None
    target: TextOrIds | None = None
    prefix: str | None = None
    pair: str | None = None
    chat: bool = False
    image: Any = None
    audio: Any = None
    given: Reading | None = None  # if it was read before
    # A sound has 1,500 rows however short it is, so its encoder runs once. Copies share this.
    _memories: dict[Frames, Tensor] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.given is None:
            options: dict[str, Any] = {"prefix": self.prefix, "pair": self.pair, "chat": self.chat}
            if self.audio is None:
                options["target"] = self.target
            require_one_input(self.checkpoint, self.text, self.image, self.audio, **options)

    @cached_property
    def reading(self) -> Reading:
        checkpoint, config = self.checkpoint, self.checkpoint.config
        if self.given is not None:
            return self.given
        if self.image is not None:
            return read_picture(checkpoint, self.image)
        target = None if self.target is None else _text_or_ids(self.target, config.vocab_size)
        if self.audio is not None:
            return read_sound(checkpoint, self.audio, target)
        text = _text_or_ids(self.text, config.source_vocab_size or config.vocab_size)
        return read_text(checkpoint, text, target, self.prefix, pair=self.pair, chat=self.chat)

    @property
    def typed(self) -> str:
        """The text; or what the ids spell, or the name of the picture or the sound."""
        return self.text if isinstance(self.text, str) else self.reading.text

    @property
    def typed_target(self) -> str | None:
        return self.target if isinstance(self.target, str) else None

    @property
    def stack(self) -> str:
        """The one that reads the input."""
        return next(iter(self.reading.rows))

    @property
    def last_stack(self) -> str:
        """The one that the output head reads."""
        return list(self.reading.rows)[-1]

    @property
    def table(self) -> StepTable:
        return step_table(self.checkpoint.config)

    @property
    def lengths(self) -> dict[str, int]:
        """The number of rows in each stack."""
        return {stack: len(rows) for stack, rows in self.reading.rows.items()}

    def row_names(self, stack: str) -> list[str]:
        """Tokens are as the vocabulary spells them."""
        if isinstance(rows := self.reading.rows[stack], Tokens):
            return list(map(tokenizers_of(self.checkpoint)[stack].any_piece, rows.ids))
        return list(map(rows.label, range(len(rows))))

    def with_decoder(self, ids: Sequence[int]) -> "Prompt":
        """The same, with a decoder that reads `ids`."""
        reading = replace(self.reading, ids=self.reading.ids | {"decoder": list(ids)})
        return replace(self, given=reading)

    def with_sound(self, sound: Frames) -> "Prompt":
        return replace(self, given=replace(self.reading, media=sound))

    def states(
        self,
        tap: Tap = NO_TAP,
        copies: Mapping[str, int] | None = None,  # by stack, the size of its batch; by default 1
        decoder: Sequence[Sequence[int]] | None = None,  # a batch, in place of the decoder's ids
    ) -> Tensor:  # (B, T, D)
        """The last stack's output."""
        transformer, reading, sizes = self.checkpoint.transformer, self.reading, copies or {}
        device = device_of(transformer)
        batch = {
            stack: batched(transformer, [rows] * sizes.get(stack, 1))[0]
            for stack, rows in reading.rows.items()
        }
        if decoder is not None:
            batch["decoder"] = torch.tensor(decoder, device=device)
        first, *second = batch.values()
        if isinstance(sound := reading.media, Frames) and second and not self._taps_encoder(tap):
            if sound not in self._memories:
                self._memories[sound] = transformer.encode(first[:1])
            return transformer.decode(second[0], memory=self._memories[sound], tap=tap)
        segments = None
        if reading.segments is not None:
            segments = torch.tensor(reading.segments, device=device).expand_as(first)
        return transformer.states(first, second[0] if second else None, tap=tap, segments=segments)

    def _taps_encoder(self, tap: Tap) -> bool:
        return tap.wants(*(step.name for step in self.table.find(stack="encoder")))

    def record(self, steps: Sequence[str] | None) -> Recording:
        return record_readings(self.checkpoint, [self.reading], steps=steps)[0]

    @property
    def ids(self) -> list[int]:
        return self.reading.ids[self.stack]

    @property
    def output(self) -> str | None:
        """An encoder–decoder's."""
        return self.reading.output

    def described(self) -> dict[str, Any]:
        name = self.checkpoint.name
        return {"model": name, "text": self.typed, "pair": self.pair, "output": self.output}

    def words(self, where: str = "the text", ids: Sequence[int] | None = None) -> Words:
        """The user's own: no prefix, and no chat template. `ids` may be the start of the row."""
        tokenizer, prefix = self.checkpoint.source_tokenizer, self.reading.prefix
        closing = range(0)
        if self.chat:
            closing = range(self._size(prefix + self.typed), self._start_of_target())
        ids = self.ids if ids is None else ids
        return Words(tokenizer, ids, where, prefix, closing, self.reading.stand_ins)

    def output_words(self, ids: list[int], where: str) -> Words:
        """Of what an encoder–decoder writes."""
        return Words(self.checkpoint.target_tokenizer, ids, where, stand_ins=self.reading.stand_ins)

    def target_words(self) -> Words:
        """Of a decoder-only model, which reads them after the text."""
        tokenizer = self.checkpoint.source_tokenizer
        return Words(tokenizer, self.ids, "the target", hidden=range(self._start_of_target()))

    def source_words(self, ids: Sequence[int] | None = None) -> list[tuple[str, Word]]:
        """Those that can be blanked, by name."""
        if self.reading.media is not None:
            return []
        words = self.words(ids=ids)
        markers = words.tokenizer.special_ids
        return [one for one in words.named() if words.ids[one[1].positions[0]] not in markers]

    def _start_of_target(self) -> int:
        whole = count_characters(self.checkpoint.source_tokenizer, self.ids)
        return whole - self._size(self.typed_target or "")

    def _size(self, text: str) -> int:
        tokenizer = self.checkpoint.source_tokenizer
        return count_characters(tokenizer, tokenizer.encode(text))


def _text_or_ids(given: Any, size: int) -> TextOrIds:
    if isinstance(given, str):
        return given
    if not (ids := checked_ids(given, size)):
        raise InputError("A row of ids is empty. Give the model something to read.")
    return ids
