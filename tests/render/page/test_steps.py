"""Each step on the page shows the trace's numbers, and arithmetic that comes out."""

import pytest
import torch

import glassformer as gf
from tests.render.page.checks import check_every_step, check_products, check_working, distinct
from tests.render.page.reader import SHAPES, is_rounding_of, recording_of
from tests.tracing.recordings import NEW_KINDS, recorded

Q = "encoder.0.self_attention.q"


@pytest.mark.parametrize("shape", [*SHAPES, *NEW_KINDS])
def test_every_step_equals_the_trace_and_adds_up(read, shape):
    recording = recording_of(shape) if shape in SHAPES else recorded(NEW_KINDS[shape])
    reader = read(recording)
    check_every_step(reader, recording, distinct(recording.steps))
    assert all(view["title"] for view in reader.visit_all(["attention", "token", "output"]))


def test_a_clicked_cell_is_worked_out_and_can_show_every_term(read):
    recording = recording_of()
    reader, step = read(recording, f"#{Q}"), recording.table[Q]
    reader.click("[data-key='Head:1']")
    reader.click("[data-cell='2,3']")
    assert reader.address == f"{Q}?head=1&row=2&col=3"
    check_working(reader.look(), recording, step, (1, 2, 3))
    reader.click(".sum .rest button")
    rows = reader.look()["sum"]
    assert [row["index"] for row in rows[:-1]] == list(range(20))
    check_products(rows, recording, step, (1, 2, 3))
    reader.visit("encoder.0.self_attention.weights?row=2&col=3")  # a softmax reads its whole row
    (outline,) = reader.page.locator(".operands .outline").all()
    assert outline.evaluate("(x) => x.style.width") == "100%"


def test_a_click_on_a_heat_map_moves_its_window(read):
    recording = recording_of(d_ff=100)
    reader = read(recording, "#encoder.0.feed_forward.hidden")
    picture = reader.page.locator(".whole .picture")
    box = picture.bounding_box()
    picture.click(position={"x": box["width"] * 0.805, "y": box["height"] * 3.5 / 12})
    view = reader.look()
    assert reader.address.endswith("row=3&col=80")
    assert "80" in view["tables"][0]["columns"]
    assert is_rounding_of(view["answer"], recording.values["encoder.0.feed_forward.hidden"][3, 80])


def test_a_token_can_be_found_in_a_long_vocabulary(read):
    recording = recording_of(alphabet="abcdefghijklmnopqrstuvwxyz .")
    reader = read(recording, "#logits?row=1")
    reader.page.get_by_placeholder("Find a token").fill("x")
    reader.press("Enter")
    column = recording.axis_labels(recording.table["logits"], "vocabulary").index("x")
    assert is_rounding_of(reader.look()["answer"], recording.values["logits"][1, column])


def test_an_edited_step_claims_no_arithmetic_and_odd_numbers_survive(read):
    odd = [torch.nan, torch.inf, -1e12, -1e-9, 2.0**-4]

    def edit(q):
        q[0, 0, :5] = torch.tensor(odd)
        return q

    reader = read(recording_of(edits={Q: edit}))
    assert Q in reader.texts(".notice")[0]
    view = reader.visit(Q)
    texts = [cell["text"] for cell in view["tables"][0]["cells"][:5]]
    assert texts == ["NaN", "∞", "−999999995904.000", "0.000", "0.062"]
    assert view["sum"] == []
    assert "edit" in view["working"]
    later = ["encoder.0.self_attention.weights?row=0", "logits", "attention", "token", "output"]
    assert all(view["title"] for view in reader.visit_all(later))


def test_a_page_of_some_steps_says_what_its_arithmetic_needs(read):
    recording = recording_of(steps=["decoder.1.*.weights"])
    reader = read(recording, steps=["decoder.1.*.weights"])
    tabs = ["Overview", "Steps", "Attention", "Follow a token", "Tokens", "Cache", "Cost"]
    assert reader.texts("#views a") == tabs
    assert reader.texts("a.block .title") == ["Masked self‑attention", "Cross-attention"]
    view = reader.visit("decoder.1.self_attention.weights")
    assert '"decoder.1.self_attention.masked"]).save(' in view["working"]
    cells = view["tables"][0]["cells"]
    assert all(cell["masked"] == (cell["at"][1] > cell["at"][0]) for cell in cells)
    assert all(view["title"] for view in reader.visit_all(["attention", "token?stack=decoder"]))


def test_steps_asked_for_by_name_keep_their_operands(read):
    recording = recording_of()
    reader = read(recording, steps=[Q])
    check_every_step(reader, recording, [recording.table[Q]])
    assert reader.texts(".paging .count") == ["1 / 1"]


def test_a_model_fed_vectors_has_no_embedding_logits_or_tokenizer(read):
    torch.manual_seed(0)
    module = torch.nn.Transformer(8, 2, 1, 1, 12, batch_first=True)
    # Without tgt_mask, torch's decoder is not causal.
    recording = gf.from_torch(module).trace(torch.randn(5, 8), torch.randn(4, 8))._recording
    reader = read(recording)
    assert reader.texts(".decoder > .block .title") == ["Input", "Decoder output"]
    assert "Output" not in reader.texts("#views a")
    check_every_step(
        reader, recording, distinct(s for s in recording.steps if s.name != "decoder.mask")
    )
    assert reader.visit("decoder.mask")["title"].endswith("edited")
    assert reader.visit("token?at=2")["title"].startswith("Following #2")
    cells = reader.visit("attention?kind=decoder")["tables"][0]["cells"]
    assert [cell["masked"] for cell in cells] == [False] * 16


def test_the_page_finds_steps_as_the_table_does(read):
    recording = recording_of("t5", decoder_layers=2)
    table = recording.table
    script = """async (name) => {
        const { StepTable } = await import("page/step-table.js");
        const { fileSource } = await import("page/file-source.js");
        const table = new StepTable(await fileSource(document).describe());
        const names = (found) => found.map((one) => one.name);
        return [
            names(table.find({ role: "weights", stack: "decoder", layer: 1 })),
            names(["heads", "output"].map((role) => table.beside(table.steps[name], role))),
            table.sublayersOf("decoder", "feed_forward").map((one) => one.addend),
            names(table.streams("decoder")),
        ];
    }"""
    expected = [
        table.find("weights", "decoder", 1),
        [table.beside(table[Q], role) for role in ("heads", "output")],
        [one.addend for one in table.sublayers_of("decoder", "feed_forward")],
        table.streams("decoder"),
    ]
    found = read(recording).page.evaluate(script, Q)
    assert found == [[step.name for step in steps] for steps in expected]
