"""Every command that fits a family works on it, and the others say what does."""

from dataclasses import replace

import pytest
import torch

from glassformer.checkpoints.loading import load_checkpoint
from tests.checkpoints.peers import (
    BUILDERS,
    ENCODERS,
    ENGLISH,
    GERMAN,
    WITH_CODES,
    edit_json,
    write_peer,
)

TRANSLATORS = ("marian", "bart", "t5", "mt5", *WITH_CODES)


@pytest.fixture(scope="module", params=BUILDERS)
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("peers") / request.param
    write_peer(request.param, folder)
    if request.param not in ENCODERS:
        edit_json(folder / "generation_config.json", max_new_tokens=8)
    return folder


@pytest.fixture
def files(model, tmp_path):
    sides = {"text.en": ENGLISH[:4]} | ({"text.de": GERMAN} if model.name in TRANSLATORS else {})
    for name, lines in sides.items():
        (tmp_path / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return [tmp_path / name for name in sides]


def test_commands(cli, model, files):
    fits = {
        ("explain", "the goats", "--step", "logits"): True,
        ("generate", "the goats"): model.name not in (*ENCODERS, *WITH_CODES),
        ("evaluate", *files): model.name not in ENCODERS,
        ("translate", "the goats"): model.name in TRANSLATORS,
    }
    for command, works in fits.items():
        result = cli(*command, "-m", model)
        assert result.code == (0 if works else 2), result.err
        assert result.out if works else "Use " in result.err


def test_fine_tuning_saves_a_model_that_reloads(cli, model, files, tmp_path):
    prefix = ("--prefix", "the ") if model.name in TRANSLATORS else ()
    result = cli("train", *files, "--init", model, "-o", tmp_path / "tuned", "--steps", 3, *prefix)
    if model.name in (*ENCODERS, *WITH_CODES):
        reason = "the text and the label" if model.name in ENCODERS else "language codes"
        assert result.code == 2 and reason in result.err
        return
    assert result.code == 0, result.err
    before, after = load_checkpoint(model), load_checkpoint(tmp_path / "tuned")
    assert after.decoding == before.decoding
    assert replace(after.config, dropout=0) == replace(before.config, dropout=0)
    assert after.prefix == "".join(prefix[1:])
    assert after.source_tokenizer.encode(ENGLISH[4]) == before.source_tokenizer.encode(ENGLISH[4])
    old, new = (one.transformer.output_head.w_out.weight for one in (before, after))
    assert torch.allclose(old, new, atol=0.1)
