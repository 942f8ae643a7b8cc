import json

import pytest

from glassformer.documents import translate_text
from glassformer.errors import GlassformerWarning
from tests.documents.standins import SAMPLES, copy, sample, saying, shout, texts_of

SOURCE = (SAMPLES / "strings.json").read_text("utf-8")


def message(text, translate):
    return json.loads(translate_text(json.dumps(text), "json", translate))


def test_a_copy_is_the_same():
    assert sample("strings.json", "json", copy) == SOURCE


def test_only_the_text_changes():
    assert sample("strings.json", "json", shout) == (
        "{\n"
        '  "the title" : "\\"CAFÉ\\" THE OPEN",\n'
        '  "sizes": [1.50, 1e3, true, null, "SMALL VERY"],\n'
        '  "files": "TODAY {n, plural, =0 {FILES NO} other {FILES NEW #}} FOUND",\n'
        '  "nested": {"two lines": "ONE SECOND\\nONE FIRST"}\n'
        "}\n"
    )


def test_a_file_of_escapes_gets_escapes():
    assert translate_text('["caf\\u00e9"]', "json", shout) == '["CAF\\u00c9"]'


def test_half_a_surrogate_pair_stays_an_escape():
    assert translate_text('["é \\ud83d"]', "json", shout) == '["\\ud83d É"]'


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "{g, select, other {a {n, plural, offset:1 other {b {who}}}}}",
            "{g, select, other {{n, plural, offset:1 other {{who} B}} A}}",
        ),
        ("pay {sum, number, ::currency/EUR}", "{sum, number, ::currency/EUR} PAY"),
        ("{n, plural, other {it''s '{' #}}", "{n, plural, other {# '{' IT''S}}"),
        ("a {b.c, plural, one {d e} other {f g}}", "{b.c, plural, one {E D} other {G F}} A"),
        ("{{n, number}} {{a}}'s b", "B {{A}}'S NUMBER}} {{N,"),
        ("{n, number} {a}'s b", "B 'S {a} {n, number}"),
        ("dogs' {n, number}", "{n, number} DOGS'"),
        ("one dog | many dogs", "DOG ONE | DOGS MANY"),
        ("see $t(menu.open) @:menu.close", "@:menu.close $t(menu.open) SEE"),
    ],
)
def test_message_syntax_stays(source, expected):
    assert message(source, shout) == expected


def test_what_the_translator_writes_stays_text():
    result = message("{n, plural, other {# a}}", saying("c'est l'<n1/> # }"))
    assert result == "{n, plural, other {c'est l''# '#' '}'}}"


@pytest.mark.parametrize(
    "broken",
    [
        "{n, plural, one {a}",
        "{n, plural, one {a} other}",
        "a {n, number} }",
        "{n, number} l'{a}",
        "{0,choice,0#no dog|1#a dog}",
        "{n, plural, other {a " * 10_000 + "}}" * 10_000,
    ],
    ids=lambda text: text[:30],
)
def test_a_broken_choice_is_left_with_a_warning(broken):
    with pytest.warns(GlassformerWarning, match="Line 1 .* ICU"):
        assert message(broken, shout) == broken


def test_counts_are_named_as_such():
    text = json.dumps("{a} {b, number} c {n, plural, other {# d {n} {e}}}")
    assert texts_of(text, "json") == ["<x1/> <n2/> c <x3/>", "<n1/> d <n2/> <x3/>"]


def test_an_apostrophe_does_not_quote_an_argument():
    assert message("the {name}", saying("c'est l'{name}")) == "c'est l’{name}"
    assert message("the '{name}'", saying("le '{name}'")) == "le '{name}'"


def test_colour_codes_stay():
    assert message("\x1b[32ma b\x1b[0m", shout) == "\x1b[32mB A\x1b[0m"
