"""Adapters: they start as no change, learn as peft's do, and decode merged."""

import copy
from dataclasses import replace

import peft
import pytest
import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

import glassformer as gf
from glassformer import kernels
from glassformer.accelerate import replay
from glassformer.accelerate.training import prepare_for_training
from glassformer.checkpoints.folder import save_folder
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.checkpoints.lora import adapters_of, train_only_adapters, with_lora, without_lora
from glassformer.errors import ConfigError, GlassformerWarning
from glassformer.inference.decoders import Engine
from tests.checkpoints.peers import ENGLISH, relative_gap, write_peer
from tests.helpers import random_checkpoint, random_config, random_inputs, random_transformer

WIDE = {"d_model": 16, "d_ff": 24, "lora_rank": 3}


@pytest.mark.parametrize("seed", range(6))
def test_new_adapters_change_nothing_and_merged_ones_nothing_more(seed):
    base = random_transformer(config := random_config(seed, experts=0, d_model=8), seed)
    model, inputs = with_lora(base, 2), random_inputs(config)
    assert torch.equal(model(*inputs), base(*inputs))
    own = model.state_dict()
    assert all(own[name].data_ptr() == x.data_ptr() for name, x in base.state_dict().items())
    linear = [name for name, x in own.items() if ".sublayer.w_" in name and x.dim() == 2]
    assert len(linear) == 3 * len(adapters_of(model)) > 0

    for one in adapters_of(model).values():
        torch.nn.init.normal_(one.lora_b, std=0.2)
    assert not torch.allclose(expected := model(*inputs), base(*inputs))
    assert with_lora(model, 2) is model and without_lora(model).config == config
    for other in without_lora(model), with_lora(model, 1):
        assert relative_gap(other(*inputs), expected) < 1e-4


def test_experts_are_left_as_they_are_and_idle_ranks_are_refused():
    base = random_checkpoint("decoder", experts=3).transformer
    with pytest.warns(GlassformerWarning, match="leaves the experts"):
        assert all("self_attention" in path for path in adapters_of(with_lora(base, 2)))
    for rank, message in (0, "1 or more"), (9, "rank above 8"):
        with pytest.raises(ConfigError, match=message):
            with_lora(base, rank)
    with pytest.raises(ConfigError, match="no adapters"):
        train_only_adapters(base)


def gradient_gaps(model, peer, ids):
    """Between a Llama's adapters and peft's, once those hold the same numbers: of the loss, and
    the largest of any matrix's gradient."""
    rank = model.config.lora_rank
    settings = {"r": rank, "lora_alpha": model.config.lora_scale * rank}
    peer = peft.get_peft_model(peer, peft.LoraConfig(target_modules="all-linear", **settings))
    theirs = {name: one for name, one in peer.named_parameters() if one.requires_grad}
    train_only_adapters(model)
    ours = [one for one in model.parameters() if one.requires_grad]
    for own, other in zip(ours, theirs.values(), strict=True):  # both list them in one order
        own.data = other.data.normal_(std=0.02).clone()
    expected = peer(ids, labels=ids).loss
    loss = functional.cross_entropy(model(ids)[:, :-1].flatten(0, 1), ids[:, 1:].flatten())
    (loss + expected).backward()
    pairs = zip(ours, theirs.values(), strict=True)
    return relative_gap(loss, expected), max(relative_gap(x.grad, y.grad) for x, y in pairs)


def test_the_loss_and_the_gradients_are_pefts(tmp_path):
    peer, tokenizer = write_peer("llama", tmp_path)
    model = with_lora(load_checkpoint(tmp_path).transformer, 4)
    assert max(gradient_gaps(model, peer, torch.tensor([tokenizer(ENGLISH[0]).input_ids]))) < 1e-4


def test_the_training_kernels_spend_nothing_on_a_frozen_matrix(monkeypatch):
    monkeypatch.setattr("glassformer.kernels.products.WORTHWHILE", False)  # so torch can count
    plain = random_checkpoint("decoder", dropout=0.0, **WIDE).transformer.train()
    train_only_adapters(plain)
    prepare_for_training(quick := copy.deepcopy(plain))
    ids, products = torch.randint(9, (2, 7)), []
    for model in plain, quick:
        with FlopCounterMode(display=False) as counter:
            model(ids).sin().sum().backward()
        counts = counter.get_flop_counts()["Global"]
        products.append(counts[torch.ops.aten.mm] + counts.get(torch.ops.aten.addmm, 0))
    assert 0 < products[1] <= products[0]
    gradients = ([x.grad for x in one.parameters()] for one in (quick, plain))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)  # the sums differ in order


def test_a_validation_decodes_the_latest_adapters_and_keeps_no_merged_copy():
    model = random_checkpoint("decoder", **WIDE).transformer
    prepare_for_training(model)
    ids = torch.tensor([[3, 4, 5]])
    for _ in range(2):
        with torch.inference_mode():
            engine = Engine(model.eval())
            assert relative_gap(engine.start([], 3).step(ids), model.states(ids)[:, -1]) < 1e-5
        assert bool(engine.passes) == (kernels.library is not None)
        model.train()
        assert model not in replay._known
        for one in adapters_of(model).values():
            assert not any(isinstance(x, torch.Tensor) for x in vars(one).values())
            one.lora_b.data += 0.1


@pytest.mark.parametrize("precision", ["fp32", "int8", "bf16"])
def test_a_stored_lora_decodes_as_its_merged_model_and_follows_edits(precision, tmp_path):
    checkpoint = random_checkpoint("decoder", **WIDE)
    save_folder(checkpoint, tmp_path / "lora")
    save_folder(
        replace(checkpoint, transformer=without_lora(checkpoint.transformer)), tmp_path / "m"
    )
    model, merged = (
        gf.load(tmp_path / x, device="cpu", precision=precision) for x in ("lora", "m")
    )

    @torch.inference_mode()
    def state(one):
        engine = Engine(one.transformer)
        assert bool(engine.passes) == (kernels.library is not None and precision != "bf16")
        return engine.start([], 3).step(torch.tensor([[3, 4, 5]])).float()

    tolerance = 0.05 if precision == "bf16" else 1e-5
    assert relative_gap(state(model), state(merged)) < tolerance
    for one in adapters_of(model.transformer).values():
        one.lora_b.data.zero_()
    assert relative_gap(state(model), state(merged)) > 0.1


def test_a_trace_has_each_part_and_an_edit_takes_the_adapters_out():
    checkpoint = random_checkpoint("decoder", **WIDE)
    model, at = gf.Model(checkpoint), "decoder.0.feed_forward"
    trace = model.trace("abc")
    W, b, A, B = (trace.parameters[f"{at}.{symbol}_1"] for symbol in "WbAB")
    torch.testing.assert_close(trace[f"{at}.hidden"], trace[f"{at}.input"] @ (W + 2 * A @ B) + b)

    edits = {"*_up": torch.zeros_like}
    silenced = model.trace("abc", edits=edits)["logits"]
    for one in adapters_of(model.transformer).values():
        one.lora_b.data.zero_()
    torch.testing.assert_close(silenced, model.trace("abc")["logits"])
    assert not torch.allclose(silenced, trace["logits"])
