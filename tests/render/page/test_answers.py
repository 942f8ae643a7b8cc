"""The pages of `why`, `lens`, `patch`, `heads` and `generate`, in a browser."""

import pytest

import glassformer as gf
from tests.helpers import random_checkpoint
from tests.render.page.reader import cut_tokens, is_rounding_of
from tests.test_stored_formats import FORMAT_3

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
ODD = "</script><b> $x$ \x1b"
QUESTIONS = {
    "why": lambda model: model.why(f"ab {ODD} cd", "a", "b"),
    "lens": lambda model: model.lens(f"ab {ODD}", "a", "b"),
    "patch": lambda model: model.patch(f"a {ODD}", f"b {ODD}", "a", "b", by="head"),
    "paths": lambda model: model.patch(
        [f"a {ODD}", f"c{ODD}", "a"], [f"b {ODD}", f"d{ODD}", ODD], "a", "b", by="path"
    ),
    "pairs": lambda model: model.patch([f"a {ODD}", "cd"], [f"b {ODD}", "dd"], "a", "b"),
    "heads": lambda model: model.heads(f"ab {ODD} cd", "cd", "ab", versus="ab cd"),
    "survey": lambda model: model.heads(ODD),
    "comparison": lambda model: model.generate(ODD, max_tokens=5, silence="0.1")._answer,
}


@pytest.fixture(scope="module")
def model():
    return gf.Model(random_checkpoint("decoder", alphabet=f"abcd {ODD}", max_length=300))


@pytest.fixture
def opened(open_file, tmp_path):
    def open_it(answer):
        answer.save(tmp_path / "answer.html")
        page = open_file(tmp_path / "answer.html")
        page.wait_for_selector("h1")
        return page

    return open_it


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_page_has_the_sentences_and_a_users_text_stays_text(model, opened, question, capsys):
    answer = QUESTIONS[question](model)
    page = opened(answer)
    answer.show()
    printed, shown = (
        " ".join(x.split()) for x in (capsys.readouterr().out, page.inner_text("main"))
    )
    assert "</script><b> $x$ \\x1b" in shown and page.locator("main b").count() == 0
    assert page.title().startswith(page.inner_text("h1"))
    for section in answer.explanation.printable().sections:
        assert all(one in shown and one in printed for one in (section.title, section.note))
    assert page.locator(".shaded").count() == page.locator(".legend").count()
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_why_defines_its_gap_and_has_one_sign_convention(model, opened):
    answer = model.why("ab cd da", "a", "b")
    page = opened(answer)
    assert f"The gap is ln P(a) − ln P(b) = {answer['gap']:+.2f}" in page.inner_text("main")
    words = sorted(answer["source_words"], key=lambda one: one["positions"])
    supports = [-one["change"] for one in words], [one["integrated"] for one in words]
    for chart, values in zip(page.locator(".signed-bars").all(), supports, strict=True):
        assert chart.locator("thead th").all_inner_texts() == [
            "← speaks for 'b'",
            "speaks for 'a' →",
        ]
        sides = chart.locator("td:has(> span)").evaluate_all("all => all.map((x) => x.className)")
        assert sides == ["above" if one > 0 else "below" for one in values]
    heads = sorted(answer["heads"], key=lambda one: (one["layer"], one["head"]))
    cells = page.locator(".cell").all_inner_texts()
    assert all(is_rounding_of(x, -one["change"]) for x, one in zip(cells, heads, strict=True))
    assert page.locator(".poles > span").all_inner_texts() == ["speaks for 'b'", "speaks for 'a'"]


def test_the_graph_joins_each_sender_to_its_receivers_input(model, opened):
    answer = model.patch("a cd", "b cd", "a", "b", by="path", sender="0.1", receiver="1.0.k")
    graph = opened(answer).locator(".graph svg")
    (edge,) = answer["edges"]
    assert graph.locator("path title").text_content() == f"0.1 → 1.0 K: {edge['restored']:+z.3f}"
    assert graph.locator("path").get_attribute("class") == ("above", "below")[edge["restored"] < 0]
    ends = """x => [0, x.getTotalLength()].map((at) => x.getPointAtLength(at))
        .flatMap((point) => [point.x, point.y])"""
    sender, port = (
        graph.locator(f"g:has(text:text-is('{name}')) rect").evaluate(
            "({x, y, width, height}) => [x, y, width, height].map((one) => one.baseVal.value)"
        )
        for name in ("0.1", "K")
    )
    expected = [sender[0] + sender[2] / 2, sender[1], port[0] + port[2] / 2, port[1] + port[3]]
    assert graph.locator("path").evaluate(ends) == pytest.approx(expected, abs=0.01)


def test_top_texts_mark_each_peak_and_a_users_text_stays_text(model, opened):
    answer = model.top_texts([ODD, "ab", "c<b>"], "decoder.output", 1, start=1)
    page = opened(answer)
    peaks = page.locator('.strip .chip[data-look="strong"] .size').all_inner_texts()
    assert all(
        is_rounding_of(x, one["value"]) for x, one in zip(peaks, answer["texts"], strict=True)
    )
    assert page.locator("main b").count() == 0 and "\x1b" not in page.inner_text("main")


def test_a_long_lens_scrolls_to_its_word_and_its_cells_keep_their_size(model, opened):
    answer = model.lens("abcd " * 50, "a")
    grid = opened(answer).locator(".likeliest")
    assert grid.locator(".cell").count() == 2 * len(answer["inputs"]) > 400
    cell = grid.locator(".cell").last.bounding_box()
    assert cell["height"] > 25 and cell["width"] > 35 and 0 < cell["x"] < 1280
    assert 0 < grid.locator("tbody th").first.bounding_box()["x"] < 100


def test_patch_runs_as_its_text_does_and_cuts_no_token(opened):
    long = "استقلاليتهم" * 4
    model = gf.Model(checkpoint := random_checkpoint("decoder", alphabet="بيتن"))
    tokenizer = checkpoint.source_tokenizer
    tokenizer.piece = lambda one, usual=tokenizer.piece: usual(one).replace("ت", long)
    page = opened(model.patch("بيت", "نيت", 4, 5))
    labels = page.locator(".restored thead .token")
    places = [one.bounding_box()["x"] for one in labels.all()]
    assert places == sorted(places, reverse=True)
    assert long in labels.all_inner_texts() and cut_tokens(page) == []


@pytest.mark.parametrize("kind", ["image", "audio"])
@pytest.mark.parametrize("question", ["why", "heads"])
def test_a_grid_covers_its_picture(opened, question, kind, tmp_path):
    folder, options = "picture", {"image": FORMAT_3 / "picture.png"}
    if kind == "audio":
        folder, options = "speech", {"audio": FORMAT_3 / "sound.wav", "target": "the <b> goats"}
        options |= {"word": "goats", "instead": "the"} if question == "why" else {}
    answer = getattr(gf.load(FORMAT_3 / folder), question)(**options)
    page = opened(answer)
    blocks = [x for one in answer.explanation.sections for x in (*one.blocks, *one.charts)]
    overlays = [one for one in blocks if one.kind == "overlay"]
    assert overlays and page.locator("main b").count() == 0
    for block, picture in zip(overlays, page.locator(".picture").all(), strict=True):
        assert picture.locator("img").evaluate("image => image.naturalWidth") > 0
        if block.values:
            whole, last = (picture.locator(x).last.bounding_box() for x in ("img", "span"))
            for start, size, count in (("x", "width", block.columns), ("y", "height", block.rows)):
                expected = whole[start] + whole[size] * (1 - 1 / len(count))
                assert last[start] == pytest.approx(expected, abs=1)
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    answer.save(tmp_path / "answer.svg")
    figure = (tmp_path / "answer.svg").read_text("utf-8")
    assert figure.count("<image") == sum(2 if one.values else 1 for one in overlays)
