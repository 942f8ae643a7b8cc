"""What someone adds to `core/` is replayed rightly or refused, with the reason."""

from dataclasses import dataclass

import pytest
import torch

import glassformer as gf
from glassformer import kernels
from glassformer.accelerate.capture import InstructionRecorder, capture, stand_in
from glassformer.accelerate.replay import ReplayedDecoder
from glassformer.accelerate.rules import CaptureError
from glassformer.core.attention import Attention
from glassformer.core.rotary import Rotary
from glassformer.core.visibility import Visibility
from glassformer.inference.decoders import CachedDecoder, Engine
from tests.helpers import random_transformer

pytestmark = pytest.mark.skipif(kernels.library is None, reason="the C kernels are not built here")


def decoder_only(**settings):
    sizes = {"vocab_size": 9, "encoder_layers": 0, "decoder_layers": 2, "d_model": 16, "heads": 2}
    return random_transformer(gf.Config(**sizes | {"positions": "rotary"} | settings))


def far_keys(M):
    return torch.ones(M.shape[-2:], dtype=torch.bool).tril(-100)


def window_in_the_rule(patch):
    plain = Visibility.additive_mask

    def M(self):
        return plain(self).masked_fill(self.queries[:, None] - self.keys > 100, -torch.inf)

    patch.setattr(Visibility, "additive_mask", M)


def new_field(patch):
    @dataclass
    class Chunked(Visibility):
        chunk: int | None = None

    patch.setattr("glassformer.core.stack.Visibility", lambda *rule: Chunked(*rule, chunk=100))


def window_in_attention(patch, fill=torch.Tensor.masked_fill):
    plain = Attention.fused

    def fused(self, q, k, v, M):
        return plain(self, q, k, v, fill(M, far_keys(M), -torch.inf))

    patch.setattr(Attention, "fused", fused)


def window_in_place(patch):
    window_in_attention(patch, torch.Tensor.masked_fill_)


def other_pairs(patch):
    plain = Rotary.forward
    order = torch.tensor([0, 2, 4, 6, 1, 3, 5, 7])  # neighbours turn together
    patch.setattr(Rotary, "forward", lambda self, x, at: plain(self, x[..., order], at))


def capped_scores(patch):
    patch.setattr(Attention, "fused", lambda self, q, k, v, M: (q @ k.mT).tanh().softmax(-1) @ v)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (window_in_the_rule, "hides keys by a rule that the kernels lack"),
        (new_field, "has a rule, chunk"),
        (window_in_attention, "M does not come from its Visibility"),
        (window_in_place, "M does not come from its Visibility"),
        (other_pairs, "turns queries and keys in a way"),
        (capped_scores, "calls matmul"),
    ],
)
def test_what_three_tokens_do_not_show_is_refused(change, reason, monkeypatch):
    stack = decoder_only().decoder
    capture(stack)
    change(monkeypatch)
    with pytest.raises(CaptureError, match=reason):
        capture(stack)
    assert not any(one._forward_hooks or one._forward_pre_hooks for one in stack.modules())


def test_a_model_of_some_size_says_once_why_it_is_slow(recwarn):
    transformer = decoder_only(vocab_size=70_000, d_head=12)
    assert not Engine(transformer).passes and not Engine(transformer).passes
    (warning,) = recwarn
    assert "slower path" in str(warning.message) and "12 wide" in str(warning.message)


@torch.inference_mode()
def test_a_long_text_stays_on_the_fast_path():
    transformer = decoder_only(
        max_length=131_072, decoder_layers=1, kv_heads=1, d_model=8, heads=1, d_ff=8
    )
    ids = torch.randint(9, (1, 17_000))
    replayed, cached = Engine(transformer).start([], 17_000), CachedDecoder(transformer, [], 17_000)
    assert isinstance(replayed, ReplayedDecoder)
    for piece in ids.split(1000, dim=1):
        torch.testing.assert_close(replayed.step(piece), cached.step(piece), atol=1e-4, rtol=0)


def test_no_new_tensor_is_taken_for_one_that_was_freed():
    """The recorder knows tensors by their addresses, which the allocator gives out again."""
    config = decoder_only().config
    recorder = InstructionRecorder(config, stand_in(16), stand_in(16), {})
    assert not recorder._follows([stand_in(16) for _ in range(200)])
