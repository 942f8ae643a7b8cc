"""The overview, the attention grid, a token's journey and the output."""

import pytest
import torch
from torch.nn.functional import cosine_similarity

from glassformer.render.formats import save
from tests.render.page.reader import is_rounding_of, number, recording_of


@pytest.fixture(scope="module")
def recording():
    return recording_of()


def assert_shows(table, values):
    assert len(table["cells"]) == values.numel()
    assert all(is_rounding_of(one["text"], values[tuple(one["at"])]) for one in table["cells"])


def test_it_opens_on_the_text_the_output_and_a_map(read, recording):
    reader = read(recording)
    assert reader.texts(".hero .text") == ["a bad face.", "fed a"]
    reader.click("[data-key='Decoder layer:1']")
    reader.click("a.block.cross_attention")
    assert reader.address == "decoder.1.cross_attention.weights"


def test_the_grid_has_every_layer_and_head(read, recording):
    reader = read(recording, "#attention")
    reader.click("[data-key='Attention:cross']")
    assert reader.page.locator(".tile canvas.heat").count() == 2 * 3  # two heads and their mean
    reader.click("[title='Layer 1, head 1']")
    weights = recording.values["decoder.1.cross_attention.weights"]
    assert_shows(reader.look()["tables"][0], weights[1])
    reader.click("[data-key='Grid:lines']")
    assert reader.page.locator(".tile canvas.lines").count() == 2 * 3
    reader.click("[data-key='query 2']")
    shown = reader.texts(".keys .weight")
    assert all(is_rounding_of(*pair) for pair in zip(shown, weights[1, 2], strict=True))
    reader.press("ArrowRight")
    assert_shows(reader.look()["tables"][0], weights.mean(dim=0))


def test_masked_cells_are_hatched_and_clear_of_colour(read, recording):
    reader = read(recording, "#attention?kind=decoder")
    for cell in reader.look()["tables"][0]["cells"]:
        assert cell["masked"] == (cell["at"][1] > cell["at"][0]) != cell["coloured"]
    hatching = "node => getComputedStyle(node).backgroundImage"
    assert "repeating" in reader.page.locator("td.masked").first.evaluate(hatching)
    alphas = (
        "c => [...c.getContext('2d').getImageData(0, 0, 6, 6).data].filter((_, n) => n % 4 > 2)"
    )
    seen = reader.page.locator(".tile canvas").first.evaluate(alphas)
    assert seen == (255 * torch.ones(6, 6).tril()).flatten().tolist()


def test_hiding_special_tokens_shows_their_weight_and_never_renormalises(read, recording):
    reader = read(recording, "#attention?head=1")
    reader.click(".toggle input")
    table, weights = (
        reader.look()["tables"][0],
        recording.values["encoder.0.self_attention.weights"],
    )
    assert "</s>" not in table["columns"]
    assert_shows(table, weights[1, :, :-1])
    for (hidden,), true in zip(table["extras"], weights[1, :, -1], strict=True):
        assert is_rounding_of(hidden, true)


def test_following_a_token(read, recording):
    reader = read(recording)
    reader.click("[data-key='decoder 2']")
    table = recording.parameters["decoder.E"]
    cosines = cosine_similarity(table[recording.token_ids("decoder")[2]][None], table)
    nearest = cosines.argsort(descending=True)[1:9].tolist()
    assert reader.texts(".nearest th") == [recording.label("decoder", n) for n in nearest]
    assert all(map(is_rounding_of, reader.texts(".nearest td:last-child"), cosines[nearest]))

    for shown, kind in zip(reader.look()["tables"], ("self", "cross"), strict=True):
        layers = [recording.values[f"decoder.{n}.{kind}_attention.weights"] for n in range(2)]
        assert_shows(shown, torch.stack(layers).mean(dim=1)[:, 2])
    strongest = torch.stack(layers)[:, :, 2, :-1].max()
    assert is_rounding_of(reader.texts(".strongest td:last-child")[0], strongest)

    names = ["decoder.input", "decoder.0.feed_forward.output", "decoder.1.feed_forward.output"]
    first, before, last = (recording.values[name][2] for name in names)
    true = [last.norm(), cosine_similarity(last, before, 0), cosine_similarity(last, first, 0)]
    shown = reader.texts(f"[data-vector='{names[-1]}'] td:not(.strip)")
    assert all(is_rounding_of(*pair) for pair in zip(shown, true, strict=True))


def test_the_slider_shows_candidates_and_the_source_attended_to(read, recording):
    reader = read(recording, "#output")
    reader.page.locator("input[type=range]").fill("3")
    assert reader.address == "output?at=3"
    best = recording.values["probabilities"][3].topk(8)
    labels = [recording.label("decoder", n) for n in best.indices.tolist()]
    assert reader.texts(".candidates th")[:8] == labels
    assert all(map(is_rounding_of, reader.texts(".candidates td:last-child"), best.values))
    assert reader.texts(".candidates [data-on] th") == ["▁"]
    weights = recording.values["decoder.1.cross_attention.weights"].mean(dim=0)[3]
    shown = reader.texts(".columns .weight")
    assert all(is_rounding_of(*pair) for pair in zip(shown, weights, strict=True))


def test_a_language_model_opens_on_its_next_token(read):
    recording = recording_of("gpt2")
    reader, last = read(recording), recording.values["probabilities"][-1]
    assert reader.texts(".chips.large .token")[0] == recording.label("decoder", int(last.argmax()))
    reader.click(".chips.large a")
    assert float(number(reader.texts(".candidates td:last-child")[0])) == round(
        last.max().item(), 4
    )


def test_a_view_draws_the_trace_that_it_is_handed(read, recording, tmp_path):
    other = recording_of("gpt2", text="head")
    save(other, tmp_path / "other.html")
    draw = """async (html) => {
        const { Trace } = await import("page/trace.js");
        const { fileSource } = await import("page/file-source.js");
        const { attentionView } = await import("page/attention-view.js");
        const { element, fill } = await import("page/dom.js");
        const source = fileSource(new DOMParser().parseFromString(html, "text/html"));
        const view = await attentionView(new Trace(source, await source.describe()));
        fill(element("main"), view.nodes);
    }"""
    reader = read(recording, "#attention")
    reader.page.evaluate(draw, (tmp_path / "other.html").read_text(encoding="utf-8"))
    assert_shows(reader.look()["tables"][0], other.values["decoder.0.self_attention.weights"][0])
