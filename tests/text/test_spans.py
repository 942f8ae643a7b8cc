import random

import pytest

from glassformer.text.menus import find_mnemonic, insert_mnemonic
from glassformer.text.normalising import normalising_changes
from glassformer.text.rewrite import Range, Rewrite
from glassformer.text.spans import Span, find_spans, is_movable

KEPT = {
    "number": ["2.5", "1,250", "10⁶", "1½", "10-20", "12 000"],
    "time": ["2:30", "9 pm", "10:30AM"],
    "count": ["%d", "%zu", "%(files)d", "{{count}}", "{n}", "{{ num_files }}", "$total", "<n3/>"],
    "code": [
        "£30", "5 €", "0555 123456", "-5", "1/3/2020", "250 ml", "40 m²", "60 km/h", "5 °C", "50%",
        "{name}", "{account}", "${x}", "%1$s", "%(a)5.1f", ":name", "$A", "</s>", "%Y-%m-%d", "{}",
        "https://example.org/a_(b)", "www.a.com/x", "a@b.de", "/usr/bin/x", "C:\\a\\b.txt", "R&D",
        "AB-12-X", "v2.1.0", "iPhone", "snake_case", "foo()", "report.pdf", "--force", "0x1F",
        "<%= a.b c %>", "<?php echo $a->b; ?>", "\\(a + b\\)", "$a + b$", "@@the user@@",
        "f(a, b)",
        "items[0]", "{a}.{b}", "{n}.txt", "`%s'", "[% a b %]", "yyyy", "👩‍🔬",
        "(ii)", "~a",
        "§§a§§",
    ],
}  # fmt: skip


@pytest.mark.parametrize(("kind", "kept"), [(kind, x) for kind in KEPT for x in KEPT[kind]])
@pytest.mark.parametrize("frame", ["Use ¤ now.", "(See ¤).", "We use ¤, too", 'Say "¤"!'])
def test_a_span_is_found_whole_and_alone(kind, kept, frame):
    at = frame.index("¤")
    assert find_spans(frame.replace("¤", kept)) == [(at, at + len(kept), kind, kept)]


@pytest.mark.parametrize(
    "text",
    [
        "O'Neil'll see U.S.-led firms--, e.g. and/or: 'so' on... Well -- pre- and post-war.",
        '"Hi"--he said—twice; the file(s)?! (TVs)',
        "¿Qué? l’été, c'est « ça » ! नमस्ते दुनिया। می\u200cخواهم، 我很累。",
    ],
)
def test_ordinary_words_are_no_spans(text):
    assert find_spans(text) == []


def test_a_word_may_touch_a_span():
    text = (
        "On the 3rd, a 5-year-old in the mid-1990s saw {a}'s %s-based [b]big[/b] door🚪 请看a_b了"
    )
    kept = ["3", "5", "1990", "{a}", "%s", "[b]", "[/b]", "🚪", "a_b"]
    assert [span.kept for span in find_spans(text)] == kept


def test_only_what_names_its_value_may_move():
    free = "{name} {0} %1$s %(a)s $x %1 <x1/> a.txt --all 👍 5% US$3 https://a.org/%20"
    fixed = "%s %d {} {:d} ~a </b> [b] {%if%} {{#a}} {{else}} ¤a¤ <<a>>"
    assert is_movable(Span(0, 0, "code", "'{a}'")) and not is_movable(Span(0, 0, "code", "(%s)"))
    assert [is_movable(span) for span in find_spans(free)] == [True] * len(free.split())
    assert [is_movable(span) for span in find_spans(fixed)] == [False] * len(fixed.split())


def test_braces_nest_only_so_deep():
    assert find_spans("{n, plural, one {a {b}} other {c}} in %dpx")[0].end == 34
    assert len(find_spans("{" * 5000 + "a" + "}" * 5000)) == 1


@pytest.mark.parametrize(
    ("typed", "marked"),
    [
        ("&Open the door", "&O"), ("E&xit", "&x"), ("Save _as...", "_a"), ("the le_tter", "_t"),
        ("R&D", None), ("Tom & Mary", None), ("the user_name", None), ("It is _private.", None),
        ("&amp; more", None), ("_one and _two", None),
    ],
)  # fmt: skip
def test_a_menu_mark_is_told_from_a_name(typed, marked):
    at = find_mnemonic(typed, {"as", "letter", "user", "name", "username", "private"}.__contains__)
    assert (None if at is None else typed[at : at + 2]) == marked


@pytest.mark.parametrize(
    ("text", "right"),
    [("Datei ordnen", "Datei &ordnen"), ("%s laden", "%s &laden"), ("開く", "開く(&O)")],
)
def test_a_menu_mark_goes_before_a_letter_of_a_word(text, right):
    assert insert_mnemonic(text, "&O").text == right


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("cafe\u0301", "café"),
        ("a\u00a0b\u200b c \u200e d\u202f!", "a b c d !"),
        ("trans\u00adlation\ufeff", "translation"),
        ("\u1112\u1161\u11ab", "한"),
        *[(one, one) for one in ("10\u202f000", "a  b", "می\u200cخواهم", "👩\u200d🔬")],
    ],
)
def test_plain_characters(typed, plain):
    assert Rewrite(typed, normalising_changes(typed)).text == plain


@pytest.mark.parametrize("seed", range(30))
def test_a_rewrite_finds_what_it_left_alone(seed):
    rng, old = random.Random(seed), "abcdefghijklmnopqrstuvwxyz"
    cuts = sorted(rng.choices(range(27), k=8))
    changes = [(a, b, "#" * rng.randrange(4)) for a, b in zip(cuts[::2], cuts[1::2], strict=True)]
    rewrite = Rewrite(old, changes)
    for at, letter in enumerate(rewrite.text):
        if letter != "#":
            before = Range(old.index(letter), old.index(letter) + 1)
            assert rewrite.back(Range(at, at + 1)) == before
            assert rewrite.forward(before) == (at, at + 1)
