"""The playground's Translate, in real browsers."""

import base64
import json
from urllib.parse import urlencode

import pytest

import glassformer as gf
from glassformer.checkpoints.folder import save_folder
from glassformer.server import limits
from tests.helpers import random_checkpoint
from tests.server.conftest import serving
from tests.server.visitor import in_each_browser

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
WRAPPED = "The old man went to the house and he\nsaw that the door was open.\n\nI love dogs.\n"
DOUBTFUL = "Zyxqv wrrgl qoph."
LONG = [f"Tom has {n} books and he reads them every day." for n in range(2, 130)]
SAVE = "Save the translation"
SOURCES, OUTPUTS = (f".document .passage > p:nth-child({n})" for n in (1, 2))


@pytest.fixture(scope="module")
def model():
    return gf.load()


def give(user, name, content, **options):
    user.give(name, content, **options)
    user.page.wait_for_selector(f".document:has(bdi:text-is('{name}')) button:text('{SAVE}')")


def asked_for(user, route):
    """A list that grows with each request."""
    found = []
    user.page.on("request", lambda one: one.url.endswith(route) and found.append(one))
    return found


def test_a_document_shows_no_internal_tags_and_typed_text_keeps_their_likeness(user, tmp_path):
    user.open("translate", passage="I love <g1>dogs</g1>.")
    assert user.texts(".passage > p")[0] == "I love <g1>dogs</g1>."
    give(user, "a.md", "I have `a_b` and a **big** dog.\n\nZyxqv *wrrgl* qoph.\n")
    assert user.texts(SOURCES) == ["I have `a_b` and a big dog.", DOUBTFUL]
    assert "<" not in user.texts(".document")[0] and user.texts(".document .warning")
    user.page.locator(".document span:text-is('dog')").hover()
    assert user.texts(".lit") == ["dog", "Hund"]
    assert "**" in user.download(SAVE, tmp_path / "a.md").read_text()


def test_wrapped_lines_are_joined_unless_the_reader_says_no(user, model, tmp_path):
    joined = model.translate(WRAPPED.replace("he\n", "he ").split("\n"))
    by_line = model.translate(WRAPPED.split("\n"))
    assert user.open("translate", passage=WRAPPED).texts(".passage > p")[1] == "\n".join(joined)
    user.click(".toggle")
    assert user.texts(".passage > p")[1] == "\n".join(by_line)
    give(user, "letter.txt", WRAPPED)
    assert user.download(SAVE, tmp_path / "a.txt").read_text() == "\n".join(joined)
    user.click(".document .toggle")
    assert user.download(SAVE, tmp_path / "a.txt").read_text() == "\n".join(by_line)
    user.open("translate", passage="I love dogs\nTom is here")
    assert user.texts(".passage > p")[0] == "I love dogs\nTom is here"


@pytest.mark.parametrize("route", ["passages", "translate"])
def test_a_long_translation_shows_progress_stops_and_outlasts_a_failure(user, route):
    held, text = [], "\n".join(LONG)

    def hold_the_second_part(one):
        is_first_time = one.request.post_data_json["start"] and not held
        held.append(one) if is_first_time else one.continue_()

    user.page.route(f"**/{route}", hold_the_second_part)
    if route == "passages":
        user.open("translate").give("long.txt", text)
    else:
        user.open("translate", passage=text)
    card = ".document" if route == "passages" else ".translation"
    user.page.wait_for_selector(".progress:has-text('3')")  # about a third
    user.page.dblclick("button:text('Stop')")
    asked = asked_for(user, route)
    held[0].continue_()
    user.page.wait_for_selector(f"{card} .passage:has-text('Tom has 60 books')")
    assert user.texts("button:text('Go on')") and asked == []
    user.page.route(f"**/{route}", lambda one: one.abort(), times=1)
    user.click("button:text('Go on')")
    user.click(f"{card} button:text('Try again')")
    user.page.wait_for_selector(".progress", state="detached")
    assert "\n".join(user.texts(f"{card} .passage > p:first-child")) == text
    assert not user.texts(f"{card} .about > .notice")


@in_each_browser
def test_the_next_doubt_is_brought_into_sight(user):
    lines = ["Yes."] * 250
    lines[100], lines[240] = DOUBTFUL, DOUBTFUL.replace("qoph", "blorf")
    give(user.open("translate"), "a.txt", "\n".join(lines))
    user.page.focus(".document button:text('Next doubt')")
    seen = set()
    for _ in range(int(user.texts(".document .doubts .hint")[0].split()[0])):
        user.press("Enter")
        marked = user.page.locator(".passage [aria-current]").first
        assert 0 < marked.bounding_box()["y"] < user.page.evaluate("innerHeight")
        seen.add(user.texts(".passage:has([aria-current]) > p")[0])
    assert seen == {lines[100], lines[240]}


def test_a_document_stays_with_its_model_until_the_reader_asks(user, models, tmp_path, monkeypatch):
    monkeypatch.setenv("GLASSFORMER_DATA", str(tmp_path))
    save_folder(random_checkpoint("encoder-decoder"), tmp_path / "playground-models" / "toy")
    with serving(models) as server:
        user.url = server.url
        give(user.open("translate"), "a.txt", "I love dogs.")
        asked = asked_for(user, "passages")
        user.click("[data-key='mode start']")
        user.page.select_option("#models select", "toy")
        user.settle()
        user.click("[data-key='mode translate']")
        user.page.select_option("#models select", "toy")
        user.give("broken.json", "{")
        assert "broken.json" in user.texts("#trouble")[0] and asked == []
        for _ in range(2):
            user.page.wait_for_selector(OUTPUTS)
            assert user.texts(OUTPUTS) == ["Ich liebe Hunde."]
            user.page.reload()
        user.click("button:text('Translate it with toy')")
        user.page.wait_for_selector(OUTPUTS)
        assert user.texts(OUTPUTS) != ["Ich liebe Hunde."]
        user.click("button:text('Close')")
        user.page.reload()
        user.settle()
        assert not user.texts(".document")


def test_a_document_that_others_have_displaced_is_whole(served, model, monkeypatch):
    monkeypatch.setattr(limits, "DOCUMENTS", 0)
    query = urlencode({"request": json.dumps({"name": "a.txt"})})
    token = served.ask(f"/playground/document?{query}", "\n".join(LONG[:60]).encode())[1]
    request, part = {"model": "starter", "file": token}, {"next": 0}
    while "file" not in part:
        part = served.ask("/playground/passages", request | {"start": part["next"]})[1]
    assert len(part["passages"]) < 60
    assert base64.b64decode(part["file"]).decode().splitlines() == model.translate(LONG[:60])


@pytest.mark.parametrize("mode", ["start", "translate", "write", "train"])
def test_a_file_that_is_dropped_beside_the_zone_never_leaves_the_page(user, mode, tmp_path):
    (path := tmp_path / "mine.txt").write_text("I love dogs.")
    browser = user.open(mode).page.context.new_cdp_session(user.page)
    data = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):  # a made-up event would never leave it
        browser.send("Input.dispatchDragEvent", {"type": kind, "x": 5, "y": 5, "data": data})
    taker = {"translate": ".document", "train": ".choices"}.get(mode, "#trouble")
    user.page.wait_for_selector(f"{taker}:has-text('mine.txt')")
    assert user.address.startswith(mode)
