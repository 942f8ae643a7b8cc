"""The playground in real browsers, against a real server."""

import re
import shlex
import zipfile
from pathlib import Path

import pytest
import torch

import glassformer as gf
from glassformer.render.page.playground import gradients
from tests.render.page.reader import is_rounding_of
from tests.server.conftest import serving
from tests.server.visitor import in_each_browser

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
SHE, HE = "I know that she has a dog.", "I know that he has a dog."
OUTPUT = "#outcome .output"
PLACES = (
    "start overview logits attention token output link compare lens patch translate write train"
)


@pytest.fixture(scope="module")
def model():
    return gf.load()


@in_each_browser
def test_typing_is_followed_and_the_address_holds_it(user, model, tmp_path):
    assert user.open().texts(OUTPUT) == model.translate([SHE])
    user.type("#text", text := "We <b>like</b> tea.")
    trace = model.trace(text)
    assert user.texts(OUTPUT) == [trace.output]
    user.click("[data-key='tab steps']")
    address = user.address.replace("encoder.ids?", "logits?row=1&col=4321&")
    view = user.visit(address)
    assert is_rounding_of(view["answer"], trace["logits"][1, 4321]) and view["sum"]
    user.page.reload()
    user.settle()
    assert user.page.input_value("#text") == text and user.look()["answer"] == view["answer"]
    user.page.goto(user.download("Save as a page", tmp_path / "walk.html").as_uri())
    user.settle()
    assert user.visit("logits?row=1&col=4321")["answer"] == view["answer"]


def test_the_backward_pass_is_computed_when_it_is_opened_and_saved(
    user, writer, tmp_path, monkeypatch
):
    monkeypatch.setattr(gradients, "_MOST_AT_ONCE", 2000)  # so it takes several passes
    user.open(model=writer, text="T").click("[data-key='tab backward']")
    assert "at least two tokens" in user.texts("main .notice")[0]
    user.page.fill("#text", text := "The old ferry")
    user.settle()
    trace = gf.load(writer).trace(text, backward=True)
    assert is_rounding_of(user.texts(".losses strong")[0], trace.loss)
    names = "logits", "decoder.0.self_attention.input", "decoder.0.feed_forward.W_1", "decoder.E"
    addresses = [f"gradient.{x}?row=1&col=2&{user.address.partition('?')[2]}" for x in names]
    views = user.visit_all(addresses)
    for name, view in zip(names, views, strict=True):
        assert is_rounding_of(view["answer"], trace.gradients[name][1, 2])
        assert view["lines"] or view["sum"]
    user.page.reload()
    assert user.look() == views[-1]
    user.click("[data-key='tab training']")
    assert user.look()["lines"]
    user.click("[data-key='tab overview']")
    user.page.goto(user.download("Save as a page", tmp_path / "walk.html").as_uri())
    assert user.visit(addresses[1])["answer"] == views[1]["answer"]


def test_the_four_views_follow_the_text_and_the_changes(user, model):
    winner = ".tree .chip[data-look=strong] .token"
    tokens = model.trace(HE, view="search")["winner"]["tokens"]
    assert user.open("search", text=HE).texts(winner) == ["<s>", *tokens]
    user.go("cache")
    assert user.texts(".stepper output") == [f"1 of {len(tokens)}"]
    user.go("cost")
    assert f"{model.trace(HE, view='cost')['parameters']:,}" in user.texts("td")
    user.go("tokens")
    user.type("#text", "cat")
    assert user.texts(".answer-facts dd") == ["cat", "▁cat"]
    changed = user.open("search", text=HE, changes="logits*0_500*99").texts(winner)
    assert changed[1:2] == model.target_tokenizer.tokens(500)


def test_a_head_is_silenced_and_brought_back(user, model):
    original = user.open().texts(OUTPUT)
    silenced = [f"decoder.{n // 4}.cross_attention.heads*{n % 4}*0" for n in range(16)]
    user.open(changes=" ".join(silenced[:5] + silenced[7:]))
    for tile in ("1 1", "1 2"):
        user.click(f"[data-key='tile {tile}']")
    edits = {f"decoder.{n}.cross_attention.heads": torch.zeros_like for n in range(4)}
    assert user.texts(".original .output") == original != user.texts(".changed .output")
    address = f"logits?row=0&col=9&{user.address.partition('?')[2]}"
    assert is_rounding_of(
        user.visit(address)["answer"], model.trace(SHE, edits=edits)["logits"][0, 9]
    )
    user.click("button:text('Undo')")
    chips = user.texts("#changes .chip")
    assert len(chips) == 15 and "Head 1 of decoder layer 1, cross-attention, is" in chips[-1]


@in_each_browser
def test_a_number_is_changed_by_keyboard(user, model):
    original = user.open("logits", row=0, col=500).texts(OUTPUT)
    user.tab_to("Change it")
    user.press("Shift+Tab", "Control+a", "9", "9", "Enter")
    word = model.target_tokenizer.decode([500]).strip()
    assert user.texts(".changed .output")[0].startswith(word)
    assert user.texts(".original .output") == original
    user.page.focus("#text")
    user.tab_to("Undo")
    user.press("Enter")
    assert user.texts(OUTPUT) == original


def test_two_texts_and_two_models_side_by_side(user, model, writer):
    user.open("compare").type("#versus", "Tom is here.")
    assert user.texts(".halves .output") == model.translate([SHE, "Tom is here."])
    user.page.select_option("main select", writer)
    user.settle()
    assert user.texts(".halves h2") == ["starter", writer]


def test_two_words_the_lens_and_patching(user, model):
    user.open("link").click("[data-key='The word that looks:Hund']")
    user.click("[data-key='The word that it looks at:dog']")
    best = model.heads(SHE, "Hund", "dog", attention="cross")["heads"][0]
    assert user.texts(".ranked-heads a")[0] == f"layer {best['layer']}, head {best['head']}"
    user.page.focus("#text")
    user.tab_to("Lens")
    user.press("Enter")
    user.page.fill("main input", "Hund")
    user.press("Enter")
    lens = model.lens(SHE, "Hund")
    shown = user.texts(".ranks .cell small")
    expected = [p for row in lens["word"]["probabilities"] for p in row]
    assert all(is_rounding_of(*pair) for pair in zip(shown, expected, strict=True))
    user.click("[data-key='tab patch']")
    expected = [x for row in model.patch(SHE, HE, "sie", "er")["restored"] for x in row]
    shown = user.texts(".restored .cell")
    assert all(is_rounding_of(*pair) for pair in zip(shown, expected, strict=True))


def test_patch_measures_the_very_tokens_that_the_model_answered(user, writer):
    model, answers = gf.load(writer), {}
    for text in (f"The {one}" for one in "abcdefghijklmnopqrstuvwxyz"):
        logits = model.trace(text)["logits"]
        piece = model._checkpoint.target_tokenizer.piece(int(logits[-1].argmax()))
        if piece.isascii() and piece.isalpha():  # it goes on with the word, with no space before it
            answers.setdefault(len(logits), {})[piece] = text, logits[-1]
    (word, (text, logits)), (instead, (versus, other)), *_ = max(answers.values(), key=len).items()
    user.open("patch", model=writer, text=text, versus=versus)
    for _ in range(2):  # as it opens, and once the form has been sent as it stands
        assert f"logit({word}) − logit({instead})" in user.texts(".answer-section > p")[0]
        gap = re.search(r"from \+(\S+)", user.texts(".answer-section h2")[0])[1]
        assert is_rounding_of(gap, logits.max() - logits[other.argmax()])
        user.click("main button:text('Patch')")


def test_a_final_line_break_changes_no_translation(user, model):
    user.open("compare", text="Hello\n", versus=" Hello ")
    assert user.texts(".text.output") == model.translate(["Hello"]) * 3


@in_each_browser
def test_a_language_model_a_token_at_a_time(user, writer):
    user.open("write", text="The old")
    user.page.get_by_label("Top-p").focus()
    user.press("Home")
    assert "cut" in user.texts(".next .gauge") and "top_p=0.05" in user.address
    user.page.get_by_label("Temperature").focus()
    user.press("Home")
    for _ in range(3):
        user.click("button:text('Draw a token')")
    assert user.texts("main .output") == [
        gf.load(writer).generate("The old", max_tokens=3, temperature=0)
    ]
    user.click("button:text('Take one back')")
    other = user.texts(".next button")[2]
    user.click("[data-key='candidate 2']")
    assert user.texts(".chips button")[2:] == [other]


@in_each_browser
def test_a_text_and_a_document_are_translated(user, model, tmp_path):
    user.open("translate", passage="😀 I love dogs. Zyxqv wrrgl plenipotentiary qoph.")
    assert "Hunde" not in "".join(user.texts(".doubt")) and user.texts(".passage .warning")
    user.page.locator(".passage span:text-is('dogs')").hover()
    assert user.texts(".lit") == ["dogs", "Hunde"]
    user.page.mouse.move(0, 0)
    user.page.focus(".passage")
    user.press("ArrowRight")
    assert len(user.texts(".lit")) >= 2
    user.drop("guide.md", "# I love dogs.\n\n`x = 1`\n")
    saved = user.download("Save the translation", tmp_path / "guide.md")
    assert saved.read_text() == f"# {model.translate(['I love dogs.'])[0]}\n\n`x = 1`\n"


@in_each_browser
def test_labelled_texts_are_learnt_and_tried(user, models, tmp_path, monkeypatch):
    if user.page.context.browser.browser_type.name != "chromium":
        pytest.skip("one browser will do")
    monkeypatch.setenv("GLASSFORMER_DATA", str(tmp_path / "data"))
    rows = "".join(f"<i>{['even', 'odd'][n % 2]},the number {n}\n" for n in range(300))
    with serving(models) as server:
        user.url = server.url
        user.open("train").click("button:text('Label')")
        user.drop("numbers.csv", f"label,text\n{rows}")
        user.page.wait_for_selector(".watch input[type=range]:not([max='0'])")
        assert user.texts(".watch .written")[0].startswith("<i>")
        user.click("button:text('Stop')")
        user.page.wait_for_selector(".command")
        (command,) = user.texts(".command")
        assert shlex.split(command)[1] == "classify" and "correctly" in user.texts(".run .hint")[0]
        user.click("button:text('Try it')")
        label = gf.load(shlex.split(command)[-1]).classify(user.page.input_value("#text"))
        assert label in user.texts(OUTPUT)[0]


def test_a_model_outlasts_a_reload_a_bad_file_and_the_server(user, models, tmp_path, monkeypatch):
    monkeypatch.setenv("GLASSFORMER_DATA", str(tmp_path / "my data"))
    with serving(models) as server:
        user.url = server.url
        user.open("train")
        if user.page.context.browser.browser_type.name == "chromium":
            user.page.dblclick("[data-key=reverse]")
        else:
            words = [f"{n * 7919 % 10007}" for n in range(300)]
            user.drop("<b>my pairs.csv", "".join(f"{one},{one[::-1]}\n" for one in words))
        user.page.wait_for_selector(".watch input[type=range]:not([max='0'])")
        assert user.texts("#trouble") == [""]
        user.page.reload()
        user.page.wait_for_selector(".watch .curve")
        assert user.texts(".watch .written") and user.texts(".watch table.weights td")
        user.click("button:text('Stop')")
        with zipfile.ZipFile(user.download("Download", tmp_path / "kept.zip")) as kept:
            kept.extractall(tmp_path / "unzipped")
        assert "This is the model that was kept." in user.texts(".watch .hint")
        user.drop("words.csv", "one\ntwo\n")
        assert "words.csv" in user.page.text_content(".run .notice")

    with serving(models) as server:
        user.url = server.url
        (command,) = user.open("train").texts(".trained .command")
        folder, (unzipped,) = Path(shlex.split(command)[-1]), (tmp_path / "unzipped").iterdir()
        user.click("button:text('Try it')")
        for copy in (folder, unzipped):
            expected = gf.load(copy).trace(user.page.input_value("#text")).output
            assert user.texts(OUTPUT) == [expected or "(nothing)"]
        user.click("[data-key='mode train']")
        user.page.once("dialog", lambda one: one.dismiss())
        user.click("button:text('Delete')")
        assert folder.exists()
        user.page.once("dialog", lambda one: one.accept())
        user.click("button:text('Delete')")
        user.page.wait_for_selector(".trained", state="detached")
        user.click("[data-key='mode start']")
        assert folder.name not in user.texts("#models option") and not user.texts("main .notice")
        assert list(folder.parent.iterdir()) == []


@in_each_browser
def test_every_view_fits_a_phone(user):
    user.page.set_viewport_size({"width": 390, "height": 800})
    user.open()
    for place in PLACES.split():
        user.go(place)
        assert user.page.evaluate("document.documentElement.scrollWidth") <= 390, place
        assert user.texts("main .notice") == [] or place == "train", place


def test_a_server_with_a_key_asks_for_it(user, locked):
    user.url = locked.url
    user.open()
    for key in ("wrong", "sesame"):
        user.page.fill("input[type=password]", key)
        user.press("Enter")
    assert user.texts(OUTPUT)
