"""The backward pass on the page. test_same_lines.py has its arithmetic."""

import re

import pytest
import torch

from glassformer.errors import GlassformerWarning
from glassformer.examples import load_example, record_example
from glassformer.questions.backward import Backward
from glassformer.render.page import contents
from glassformer.steps.backward import PREFIX
from tests.helpers import random_checkpoint
from tests.render.page.checks import calculate
from tests.render.page.reader import is_rounding_of, number

ATTENTION = "decoder.0.self_attention"
SIZES = {"decoder_layers": 7, "d_model": 160, "d_ff": 320, "heads": 2, "tie_output": True}


def example(name="i-like-cats", **options):
    return record_example(load_example(name), backward=True, **options)


def cells_of(view, name):
    (table,) = (one for one in view["tables"] if one["name"] == name)
    return {tuple(cell["at"]): cell["text"] for cell in table["cells"]}


def test_the_keys_lead_from_the_loss_back_to_the_embeddings_and_on_to_training(read):
    recording = example(train=True)
    reader, update = read(recording, "#probabilities"), recording.lesson.update
    reader.press("ArrowRight")
    rows = [row.split() for row in reader.page.locator(".loss tr").all_inner_texts()]
    assert rows[0][:3] == ["after", "should", "come"]
    chances = recording.values["probabilities"][range(3), recording.labels]
    for (_, token, p, term), label, chance in zip(
        rows[1:-1], recording.labels, chances, strict=True
    ):
        assert token == recording.piece("decoder", label)
        assert is_rounding_of(p, chance) and is_rounding_of(term, -chance.log())
    assert is_rounding_of(rows[-1][-1], -chances.log().mean())
    assert is_rounding_of(reader.texts(".sizes td")[2], recording.gradients["decoder.input"].norm())
    reader.press("PageDown", "ArrowRight")
    assert reader.address == "gradient.logits"

    views = reader.visit_all(PREFIX + name for name in recording.gradients)
    for (name, gradient), view in zip(recording.gradients.items(), views, strict=True):
        matrix, cells = gradient.reshape(-1, gradient.size(-1)), cells_of(view, PREFIX + name)
        assert len(cells) == matrix.numel() and view["sentence"] and "∂" in view["formula"]
        assert all(is_rounding_of(text, matrix[at]) for at, text in cells.items()), name
    reader.press("ArrowRight")
    assert reader.texts("h1") == ["Gradient descent"]
    for name in ("decoder.E", "b_out", f"{ATTENTION}.W_Q"):
        after = torch.atleast_2d(update.parameters_after[name])
        for at, text in cells_of(
            reader.visit(f"training?weight={name}"), f"{name}, updated"
        ).items():
            assert float(number(text)) == pytest.approx(after[at].item(), abs=1e-4)
    q = f"{ATTENTION}.q"
    cells = cells_of(reader.visit(f"training?step={q}"), f"{q}#after")
    assert all(is_rounding_of(text, update.values_after[q][0][at]) for at, text in cells.items())
    assert is_rounding_of(reader.texts(".losses strong")[1], update.loss_after)


def test_a_part_and_a_cell_outlast_a_reload_and_adam_is_torchs(read):
    recording, name = example("i-love-dogs"), "encoder.0.self_attention"
    reader = read(recording, f"#{name}.input?row=2&col=1")
    reader.click("[data-key=turn]")
    reader.click("[data-key='The part:3']")
    reader.click("[data-key='tab overview']")
    reader.click("[data-key='tab backward']")
    reader.page.reload()
    view = reader.look()
    assert is_rounding_of(view["answer"], recording.gradients[f"{name}.input"][2, 1])
    assert view["tables"][0]["name"] == f"gradient.{name}.sum"
    assert view["labels"] == ["from q", "from k", "from v", "from sum", None]
    reader.click("a:text('Loss')")
    assert reader.texts(".loss thead th")[:2] == ["row", "right answer"]

    weight = recording.parameters["W_out"].clone().requires_grad_()
    weight.grad = recording.gradients["W_out"]
    torch.optim.Adam([weight], lr=0.02, betas=(0.9, 0.98), eps=1e-9).step()
    cells = cells_of(reader.visit("training?by=Adam&weight=W_out"), "W_out, updated")
    assert all(is_rounding_of(text, weight.detach()[at]) for at, text in cells.items())


def test_a_sheet_hides_the_gradients_that_its_key_opens_on(read):
    key = example(exercise="key")
    asked = {name: min(cells) for name, cells in key.lesson.questions.items()}
    views = read(key).visit_all(asked)
    for (name, cell), view in zip(asked.items(), views, strict=True):
        assert is_rounding_of(view["answer"], key.gradients[name.removeprefix(PREFIX)][cell])
    reader = read(example(exercise="sheet"))
    places = ["row={}&col={}".format(*(0, *cell)[-2:]) for cell in asked.values()]
    views = reader.visit_all(map("{}?{}".format, asked, places))
    assert {(view["answer"], *view["lines"], *view["sum"]) for view in views} == {("?",)}
    row, col = asked["gradient.W_out"]
    assert reader.visit(f"training?weight=W_out&row={row}&col={col}")["answer"] == "?"


def test_a_page_too_small_for_a_model_keeps_both_ends_and_the_largest_terms(
    read, monkeypatch, tmp_path
):
    monkeypatch.setattr(contents, "_LARGE_BUDGET", 2_400_000)
    recording = Backward(random_checkpoint("decoder", **SIZES), text="a bad face." * 2).record(None)
    with pytest.warns(
        GlassformerWarning, match=r"numbers of \d+ steps \(in decoder layers [23]–[34]"
    ):
        reader = read(recording)
    assert (tmp_path / "walk.html").stat().st_size < 2_400_000

    def check(view, value):
        assert is_rounding_of(view["answer"], value)
        assert len(number(view["answer"]).as_tuple().digits) >= 3

    for name in ("decoder.6.feed_forward", "decoder.0.feed_forward"):
        view, gradient = reader.visit(f"gradient.{name}.activated?row=3"), recording.gradients
        col = int(gradient[f"{name}.activated"][3].abs().argmax())
        check(view, gradient[f"{name}.activated"][3, col])
    terms = gradient[f"{name}.update"][3] * recording.parameters[f"{name}.W_2"][col]
    assert [row["index"] for row in view["sum"][:3]] == terms.abs().topk(3).indices.tolist()

    view = reader.visit(f"gradient.{ATTENTION}.input?row=3")
    assert view["labels"][0] == "from q, the largest terms"
    assert calculate(view["lines"][-1][0]) == pytest.approx(float(number(view["answer"])))

    view = reader.visit(f"gradient.{ATTENTION}.W_V?row=4&col=86")
    assert re.search(r"only \d+ of these 160 rows", reader.texts(".matrix [role=note]")[0])
    row = int(view["tables"][0]["rows"][2])  # the middle of its window
    assert row > 4
    check(view, recording.gradients[f"{ATTENTION}.W_V"][row, 86])
    terms = (
        recording.values[f"{ATTENTION}.input"][:, row]
        * recording.gradients[f"{ATTENTION}.v"][1, :, 6]
    )
    assert view["sum"][0]["index"] == terms.abs().argmax()

    view = reader.visit(f"gradient.probabilities?row=0&col={recording.loss.labels[0]}")
    assert calculate(view["lines"][0][0]) == pytest.approx(float(number(view["answer"])), rel=1e-3)
    reader.visit("gradient.decoder.3.self_attention.q")
    assert "backward=True" in reader.texts(".command")[0]
