import html5lib
import pytest

from glassformer.documents import Passage, Translated, translate_text
from glassformer.errors import GlassformerWarning
from tests.documents.standins import SAMPLES, copy, passages_of, sample, saying, shout, texts_of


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
    words = "<i> &amp; \"a\" 'b' {{ c }}"
    page = translate_text(
        "<p title=a>b<img alt='c'></p>",
        "html",
        lambda _: list(map(Translated, [words] * 2 + [words + "<x1/>"])),
    )
    assert "{{" not in page
    assert parsed(page)[3:] == [
        ("p", {"title": words}, words.split(), []),
        ("img", {"alt": words}, [], []),
    ]


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("<a href=x><h2>a b</h2><p>c d</p></a>", "<a href=x><h2>B A</h2><p>D C</p></a>"),
        ("a b <ruby><rt>c", "B A <ruby><rt>c"),
        ("a b <code>c", "B A <code>c"),
        ("a b <b>c d", "B A <b>D C"),
        ("a b</b> c d", "B A</b> D C"),
        ("a <svg><title>b c</title></svg>", "<svg><title>C B</title></svg> A"),
        ("{% if a > 1 %}b {{ c|d }}{% endif %}", "{% if a > 1 %}{{ c|d }} B{% endif %}"),
        ("<textarea>a b\n\nc d</textarea>", "<textarea>B A\n\nD C</textarea>"),
        ("<input type=submit value=Go>", '<input type=submit value="GO">'),
        ("fish &chips", "&CHIPS FISH"),
        ("a <del>b c</del><ins>d e</ins>", "<del>C B</del><ins>E D</ins> A"),
        ("a <ruby>b<rp>(<rt>c</ruby>", "<ruby>B<rp>(<rt>c</ruby> A"),
        ("a news<wbr>paper", "NEWSPAPER A<wbr>"),
        (
            "<my-card>a b</my-card><my-code>c d</my-code>",
            "<my-card>B A</my-card><my-code>c d</my-code>",
        ),
        ("a <my-b translate=yes>b c</my-b>", "<my-b translate=yes>C B</my-b> A"),
        ("a &#123;&#123; R&amp;D &#x25;", "&#x25; R&amp;D &#123;&#123; A"),
        ("a { &#123; &dog;", "&dog; &#123; { A"),
    ],
)
def test_loose_markup(page, expected):
    assert translate_text(page, "html", shout) == expected


@pytest.mark.parametrize("format", ["html", "markdown"])
@pytest.mark.parametrize(
    ("text", "passage"),
    [
        ("It is 10<sup>2</sup> m<sup>3</sup> deep", "It is 10<x1/> m<x2/> deep"),
        ("Drink H<sub>2</sub>O", "Drink H<x1/>O"),
        ("The bridge<sup>3</sup> is old.<sup>4</sup>", "The bridge<br1/> is old."),
        ("The news<wbr>pa<wbr>per is", "The newspaper<br1/><br2/> is"),
        ("See a.org/<wbr>dogs", "See a.org/<x1/>dogs"),
    ],
)
def test_no_word_or_number_is_joined_or_cut(format, text, passage):
    assert texts_of(text, format) == [passage]


@pytest.mark.parametrize("text", ["a <", "a < b", "a </", "a <3 &", "a <<"])
def test_a_bare_bracket_is_text(text):
    assert texts_of(f"<p>{text}", "html") == [text] == ["".join(html5lib.parse(text).itertext())]
    assert translate_text(text, "html", copy) == text


def test_a_footnote_mark_stays_behind_a_word():
    page = translate_text("The bridge<sup>3</sup> is", "html", saying("Die Brücke <br1/>ist"))
    assert page == "Die Brücke<sup>3</sup> ist"


def test_a_hashtag_is_one_word():
    assert texts_of("I love <a href=x>#<span>cats</span></a>", "html") == ["I love <x1/>"]


@pytest.mark.parametrize(
    "template",
    [
        *("<%= a > b ? \"c d\" : 'e' %>", "<% if a < b %>", "<%# it's a <b> %>", "[% IF a > b %]"),
        *('<?php echo $a->b . "<p>"; ?>', "<?= $a ?>", "<?php\nif ($a > 1) {\n\n?>", "${a > b}"),
        *("{{ a<b }}", "{{{ a b }}}", "{{#if a}}", '{% x "a > b" %}', "{# a b #}", "{!! $a->b !!}"),
        *("{#if a<b}", "{if $a > 1}", "<#if a>", "{% comment %}a <b>c</b>{% endcomment %}"),
    ],
)
@pytest.mark.parametrize(
    "frame", ["<p>y z T</p>", '<p title="y z T" id=w>', "<p T>y z", "<a href=T>y z</a>"]
)
def test_templates_stay_as_they_were(frame, template):
    result = translate_text(frame.replace("T", template), "html", shout)
    assert result.replace(template, "T") in (
        frame.replace("y z", "Z Y"),
        frame.replace("y z T", "T Z Y"),
    )


def test_no_word_crosses_a_statement():
    page = "a b <% if c %>d e<% end %>\n@foreach ($f as $g)\nh i\n@endforeach\n"
    assert texts_of(page, "html") == ["a b", "d e", "h i"]


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("a <my-key>b c</my-key>", "<my-key>b c</my-key> A"),
        ("a {% shell %}b c{% endshell %}", "{% shell %}b c{% endshell %} A"),
        ("---\nlayout: page\n---\na b", "---\nlayout: page\n---\nB A"),
    ],
)
def test_what_is_not_understood_is_kept_and_reported(page, expected):
    with pytest.warns(GlassformerWarning, match="Line 1 of the output: .*left as it is"):
        assert translate_text(page, "html", shout) == expected


def test_a_page_that_states_no_encoding_stays_ascii():
    assert translate_text("<html><p>a", "html", saying("ö")) == "<html><p>&#246;"
    assert translate_text("<p>a", "html", saying("ö")) == "<p>ö"
