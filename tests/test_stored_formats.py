"""What users stored with a release must open in every later one. Never regenerate these files."""

import json
import shutil
from pathlib import Path

import pytest

import glassformer as gf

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
