"""What a live page computes in a browser is what Python computes."""

import itertools
import random

import pytest
import torch

import glassformer as gf
from glassformer.api.live import export_page
from glassformer.api.model import Model
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.inference.search import search
from glassformer.tracing.parameters import equation_parameters
from tests.checkpoints.test_downloaded import downloaded
from tests.helpers import SMALL
from tests.render.live.visitor import assert_same_steps, bare, python_pass, request_for

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
_PARTS = (
    ["Tom", "My sister", "The old dog", "Nobody", "Zoë's teacher", "A child"],
    ["likes", "didn't buy", "has never seen", "will paint", "is looking for"],
    ["the red house", "12 apples", "a café", "it", "“Moby-Dick”", "our books, I think"],
    [".", "?", " today!", " because it rains."],
)
ODD = [
    "a",
    "<b>x</b> & </s>",
    "naïve 😀 日本語",
    "two  spaces\tand a tab",
    "مرحبا بالعالم",
    "3.14%",
]


def sentences(count=200):
    every = ["{} {} {}{}".format(*one) for one in itertools.product(*_PARTS)]
    return ODD + random.Random(0).sample(every, count - len(ODD))


def changes_in(checkpoint):
    """A silenced head, a cell of each stack, and one that lies beyond any text."""
    stack = "encoder" if checkpoint.config.encoder_layers else "decoder"
    return [
        ["decoder.0.self_attention.heads", [1], 0],
        [f"{stack}.0.feed_forward.hidden", [1, 3], 9.5],
        ["decoder.0.self_attention.scores", [0, 2, 1], -4],
        ["decoder.0.feed_forward.output", [250, 0], 1],
    ]


@pytest.fixture(scope="module")
def trained(export, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    pairs = "".join(f"{one}\t{' '.join(one.split()[::-1])}\n" for one in sentences(700)[len(ODD) :])
    (folder / "pairs.tsv").write_text(pairs, encoding="utf-8")
    gf.train(folder / "pairs.tsv", output=folder / "model", steps=150, settings=SMALL)
    return folder / "model", export(export_page, folder / "model", (None, None))


@pytest.fixture(scope="module")
def starter(starter_page):
    return "starter", starter_page


@pytest.mark.parametrize(
    ("model", "browser"), [("starter", "chromium"), ("starter", "firefox"), ("trained", "chromium")]
)
def test_a_translator(model, browser, visit, request):
    name, page = request.getfixturevalue(model)
    checkpoint, user, texts = load_checkpoint(str(name)), visit(page, browser), sentences()
    for changes in [], changes_in(checkpoint):
        user.assert_like_the_server(checkpoint, request_for(texts[-1], changes))
    requests = [
        request_for(text, changes_in(checkpoint)[: n % 10 == 0]) for n, text in enumerate(texts)
    ]
    script = """async (requests) => {
        const { ask } = await import("page/server.js");
        const found = [];
        for (const of of requests) {
            const { stacks, output } = (await ask("trace", { of, names: [] })).about;
            found.push([{ encoder: stacks.encoder.ids, decoder: stacks.decoder.ids }, output]);
        }
        return found;
    }"""
    passes = [python_pass(checkpoint, one) for one in requests]
    expected = [[one.reading.ids, one.outcome()["output"]] for one in passes]
    assert user.page.evaluate(script, requests) == expected
    assert len({output for _, output in expected}) > 20


def test_distilgpt2(export, visit):
    downloaded(name := "distilbert/distilgpt2")
    page, checkpoint = export(export_page, name, (None, None)), load_checkpoint(name)
    assert page.name == "index.html"
    assert all(one.stat().st_size < 25e6 for one in page.parent.iterdir())
    user, texts = visit(page), sentences()
    request = request_for("The old dog has never seen", changes_in(checkpoint))
    expected = python_pass(checkpoint, request).arrays().recording.values
    assert_same_steps(user.ask("exact", of=request)["steps"], expected)

    script = """async (requests) => {
        const { ask } = await import("page/server.js");
        const found = [];
        for (const [of, count] of requests) {
            const request = { of, written: [], temperature: 0, top_p: 1 };
            let next;
            for (let n = 0; n <= count; n++) {
                next = await ask("step", request);
                request.written.push(next.drawn);
            }
            found.push([next.given, request.written, next.text]);
        }
        return found;
    }"""
    # Ten texts go on for long, and the others for one token, since each token takes a pass.
    requests = [[request_for(text), 8 * (n % 20 == 1)] for n, text in enumerate(texts)]
    tokenizer, expected = checkpoint.target_tokenizer, []
    for text, (_, count) in zip(texts, requests, strict=True):
        ids, decoding = tokenizer.encode(text), bare(checkpoint).decoding
        decoding = decoding.override(temperature=0.0, max_tokens=count + 1)
        written = search(checkpoint.transformer, [ids], decoding)[0][0].ids
        expected.append([ids, written, tokenizer.decode(written[:-1])])
    assert user.page.evaluate(script, requests) == expected


def test_a_changed_weight(starter_page, visit):
    checkpoint, text = load_checkpoint("starter"), "My sister likes it."
    user, plain = visit(starter_page), python_pass(checkpoint, request_for(text))
    before = plain.arrays().recording.values["logits"]
    # The second is tied to the embeddings.
    word = plain.reading.ids["encoder"][1]
    changes = [["encoder.1.feed_forward.W_1", [3, 200], 5], ["W_out", [7, word], -2]]
    for name, place, value in changes:
        equation_parameters(checkpoint.transformer)[name].data[tuple(place)] = value
    expected = python_pass(checkpoint, request_for(text)).arrays().recording.values
    assert_same_steps(user.ask("exact", of=request_for(text, changes))["steps"], expected)
    assert not torch.allclose(expected["logits"][0], before[0], atol=0.01)


def test_the_lens(starter_page, visit):
    text, checkpoint = "I love dogs.", bare(load_checkpoint("starter"))
    found = visit(starter_page).ask("lens", of=request_for(text), word="liebe")["explanation"]
    (likeliest,), (ranks,) = (one["blocks"] for one in found["sections"])
    expected = Model(checkpoint).lens(text, word="liebe")
    assert likeliest["texts"] == expected["tokens"]
    torch.testing.assert_close(likeliest["values"], expected["probabilities"], atol=1e-4, rtol=0)
    torch.testing.assert_close(
        ranks["values"], expected["word"]["probabilities"], atol=1e-4, rtol=0
    )
    assert [row[1] for row in ranks["texts"]] == [f"{x[1]:,}" for x in expected["word"]["ranks"]]
