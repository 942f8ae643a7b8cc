"""`train --watch` keeps what the model was at each moment, and changes nothing."""

import base64
import json
import re
import zlib

import numpy as np
import pytest
import torch

import glassformer as gf
from glassformer.training.run_folder import RunFolder
from glassformer.training.trainer import Trainer
from glassformer.training.watch import watched_so_far
from tests.helpers import SMALL
from tests.training.test_faults import on_call, outcome

pytestmark = pytest.mark.usefixtures("no_curves")
SETTINGS = SMALL | {"tokenizer": "character", "dropout": 0.1, "batch_tokens": 200}


def watched(folder):
    page = (folder / "watch.html").read_text("utf-8")
    return json.loads(re.search(r'id="description">(.*?)</script>', page)[1])


def unpacked(array):
    planes = np.frombuffer(zlib.decompress(base64.b64decode(array["blob"])), np.uint8)
    codes = 256 ** np.arange(array["width"]) @ planes.reshape(array["width"], -1)
    return ((codes >> 1) ^ -(codes & 1)).reshape(array["shape"]) / 10 ** array["decimals"]


@pytest.fixture
def train(pairs, tmp_path, monkeypatch):
    monkeypatch.setattr("glassformer.training.watch._MOST_TIME", 1e9)

    def run(name, watch, **options):
        settings = SETTINGS | options.pop("settings", {})
        options = {"steps": 40, "device": "cpu", "settings": settings} | options
        return gf.train(pairs, output=tmp_path / name, watch=watch, **options)

    return run


def test_the_last_moment_is_the_model_and_the_weights_are_those_of_an_unwatched_run(
    train, pairs, tmp_path
):
    source, target = pairs.read_text().splitlines()[7].split("\t")
    model = train("watched", source)
    train("plain", None)
    assert outcome(tmp_path / "watched")[:2] == outcome(tmp_path / "plain")[:2]

    run = watched(tmp_path / "watched")
    steps, last = [one["step"] for one in run["moments"]], run["moments"][-1]
    assert run["target"] == target and steps[:4] == [0, 1, 2, 3] and steps[-2:] == [37, 40]
    trace, labels = model.trace(source, target), model.tokenizer.encode(target)
    loss = torch.nn.functional.cross_entropy(trace["logits"], torch.tensor(labels))
    assert last["loss"] == pytest.approx(loss.item(), abs=1e-4)
    assert last["loss"] < run["moments"][0]["loss"]
    for name, packed in last["steps"].items():
        assert unpacked(packed) == pytest.approx(trace[name].numpy(), abs=0.0051)


def test_a_moment_of_an_earlier_release_is_read(tmp_path):
    folder, name = RunFolder(tmp_path), "decoder.0.self_attention.q"
    folder.work.mkdir()
    array = {"shape": [1, 2, 2], "unit": 0.02, "bytes": "f4EAMg=="}  # 127, -127, 0, 50
    (folder.work / "watch.json").write_text('{"text": "ab", "target": null}')
    (folder.work / "watch-000000000.json").write_text(json.dumps({"steps": {name: array}}))
    (moment,) = watched_so_far(folder)["moments"]
    assert unpacked(moment["steps"][name]).tolist() == [[[2.54, -2.54], [0, 1]]]


def test_a_run_that_died_past_its_last_save_gives_the_same_page(train, tmp_path, monkeypatch):
    def die(*_):
        raise MemoryError

    settings = {"settings": {"save_seconds": 0}}
    train("whole", "abc => CBA", **settings)
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        on_call(patch, Trainer, "tensors", 12, die)
        train("stopped", "abc => CBA", **settings)
    with pytest.raises(gf.GlassformerError, match="differs from its own in: --watch"):
        train("stopped", "ab", **settings)
    stored = tmp_path / "stopped" / "unfinished-run" / "watch.json"
    earlier = json.loads(stored.read_bytes())
    del earlier["attentions"]  # as an earlier release left it
    stored.write_text(json.dumps(earlier))
    train("stopped", "abc => CBA", **settings)
    assert watched(tmp_path / "stopped") == watched(tmp_path / "whole")


@pytest.mark.parametrize("task", ["translation", "lm"])
def test_a_text_that_is_not_in_the_data(train, tmp_path, task):
    options = {"task": task, "settings": {"encoder_layers": int(task != "lm")}}
    train("run", "abcdea", steps=6, **options)
    run = watched(tmp_path / "run")
    assert run["target"] is None and all(one["loss"] > 0 for one in run["moments"])
    train("run", None, steps=1, overwrite=True, **options)
    assert not (tmp_path / "run" / "watch.html").exists()


@pytest.mark.parametrize(("text", "message"), [(" ", "is empty"), ("a" * 70, "2 to 64 tokens")])
def test_a_bad_text_is_refused_before_the_run(train, tmp_path, text, message):
    with pytest.raises(gf.GlassformerError, match=message):
        train("run", text)
    assert not (tmp_path / "run").exists()
