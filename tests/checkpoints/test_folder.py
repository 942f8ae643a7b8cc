import errno
import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import glassformer as gf
from glassformer.checkpoints.folder import load_folder, save_folder
from glassformer.text.vocabulary import WordTokenizer
from tests.helpers import random_checkpoint


@pytest.fixture
def folder(tmp_path):
    save_folder(random_checkpoint(), tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("sizes", [{}, {"source_vocab_size": 5, "tie_output": False}])
def test_a_saved_model_is_the_same_model(tmp_path, sizes):
    saved = random_checkpoint(**sizes)
    if sizes:
        saved.source_tokenizer = WordTokenizer(["bad", "egg"], sentences=True)
    save_folder(saved, tmp_path)
    loaded = load_folder(tmp_path)
    assert (loaded.config, loaded.decoding) == (saved.config, saved.decoding)
    assert len(list(loaded.transformer.parameters())) == len(list(saved.transformer.parameters()))
    before, after = (gf.Model(one).trace("bad egg", "face") for one in (saved, loaded))
    torch.testing.assert_close(dict(before), dict(after), atol=1e-6, rtol=0)


def test_a_loaded_model_no_longer_needs_its_file(folder, tmp_path):
    model = gf.load(folder)
    before = model.trace("bad", "egg")["logits"]
    save_folder(random_checkpoint(seed=1), tmp_path / "other")
    shutil.copyfile(tmp_path / "other" / "model.safetensors", folder / "model.safetensors")
    assert torch.equal(model.trace("bad", "egg")["logits"], before)


def replaced(old, new):
    return lambda content: content.replace(old, new)


@pytest.mark.parametrize(
    ("name", "change", "named"),
    [
        ("model.safetensors", lambda content: content[:-100], "damaged"),
        ("model.safetensors", lambda content: content[:-4] + b"flip", "checksum"),
        ("model.safetensors", None, "missing"),
        ("tokenizer.json", lambda content: content[:9], "tokenizer.json is missing or damaged"),
        ("model.json", lambda content: content[:50], "damaged"),
        ("model.json", lambda content: b"[]", "format_version"),
        (
            "model.json",
            replaced(b'"format_version": 3', b'"format_version": 7'),
            "version 7.*Upgrade",
        ),
        ("model.json", replaced(b'"d_ff": 12', b'"d_ff": 13'), "shape"),
        ("model.json", replaced(b'"encoder_layers": 2', b'"encoder_layers": 3'), "lacks"),
        ("model.json", replaced(b'"encoder_layers": 2', b'"encoder_layers": 1'), "does not use"),
        ("model.json", replaced(b'"window":', b'"windows":'), "sets windows.* mean 'window'"),
        ("model.json", None, "model.json"),
    ],
)
def test_a_damaged_folder_names_its_fault(folder, name, change, named):
    if change:
        (folder / name).write_bytes(change((folder / name).read_bytes()))
    else:
        (folder / name).unlink()
    with pytest.raises(gf.GlassformerError, match=named):
        gf.load(folder)


@pytest.mark.parametrize("writes", range(3))
def test_a_full_disk_leaves_the_older_model_whole(folder, monkeypatch, writes):
    before, room = {path: path.read_bytes() for path in folder.iterdir()}, [None] * writes

    def fsync(_):
        if not room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        room.pop()

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(gf.GlassformerError, match="No space left"):
        save_folder(random_checkpoint(alphabet="xyz"), folder)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_private_model_stays_private_and_keeps_its_lists(tmp_path):
    save_folder(random_checkpoint(), tmp_path)
    for path in tmp_path.iterdir():
        path.chmod(0o600)
    old, lists = list(tmp_path.iterdir()), {"target_words": frozenset({"hund", "öl"})}
    save_folder(replace(random_checkpoint(), language_pair=("en", "de"), **lists), tmp_path)
    assert {path.stat().st_mode & 0o777 for path in old} == {0o600}
    loaded = load_folder(tmp_path)
    assert (loaded.language_pair, loaded.target_words) == (("en", "de"), {"hund", "öl"})
    (tmp_path / "target_words.txt.gz").write_bytes(b"hund")
    with pytest.raises(gf.GlassformerError, match=r"target_words.* damaged"):
        load_folder(tmp_path)


@pytest.mark.parametrize(
    ("name", "old", "new", "named"),
    [
        ("picture", b'"side": 12', b'"side": 8', "image settings .* do not fit"),
        ("picture", b'"resample": 3', b'"resample": 9', "damaged .*resample"),
        ("picture", b'"resample":', b'"resampling":', "sets resampling"),
        ("speech", b'"hop": 160', b'"hop": 0', "damaged .*hop"),
        ("speech", b'"language": null', b'"language": "fr"', "no token for its own language"),
        ("embedder", b'"max_tokens": 9', b'"max_tokens": 9000', "embedding settings"),
    ],
)
def test_damaged_settings_of_an_input_are_named(name, old, new, named, tmp_path):
    stored = Path(__file__).parent.parent / "fixtures" / "format-3" / name
    path = shutil.copytree(stored, tmp_path / name) / "model.json"
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(gf.GlassformerError, match=named):
        load_folder(path.parent)
