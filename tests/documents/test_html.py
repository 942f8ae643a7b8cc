import html5lib
import pytest

from glassformer.documents import Passage, Translated, translate_text
from tests.documents.standins import SAMPLES, copy, passages_of, sample, saying, shout


def parsed(page):
    return [
        (element.tag, element.attrib, (element.text or "").split(), (element.tail or "").split())
        for element in html5lib.parse(page, namespaceHTMLElements=False).iter()
    ]


def test_a_copy_parses_the_same():
    source = (SAMPLES / "page.html").read_text("utf-8")
    assert parsed(sample("page.html", "html", copy)) == parsed(source)


def test_only_the_text_changes():
    expected = (SAMPLES / "page.html").read_text("utf-8")
    start, end = expected.index("Click"), expected.index("\n  <p>See")
    for old, new in {
        expected[start:end]: '. <span translate="no">Acme Works</span> AT <code>ls -l</code> RUN'
        "<br>\n    CHIPS&nbsp;WARM. &amp; FISH KEEP TO <b><i>NOW</i> SAVE</b> CLICK",
        "See <img": "HERE <img",
        'a small cat"> here': 'CAT SMALL A"> SEE',
        "Our café": "CAFÉ OUR",
        "Good coffee": "COFFEE GOOD",
        "Home page": "PAGE HOME",
        "About us": "US ABOUT",
        "Second item": "ITEM SECOND",
        "But this": "THIS BUT",
        "Your name": "NAME YOUR",
    }.items():
        expected = expected.replace(old, new)
    assert sample("page.html", "html", shout) == expected


def test_a_passage_has_its_line_and_numbered_tags():
    page = "<div>\n<p>\nA <a href=x>b\n <img src=y></a>&lt;c<br>d</p><h1><b>E</b></h1></div>"
    assert passages_of(page, "html") == [
        Passage("A <g1>b <x2/></g1><c <br3/>d", "Line 3"),
        Passage("E", "Line 4"),
    ]


def test_what_the_translator_writes_stays_text():
    words = "<i> &amp; \"a\" 'b'"
    page = translate_text(
        "<p title=a>b<img alt='c'></p>",
        "html",
        lambda _: list(map(Translated, [words] * 2 + [words + "<x1/>"])),
    )
    assert parsed(page)[3:] == [
        ("p", {"title": words}, words.split(), []),
        ("img", {"alt": words}, [], []),
    ]


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<a href=x><h2>a b</h2><p>c d</p></a>", "<a href=x><h2>B A</h2><p>D C</p></a>"),
        ("a b <b>c d", "B A <b>D C"),
        ("a b</b> c d", "B A</b> D C"),
        ("a <svg><title>b c</title></svg>", "<svg><title>C B</title></svg> A"),
        ("{% if a > 1 %}b {{ c|d }}{% endif %}", "{% if a > 1 %}{{ c|d }} B{% endif %}"),
        ("<textarea>a b\n\nc d</textarea>", "<textarea>B A\n\nD C</textarea>"),
        ("<input type=submit value=Go>", '<input type=submit value="GO">'),
        ("fish &chips", "&amp;CHIPS FISH"),
    ],
)
def test_loose_markup(page, expected):
    assert translate_text(page, "html", shout) == expected


def test_a_page_that_states_no_encoding_stays_ascii():
    assert translate_text("<html><p>a", "html", saying("ö")) == "<html><p>&#246;"
    assert translate_text("<p>a", "html", saying("ö")) == "<p>ö"
