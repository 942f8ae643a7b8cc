"""The Transformer: an encoder, a decoder or both, from ids to logits."""

import torch
from torch import Tensor, nn

from glassformer.core.cache import Cache
from glassformer.core.config import Config
from glassformer.core.embedding import Embedder
from glassformer.core.experts import ExpertLinear
from glassformer.core.media import AudioEmbedder, ImageEmbedder
from glassformer.core.output_head import OutputHead
from glassformer.core.positions import positions_of
from glassformer.core.stack import Stack
from glassformer.core.tap import NO_TAP, Tap
from glassformer.errors import InputError


class Transformer(nn.Module):
    """Call it as `model(source_ids, target_ids)`, or as `model(ids)` if it has one stack.

    An encoder of pictures or sound takes pixels or a spectrogram in place of its ids.
    """

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        tokens = source_tokens = nn.Embedding(config.vocab_size, config.d_model)
        if config.source_vocab_size:
            source_tokens = nn.Embedding(config.source_vocab_size, config.d_model)
        if config.encoder_layers:
            if config.encoder_input == "tokens":
                self.encoder_embedder = Embedder(config, source_tokens)
            else:
                is_image = config.encoder_input == "image"
                self.media_embedder = ImageEmbedder(config) if is_image else AudioEmbedder(config)
            self.encoder = Stack(config, causal=False)
        if config.decoder_layers:
            self.decoder_embedder = Embedder(config, tokens, config.zero_start_id)
            self.decoder = Stack(config, causal=True)
        self.output_head = OutputHead(config)
        self.apply(self._initialise)
        if config.tie_output:
            self.output_head.w_out.weight = tokens.weight

    def _initialise(self, module: nn.Module) -> None:
        if isinstance(module, nn.Embedding):  # so that E · √d_model has unit variance
            nn.init.normal_(module.weight, std=self.config.d_model**-0.5)
        elif isinstance(module, nn.Linear | ExpertLinear):
            # Updates start smaller than the stream they join, which post-norm needs to learn fast.
            nn.init.normal_(module.weight, std=(3 * module.in_features) ** -0.5)
            if module.bias is not None:
                nn.init.zeros_(module.bias)

    def forward(
        self,
        ids: Tensor,  # (B, S)
        target_ids: Tensor | None = None,  # (B, T): the decoder's input, so shifted right
        *,
        mask: Tensor | None = None,  # (B, S): true for tokens, false for padding
        target_mask: Tensor | None = None,  # (B, T)
        segments: Tensor | None = None,  # (B, S): 0 in the first text of a pair, 1 in the second
        tap: Tap = NO_TAP,
    ) -> Tensor:  # (B, T, V)
        states = self.states(ids, target_ids, mask, target_mask, tap, segments)
        logits: Tensor = self.output_head(states, tap, mask if target_ids is None else target_mask)
        return logits

    def states(
        self,
        ids: Tensor,
        target_ids: Tensor | None = None,
        mask: Tensor | None = None,
        target_mask: Tensor | None = None,
        tap: Tap = NO_TAP,
        segments: Tensor | None = None,
    ) -> Tensor:
        """The last stack's output, for callers that apply the output head to a few rows only."""
        if self.config.is_encoder_decoder != (target_ids is not None):
            raise InputError("An encoder–decoder takes ids and target_ids; one stack, ids alone.")
        if segments is not None and not (self.config.segments and self.config.encoder_layers):
            raise InputError("Only an encoder with a segment table takes segments.")
        mask, target_mask = (m if m is None else m.bool() for m in (mask, target_mask))
        if not self.config.encoder_layers:
            return self.decode(ids, mask, tap=tap)
        memory = self.encode(ids, mask, tap, segments)
        if target_ids is None:
            return memory
        return self.decode(target_ids, target_mask, memory, mask, tap=tap)

    def encode(
        self,
        ids: Tensor,
        mask: Tensor | None = None,
        tap: Tap = NO_TAP,
        segments: Tensor | None = None,
    ) -> Tensor:
        tap = tap.scope("encoder")
        if self.config.encoder_input == "tokens":
            x = self.encoder_embedder(ids, self._positions(ids, mask), segments, tap)
        elif ids.shape[1:] == self.config.media_shape and mask is None:
            x = self.media_embedder(ids, tap)
        else:
            raise InputError(f"The encoder takes a batch of {self.config.media_shape}, unmasked.")
        memory: Tensor = self.encoder(x, mask, tap=tap)
        return memory  # (B, S, D)

    def decode(
        self,
        ids: Tensor,
        mask: Tensor | None = None,
        memory: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Cache | None = None,
        tap: Tap = NO_TAP,
    ) -> Tensor:
        tap = tap.scope("decoder")
        x = self.decoder_embedder(ids, self._positions(ids, mask, cache), None, tap)
        states: Tensor = self.decoder(x, mask, memory, memory_mask, cache, tap)
        return states  # (B, T, D)

    def _positions(self, ids: Tensor, mask: Tensor | None, cache: Cache | None = None) -> Tensor:
        stored = cache.self_attention if cache else None
        length, limit = stored.capacity if stored else ids.size(1), self.config.max_length
        if length > limit:
            raise InputError(f"The input has {length} tokens, but the model reads at most {limit}.")
        slots = stored.slots if stored else torch.arange(length, device=ids.device)
        return positions_of(slots, mask)
