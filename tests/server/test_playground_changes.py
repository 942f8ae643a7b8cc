"""Changing a pass in the playground: undoing, and what stays in its place."""

import pytest

import glassformer as gf
from tests.render.page.reader import cut_tokens
from tests.server.visitor import in_each_browser

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
CHIPS, UNDO, VALUE = "#changes .chip", "#changes button:text('Undo')", "[data-key=value]"
LONG = "The animal did not cross the street because it was too tired, and so we all went home."
PHONE = {"width": 375, "height": 667}


def tile(layer, head):
    return f"[data-key='tile {layer} {head}']"


def set_cell(user, value):
    user.page.fill(VALUE, value)
    user.press("Enter")


@in_each_browser
def test_undo_takes_back_each_kind_of_action_even_after_a_reload(user):
    user.open()
    actions = [
        lambda: user.click(tile(0, 1)),
        lambda: user.click(tile(1, 2)),
        lambda: user.click(tile(0, 1)),  # brings it back
        lambda: (
            user.click("[data-key='tab steps']") or user.press("ArrowRight") or set_cell(user, "3")
        ),
        lambda: set_cell(user, "4"),
        lambda: user.click(CHIPS),
        lambda: user.click(CHIPS),
    ]
    states = []
    for act in actions:
        states.append(user.texts(CHIPS))
        act()
        assert user.texts(CHIPS) != states[-1]
    user.page.reload()
    user.settle()
    for state in reversed(states):
        user.click(UNDO)
        assert user.texts(CHIPS) == state
    assert user.page.is_disabled(UNDO)


def test_a_double_click_removes_one_change(user):
    user.open(changes="logits*0_5*1 logits*0_6*1")
    user.page.locator(CHIPS).first.dblclick()
    user.settle()
    assert user.texts(CHIPS) == ["logits[0, 6] = 1 ✕"]


def test_the_cell_that_a_step_opens_on_stays_selected_when_it_is_changed(user):
    cell = user.open("logits").page.get_attribute("[aria-selected]", "data-cell")
    set_cell(user, "-5")
    assert user.page.get_attribute("[aria-selected]", "data-cell") == cell
    assert user.texts("[aria-selected]") == ["−5.000"]


@in_each_browser
@pytest.mark.parametrize("size", [{"width": 1280, "height": 720}, PHONE], ids=["desk", "phone"])
def test_nothing_moves_from_under_the_pointer(user, writer, size):
    def stays(selector):
        control = user.page.locator(selector).first
        control.scroll_into_view_if_needed()
        before = control.bounding_box()
        user.page.mouse.click(before["x"] + 9, before["y"] + before["height"] / 2)
        user.settle()
        after = control.bounding_box()
        assert [after[x] for x in "xy"] == pytest.approx([before[x] for x in "xy"], abs=1), selector

    user.page.set_viewport_size(size)
    user.open()
    for selector in [*(tile(n // 4, n % 4) for n in range(6)), UNDO, "[data-key='tab compare']"]:
        stays(selector)
    assert len(user.texts(CHIPS)) == 5
    user.open(changes="decoder.0.cross_attention.heads*0*0")
    stays(tile(0, 0))
    user.open("logits").page.fill(VALUE, "-5")
    stays("[data-key='Change it']")
    user.open("write", model=writer, text="The old ferry left the harbour in the rain")
    for selector in ("[data-key='Draw a token']", "[data-key='candidate 1']"):
        stays(selector)


def test_a_click_on_an_output_token_follows_that_token(user):
    user.open().click(".threads a:has-text('Hund')")
    assert user.texts("h1 mark") == ["▁Hund"]
    user.open().click(".threads a:has-text('</s>')")
    assert user.texts(".written [aria-current]") == ["</s>"]


def test_on_a_phone_the_effect_of_a_change_is_in_sight(user):
    user.page.set_viewport_size(PHONE)
    user.open("logits", row=0, col=500).page.locator(VALUE).scroll_into_view_if_needed()
    set_cell(user, "99")
    assert user.page.locator("#outcome .sides").bounding_box()["y"] < 0
    assert user.texts("#effect .output") == user.texts("#outcome .output")
    assert 0 <= user.page.locator("#effect .output").first.bounding_box()["y"] < 100
    user.click("#effect button")
    assert user.texts(CHIPS) == [] and not user.page.is_visible("#effect")


@in_each_browser
def test_a_head_is_a_few_keys_from_the_text(user):
    user.open().page.focus("#text")
    user.press("Tab", "Enter", "ArrowDown", "ArrowRight", "ArrowRight", "Enter")
    assert user.texts(CHIPS) == ["Head 2 of decoder layer 1, cross-attention, is silenced ✕"]
    user.press("Tab")
    assert user.page.evaluate("document.activeElement.dataset.key") == "example"


@in_each_browser
def test_start_shows_every_token_of_a_long_text(user):
    count = sum(len(gf.load().trace(LONG)[f"{stack}.ids"]) for stack in ("encoder", "decoder"))
    user.open(text=LONG)
    for width in (1280, 375):
        user.page.set_viewport_size({"width": width, "height": 720})
        user.go("token")
        user.go("start")
        card = user.page.locator(".card:has(.threads)").bounding_box()
        boxes = [one.bounding_box() for one in user.page.locator(".threads .chip").all()]
        assert len(boxes) == count and not cut_tokens(user.page)
        assert max(x["x"] + x["width"] for x in boxes) <= card["x"] + card["width"] <= width
