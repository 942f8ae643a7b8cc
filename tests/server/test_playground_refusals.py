"""The playground when a request fails or is refused, and when its models change."""

import re
import shutil

import pytest
import torch

from glassformer.api.directions import Models
from glassformer.checkpoints.folder import save_folder
from tests.checkpoints.media_peers import image_file, noise_image
from tests.helpers import random_checkpoint
from tests.server.conftest import serving

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
AGAIN, MODEL = "button:text('Try again')", "#models [data-key=Model]"
FAILURES = {
    "no answer": lambda route: route.abort(),
    "an error": lambda route: route.fulfill(status=500, json={"error": "The server failed."}),
    "a proxy's page": lambda route: route.fulfill(status=502, body="<html>"),
    "half an answer": lambda route: route.fulfill(status=200, body='{"about": '),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_view_comes_back_after_a_failed_request(user, failure):
    user.page.route("**/about", FAILURES[failure], times=1)
    user.open().click(AGAIN)
    for route, tab, part in [
        ("arrays", "tokens", ".answer-tab"),
        ("arrays", "overview", ".hero"),
        ("lens", "lens", ".answer-section"),
    ]:
        user.page.route(f"**/{route}", FAILURES[failure], times=1)
        user.click(f"[data-key='tab {tab}']")
        assert not user.texts(part) and user.texts("#views [aria-current]") == [tab.title()]
        user.click(AGAIN)
        assert user.texts(part) and not user.texts(".notice:not(:empty)")
    user.click("[data-key='tab start']")
    user.page.route("**/trace", FAILURES[failure], times=1)
    user.click("[data-key='tile 0 0']")
    assert user.texts(".threads") and not user.texts(".changed")
    user.click(AGAIN)
    assert user.texts(".changed") and not user.texts(".refused")


def test_a_picture_comes_back_after_a_failed_request(user, served_kinds, kinds):
    user.url = served_kinds.url
    user.open(model=kinds["vit"]).page.route("**/arrays", FAILURES["no answer"], times=1)
    user.give("one.png", image_file(noise_image()), "image/png")
    user.click(AGAIN)
    assert user.texts(".looked .patches")


def test_a_refused_value_leaves_the_view_and_is_explained_beside_its_control(user):
    before = user.open("logits", row=0, col=9).texts("main table")
    user.page.fill("[data-key=value]", "1e9")
    user.press("Enter")
    assert "within ±1,000,000" in user.texts("form + .refused")[0]
    assert user.texts("main table") == before and "changes" not in user.address
    user.page.fill("[data-key=value]", "7")
    user.press("Enter")
    assert user.texts("#changes .chip") == ["logits[0, 9] = 7 ✕"] and not user.texts(".refused")

    for text, cause in [("", "nothing to translate"), ("a" * 2001, "at most 2")]:
        user.page.fill("#text", text)
        user.settle()
        assert cause in user.texts("#text + .refused")[0]
        assert user.texts("main table") and user.texts("#views a")
    user.page.fill("#text", "Hello")
    user.settle()
    assert not user.texts(".refused, [data-stale]")

    user.open("lens", word=" ")
    assert "is empty" in user.texts(".controls + .notice")[0] and user.texts(".likeliest")


def test_no_message_names_a_flag_or_a_path(user, writer):
    same = {"text": "I love dogs.", "versus": "I love dogs.", "word": "a", "instead": "b"}
    for view, settings, words in [
        ("start", {"text": "a" * 2001}, "at most 2"),
        ("start", {"changes": "logits*x*y"}, "address"),
        ("compare", {"versus": "a" * 2001}, "at most 2"),
        ("link", {"versus": "a" * 2001}, "at most 2"),
        ("lens", {"word": "Hund"}, "shift all logits"),
        ("lens", {"word": " "}, "The box for the word"),
        ("patch", same, "in the second text"),
        ("patch", {"word": "sie", "instead": "sie"}, "“Instead of”"),
        ("patch", {"word": "sie", "instead": " "}, "“Instead of” is empty"),
        ("write", {"model": writer, "written": "x"}, "address"),
    ]:
        (text,) = user.open(view, **settings).texts("main")
        assert words in text and not re.search(r"--[a-z]|\$\.|`", text), text
    (own,) = user.open("lens", word="--word").texts("main")
    assert "'--word'" in own


def test_each_model_is_as_it_was_left_in_whichever_mode(user, writer):
    def enter(mode):
        user.click(f"[data-key='mode {mode}']")
        return user.page.input_value(MODEL)

    user.open("attention").click("button:text('Silence this head')")
    assert enter("write") == writer and not user.texts("#changes .chip")
    for _ in range(2):
        user.click("[data-key='candidate 1']")
    written = user.texts("main .chips button")
    assert enter("translate") == "starter"
    user.page.reload()
    user.settle()
    assert enter("write") == writer and user.texts("main .chips button") == written != []
    assert enter("start") == "starter" and len(user.texts("#changes .chip")) == 1

    user.page.select_option(MODEL, writer)  # now it is the reader's own choice
    user.settle()
    user.click("[data-key='tab output']")
    assert enter("translate") == "starter" and enter("start") == writer
    assert user.texts("#views [aria-current]") == ["Output"]


def test_the_menu_follows_the_servers_models(user, tmp_path, monkeypatch):
    monkeypatch.setenv("GLASSFORMER_DATA", str(tmp_path))
    folder = tmp_path / "playground-models" / "letters"
    with serving(Models(["starter"], torch.device("cpu"), "fp32")) as server:
        user.url = server.url
        assert user.open().texts(f"{MODEL} option") == ["starter"]
        save_folder(random_checkpoint("encoder-decoder"), folder)
        user.page.wait_for_selector("option:text('letters')", state="attached")
        user.page.select_option(MODEL, "letters")
        user.settle()
        shutil.rmtree(folder)
        user.page.evaluate("dispatchEvent(new Event('focus'))")  # back from another tab
        user.page.wait_for_selector("main .notice:has-text('no model “letters”')")
        assert user.texts(f"{MODEL} option") == ["starter"]
