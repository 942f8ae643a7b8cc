"""A decoder that is asked for one token after another."""

from collections.abc import Sequence

import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Decoding
from glassformer.core.cache import Cache
from glassformer.core.tap import NO_TAP
from glassformer.core.transformer import Transformer
from glassformer.inference.batching import pad
from glassformer.inference.devices import device_of


class Stepper:
    """Rows of hypotheses. Those of one source stand together, and each source has equally many.

    `inputs` are an encoder–decoder's sources, or a decoder-only model's prompts of equal length.
    """

    def __init__(
        self, transformer: Transformer, inputs: Sequence[Sequence[int]], decoding: Decoding
    ) -> None:
        self.transformer, self.decoding = transformer, decoding
        self.device = device_of(transformer)
        self.cache = Cache()
        self.memory: Tensor | None = None
        self.ids, self.memory_real = pad(inputs, self.device)
        if transformer.config.is_encoder_decoder:
            assert decoding.start_id is not None
            self.memory = transformer.encode(self.ids, self.memory_real)
            self.ids = self.ids.new_full((len(inputs), 1), decoding.start_id)
        else:
            assert self.memory_real is None
        self._given = self.ids.size(1)
        self._forgotten = 0
        self._banned = torch.tensor(decoding.banned_ids, dtype=torch.long, device=self.device)

    @property
    def output(self) -> Tensor:
        """(rows, tokens written so far)"""
        return self.ids[:, self._given :]

    def logits(self) -> Tensor:
        """(rows, V), for the next token of each row."""
        limit = self.transformer.config.max_length
        if self.ids.size(1) - self._forgotten > limit:
            # Positions have run out: read the later part again, as the start of a new text.
            self._forgotten, self.cache = self.ids.size(1) - max(1, 3 * limit // 4), Cache()
        unread = self.ids[:, self._forgotten + self.cache.length :]
        states = self.transformer.decode(unread, None, self.memory, self.memory_real, self.cache)
        logits: Tensor = self.transformer.output_head(states[:, -1], NO_TAP)
        return logits.float()

    def constrain(self, scores: Tensor) -> Tensor:
        """Rule out, in place, the tokens that the model's settings forbid here."""
        return scores.index_fill_(1, self._banned, -torch.inf)

    def append(self, tokens: Tensor) -> None:
        self.ids = torch.cat([self.ids, tokens[:, None]], dim=1)

    def keep(self, rows: Tensor, sources: Tensor | None = None) -> None:
        """Go on with these rows. If that finishes some sources, `sources` are the others."""
        self.ids = self.ids[rows]
        self.cache.keep_rows(rows)
        if sources is not None and self.memory is not None:
            self.memory = self.memory[sources]
            self.memory_real = None if self.memory_real is None else self.memory_real[sources]
            self.cache.keep_sources(sources)
