"""A decoder that is asked for one token after another."""

from collections.abc import Container, Iterable, Sequence

import torch
from torch import Tensor

from glassformer.accelerate.replay import ModelInputs, ReplayedDecoder
from glassformer.checkpoints.checkpoint import Decoding
from glassformer.core.tap import NO_TAP
from glassformer.core.transformer import Transformer
from glassformer.devices import device_of
from glassformer.errors import ModelError
from glassformer.inference.decoders import Engine
from glassformer.inference.loops import ends_in_loop
from glassformer.kernels.replay import Numbers

_TOKENS_AT_ONCE = 512  # of a prompt, so that memory does not grow with its square


class Stepper:
    """Rows of hypotheses. Those of one source stand together, and each source has equally many.

    `inputs` are an encoder–decoder's sources, or a decoder-only model's prompts of equal length.
    """

    def __init__(
        self, engine: Engine, inputs: ModelInputs, decoding: Decoding, most_tokens: int
    ) -> None:
        self._engine, self.decoding = engine, decoding
        self.device, config = device_of(engine.transformer), engine.transformer.config
        if config.is_encoder_decoder:
            assert decoding.start_id is not None
            self.ids = torch.full((len(inputs), 1), decoding.start_id, device=self.device)
        else:
            self.ids = torch.tensor(inputs, device=self.device)
        self._given = self.ids.size(1)
        self._capacity = min(self._given + most_tokens - 1, config.max_length)
        self._decoder = engine.start(inputs if config.is_encoder_decoder else [], self._capacity)
        self._forgotten = 0
        self._ahead: Tensor | None = None  # logits that were computed in a batch with others'
        self._banned = torch.tensor(decoding.banned_ids, dtype=torch.long, device=self.device)

    @property
    def output(self) -> Tensor:
        """(rows, tokens written so far)"""
        return self.ids[:, self._given :]

    @property
    def written(self) -> int:
        return self.ids.size(1) - self._given

    def extend_prompt(self, tokens: Sequence[int]) -> None:
        """Give every row more to read, before anything is written."""
        assert not self.written
        self.ids = torch.cat([self.ids, self.ids.new_tensor(tokens).expand(len(self.ids), -1)], 1)
        self._given = self.ids.size(1)

    def reuse(self, earlier: Sequence["Stepper"]) -> None:
        """Skip as much of a language model's one prompt as one of these has read already."""

        def shared(other: Stepper) -> int:
            if other._engine.transformer is not self._engine.transformer or other._forgotten:
                return 0
            most = min(other._decoder.length, self._given - 1)
            return int((other.ids[0, :most] == self.ids[0, :most]).cumprod(dim=0).sum())

        if (best := max(earlier, key=shared, default=None)) and (count := shared(best)):
            self._decoder.reuse_prefix(best._decoder, count)

    def logits(self) -> Tensor:
        """(rows, V), for the next token of each row."""
        if (ahead := self._ahead) is not None:
            self._ahead = None
            return ahead
        engine, tap = self._engine, self._engine.tap
        if self.ids.size(1) - self._forgotten > self._capacity:
            # Positions have run out: read the later part again, as the start of a new text.
            self._forgotten = self.ids.size(1) - max(1, 3 * self._capacity // 4)
            self._decoder = engine.start([], self._capacity)
        unread = self.ids[:, self._forgotten + self._decoder.length :]
        while tap is NO_TAP and unread.size(1) > _TOKENS_AT_ONCE:  # a tap gets the prompt whole
            self._decoder.step(unread[:, :_TOKENS_AT_ONCE])
            unread = unread[:, _TOKENS_AT_ONCE:]
        states = self._decoder.step(unread)
        logits: Tensor = engine.transformer.output_head(states[:, None], tap)[:, 0]
        if logits.dtype is torch.float16 and not logits.isfinite().all():
            raise ModelError("This model's numbers overflow fp16. Choose bf16 or fp32.")
        return logits.float()

    @staticmethod
    @torch.inference_mode()
    def look_ahead(steppers: Sequence["Stepper"]) -> None:
        """Compute the next `logits` of many steppers in one batch for each model.

        Those that are not replayed, or have more to read than one token, are left to themselves.
        """
        batches: dict[Transformer, dict[Stepper, ReplayedDecoder]] = {}
        for one in steppers:
            length = one.ids.size(1) - one._forgotten
            is_due = len(one.ids) == 1 and one._decoder.length + 1 == length <= one._capacity
            if is_due and isinstance(one._decoder, ReplayedDecoder):
                batches.setdefault(one._engine.transformer, {})[one] = one._decoder
        for transformer, batch in batches.items():
            ids = torch.cat([one.ids[:, -1:] for one in batch])
            states = ReplayedDecoder.step_together(list(batch.values()), ids)
            logits = transformer.output_head(states[:, None], NO_TAP)
            for one, row in zip(batch, logits, strict=True):
                one._ahead = row

    def constrain(self, scores: Tensor) -> Tensor:
        """Rule out, in place, the tokens that the model's settings forbid here."""
        decoding, ids, written = self.decoding, self.ids, self.written
        if (penalty := decoding.repetition_penalty) != 1:
            seen = scores.gather(1, ids)
            scores.scatter_(1, ids, torch.where(seen < 0, seen * penalty, seen / penalty))
        if 0 < (size := decoding.no_repeat_ngram) <= ids.size(1):
            ngrams = ids.unfold(1, size, 1)  # (rows, n-grams, size)
            begun = (ngrams[..., :-1] == ids[:, None, ids.size(1) - size + 1 :]).all(dim=-1)
            scores[begun.nonzero()[:, 0], ngrams[..., -1][begun]] = -torch.inf
        for *start, last in decoding.banned_sequences:
            if len(start) <= ids.size(1):
                begun = (ids[:, ids.size(1) - len(start) :] == ids.new_tensor(start)).all(dim=-1)
                scores[begun, last] = -torch.inf
        too_short = written < decoding.min_tokens or ids.size(1) < decoding.min_length
        if too_short:
            scores[:, list(decoding.end_ids)] = -torch.inf
        if decoding.banned_first_ids and written == (0 if decoding.first_id is None else 1):
            scores[:, list(decoding.banned_first_ids)] = -torch.inf
        if decoding.first_id is not None and not written:
            scores.fill_(-torch.inf)[:, decoding.first_id] = 0
            return scores
        return scores.index_fill_(1, self._banned, -torch.inf)

    def must_end(self, limit: int) -> bool:
        """Whether the next place is kept for the end token.

        An end that the model did not choose is left off, so that the output shows as cut.
        """
        return self.decoding.end_at_limit and 1 < limit == self.written + 1

    def stop_loops(self, inputs: Iterable[int], limits: Numbers, watched: Container[int]) -> None:
        """Lowers the limit of each watched input whose row loops. `inputs` are the rows' own."""
        for index, ids in zip(inputs, self.output.tolist(), strict=True) if watched else ():
            if index in watched and ends_in_loop(ids):
                limits[index] = min(limits[index], self.written + 1)

    def append(self, tokens: Tensor) -> None:
        self.ids = torch.cat([self.ids, tokens[:, None]], dim=1)

    def reorder(self, rows: Tensor, sources: Tensor | None = None) -> None:
        """Go on with these rows. If that finishes some sources, `sources` are the others."""
        self.ids = self.ids[rows]
        self._decoder.reorder(rows, sources)


def close_gaps(going: list[int]) -> list[int]:
    """The rising numbers of the rows that go on, in the order that moves the fewest of them."""
    stays, last = set(going), reversed(going)
    return [place if place in stays else next(last) for place in range(len(going))]
