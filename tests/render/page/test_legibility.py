"""What a reader must be able to make out, in any script, and find again after a click."""

from copy import copy
from dataclasses import replace

import html5lib
import pytest

from glassformer.api.trace import Trace
from tests.render.page.reader import cut_tokens, is_rounding_of, recording_of

WEIGHTS = "encoder.0.self_attention.weights"
LONG = "a bad face. " * 4
_STYLES = "(all, names) => all.map((x) => names.map((name) => getComputedStyle(x)[name]))"


def spelled(*tokens, length=None):
    """A pass whose first tokens are spelled so."""
    text = "abcdef ."[: len(tokens)] * (1 + len(tokens) // 9)
    recording = recording_of("bert", (text * length)[:length] if length else text, max_length=100)
    tokenizer = copy(recording.tokenizers["encoder"])
    pieces = dict(zip(recording.token_ids("encoder"), tokens, strict=False))
    tokenizer.any_piece = lambda one, usual=tokenizer.any_piece: pieces.get(one) or usual(one)
    return replace(recording, tokenizers={"encoder": tokenizer})


def box(reader, selector, at=0):
    return reader.page.locator(selector).nth(at).bounding_box()


def test_no_label_is_upside_down_and_no_number_tiny(read):
    reader = read(spelled(*"我们非常喜欢这只小狗和那只猫"), "#attention")
    for address in ("attention", "encoder.0.self_attention.weights"):
        reader.visit(address)
        labels = reader.page.locator("thead th, thead th *")
        turns = labels.evaluate_all(_STYLES, ["rotate", "transform"])
        assert turns and all(one == ["none", "none"] for one in turns)
        sizes = reader.page.locator("[data-cell]").evaluate_all(_STYLES, ["fontSize"])
        assert min(float(size.removesuffix("px")) for (size,) in sizes) >= 11


def test_arabic_runs_from_right_to_left(read):
    reader = read(spelled("الكت", "##اب", "هنا"), "#token?stack=encoder&at=0")
    assert box(reader, "a.chip", 0)["x"] > box(reader, "a.chip", 1)["x"]
    edges = """(chip) => {
        const text = document.createTreeWalker(chip, NodeFilter.SHOW_TEXT).nextNode();
        const mark = new Range();
        mark.setStart(text, 0);
        mark.setEnd(text, 1);
        const [own, all] = [mark, chip].map((one) => one.getBoundingClientRect());
        return own.left - (all.left + all.right) / 2;
    }"""
    assert reader.page.locator("a.chip").nth(1).evaluate(edges) > 0  # "##" is on the right


@pytest.mark.parametrize(("length", "labelled"), [(37, 37), (100, 20)])
def test_a_heat_map_is_labelled_and_its_columns_run_as_the_text_does(read, length, labelled):
    recording = spelled("שלום", "לכל", "העולם", length=length)
    reader, tokens = read(recording, f"#{WEIGHTS}"), recording.row_labels("encoder")
    picture, every = box(reader, ".whole .picture"), round(length / labelled)
    assert reader.texts(".labels.above > *") == reader.texts(".labels.aside > *") == tokens[::every]
    column, row = box(reader, ".labels.above > *", 4), box(reader, ".labels.aside > *", 2)
    assert column["x"] > picture["x"] + picture["width"] / 2
    reader.page.mouse.click(column["x"] + column["width"] / 2, row["y"] + row["height"] / 2)
    assert reader.address.endswith(f"row={2 * every}&col={4 * every}")
    before = box(reader, "[aria-selected]")["x"], box(reader, ".outline.window")
    assert before[1]["x"] < column["x"] < before[1]["x"] + before[1]["width"]
    reader.press("Shift+ArrowLeft")
    assert box(reader, "[aria-selected]")["x"] < before[0] and cut_tokens(reader.page) == []
    value = recording.values[WEIGHTS][0, 2 * every, 4 * every + 1]
    assert is_rounding_of(reader.look()["answer"], value)


def test_no_token_is_cut_in_any_script(read):
    tokens = (
        "Donaudampfschifffahrtsgesellschaft",
        "بيتًا",
        "ปั๊มน้ำที่",
        "हिन्दीकृष्ण",
        "我们",
        "🎉",
        "-" * 64,
    )
    reader = read(spelled(*tokens))
    for width, height in ((1024, 768), (1280, 720)):
        reader.page.set_viewport_size({"width": width, "height": height})
        for view in (f"{WEIGHTS}?row=0&col=6", "token", "output", "attention?query=0"):
            reader.visit(view)
            assert cut_tokens(reader.page) == [], view
    reader.settle()  # a resize draws the view again
    row, weight = box(reader, ".keys > *"), box(reader, ".keys .weight")
    assert weight["width"] > 20 and weight["x"] + weight["width"] <= row["x"] + row["width"] + 1


def test_a_long_list_stays_put_and_follows_the_heat_map(read):
    reader = read(recording_of("bert", LONG), "#attention")
    reader.click("[data-key='query 40']")
    top = reader.page.locator(".links").evaluate("(x) => x.scrollTop")
    reader.click("[data-key='query 39']")
    assert reader.page.locator(".links").evaluate("(x) => x.scrollTop") == top > 0
    reader.page.locator(".whole .picture").click(position={"x": 1, "y": 1})
    reader.settle()
    assert "query=0&key=0" in reader.address
    assert reader.page.get_attribute("[data-key='query 0']", "aria-pressed") == "true"


def test_head_cell_theme_and_focus_are_remembered(read):
    place = "encoder.0.self_attention.q?head=1&row=2&col=1"
    reader = read(recording_of("bert", heads=2), f"#{place}")
    reader.page.focus("[data-key='tab attention']")
    reader.press("Enter")
    assert reader.texts("h1") == ["Layer 0, head 1"]
    assert reader.page.evaluate("document.activeElement.textContent") == "Attention"
    reader.click("[data-key='tab steps']")
    assert reader.address == place
    reader.click("[data-cell='4,3']")
    reader.click("[data-key='tab steps']")
    assert reader.address.endswith("q?head=1&row=4&col=3")
    reader.click("[data-cell='5,3']")
    reader.click("[data-key='Next step']")
    assert reader.address.endswith("k?head=1&row=5")
    reader.visit(place)
    reader.click("#theme")
    reader.page.goto("about:blank")
    reader.page.go_back()
    reader.settle()
    assert reader.page.get_attribute("html", "data-theme") == "dark"
    reader.press("Tab")
    assert reader.page.evaluate("document.activeElement.id") == "skip"
    reader.press("Enter", "ArrowRight")
    assert reader.address == place.replace("col=1", "col=2")


def test_marks_and_rows_are_explained(read):
    reader = read(recording_of(), "#attention?kind=cross&query=1")
    assert "</s> marks the end of a text" in reader.texts(".marks")[0]
    assert "the decoder reads “f”" in reader.texts(".rows")[0]
    view = reader.visit("encoder.0.self_attention.norm")
    assert view["tables"][0]["extras"][0] and "input’s mean" in reader.texts("th.extra")


def test_output_opens_on_the_blank(read):
    reader = read(spelled("[CLS]", "a", "[MASK]", "b"), "#output")
    assert reader.page.input_value("input[type=range]") == "2"


def test_a_notebook_that_is_not_trusted_shows_a_picture(open_file, tmp_path):
    output = Trace(recording_of())._repr_html_()
    path = tmp_path / "notebook.html"
    path.write_text(f"<meta charset=utf-8>{output}", "utf-8")
    assert not open_file(path).locator("img").is_visible()
    with pytest.warns(DeprecationWarning):
        cleaned = html5lib.serialize(html5lib.parseFragment(output), sanitize=True)
    assert "<iframe" not in cleaned
    path.write_text(f"<meta charset=utf-8>{cleaned}", "utf-8")
    picture = open_file(path).locator("img")
    assert picture.is_visible() and picture.evaluate("(x) => x.naturalWidth") > 200


def test_a_narrow_frame_shows_the_chosen_head(read):
    reader = read(recording_of("bert", heads=8))
    reader.page.set_viewport_size({"width": 700, "height": 780})
    reader.visit("attention?head=7")
    assert box(reader, ".detail h1")["y"] < 500
    tile = box(reader, ".tile[aria-pressed=true]")
    assert tile["x"] + tile["width"] <= 700


@pytest.mark.parametrize(("shape", "whose"), [("paper", "target"), ("gpt2", "given text")])
def test_a_given_token_is_not_called_the_models_choice(read, shape, whose):
    recording = recording_of(shape)
    ids, logits = recording.token_ids("decoder"), recording.values["logits"]
    row = next(n for n in range(len(ids) - 1) if logits[n].argmax() != ids[n + 1])
    best, given = (recording.label("decoder", x) for x in (int(logits[row].argmax()), ids[row + 1]))
    reader = read(recording)
    for address in (f"output?at={row}", f"attention?kind=decoder&query={row}"):
        reader.visit(address)
        (note,) = reader.texts(".rows")
        assert f"finds “{best}” likeliest. The {whose} goes on with “{given}”" in note
        assert "choos" not in reader.texts("main")[0]
