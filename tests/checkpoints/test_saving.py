"""A saved model opens again as it was, and saving destroys nothing else."""

import pytest
import torch
from torch import nn

import glassformer as gf
from glassformer.api.folders import save_model
from glassformer.checkpoints import tensors
from glassformer.checkpoints.folder import UNFINISHED_RUN, save_folder
from glassformer.errors import ModelError, OutputError
from tests.checkpoints.media_peers import write_vision_peer, write_whisper_peer
from tests.checkpoints.peers import write_peer
from tests.helpers import random_checkpoint, random_inputs

WRITERS = {
    "t5": lambda x: write_peer("t5", x, task_specific_params={"translation": {"prefix": "de: "}}),
    "nllb": lambda x: write_peer("nllb", x),
    "bert": lambda x: write_peer("bert", x, "Bare"),
    "mixtral": lambda x: write_peer("mixtral", x),
    "gemma": lambda x: write_peer("gemma3_text", x),
    "vit": lambda x: write_vision_peer("ViT", x),
    "whisper": write_whisper_peer,
    "lora": lambda x: save_folder(random_checkpoint(lora_rank=2, activation="gelu_tanh"), x),
}


@torch.inference_mode()
def logits_of(model):
    torch.manual_seed(0)
    like = next(model.transformer.parameters())
    inputs = [x.to(like) if x.is_floating_point() else x for x in random_inputs(model.config)]
    return model.transformer(*inputs)


@pytest.mark.parametrize(
    ("kind", "precision"),
    [
        *((kind, "fp32") for kind in WRITERS),
        ("mixtral", "int8"),
        ("nllb", "bf16"),
        ("lora", "fp16"),
    ],
)
def test_what_a_users_loop_has_changed_opens_again(kind, precision, tmp_path):
    WRITERS[kind](tmp_path / "in")
    model = gf.load(tmp_path / "in", device="cpu", precision=precision)
    before = logits_of(model)
    for one in model.transformer.parameters():
        one.data += 0.05 * torch.randn_like(one)
    save_model(model.checkpoint, tmp_path / "new" / "out")
    again = gf.load(tmp_path / "new" / "out", device="cpu", precision=precision)
    weights = [one.transformer.state_dict() for one in (again, model)]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    if precision != "int8":  # which is calibrated anew
        assert torch.equal(logits_of(again), logits_of(model))
    assert not torch.equal(logits_of(again), before)
    for name, one in vars(model.checkpoint).items():
        if name.endswith("tokenizer"):
            assert getattr(again.checkpoint, name).to_bytes() == one.to_bytes()
        elif name not in ("transformer", "name"):
            assert getattr(again.checkpoint, name) == one, name


def test_languages_that_only_its_name_gave_are_kept(tmp_path):
    write_peer("marian", tmp_path / "opus-mt-en-de")
    save_model(gf.load(tmp_path / "opus-mt-en-de", device="cpu").checkpoint, tmp_path / "mine")
    assert gf.load(tmp_path / "mine", device="cpu").checkpoint.language_pair == ("en", "de")


def test_a_model_may_replace_its_own_folder_unless_the_disk_is_full(tmp_path, monkeypatch):
    save_folder(random_checkpoint(), tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    model = gf.load(tmp_path, device="cpu")
    before = logits_of(model)
    model.transformer.output_head.w_out.bias.data += 1

    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OutputError, match="No space left"):
        patch.setattr(tensors, "save_file", full)
        save_model(model.checkpoint, tmp_path)
    assert torch.equal(logits_of(gf.load(tmp_path, device="cpu")), before)
    save_model(model.checkpoint, tmp_path)
    torch.testing.assert_close(logits_of(gf.load(tmp_path, device="cpu")), before + 1)
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("file", "target", "message"),
    [
        ("config.json", ".", "no glassformer model"),
        ("model.json", ".", "no glassformer model"),
        ("notes.txt", "notes.txt", "it is a file"),
        (f"{UNFINISHED_RUN}/plan.json", ".", "has not finished"),
    ],
)
def test_nothing_but_a_model_of_ours_is_replaced(file, target, message, tmp_path):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text("{}")
    with pytest.raises(OutputError, match=message):
        save_model(random_checkpoint(), tmp_path / target)
    assert [x.read_text() for x in tmp_path.rglob("*") if x.is_file()] == ["{}"]


def test_the_starter_is_not_replaced(tmp_path, monkeypatch):
    save_folder(random_checkpoint(), tmp_path)
    monkeypatch.setattr("glassformer.checkpoints.saving.STARTER", tmp_path)
    with pytest.raises(OutputError, match="comes with glassformer"):
        save_model(random_checkpoint(), tmp_path)


def test_weights_that_were_untied_or_tied_keep_their_numbers(tmp_path):
    model = gf.Model(random_checkpoint("decoder"))
    head, layers = model.transformer.output_head, model.transformer.decoder.layers
    head.w_out.weight = nn.Parameter(2 * head.w_out.weight.data)
    layers[1] = layers[0]
    save_model(model.checkpoint, tmp_path)
    torch.testing.assert_close(logits_of(gf.load(tmp_path, device="cpu")), logits_of(model))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("w_1", nn.Identity(), "w_1 is not the module"),
        ("extra", nn.Linear(8, 8), "extra is not the module"),
        ("gain", nn.Parameter(torch.ones(8)), "does not use: .*gain"),
        ("w_2", nn.Linear(12, 8, bias=False), "lacks tensors .*w_2.bias"),
        ("w_2", nn.Linear(12, 9), "w_2.out_features is not"),
        ("activation", torch.sin, "activation is not"),
        ("forward", print, "forward has been replaced"),
    ],
)
def test_a_change_that_a_folder_cannot_hold_is_refused(name, value, message, tmp_path):
    checkpoint = random_checkpoint("decoder")
    setattr(checkpoint.transformer.decoder.layers[0].feed_forward.sublayer, name, value)
    with pytest.raises(ModelError, match=message):
        save_model(checkpoint, tmp_path / "out")
    assert not any(tmp_path.iterdir())
