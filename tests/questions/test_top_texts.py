"""The texts that most excite a neuron or a direction."""

import json
from itertools import product

import numpy as np
import pytest
import torch

import glassformer as gf
from tests.helpers import random_checkpoint
from tests.questions.hooks import Pair, before

STEP = "decoder.1.feed_forward.activated"
TEXTS = [" ".join(x) for x in product(["the", "old sea", "a hen"], ["was", "the old man", "sat"])]


@pytest.mark.parametrize("by", ["neuron", "direction"])
@pytest.mark.parametrize("start", [0, 1])
def test_the_ranking_equals_one_by_hooks_on_transformers(by, start, tmp_path):
    pair, seen = Pair("gpt2", tmp_path), []
    with torch.no_grad(), before(pair.feed_forward("decoder", 1).c_proj, seen.append):
        for text in TEXTS:
            pair.peer(torch.tensor([pair.ours.tokenizer.encode(text)]))
    width = seen[0].size(-1)
    vector = np.eye(width)[3] if by == "neuron" else np.random.default_rng(0).normal(size=width)
    values = [x[0].numpy() @ vector / np.linalg.norm(vector) for x in seen]
    peaks = [one[start:].max() for one in values]
    asked = {by: 3 if by == "neuron" else vector}
    answer = pair.ours.top_texts(iter(TEXTS), STEP, top=4, start=start, **asked)
    assert [x["value"] for x in answer["texts"]] == pytest.approx(sorted(peaks)[:-5:-1], abs=1e-4)
    assert answer["percentiles"]["50"] == pytest.approx(np.median(peaks), abs=1e-4)
    for one in answer["texts"]:
        assert one["text"] == TEXTS[one["index"]] and len(one["tokens"]) == len(one["values"])
        assert one["values"] == pytest.approx(values[one["index"]], abs=1e-4)
        assert one["position"] == start + values[one["index"]][start:].argmax()


@pytest.mark.parametrize("name", ["texts.txt", "texts.csv"])
def test_the_command_reads_lines_or_a_column(cli, name, tmp_path):
    texts, step = ["I love dogs.", "Yes, it rains."], "encoder.1.feed_forward.activated"
    rows = [texts[0], "", texts[1]]
    if name.endswith("csv"):
        rows = ["label,Text", *(f'x,"{one}"' for one in texts)]
    (file := tmp_path / name).write_text("\r\n".join(rows))
    command = "lens", "--texts", file, "--step", step, "--neuron", 5
    found = json.loads(cli(*command, "--json").out)["texts"]
    expected = gf.load().top_texts(texts, step, 5)["texts"]
    assert [(x["text"], x["values"]) for x in found] == [(x["text"], x["values"]) for x in expected]
    assert next(x["place"] for x in found if x["text"] == texts[1]) == "Line 3"
    printed, best = cli(*command, "-o", tmp_path / "top.svg").out, found[0]
    assert f"[{best['tokens'][best['position']]}]:" in printed
    assert "Line 3" in (tmp_path / "top.svg").read_text("utf-8")
    assert "needs --step" in cli(*command[:3]).err and "--texts" in cli("lens", "a", "--top", 1).err


def test_a_neuron_that_never_fires_is_called_so():
    model = gf.Model(random_checkpoint("decoder"))
    model.transformer.decoder.layers[1].feed_forward.sublayer.w_1.bias.data[2] = -100
    note = model.top_texts(["ab", "cd"], STEP, 2).explanation.sections[0].note
    assert note == "Every text has the same peak, so their order means nothing."


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"neuron": 8}, "neurons 0 to 7"),
        ({"neuron": None}, "either --neuron"),
        ({"neuron": None, "direction": [1, 2]}, "vector of 8"),
        ({"neuron": None, "direction": [0] * 8}, "not all 0"),
        ({"step": "*.output"}, "one step"),
        ({"step": "decoder.0.self_attention.heads"}, "Try decoder.0.self_attention.concat"),
        ({"step": STEP}, "Try decoder.1.feed_forward.update"),  # each expert has its own neurons
        ({"top": 0}, "1 or more"),
        ({"start": 2}, "No text has a token"),
    ],
)
def test_what_cannot_be_done_is_explained(options, message):
    model = gf.Model(random_checkpoint("decoder", experts=3))
    with pytest.raises(gf.GlassformerError, match=message):
        model.top_texts(["ab", "c"], **{"step": "decoder.output", "neuron": 0} | options)
