import numpy as np
import pytest
import torch

from glassformer import GlassformerError, Model
from tests.helpers import random_checkpoint

HEADS = "encoder.0.self_attention.heads"


@pytest.fixture
def model():
    return Model(random_checkpoint(dropout=0.5, positions="learned"))


def test_a_trace_is_the_plain_pass_without_batch_or_dropout(model):
    model.transformer.train()
    trace = model.trace("bad egg", "face")
    assert model.transformer.training
    assert trace.tokens["decoder"] == ["<s>", *"face"]
    assert trace["decoder.1.cross_attention.weights"].shape == (2, 5, 8)
    logits = model.transformer.eval()(trace["encoder.ids"][None], trace["decoder.ids"][None])
    torch.testing.assert_close(trace["logits"], logits[0].detach())
    at = "decoder.1.feed_forward"
    hidden = trace[f"{at}.input"] @ trace.parameters[f"{at}.W_1"] + trace.parameters[f"{at}.b_1"]
    torch.testing.assert_close(trace[f"{at}.hidden"], hidden)


@pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
def test_edits_act_on_the_pass_over_the_unedited_translation(model):
    def silence_head_1(heads):
        heads[1] = 0
        return heads

    plain, edited = model.trace("bad"), model.trace("bad", edits={HEADS: silence_head_1})
    assert edited.output == plain.output == model.translate("bad")[0]
    assert plain[HEADS][1].any()
    assert not edited["encoder.0.self_attention.concat"][:, 4:].any()
    assert not torch.allclose(edited["logits"], plain["logits"])
    by_tensor = model.trace("bad", edits={HEADS: edited[HEADS]}, steps="logits")
    torch.testing.assert_close(dict(by_tensor), {"logits": edited["logits"]})


def test_an_edit_of_any_step_changes_what_follows_and_nothing_else(model):
    plain = model.trace("bad", "egg")
    names = list(plain)
    for place, name in enumerate(names[:-1]):
        change = (lambda ids: ids.flip(0)) if name.endswith("ids") else (lambda x: x.normal_())
        edited = model.trace("bad", "egg", edits={name: change})
        assert not torch.allclose(edited["probabilities"], plain["probabilities"]), name
        assert all(torch.equal(edited[before], plain[before]) for before in names[:place]), name


def test_mistakes_name_their_cause(model):
    with pytest.raises(GlassformerError, match=f"Did you mean '{HEADS}'"):
        model.trace("a", "b", edits={"encoder.0.self_atention.heads": torch.zeros(1)})
    with pytest.raises(GlassformerError, match=r"shape \(1,\), but the step has \(2, 2, 4\)"):
        model.trace("a", "b", edits={HEADS: torch.zeros(1)})
    with pytest.raises(GlassformerError, match="gave NoneType"):
        model.trace("a", "b", edits={HEADS: lambda heads: None})
    with pytest.raises(KeyError, match="Did you mean 'logits'"):
        model.trace("a", "b")["logit"]
    with pytest.raises(GlassformerError, match=r"101 tokens.*at most 64"):
        model.trace("a" * 100)


def test_a_trace_too_large_for_memory_is_refused_but_one_step_is_not():
    model = Model(random_checkpoint("encoder", max_length=3000, encoder_layers=8))
    with pytest.raises(GlassformerError, match="--step"):
        model.trace("a" * 3000)
    assert model.trace("a" * 3000, steps="encoder.output")["encoder.output"].shape == (3000, 8)


def test_npz_holds_every_step(model, tmp_path):
    trace = model.trace("bad", "egg")
    trace.save(tmp_path / "walk.NPZ")
    with np.load(tmp_path / "walk.NPZ") as stored:
        assert list(stored) == list(trace)
        assert all(np.array_equal(stored[name], trace[name]) for name in trace)
    with pytest.raises(GlassformerError, match=r"\.npz"):
        trace.save(tmp_path / "walk.docx")
