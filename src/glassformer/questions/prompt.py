"""What a question is asked about: the user's input, as the model reads it.

Questions run the model through a `Prompt`, and ask it what the rows are. So only this file knows
what a stack is given.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.core.tap import NO_TAP, Tap
from glassformer.devices import device_of
from glassformer.questions.words import Word, Words, count_characters
from glassformer.steps.table import StepTable, step_table
from glassformer.tracing.recording import Recording
from glassformer.tracing.text import Reading, read_text, record_readings, tokenizers_of


@dataclass(frozen=True)
class Prompt:
    checkpoint: Checkpoint
    text: str
    target: str | None = None
    prefix: str | None = None
    pair: str | None = None
    chat: bool = False
    given: Reading | None = None  # if it was read before, perhaps from ids

    @cached_property
    def reading(self) -> Reading:
        return self.given or read_text(
            self.checkpoint, self.text, self.target, self.prefix, pair=self.pair, chat=self.chat
        )

    @property
    def stack(self) -> str:
        """The one that reads the text."""
        return next(iter(self.reading.ids))

    @property
    def last_stack(self) -> str:
        """The one that the output head reads."""
        return list(self.reading.ids)[-1]

    @property
    def table(self) -> StepTable:
        return step_table(self.checkpoint.config)

    @property
    def lengths(self) -> dict[str, int]:
        """The number of rows in each stack."""
        return {stack: len(ids) for stack, ids in self.reading.ids.items()}

    def row_names(self, stack: str) -> list[str]:
        """Tokens are as the vocabulary spells them."""
        return list(map(tokenizers_of(self.checkpoint)[stack].any_piece, self.reading.ids[stack]))

    def with_decoder(self, ids: Sequence[int]) -> "Prompt":
        """The same, with a decoder that reads `ids`."""
        reading = replace(self.reading, ids=self.reading.ids | {"decoder": list(ids)})
        return replace(self, given=reading)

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
            stack: torch.stack([torch.as_tensor(given, device=device)] * sizes.get(stack, 1))
            for stack, given in reading.ids.items()
        }
        if decoder is not None:
            batch["decoder"] = torch.tensor(decoder, device=device)
        first, *second = batch.values()
        segments = None
        if reading.segments is not None:
            segments = torch.tensor(reading.segments, device=device).expand_as(first)
        return transformer.states(first, second[0] if second else None, tap=tap, segments=segments)

    def record(self, steps: Sequence[str]) -> Recording:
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
        return {"model": name, "text": self.text, "pair": self.pair, "output": self.output}

    def words(self, where: str = "the text", ids: Sequence[int] | None = None) -> Words:
        """The user's own: no prefix, and no chat template. `ids` may be the start of the row."""
        tokenizer, prefix = self.checkpoint.source_tokenizer, self.reading.prefix
        closing = range(0)
        if self.chat:
            closing = range(self._size(prefix + self.text), self._start_of_target())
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
        words = self.words(ids=ids)
        markers = words.tokenizer.special_ids
        return [one for one in words.named() if words.ids[one[1].positions[0]] not in markers]

    def _start_of_target(self) -> int:
        whole = count_characters(self.checkpoint.source_tokenizer, self.ids)
        return whole - self._size(self.target or "")

    def _size(self, text: str) -> int:
        tokenizer = self.checkpoint.source_tokenizer
        return count_characters(tokenizer, tokenizer.encode(text))
