"""What users stored with a release must open in every later one. Never regenerate these files."""

import json
import shutil
from pathlib import Path

import pytest
import torch

import glassformer as gf
from glassformer.checkpoints.folder import load_folder, save_folder
from glassformer.checkpoints.media_inputs import read_audio, read_image
from glassformer.generation.transcribe import transcribe
from glassformer.inference.embedding import embed

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_bytes())


@pytest.mark.parametrize("name", ["subword", "word"])
def test_a_model_gives_the_numbers_that_it_gave(name):
    trace = gf.load(FORMAT_1 / name).trace("The dog sleeps.", "Der Hund schläft.")
    assert trace["encoder.ids"].tolist() == EXPECTED[name]["ids"]
    assert trace["logits"][-1, :8].tolist() == pytest.approx(EXPECTED[name]["logits"], abs=1e-4)


def test_an_unfinished_run_ends_as_it_would_have(tmp_path, capsys):
    folder, expected = (
        shutil.copytree(FORMAT_1 / "unfinished", tmp_path / "run"),
        EXPECTED["unfinished"],
    )
    gf.train(
        FORMAT_1 / "pairs.tsv", output=folder, steps=6, settings=expected["settings"], device="cpu"
    )
    assert "Resuming at step 3" in capsys.readouterr().err
    log = map(json.loads, (folder / "log.jsonl").read_bytes().splitlines())
    assert [entry["valid_loss"] for entry in log] == pytest.approx(expected["valid_loss"], abs=1e-3)


FORMAT_2 = FORMAT_1.with_name("format-2")


@pytest.mark.parametrize("name", ["translator", "chat", "classifier"])
def test_a_version_2_folder_opens_whole_with_its_numbers(name, tmp_path):
    expected = json.loads((FORMAT_2 / "expected.json").read_bytes())[name]
    logits = gf.load(FORMAT_2 / name).transformer(*map(torch.tensor, expected["ids"]))
    assert logits[0, -1].tolist() == pytest.approx(expected["logits"], abs=1e-4)
    assert_opens_whole(FORMAT_2 / name, tmp_path)


def assert_opens_whole(folder, scratch):
    save_folder(load_folder(folder), scratch)
    stored, again = (json.loads((x / "model.json").read_bytes()) for x in (folder, scratch))
    for key in stored.keys() - {"format_version"}:
        is_table = isinstance(stored[key], dict)
        assert stored[key].items() <= again[key].items() if is_table else stored[key] == again[key]


FORMAT_3 = FORMAT_1.with_name("format-3")


@pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
@pytest.mark.parametrize("name", ["picture", "speech", "embedder"])
def test_a_version_3_folder_opens_whole_with_its_numbers(name, tmp_path):
    """The expected numbers are transformers', for the folders that these were imported from."""
    checkpoint = load_folder(FORMAT_3 / name)
    if name == "picture":
        pixels = read_image(checkpoint, FORMAT_3 / "picture.png").pixels
        found = checkpoint.transformer(pixels[None])[0, 0].tolist()
    elif name == "speech":
        heard = transcribe(checkpoint, read_audio(checkpoint, FORMAT_3 / "sound.wav").spectrogram)
        found = heard.prompt_ids + heard.ids
    else:
        found = embed(checkpoint, ["My sister keeps three goats."])[0].tolist()
    expected = json.loads((FORMAT_3 / "expected.json").read_bytes())[name]
    assert found == pytest.approx(expected, abs=1e-4)
    assert_opens_whole(FORMAT_3 / name, tmp_path)
