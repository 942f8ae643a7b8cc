"""Worked examples on the page."""

from dataclasses import replace

import pytest

from glassformer.examples import load_example, record_example
from glassformer.render.formats import save
from glassformer.steps.backward import PREFIX, gradient_table
from tests.render.page.checks import address_of, check_every_step, distinct
from tests.render.page.reader import Reader, is_rounding_of


def example(name="i-like-cats", **options):
    return record_example(load_example(name), **options)


@pytest.mark.parametrize("name", ["i-love-dogs", "i-like-cats"])
def test_every_matrix_is_a_table_with_a_cell_worked_out(read, name):
    recording = example(name, round_steps=name == "i-like-cats")
    reader = read(recording)
    assert reader.texts("h1, .note") == [recording.lesson.title, recording.lesson.note]
    assert check_every_step(reader, recording) == {*recording.values, *recording.parameters}
    view = reader.visit("logits")
    assert view["sum"]
    assert len(view["answer"].partition(".")[2]) == 2


def test_the_command_writes_an_example_with_its_decimals(cli, open_file, tmp_path):
    path = tmp_path / "dogs.html"
    assert cli("explain", "--example", "i-love-dogs", "--decimals", 4, "-o", path).code == 0
    view = Reader(open_file(path)).visit("encoder.sum?row=0&col=0")
    assert view["lines"] == [["0.1000 + 0.8400", "= 0.9400"]]


@pytest.mark.parametrize(("field", "prefix"), [("values", ""), ("gradients", PREFIX)])
def test_a_sheet_is_the_same_file_whatever_the_answers_are(tmp_path, field, prefix):
    sheet = example(exercise="sheet", train=bool(prefix))
    altered = {name: one.clone() for name, one in getattr(sheet, field).items()}
    for name, cells in sheet.lesson.blanks.items():
        for cell in cells:
            altered[name.removeprefix(prefix)][cell] += 7
    loss = sheet.loss and replace(sheet.loss, sizes=dict.fromkeys(sheet.loss.sizes, 7.0))
    save(sheet, tmp_path / "one.html")
    save(replace(sheet, **{field: altered}, loss=loss), tmp_path / "other.html")
    assert (tmp_path / "one.html").read_bytes() == (tmp_path / "other.html").read_bytes()


def test_blanks_have_no_digits_colour_or_arithmetic(read):
    sheet = example(exercise="sheet")
    reader = read(sheet)
    blanks = [(sheet.table[name], min(cells)) for name, cells in sheet.lesson.blanks.items()]
    views = reader.visit_all(address_of(*blank) for blank in blanks)
    for (step, cell), view in zip(blanks, views, strict=True):
        own = next(table for table in view["tables"] if table["name"] == step.name)
        shown = next(one for one in own["cells"] if tuple(one["at"]) == cell[-2:])
        assert (shown["text"], shown["coloured"]) == ("?", False)
        assert (view["answer"], view["sum"], view["lines"]) == ("?", [], [])
    for view in reader.visit_all(sheet.lesson.questions):  # each opens on another cell, worked out
        assert view["sum"] or view["lines"], view["title"]
        assert "?" not in view["working"]


def test_a_blank_of_a_wide_exercise_stays_in_sight_with_its_operands(read, tmp_path):
    settings = 'tokens = ["a", "b", "c", "d"]\nd_model = 16\nheads = 2\nd_ff = 24'
    (tmp_path / "wide.toml").write_text(f'format_version = 1\ntitle = "Wide"\n{settings}')
    reader = read(example(str(tmp_path / "wide.toml"), exercise="sheet"))
    reader.page.set_viewport_size({"width": 1024, "height": 768})
    hidden = """(all) => all.filter((one) => {
        const { x, y, width, height } = one.getBoundingClientRect();
        return !one.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }).length"""
    for role, count in {"hidden": 16 + 16 + 1, "update": 24 + 24 + 1}.items():
        reader.visit(f"encoder.0.feed_forward.{role}")
        reader.click(".result .blank[data-asked]")
        needed = reader.page.locator("[aria-selected], .read li")
        assert (needed.count(), needed.evaluate_all(hidden)) == (1 + count, 0)


def test_an_answer_key_opens_each_step_on_its_question(read):
    key = example("i-love-dogs", exercise="key")
    questions = key.lesson.questions
    for name, view in zip(questions, read(key).visit_all(questions), strict=True):
        assert is_rounding_of(view["answer"], key.values[name][min(questions[name])])


@pytest.mark.parametrize("name", ["i-love-dogs", "i-like-cats"])
def test_every_step_fits_a_projector(read, name):
    recording = example(name, train=True)
    reader, table = read(recording), gradient_table(recording.config)
    gradients = {one.formula: PREFIX + one.name for one in table.values()}.values()
    updates = [f"training?by={by}&weight={x}" for by in ("", "Adam") for x in ("", "W_out")]
    views = [*(step.name for step in distinct(recording.steps)), *gradients, *updates]
    views += ["backward", "training?by=The+next+pass", "training?step=probabilities"]
    for width, height in ((1024, 768), (1280, 720)):
        reader.page.set_viewport_size({"width": width, "height": height})
        seen = zip(views, reader.visit_all(views, measure=True), strict=True)
        assert {view: one["hidden"] for view, one in seen if one["hidden"]} == {}, width


def test_an_answer_key_forgets_a_click_in_another_head(read):
    key = example("i-love-dogs", exercise="key")
    names, questions = list(key.values), key.lesson.questions
    name = next(one for one in questions if one.endswith(".weights"))
    cell = min(questions[name])
    reader = read(key, f"#{names[names.index(name) - 1]}")
    reader.click(f"[data-head='{(cell[0] + 1) % 4}'] [data-cell='0,0']")
    reader.press("ArrowRight")
    assert is_rounding_of(reader.look()["answer"], key.values[name][cell])
