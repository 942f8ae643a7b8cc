"""A page that the playground saves opens as the screen was."""

import pytest

from glassformer.render.page import contents
from tests.server.visitor import in_each_browser

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
CHANGES = "decoder.1.cross_attention.heads*2*0 logits*0_500*99"
HE = "I know that <b>he</b> has a dog."


def screen(user, part):
    names = [one.removesuffix(" ✕") for one in user.texts("#changes .chip")]
    return user.texts(part), user.texts("#views [aria-current]"), user.texts("#outcome"), names


def open_saved(user, path):
    user.page.goto(user.download("Save as a page", path).as_uri())
    user.settle()


@pytest.mark.parametrize(
    ("view", "settings", "part"),
    [
        ("start", {}, ".threads, .tile[aria-pressed=true]"),
        ("attention", {"kind": "cross", "layer": 2, "head": 1, "query": 3}, ".pair"),
        ("cache", {"step": 3}, ".stepper output"),
        ("compare", {"versus": HE, "layer": 1, "head": 2, "right": 3}, ".halves"),
        ("link", {"word": "Hund", "at": "dog", "versus": HE}, ".answer-section h2, .shaded"),
        ("lens", {"word": "Hund"}, ".answer-section"),
        ("patch", {"by": "head"}, ".answer-section"),
    ],
)
def test_each_view_is_saved_with_its_settings_and_the_changes(user, tmp_path, view, settings, part):
    shown = screen(user.open(view, changes=CHANGES, **settings), part)
    assert all(shown)
    open_saved(user, tmp_path / "saved.html")
    assert screen(user, part) == shown
    user.click("[data-key='tab overview']")
    assert user.texts(".hero")
    user.click(f"[data-key='tab {view}']")
    assert screen(user, part) == shown


def test_a_saved_comparison_has_every_layer_of_another_model(user, writer, tmp_path):
    user.open("compare", other=writer, versus="The old ferry")
    user.click("[data-key='Layer2:0']")
    shown = user.texts(".halves")
    user.click("[data-key='Layer2:1']")
    open_saved(user, tmp_path / "saved.html")
    assert user.texts(".halves") != shown
    user.click("[data-key='Layer2:0']")
    assert user.texts(".halves") == shown


def test_a_page_without_room_for_every_step_holds_the_open_one(user, tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "_SMALL_BUDGET", 1_200_000)
    shown = user.open("decoder.3.feed_forward.hidden", row=2, col=7).look()
    open_saved(user, tmp_path / "saved.html")
    saved = user.look()
    assert saved["answer"] == shown["answer"] and saved["sum"]
    user.click("[data-key='tab overview']")
    (notice,) = user.texts(".notice")
    assert "the numbers of" in notice and "--step" not in notice


@in_each_browser
def test_saving_shows_progress_and_a_double_click_saves_once(user):
    script = """() => {
        const real = fetch;
        window.saves = 0;
        window.fetch = (url, ...rest) =>
            url.endsWith("save") ? new Promise(() => saves++) : real(url, ...rest);
    }"""
    user.open().page.evaluate(script)
    user.page.dblclick("button:text('Save as a page')")
    assert user.page.is_visible("#working progress") and user.page.evaluate("saves") == 1
