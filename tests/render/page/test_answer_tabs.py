"""The tabs of tokens, search, cache and cost."""

import pytest

import glassformer as gf
from tests.helpers import random_checkpoint

VIEWS = ["Tokens", "Search", "Cache", "Cost"]


@pytest.fixture
def explained(cli, open_file, tmp_path):
    def open_it(*arguments):
        assert cli("explain", *arguments, "-o", tmp_path / "walk.html").code == 0
        page = open_file(tmp_path / "walk.html")
        page.wait_for_selector("#views a")
        return page

    return open_it


def offered(page):
    return [one for one in page.locator("#views a").all_inner_texts() if one in VIEWS]


def enter(page, view):
    page.focus(f"[data-key='tab {view.lower()}']")
    page.keyboard.press("Enter")
    page.wait_for_selector(f"[aria-current][data-key='tab {view.lower()}']")


def press(page, key, place):
    page.keyboard.press(key)
    page.wait_for_selector(f".stepper output:text-is('{place}')")


@pytest.mark.parametrize(
    ("example", "views"), [("i-like-cats", VIEWS), ("i-love-dogs", ["Tokens", "Cost"])]
)
def test_an_examples_views_fit_a_projector_and_a_phone(explained, example, views):
    page = explained("--example", example)
    assert offered(page) == views
    size = "[document.documentElement.scrollWidth, document.documentElement.scrollHeight]"
    for view in views:
        page.set_viewport_size({"width": 1024, "height": 768})
        enter(page, view)
        assert page.locator(".answer-section").count() and page.evaluate(size) == [1024, 768]
        assert page.locator(".scroll").evaluate_all(
            "x => x.every((y) => y.scrollWidth <= y.clientWidth)"
        )
        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate(size)[0] == 375
    assert ("158" if example == "i-like-cats" else "169") in page.inner_text("tr:has-text('total')")


def test_the_arrow_keys_step_through_the_search_and_the_cache(explained):
    page = explained("--example", "i-like-cats")
    enter(page, "Search")
    winner = page.locator(".tree .chip[data-look=strong]:visible .token")
    assert winner.all_inner_texts() == ["I", "like", "cats", "."]
    press(page, "ArrowLeft", "2 of 3")
    assert winner.all_inner_texts() == ["I", "like", "cats"]
    enter(page, "Cache")
    press(page, "ArrowRight", "2 of 3")
    assert page.locator("[aria-current=step] .chip").all_inner_texts() == ["I", "like"]
    assert page.inner_text("[aria-current=step] [data-look=strong]") == "like"


def test_an_exercise_has_no_view_that_gives_its_answers_away(explained):
    assert offered(explained("--example", "i-like-cats", "--exercise")) == []


def test_the_merges_are_stepped_through_on_a_page_of_their_own(open_file, tmp_path):
    gf.load().trace("love </script><b>", view="tokens").save(tmp_path / "tokens.html")
    page = open_file(tmp_path / "tokens.html")
    page.focus(".stepper input")
    for _ in range(4):
        page.keyboard.press("ArrowRight")
    assert page.inner_text("[aria-current=step] [data-look=strong]") == "▁love"
    assert "</script><b>" in page.inner_text("main") and not page.locator("main b").count()


def test_a_trace_in_python_has_the_views_that_need_no_model(read):
    trace = gf.Model(random_checkpoint("decoder")).trace("abc")
    page = read(trace._recording).page
    page.wait_for_selector("#views a")
    assert offered(page) == ["Tokens", "Cache", "Cost"]
