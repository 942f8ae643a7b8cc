"""Keys, addresses, themes, small screens, notebooks and hostile text."""

from dataclasses import replace

import pytest

from glassformer.api.trace import Trace
from glassformer.tracing.axis import Tokens
from tests.render.page.reader import Reader, is_rounding_of, recording_of

SCORES = "encoder.0.self_attention.scores"
VIEWS = ["overview", SCORES, "encoder.ids", "logits", "attention", "token", "output"]


@pytest.fixture(scope="module")
def recording():
    return recording_of()


def test_arrow_keys_step_through_and_back_undoes_a_step(read, recording):
    reader, names = read(recording), list(recording.values)
    for _ in range(4):  # without waiting for the page
        reader.page.keyboard.press("ArrowRight")
    reader.page.wait_for_url(f"**#{names[3]}")
    reader.press("ArrowLeft", "PageDown", "PageUp")
    assert reader.address == names[2]
    reader.page.go_back()
    assert reader.look()["title"] == recording.table[names[3]].title


def test_stepping_keeps_the_head_and_the_token_after_a_click(read, recording):
    reader = read(recording, f"#{SCORES}?head=1")
    reader.click("[data-cell='4,2']")
    reader.press("ArrowRight")
    assert reader.address == "encoder.0.self_attention.scaled?head=1&row=4"


def test_cells_can_be_reached_by_keyboard_alone(read, recording):
    reader = read(recording, f"#{SCORES}?row=0&col=0")
    reader.press("Shift+ArrowDown")
    reader.page.locator("[data-key='Head:1']").focus()
    reader.press("Enter", "Tab", "ArrowRight", "ArrowRight", "ArrowDown")
    assert is_rounding_of(reader.look()["answer"], recording.values[SCORES][1, 2, 2])
    reader.press("Escape", "ArrowLeft")
    assert reader.look()["title"] == "Values"


def test_an_address_opens_its_cell_and_a_wrong_one_is_told(read, recording):
    reader = read(recording, f"#{SCORES}?head=1&row=3&col=5")
    assert is_rounding_of(reader.texts(".answer strong")[0], recording.values[SCORES][1, 3, 5])
    assert reader.visit(f"{SCORES}?head=9&row=-1&col=x")["title"] == "Scores"
    reader.visit("encoder.9.nothing")
    assert "no step “encoder.9.nothing”" in reader.texts(".notice")[0]


def test_the_theme_follows_the_system_and_the_button(read, recording):
    reader = read(recording, f"#{SCORES}")

    def brightness():
        colour = reader.page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour[4:].split(",")[0])

    assert brightness() > 200
    reader.page.emulate_media(color_scheme="dark")
    assert brightness() < 50
    reader.click("#theme")
    assert brightness() > 200


@pytest.mark.parametrize("width", [360, 1024])
@pytest.mark.parametrize("today", [False, True])
def test_no_view_is_wider_than_the_screen(read, width, today):
    more = {"positions": "rotary", "qk_norm": True, "kv_heads": 1, "parallel_residual": True}
    reader = read(recording_of("t5", scale_embeddings=False, d_model=40, **more if today else {}))
    reader.page.set_viewport_size({"width": width, "height": 740})
    for view in [*VIEWS, *["decoder.0.self_attention.k_rotated"] * today]:
        reader.visit(view)
        assert reader.page.evaluate("document.documentElement.scrollWidth") == width, view


def test_a_notebook_gets_the_page_in_a_frame_of_its_own(open_file, tmp_path, recording):
    notebook = tmp_path / "notebook.html"
    cells = "<meta charset=utf-8><h1>Mine</h1>" + Trace(recording)._repr_html_()
    notebook.write_text(cells, encoding="utf-8")
    page = open_file(notebook)
    frame = page.frames[1]
    inner = Reader(frame)
    inner.click("a.block.cross_attention")
    assert inner.texts("h1") == ["Attention weights"]
    page.keyboard.press("ArrowRight")
    frame.wait_for_selector("h1:text-is('Heads')")
    assert page.locator("h1").all_text_contents() == ["Mine"]
    assert page.url == notebook.as_uri()
    assert frame.evaluate("origin") == "null"


def test_hostile_text_stays_text(read):
    pieces = ["</script>", "<b>", "<!--", "<script>", "$", "\\", "|", "[bold]", "&lt;", "{{1}}"]
    pieces += ['"><img src=x>', "</title>", "\x1b[31m", "\u2028", "猫"]
    text = "".join(pieces)
    recording = recording_of(alphabet=[*pieces, *"a bdfce."])
    ids = {"encoder": list(range(3, 15)), "decoder": list(range(12, 18))}
    rows = {stack: Tokens(one) for stack, one in ids.items()}
    reader = read(
        replace(
            recording, rows=rows, labels=ids["decoder"], text=text, output=text, model_name=text
        )
    )
    spelled = [piece.replace("\x1b", r"\x1b").replace("\u2028", r"\u2028") for piece in pieces]
    assert reader.texts(".hero .text") == ["".join(spelled)] * 2
    assert reader.texts(".facts b") == ["".join(spelled)]
    assert reader.page.title().startswith("</script><b><!--")
    assert reader.visit(SCORES)["tables"][0]["rows"] == [s.replace(" ", "▁") for s in spelled[:12]]
    for view in VIEWS:
        reader.visit(view)
        assert reader.page.locator("main :is(img, script, b:not(.facts b))").count() == 0
