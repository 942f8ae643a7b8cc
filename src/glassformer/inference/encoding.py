"""An encoder's logits or vectors for many texts: replayed without padding, or else called."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from glassformer.accelerate.precision import refresh_copies
from glassformer.accelerate.replay import captured_passes, encode_unpadded, is_watched
from glassformer.core.tap import NO_TAP
from glassformer.core.transformer import Transformer
from glassformer.devices import device_of
from glassformer.inference.batching import batches_by_length, pad

_BATCH_TOKENS = 2048
_REPLAYED_TOKENS = 4096  # of which each thread takes a few at a time

Rows = Sequence[Sequence[int]]


def outputs_in_batches(
    transformer: Transformer, rows: Rows, segments: Rows | None = None, start_id: int | None = None
) -> Iterator[tuple[list[int], Tensor]]:
    """Some rows' indices, and the model's output for them. Two stacks both read the text."""
    device, config = device_of(transformer), transformer.config
    is_plain = type(transformer).forward is Transformer.forward and not is_watched(transformer)
    refresh_copies(transformer)
    replays = is_plain and not config.decoder_layers
    passes = captured_passes(transformer) if replays else []
    most = _REPLAYED_TOKENS if passes else _BATCH_TOKENS
    for batch in batches_by_length(list(map(len, rows)), most):
        texts, kinds = [rows[at] for at in batch], segments and [segments[at] for at in batch]
        ids, mask = pad(texts, device)
        if passes and ids.size(1) <= config.max_length:
            x, tokens = encode_unpadded(transformer, passes[0], texts, kinds)
            if mask is not None:
                places = torch.from_numpy(tokens.sequence * tokens.longest + tokens.position)
                x = x.new_zeros(ids.numel(), x.size(1)).index_copy_(0, places, x)
            yield batch, transformer.output_head(x.view(*ids.shape, -1), NO_TAP, mask)
        else:
            shifted = (
                None if start_id is None else pad([[start_id, *x[:-1]] for x in texts], device)[0]
            )
            padded = pad(kinds, device)[0] if kinds else None
            yield batch, transformer(ids, shifted, mask=mask, target_mask=mask, segments=padded)
