"""Pictures and sound through the commands and `Model`: the right input, and every wrong one."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import glassformer as gf
from glassformer.checkpoints.folder import save_folder
from glassformer.checkpoints.media_inputs import read_audio, read_image
from glassformer.tracing import recorder
from tests.questions.test_media import drawn
from tests.test_stored_formats import FORMAT_3

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
PICTURE, SOUND = FORMAT_3 / "picture.png", FORMAT_3 / "sound.wav"
VIT, WHISPER, BARE = (("-m", FORMAT_3 / name) for name in ("picture", "speech", "embedder"))
SEES, HEARS = (*VIT, "--image", PICTURE), (*WHISPER, "--audio", SOUND)
EXPECTED = json.loads((FORMAT_3 / "expected.json").read_bytes())  # from transformers


def test_a_picture_is_traced_in_any_form(cli, tmp_path):
    model, opened = gf.load(VIT[1]), Image.open(PICTURE)
    forms = [PICTURE, str(PICTURE), PICTURE.read_bytes(), opened, np.array(opened)]
    traces = [model.trace(image=PICTURE), *model.trace(image=forms)]
    assert cli("explain", *SEES, "-o", tmp_path / "steps.npz").code == 0
    for trace in [*traces, np.load(tmp_path / "steps.npz")]:
        assert trace["logits"][0].tolist() == pytest.approx(EXPECTED["picture"], abs=1e-4)
    assert len(traces) == 6 and traces[0].tokens["encoder"][:2] == ["[class]", "r0c0"]

    pixels = read_image(model.checkpoint, PICTURE).pixels.requires_grad_()
    logits = model.transformer(pixels[None])[0, 0]
    gradients = model.trace(image=PICTURE, gradient=(1, 0)).gradients
    expected = torch.autograd.grad(logits[1] - logits[0], pixels)[0]
    torch.testing.assert_close(gradients["encoder.pixels"], expected, atol=1e-4, rtol=1e-3)
    edited = model.trace(image=PICTURE, edits={"encoder.pixels": torch.neg})["logits"]
    torch.testing.assert_close(edited, model.transformer(-pixels[None])[0], atol=1e-4, rtol=1e-3)


def test_a_sound_is_written_down_and_traced(cli):
    model = gf.load(WHISPER[1])
    text = model.tokenizer.decode(EXPECTED["speech"]).strip().replace("\ufffd", "⁇")
    assert model.generate(audio=SOUND) == text == cli("generate", *HEARS).out.strip("\n")
    assert json.loads(cli("generate", *HEARS, "--json").out)["output"] == text
    samples = read_audio(model.checkpoint, SOUND).samples
    _, own = model.trace(audio=[SOUND, (samples, 16000)])
    given = model.trace(audio=SOUND, target="the goats")
    assert (own["decoder.ids"].tolist(), given.output) == (EXPECTED["speech"][:-1], "the goats")

    def prompt(**languages):
        return "".join(model.trace(audio=SOUND, **languages).tokens["decoder"][1:3])

    assert prompt(source_language="German") == "<|de|><|transcribe|>"
    assert prompt(source_language="de", target_language="en") == "<|de|><|translate|>"
    assert prompt(source_language="de", target_language="de") == "<|de|><|transcribe|>"
    deaf = model.generate(audio=SOUND, silence=["cross.0.0", "cross.0.1"])
    edited = model.generate(audio=SOUND, edits={"*.0.cross_attention.heads": torch.zeros_like})
    assert deaf.original == text != deaf == edited


def test_the_walk_of_a_sound_needs_less_than_a_whole_trace(cli, monkeypatch, tmp_path):
    model = drawn("speech", 0, encoder_layers=2, decoder_layers=2, heads=2)
    folder = tmp_path / "model"
    save_folder(model.checkpoint, folder)
    command = "explain", "-m", folder, "--audio", SOUND
    size = 4 * sum(one.numel() for one in model.trace(audio=SOUND).values())
    monkeypatch.setattr(recorder, "_MOST_BYTES", size - 1)
    assert "encoder.0.self_attention.weights" in cli(*command).out
    assert "Keep fewer steps" in cli(*command, "-o", tmp_path / "steps.npz").err


def test_embed_takes_one_text_or_many():
    model, text = gf.load(BARE[1]), "My sister keeps three goats."
    assert model.embed(text).tolist() == pytest.approx(EXPECTED["embedder"], abs=1e-4)
    assert model.embed(["a", text])[1].tolist() == pytest.approx(EXPECTED["embedder"], abs=1e-4)
    with pytest.raises(gf.GlassformerError, match="reads a text, not a picture"):
        model.embed(image=PICTURE)
    with pytest.raises(gf.GlassformerError, match="has an output head"):
        gf.load(VIT[1]).embed(PICTURE)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("explain", *BARE, "--image", PICTURE), "reads a text, not a picture. Drop --image"),
        (("generate", "--audio", SOUND), "reads a text, not a sound. Drop --audio"),
        (("why", "a cat", *VIT), "reads a picture, not a text. Give one with --image"),
        (("heads", *VIT), "reads a picture. Give one with --image"),
        (("generate", *WHISPER), "reads a sound. Give one with --audio"),
        (("lens", *SEES, "--audio", SOUND), "--image or --audio, and only one"),
        (("explain", "a cat", *SEES), "a text or --image, and only one"),
        (("generate", "a cat", *HEARS), "a text or --audio, and only one"),
        (("explain", *SEES, "--target", "a"), "--target goes with a text"),
        (("why", *HEARS, "--chat"), "--chat goes with a text"),
        (("explain", "--example", "i-love-dogs", "--image", PICTURE), "--image does not go"),
        (("patch", *SEES, "--versus", "a", "--word", "a", "--instead", "b"), "compares two texts"),
        (("generate", *HEARS, "--seed", 0), "--seed does not go with --audio"),
        (("generate", *HEARS, "--steer", "a", "--against", "b"), "reads no text"),
        (("generate", *HEARS, "--target-language", "de", "--source-language", "en"), "only into"),
        (("generate", "a", "--source-language", "en"), "languages only with --audio"),
        (("generate", *VIT), "with --image"),
        (("translate", "a", *WHISPER), "with --audio"),
        (("translate", "a", *VIT), "with --image"),
        (("evaluate", SOUND, *WHISPER), "with --audio"),
        (("lens", "a", *BARE), "has no logits"),
    ],
)
def test_the_wrong_input_is_refused_with_the_way_out(cli, arguments, message):
    result = cli(*arguments)  # reading standard input would fail under pytest
    assert (result.code, result.out) == (2, "") and message in result.err


def test_the_output_may_not_be_the_picture(cli, tmp_path):
    picture = shutil.copy(PICTURE, tmp_path)
    for command in ("explain", "why"):
        assert "is an input" in cli(command, *VIT, "--image", picture, "-o", picture).err
    assert (tmp_path / PICTURE.name).read_bytes() == PICTURE.read_bytes()
