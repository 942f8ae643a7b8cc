"""Worked examples on the page."""

from dataclasses import replace

import pytest

from glassformer.examples import load_example, record_example
from glassformer.render.formats import save
from tests.render.page.checks import address_of, check_every_step
from tests.render.page.reader import Reader, is_rounding_of, number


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


def test_a_sheet_is_the_same_file_whatever_the_answers_are(tmp_path):
    sheet = example(exercise="sheet", train=True)

    def altered(values):
        values = {name: one.clone() for name, one in values.items()}
        for name, cells in sheet.lesson.blanks.items():
            for cell in cells:
                values[name][cell] += 7
        return values

    update = replace(sheet.lesson.update, values_after=altered(sheet.lesson.update.values_after))
    other = replace(
        sheet, values=altered(sheet.values), lesson=replace(sheet.lesson, update=update)
    )
    save(sheet, tmp_path / "one.html")
    save(other, tmp_path / "other.html")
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


def test_a_step_of_training(read):
    recording = example(train=True)
    reader, update = read(recording, "#training"), recording.lesson.update
    losses = zip(
        reader.texts(".losses strong"), (update.loss_before, update.loss_after), strict=True
    )
    assert all(is_rounding_of(*pair) for pair in losses)
    assert reader.page.evaluate("document.body.scrollHeight") < 1500
    rows = [row.split() for row in reader.page.locator(".loss tbody tr").all_inner_texts()]
    labels = recording.labels
    chances = recording.values["probabilities"][range(len(labels)), labels]
    for (_, token, p, term, *_), label, chance in zip(rows[:-1], labels, chances, strict=True):
        assert token == recording.piece("decoder", label)
        assert is_rounding_of(p, chance) and is_rounding_of(term, -chance.log())

    def check(address, name, expected):
        tables = {table["name"]: table for table in reader.visit(address)["tables"]}
        for variant, values in expected.items():
            matrix = values.reshape(-1, values.size(-1))
            for cell in tables[f"{name}#{variant}"]["cells"]:
                assert is_rounding_of(cell["text"], matrix[tuple(cell["at"])]), name
        return tables

    signs, rate = set(), number(str(update.rate))
    for name, gradient in update.gradients.items():
        expected = {"gradient": gradient, "after": update.parameters_after[name]}
        tables = check(f"training?weight={name}", name, expected)
        cells = (tables[f"{name}#{one}"]["cells"] for one in ("before", "gradient", "after"))
        exact = all(
            is_rounding_of(c["text"], number(a["text"]) - number(b["text"]) * rate)
            for a, b, c in zip(*cells, strict=True)
        )
        signs.add(sign := reader.texts(".change .sign")[1])
        assert sign == "≈" or exact, name
    assert signs == {"=", "≈"}
    for name in (f"decoder.0.self_attention.{letter}" for letter in "qkv"):
        expected = {"before": recording.values[name], "after": update.values_after[name]}
        check(f"training?step={name}", name, expected)


@pytest.mark.parametrize("size", [(1024, 768), (1280, 720)])
@pytest.mark.parametrize("name", ["i-love-dogs", "i-like-cats"])
def test_every_step_fits_a_projector(read, name, size):
    recording = example(name)
    reader = read(recording)
    reader.page.set_viewport_size({"width": size[0], "height": size[1]})
    hidden = """() => [
        document.documentElement.scrollHeight - innerHeight,
        document.documentElement.scrollWidth - innerWidth,
        ...[...document.querySelectorAll("main .scroll")].map((x) => x.scrollWidth - x.clientWidth),
    ]"""
    too_large = {}
    for step in recording.values:
        reader.visit(step)
        if max(pixels := reader.page.evaluate(hidden)) > 0:
            too_large[step] = pixels
    assert too_large == {}


def test_an_answer_key_forgets_a_click_in_another_head(read):
    key = example("i-love-dogs", exercise="key")
    names, questions = list(key.values), key.lesson.questions
    name = next(one for one in questions if one.endswith(".weights"))
    cell = min(questions[name])
    reader = read(key, f"#{names[names.index(name) - 1]}")
    reader.click(f"[data-head='{(cell[0] + 1) % 4}'] [data-cell='0,0']")
    reader.press("ArrowRight")
    assert is_rounding_of(reader.look()["answer"], key.values[name][cell])
