"""Changes to a model while it decodes: by `edits=`, and to its weights."""

from dataclasses import replace

import pytest
import torch

import glassformer as gf
from glassformer.steps.table import step_table
from tests.helpers import random_checkpoint, random_config, random_transformer

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
TEXTS = ["The old man reads a book in the garden.", "We are tired."]


@pytest.mark.parametrize("precision", ["fp32", "int8"])
@pytest.mark.parametrize("beam", [1, 4])
def test_silencing_heads_equals_cutting_their_weights(precision, beam):
    model, shapes = gf.load(device="cpu", precision=precision), set()

    def silence(heads):
        shapes.add(tuple(heads.shape))
        return heads * 0

    untouched = model.translate(TEXTS, beam=beam)
    edited = model.translate(TEXTS, beam=beam, edits={"decoder.3.cross_attention.heads": silence})
    assert shapes == {(model.config.heads, 1, model.config.d_k)}
    model.transformer.decoder.layers[3].cross_attention.sublayer.w_o.weight.data.zero_()
    # In 8 bits a last digit can tip a rounding, and so a near tie: compare on the same path.
    same_path = {"logits": lambda x: x} if precision == "int8" else None
    assert untouched != edited == model.translate(TEXTS, beam=beam, edits=same_path)


def test_steered_generation_follows_the_edited_trace():
    model = gf.Model(random_checkpoint("decoder", positions="rotary", kv_heads=1, tie_output=False))
    edits = {
        "decoder.1.*.input": lambda x: x + torch.arange(8.0).cos(),
        "*.0.*.weights": torch.sqrt,
    }
    text = "bad"
    for _ in range(12):
        text += "abcdefgh ."[model.trace(text, edits=edits)["logits"][-1, 3:].argmax()]
    steered = model.generate("bad", max_tokens=12, edits=edits)
    assert "bad" + steered == text
    assert steered != model.generate("bad", max_tokens=12)


def test_the_encoder_is_edited_without_padding():
    model, lengths = gf.load(), []
    edits = {
        "encoder.output": lambda x: lengths.append(len(x)) or x,
        "*.k": lambda k: k + 0 * k[0, 0, 0],
    }
    assert model.translate(TEXTS, edits=edits) == model.translate(TEXTS)
    assert sorted(lengths) == sorted(len(model.trace(text)["encoder.ids"]) for text in TEXTS)


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        *(({key: torch.neg}, "Edit 'logits'") for key in ("probabilities", "prob*", "*ies", "*")),
        ({"logit": torch.neg}, "mean 'logits'"),
        ({"encoder.ids": lambda ids: ids + 0.5}, "not whole"),
        ({"encoder.ids": lambda ids: ids + 10**6}, "numbers from 0 to"),
    ],
)
def test_an_edit_that_could_not_act_is_refused(edits, message):
    with pytest.raises(gf.GlassformerError, match=message):
        gf.load().translate(TEXTS, edits=edits)
    with pytest.raises(gf.GlassformerError, match=message):
        gf.load().generate(TEXTS[0], edits=edits)


@pytest.mark.parametrize("seed", range(8))
def test_decoding_goes_on_from_the_edit_of_any_step(seed):
    kind = ("decoder", "encoder-decoder")[seed % 2]
    config = random_config(seed, kind, vocab_size=13, source_vocab_size=None)
    model = gf.Model(replace(random_checkpoint(kind), transformer=random_transformer(config)))

    def spoil(x):
        return x.fill_(torch.nan) if x.is_floating_point() else x.fill_(int(x[-1].max() == 0))

    def first_logits(edits):
        seen = []
        watch = {"logit?": lambda x: seen.append(x.clone()) or x.nan_to_num()}
        model.generate("abc", max_tokens=1, edits=edits | watch)
        return seen[0]

    untouched = first_logits({})
    table = step_table(config)
    for step in table.keys() & {operand for one in table.values() for operand in one.operands}:
        assert not torch.allclose(first_logits({step: spoil}), untouched, atol=1e-6), step


def test_an_edit_may_choose_only_experts_that_exist():
    model = gf.Model(random_checkpoint("decoder", experts=3))
    with pytest.raises(gf.GlassformerError, match="from 0 to 2"):
        model.trace("abc", edits={"*.chosen": lambda chosen: chosen + 2})


def test_an_edit_of_a_step_that_a_converted_module_lacks_is_refused():
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    module, x = gf.from_torch(torch.nn.TransformerEncoder(layer, 1)), torch.randn(3, 8)
    for key in ("logits", "*.embedding"):
        with pytest.raises(gf.GlassformerError, match="would do nothing"):
            module.trace(x, edits={key: torch.neg})
    assert not module.trace(x, edits={"*": torch.zeros_like})["encoder.output"].any()


@pytest.mark.parametrize(
    "negate",
    [
        torch.no_grad()(torch.Tensor.neg_),
        lambda w: w.data.neg_(),
        lambda w: w.data.numpy().__imul__(-1),
    ],
)
def test_int8_follows_a_weight_that_is_edited_in_place(negate):
    first, second = (gf.load(device="cpu", precision="int8") for _ in range(2))
    ids, before = torch.tensor([[300, 301, 2]]), first.translate(TEXTS)
    for model in (first, second):
        negate(model.transformer.decoder.layers[-1].feed_forward.sublayer.w_2.weight)
    assert first.translate(TEXTS) != before
    with torch.inference_mode():  # the second has not searched since
        assert torch.equal(first.transformer(ids, ids), second.transformer(ids, ids))


def test_a_traces_parameters_are_not_the_models():
    model = gf.load()
    trace = model.trace(TEXTS[1])
    for W in trace.parameters.values():
        W -= W.mean(0)
    assert torch.equal(model.trace(TEXTS[1])["logits"], trace["logits"])
