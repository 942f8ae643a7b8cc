"""What must hold for every config."""

import pytest
import torch

from glassformer import Config, GlassformerError, Transformer
from glassformer.core.cache import Cache, KVCache
from glassformer.core.config import PRESETS
from glassformer.core.tap import Probe
from glassformer.steps.table import step_table
from tests.helpers import random_config, random_transformer

seeds = pytest.mark.parametrize("seed", range(25))


def setup(seed, kind=None, batch=3):
    """In float64, where only a real difference shows."""
    config = random_config(seed, kind)
    model = random_transformer(config, seed).double()
    lengths = (7, 40) if config.is_encoder_decoder else (40,)
    return model, [torch.randint(6, (batch, length)) for length in lengths]


def with_decoder(seed):
    return setup(seed, "decoder" if seed % 2 else "encoder-decoder")


def watching(model):
    return Probe(step_table(model.config), lambda name, tensor: tensor)


@seeds
def test_traced_equals_fused(seed):
    model, inputs = setup(seed)
    mask = torch.rand(inputs[0].shape) < 0.7
    mask[0] = False  # every key of this row is masked
    results = []
    for options in ({}, {"tap": watching(model)}):
        logits = model(*inputs, mask=mask, **options)
        gradients = torch.autograd.grad(logits.sin().sum(), list(model.parameters()))
        assert all(tensor.isfinite().all() for tensor in (logits, *gradients))
        results.append((logits, gradients))
    torch.testing.assert_close(*results)


def test_attention_is_fused_only_where_nobody_looks(monkeypatch):
    calls, fused = [], torch.nn.functional.scaled_dot_product_attention
    monkeypatch.setattr(
        "torch.nn.functional.scaled_dot_product_attention",
        lambda *arguments, **named: calls.append(1) or fused(*arguments, **named),
    )
    model = Transformer(Config(vocab_size=5, encoder_layers=3, decoder_layers=0))
    wanted = {"encoder.1.self_attention.weights", "encoder.2.self_attention.heads"}
    model(torch.tensor([[1, 2]]), tap=Probe(wanted, lambda name, tensor: tensor))
    assert len(calls) == 2


@seeds
@torch.no_grad()
def test_cached_equals_uncached(seed):
    model, inputs = with_decoder(seed)
    memory = model.encode(inputs[0]) if len(inputs) == 2 else None
    config, states = model.config, []
    own, source = (  # with free slots, as a graph that is replayed would have them
        torch.randn(config.decoder_layers, 2, 3, config.groups, slots, config.d_k).double()
        for slots in (50, 7)
    )
    for slots in torch.arange(40).split([3, 1, 1, 4, 23, 1, 7]):
        new = torch.arange(0 if memory is None else memory.size(1))
        cache = Cache(KVCache(own, slots), KVCache(source, new))
        states.append(model.decode(inputs[-1][:, slots], None, memory, None, cache))
        memory = None if memory is None else memory[:, :0]
    torch.testing.assert_close(torch.cat(states, dim=1), model.states(*inputs))


@seeds
@pytest.mark.parametrize("side", ["left", "right"])
def test_padded_equals_unpadded(seed, side):
    model, inputs = setup(seed, batch=1)
    masks, padded = [], []
    for ids in inputs:
        order = slice(None, None, 1 if side == "right" else -1)
        padded.append(torch.cat([ids, torch.randint(6, (1, 4))][order], dim=1))
        masks.append(torch.cat([torch.ones_like(ids), torch.zeros(1, 4)][order], dim=1).bool())
    logits = model(*padded, **dict(zip(("mask", "target_mask"), masks, strict=False)))
    torch.testing.assert_close(logits[masks[-1]], model(*inputs)[0])


@seeds
def test_the_future_does_not_leak(seed):
    model, inputs = with_decoder(seed)
    changed = inputs[-1].clone()
    changed[:, 9:] = (changed[:, 9:] + 1) % 6
    before, after = model.states(*inputs), model.states(*inputs[:-1], changed)
    # How many rows an expert gets changes the order of its sums, and so their last bits.
    slack = 1e-4 if model.config.experts else 0
    torch.testing.assert_close(before[:, :9], after[:, :9], atol=slack, rtol=0)
    assert not torch.equal(before[:, 9], after[:, 9])


def test_the_base_preset_has_the_papers_sizes():
    with torch.device("meta"):
        model = Transformer(Config(vocab_size=37_000, **PRESETS["base"]))
    attention, network, norm = 4 * 512 * 512, 2 * 512 * 2048 + 2048 + 512, 2 * 512
    layers = 6 * (attention + network + 2 * norm) + 6 * (2 * attention + network + 3 * norm)
    assert sum(one.numel() for one in model.parameters()) == layers + 37_000 * 513


@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        ({"d_model": 10}, "multiple of heads"),
        ({"heads": 0}, "heads"),
        ({"d_ff": 2.5}, "d_ff"),
        ({"encoder_layers": 0, "decoder_layers": 0}, "both 0"),
        ({"dropout": 1.0}, "dropout"),
        ({"positions": "alibi"}, "sinusoidal"),
        ({"kv_heads": 3}, "multiple of kv_heads"),
        ({"rotary_base": 500}, "rotary_base needs positions=rotary"),
        ({"positions": "rotary", "rotary_factor": 2}, "needs a rotary_scaling"),
        ({"positions": "rotary", "rotary_fraction": 0.01}, "at least 2"),
        ({"window_layers": (1,)}, "needs a window"),
        ({"window": 4, "window_layers": (4,)}, "from 0 to 3"),
        ({"parallel_residual": True}, "norm_placement=pre"),
        ({"num_labels": 2}, "tie_output"),
        ({"pooling": "first"}, "num_labels"),
        ({"gated": "no"}, "true or false"),
        ({"source_vocab_size": 5, "encoder_layers": 0}, "source_vocab_size"),
    ],
)
def test_an_impossible_config_names_its_cause(wrong, named):
    with pytest.raises(GlassformerError, match=named):
        Config(vocab_size=10, **wrong)


def test_wrong_input_names_its_cause():
    model, ids = Transformer(Config(vocab_size=5, max_length=4)), torch.ones(1, 5, dtype=torch.long)
    with pytest.raises(GlassformerError, match=r"5 tokens.*at most 4"):
        model(ids, ids)
    with pytest.raises(GlassformerError, match="target_ids"):
        model(ids)
