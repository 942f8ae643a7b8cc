"""The loss and its gradients, against transformers."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import glassformer as gf
from glassformer.checkpoints.folder import save_folder
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.errors import InputError, ModelError, StepError
from glassformer.questions.backward import Backward
from glassformer.tracing import recorder
from glassformer.tracing.parameters import equation_parameters
from tests.checkpoints.peers import open_peer, write_peer
from tests.checkpoints.test_downloaded import GPT2, SMOL, T5, downloaded
from tests.helpers import (
    random_bare_encoder,
    random_checkpoint,
    random_classifier,
    random_transformer,
)

TEXT, TARGET = "The cat sat on the mat.", "Die Katze sitzt."


def assert_equals_transformers(trace, folder, scratch, **inputs):
    """Its gradients are saved as if they were its weights, so that they load under our names."""
    peer = open_peer(folder)[0]
    loss = peer(**{name: torch.tensor([row]) for name, row in inputs.items()}).loss
    loss.backward()
    assert trace.loss == pytest.approx(loss.item(), abs=1e-4)
    for weight in peer.parameters():
        weight.data = torch.zeros_like(weight) if weight.grad is None else weight.grad
    shutil.copytree(folder, scratch, ignore=shutil.ignore_patterns("*.safetensors", "*.bin"))
    peer.save_pretrained(scratch)
    theirs = equation_parameters(load_checkpoint(str(scratch)).transformer)
    assert theirs.keys() == trace.parameters.keys()
    worst = max((trace.gradients[x] - one).abs().max().item() for x, one in theirs.items())
    assert worst < 1e-4


@pytest.mark.parametrize("name", [GPT2, T5, SMOL, "gpt2", "t5", "llama", "mixtral"])
def test_a_model_that_writes(name, tmp_path):
    folder = downloaded(name) if "/" in name else tmp_path / "peer"
    if "/" not in name:
        write_peer(name, folder)
    model = gf.load(str(folder))
    ids = labels = model.tokenizer.encode(TEXT)
    if model.config.is_encoder_decoder:
        labels = model.target_tokenizer.encode(TARGET)
    trace = model.trace(ids, None if labels is ids else labels, backward=True)
    assert_equals_transformers(trace, folder, tmp_path / "gradients", input_ids=ids, labels=labels)


def test_a_masked_model(tmp_path):
    write_peer("bert", tmp_path / "peer")
    model = gf.load(tmp_path / "peer")
    text = "the [MASK] is [MASK]"
    ids, (_, mask, _) = model.tokenizer.encode(text), model.tokenizer.encode("[MASK]")
    rows, right = [n for n, one in enumerate(ids) if one == mask], model.tokenizer.encode("a i")
    labels = [-100] * len(ids)
    labels[rows[0]], labels[rows[1]] = right[1:-1]
    trace = model.trace(text, "a i", backward=True)
    assert_equals_transformers(
        trace, tmp_path / "peer", tmp_path / "new", input_ids=ids, labels=labels
    )

    own = model.trace(text, backward=True)
    assert own.loss == pytest.approx(-own["probabilities"][rows].amax(dim=1).log().mean().item())
    plain = model.trace("a i", backward=True)
    assert plain.loss == pytest.approx(-plain["probabilities"][range(4), right].log().mean().item())
    with pytest.raises(InputError, match="it has 1 and the text has 2"):
        model.trace(text, "a", backward=True)


@pytest.mark.parametrize("head", ["SequenceClassification", "TokenClassification"])
def test_a_classifier(head, tmp_path, cli):
    write_peer("bert", tmp_path / "peer", head, id2label={0: "bad", 1: "so-so", 2: "good"})
    model = gf.load(tmp_path / "peer")
    ids = model.tokenizer.encode(TEXT)
    rows = len(ids) if head.startswith("Token") else 1
    trace = model.trace(TEXT, " ".join(["good"] * rows), backward=True)
    labels = [2] * rows
    assert_equals_transformers(
        trace, tmp_path / "peer", tmp_path / "new", input_ids=ids, labels=labels
    )
    shown = " ".join(cli("explain", TEXT, "-m", tmp_path / "peer", "--backward").out.split())
    assert "the model's own choice counts as right" in shown
    with pytest.raises(InputError, match="no label 'fine'"):
        model.trace(TEXT, "fine", backward=True)
    with pytest.raises(InputError, match=f"has 99 labels, and the model gives {rows}"):
        model.trace(TEXT, [0] * 99, backward=True)


@pytest.mark.parametrize(
    ("config", "reason"),
    [
        (random_bare_encoder(0), "no logits"),
        (random_classifier(0, output_function="sigmoid"), "a probability of its own"),
        (random_classifier(0, output_function="none"), "plain scores"),
    ],
)
def test_a_model_without_such_a_loss_is_refused(config, reason):
    checkpoint = replace(random_checkpoint("encoder"), transformer=random_transformer(config))
    with pytest.raises(ModelError, match=reason):
        Backward(checkpoint, text="abc")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model") / "decoder"
    save_folder(random_checkpoint("decoder"), folder)
    return folder


def test_the_model_is_left_as_it_was_and_int8_gives_the_same(folder):
    plain, model = (
        gf.load(folder).trace("abc", "de", backward=True),
        gf.load(folder, precision="int8"),
    )
    frozen = model.transformer.decoder.requires_grad_(False)
    with torch.inference_mode():
        trace, _ = model.trace(["abc", "a b"], ["de", "c"], backward=True)
    assert trace.loss == plain.loss == gf.load(folder).trace("abcde", backward=True).loss
    torch.testing.assert_close(trace.gradients, plain.gradients)
    assert not any(one.requires_grad for one in frozen.parameters())
    assert all(x.grad is None and not x._backward_hooks for x in model.transformer.parameters())


def test_what_does_not_apply_is_refused(folder):
    model = gf.load(folder)
    with pytest.raises(InputError, match="at least two tokens"):
        model.trace([4], backward=True)
    with pytest.raises(InputError, match="Give only one"):
        model.trace("abc", gradient="a", backward=True)
    with pytest.raises(StepError, match="backward=True"):
        _ = model.trace("abc").loss


def test_the_weights_gradients_count_towards_the_memory_limit(tmp_path, monkeypatch):
    save_folder(random_checkpoint("decoder", d_ff=2000), tmp_path / "wide")
    monkeypatch.setattr(recorder, "_MOST_BYTES", 300_000)  # the weights take 270,000
    model, name = gf.load(tmp_path / "wide"), "decoder.0.self_attention.q"
    assert model.trace("ab", gradient=4).gradients
    with pytest.raises(InputError, match="keep fewer steps"):
        model.trace("ab", backward=True)
    gradients = model.trace("ab", backward=True, steps=name).gradients
    assert list(gradients) == [name, "decoder.0.self_attention.W_Q"]


def test_the_npz_and_the_json_hold_the_traces_numbers(folder, cli, tmp_path):
    trace, command = gf.load(folder).trace("abc", backward=True), ("explain", "abc", "-m", folder)
    assert cli(*command, "--backward", "-o", tmp_path / "x.npz").code == 0
    saved = dict(np.load(tmp_path / "x.npz"))
    assert saved.pop("loss") == trace.loss
    expected = dict(trace) | {f"gradient.{x}": one for x, one in trace.gradients.items()}
    torch.testing.assert_close({x: torch.tensor(one) for x, one in saved.items()}, expected)

    found = json.loads(cli(*command, "--backward", "--json").out)
    assert (found["loss"], found["labels"]) == (
        trace.loss,
        [*trace["decoder.ids"][1:].tolist(), -1],
    )
    assert found["gradients"].keys() == trace.gradients.keys()
    own = [
        one.flatten() for x, one in trace.gradients.items() if x in trace.parameters and ".1." in x
    ]
    assert found["layers"][0] == {
        "stack": "decoder",
        "layer": 1,
        "stream": pytest.approx(trace.gradients["decoder.1.feed_forward.output"].norm().item()),
        "weights": pytest.approx(torch.cat(own).norm().item()),
    }
    found = json.loads(cli(*command, "--backward", "--json", "--step", "*.1.*.W_Q").out)
    name = "decoder.1.self_attention.W_Q"
    torch.testing.assert_close(
        torch.tensor(found["gradients"][name]["values"]), trace.gradients[name]
    )
    found = json.loads(cli(*command, "--json", "--step", "*.mask").out)
    assert "loss" not in found and found["steps"]["decoder.mask"]["values"][0][:2] == [0, None]
