import copy
import random
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import glassformer as gf
from tests.checks import sound_models as sound
from tests.checks.planted import LanguageModel, Seq2Seq
from tests.checks.reports import report, with_status
from tests.helpers import KINDS, random_config

pytestmark = pytest.mark.filterwarnings("ignore:enable_nested_tensor", "ignore:Support for mism")

# Each mistake, and every check that it must fail
IN_ANY = {
    "no-causal-mask": ["weights", "future"],
    "batch-mean": ["batch"],
    "unused-layer": ["gradients"],
    "plain-list": ["dropout"],
    "layers-shared": ["sharing"],
    "softmax-output": ["logits"],
    "minus-infinity": ["empty row"],
    "detached": ["gradients"],
}
WITH_SOURCE = {
    "no-padding-mask": ["padding"],
    "source-ignored": ["source", "gradients"],
}


@pytest.mark.parametrize(
    ("model", "bug"),
    [(Seq2Seq, bug) for bug in WITH_SOURCE] + [(LanguageModel, bug) for bug in IN_ANY],
)
def test_a_planted_mistake_fails_its_own_checks_and_no_other(model, bug):
    found = report(partial(model, bugs=[bug]), "model")
    assert with_status(found, "failed") == (IN_ANY | WITH_SOURCE)[bug]
    assert all(check["evidence"] for check in found["checks"] if check["status"] == "failed")


def test_an_inverted_mask_leaks_the_future():
    assert "future" in with_status(report(LanguageModel(20, ["mask-inverted"]), "model"), "failed")


def test_a_model_with_no_attention_ignores_its_context():
    model = nn.Sequential(nn.Embedding(20, 16), nn.Linear(16, 20))
    assert with_status(report(model, "model"), "failed") == ["context"]


def test_a_forgotten_batch_first_is_a_leak_and_not_a_convention():
    model = partial(sound.TorchLanguageModel, batch_first=True)
    assert "batch" in with_status(report(model, "model"), "failed")


def test_the_inputs_that_are_shown_prove_the_leak():
    model = LanguageModel(20, ["no-causal-mask"]).eval()
    evidence = next(c for c in report(model, "model")["checks"] if c["name"] == "future")[
        "evidence"
    ]
    first, second = (torch.tensor([eval(evidence[f"input {one}"])]) for one in "AB")
    assert torch.equal(first[:, :4], second[:, :4])
    assert not torch.allclose(model(first)[:, :4], model(second)[:, :4], atol=1e-4)


@pytest.mark.parametrize(
    ("model", "remark"),
    [
        (LanguageModel, "It is a decoder"),
        (sound.GPT, "pre-norm decoder with learned positions"),
        (sound.MaskedByCaller, "log-probabilities"),
        (sound.TorchSequenceFirst, "ids as (token, batch)"),
        (sound.TorchOwnMasks, "padded with id 1"),
        (sound.TorchLanguageModel, "`src_mask` was given a causal mask"),
        (
            sound.TinyBert,
            "`attention_mask` was given a padding mask: (batch, key), true means keep",
        ),
    ],
)
def test_a_sound_model_passes_every_check(model, remark):
    verified = gf.verify(model, "model")
    assert remark in " ".join(str(verified).split())
    assert with_status(verified.as_json(), "not run") == []


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("positions", ["sinusoidal", "relative"])
def test_our_own_model_passes(kind, positions):
    sizes = {"vocab_size": 20, "source_vocab_size": None, "d_model": 16, "d_head": 4}
    config = random_config(0, kind, positions=positions, **sizes)
    assert gf.verify(lambda: gf.Transformer(config), "model")


def test_a_model_that_is_meant_to_see_ahead_passes_as_an_encoder():
    class Reader(sound.TinyBert):
        pass

    assert with_status(report(Reader, "model"), "failed") == ["weights", "future"]
    assert gf.verify(Reader, "encoder")


def test_their_module_and_the_random_state_are_left_as_they_were():
    model = sound.MaskedByCaller(20, 20, N=1, d_model=16, h=2)
    before = copy.deepcopy(model.state_dict())
    ids = torch.ones(1, 3, dtype=torch.long)
    model(ids, ids, None, None)  # it now keeps tensors that deepcopy refuses
    model.position.eval()
    modes = [one.training for one in model.modules()]
    states = torch.get_rng_state(), random.getstate(), np.random.get_state()[1].copy()
    with torch.no_grad():
        gf.verify(model, "model")
        gf.verify(model.layers[0][0], "multi-head")
    assert all(torch.equal(before[name], one) for name, one in model.state_dict().items())
    assert all(one.grad is None for one in model.parameters())
    assert modes == [one.training for one in model.modules()]
    assert torch.equal(states[0], torch.get_rng_state())
    assert states[1] == random.getstate()
    assert (states[2] == np.random.get_state()[1]).all()


@pytest.mark.parametrize(
    ("thing", "message"),
    [
        (nn.Linear(3, 3), "no nn.Embedding"),
        (lambda ids: ids, "not an nn.Module"),
        (nn.Sequential(nn.Embedding(20, 8), nn.Flatten()), "not a row of logits"),
    ],
)
def test_what_is_no_model_cannot_be_verified(thing, message):
    with pytest.raises(gf.GlassformerError, match=message):
        gf.verify(thing, "model")
