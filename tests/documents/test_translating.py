import io
import re
import sys
from pathlib import Path

import pytest

from glassformer.documents import format_of, translate_document, translate_text, translating
from glassformer.errors import ConfigError, GlassformerWarning, InputError
from tests.documents.standins import SAMPLES, copy, flagging, sample, saying, shout, texts_of

NAMES = sorted(path.name for path in SAMPLES.glob("[a-z]*"))


def never(passages):
    pytest.fail("a refused document reached the translator")


@pytest.mark.parametrize(
    ("path", "named", "expected"),
    [
        (None, None, "lines"),
        (Path("a.csv"), None, "lines"),
        (Path("A.MD.gz"), None, "markdown"),
        (Path("a.pot"), None, "po"),
        (Path("a.html"), "paragraphs", "paragraphs"),
    ],
)
def test_the_format(path, named, expected):
    assert format_of(path, named) == expected


def test_a_wrong_format():
    with pytest.raises(ConfigError, match="Did you mean 'markdown'"):
        format_of(None, "markdwn")
    with pytest.raises(ConfigError, match="not a text"):
        translate_text("a", "docx", never)


@pytest.mark.filterwarnings("ignore:Reading")
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("encoding", "ending"),
    [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\n"), ("utf-8", "\r")],
)
def test_as_other_systems_save_it(tmp_path, name, encoding, ending):
    format = format_of(Path(name), None)
    (tmp_path / name).write_text((SAMPLES / name).read_text("utf-8"), encoding, newline=ending)
    mark = "\ufeff" if encoding in ("utf-8-sig", "utf-16") else ""
    expected = mark + sample(name, format, shout).replace("\n", ending)
    assert translate_document(tmp_path / name, format, None, shout).decode() == expected


@pytest.mark.parametrize("name", ["page.html", "messages.po", "version1.xlf"])
def test_a_declared_encoding_is_heeded_and_updated(tmp_path, name):
    format = format_of(Path(name), None)
    text = re.sub("(?i)utf-8", "ISO-8859-2", (SAMPLES / name).read_text("utf-8"))
    (tmp_path / name).write_text(text.replace("é", "ś"), "iso-8859-2")
    expected = sample(name, format, copy).replace("é", "ś")
    assert translate_document(tmp_path / name, format, None, copy).decode() == expected


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("# a b\n"))
    assert translate_document(None, "markdown", None, shout) == b"# B A\n"


@pytest.mark.parametrize("name", NAMES)
def test_the_translator_is_called_once_with_single_lines(name):
    calls = []
    sample(name, format_of(Path(name), None), lambda found: calls.append(found) or copy(found))
    [passages] = calls
    assert all(passage.text.strip().splitlines() == [passage.text] for passage in passages)


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("paragraphs", "a <g1> b <br2/>"),
        ("markdown", "a &lt;g1> b &lt;br2/>"),
        ("html", "a &lt;g1&gt; b &lt;br2/&gt;"),
        ("json", '"a <g1> b <br2/>"'),
    ],
)
def test_text_that_looks_like_a_tag_survives(format, text):
    assert texts_of(text, format) == ["a <x1/> b <x2/>"]
    assert translate_text(text, format, copy) == text


@pytest.mark.parametrize("broken", ["", "a", "</g1>a<g1>", "<g1>a</g1><x2/>"])
def test_a_translation_that_breaks_the_tags_is_not_used(broken):
    with pytest.warns(GlassformerWarning, match="Line 1 .* left as it is"):
        assert translate_text("a <b>c</b>", "html", saying(broken)) == "a <b>c</b>"


@pytest.mark.parametrize(
    ("format", "text", "message"),
    [
        ("json", '{\n"a": "b"\n"c": 1}', "Line 3 .* expecting ','"),
        ("json", "[" * 100_000, "nested too deeply"),
        ("html", "<div>" * 5000, "nested too deeply"),
        ("html", '<p>a\n<a href="b>c</a>', "Line 2 .* never closed"),
        ("html", "<p>a\n<!-- b", "Line 2 .* comment"),
        ("html", "<p>a\n<script>b\n<p>c", "Line 2 .* <script>"),
        ("po", 'msgid "a"\nmsgstr "b', "Line 2 .* quotes"),
        ("po", 'msgid "a"\nmsgid "b"\nmsgstr ""', "Line 1 .* msgstr"),
        ("po", 'msgid ""\nmsgstr "Plural-Forms: nplurals=2; plural=n"', "Line 1 .* no rule"),
        ("po", '\nmsgid "a"\n', "Line 2 .* msgstr"),
        ("po", 'msgid "a"\n# b\nmsgid "c"\nmsgstr ""', "Line 1 .* msgstr"),
        ("po", 'msgid "a"\nmsgid_plural "b"\nmsgstr "c"', "Line 1 .* msgid_plural"),
        ("srt", "\nHello\n", "Line 2 .* times"),
        ("srt", "1\n00:00:01,000 --> 00:00:02,000\na\n\n2\n00:00:03,000 -> x\nb\n", "Line [56] "),
        ("xliff", "<xliff>\n<file></xliff>", "Line 2 .* mismatch"),
        ("xliff", "<tmx/>", "Line 1 .* root is <tmx>"),
        ("xliff", "", "Line 1 .* empty"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_document_is_refused(format, text, message):
    with pytest.raises(InputError, match=message):
        translate_text(text, format, never)


@pytest.mark.parametrize("broken", [False, True])
@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("paragraphs", "a\nb\nc\n\nd\ne\n\nf dog\n"),
        ("markdown", "a\nb\n\n- c\n  d\n\n{% if x %}\ne\nf\n{% else %}\ndog g\n{% endif %}"),
        ("markdown", "a\nb\n\n| c |\n|-|\n| d |\n| ![a dog](e) |"),
        ("html", "<p>a\nb\nc</p>\n<p>d\ne<br>\n<img\nalt='a dog'>"),
        ("html", "<html><p>a\nb</p><p>\n\nc dog"),
        ("srt", "1\n0:0:1,0 --> 0:0:2,0\na\nb\n\n2\n0:0:9,0 --> 0:0:10,0\n- C d\n- dog e\n"),
        ("po", 'msgid "a"\nmsgstr ""\n\nmsgid "b\\n\\nc dog"\nmsgstr ""\n'),
        ("json", '{\n"a": "b \\u00e9",\n"c": "d dog"}'),
        (
            "xliff",
            "<xliff>\n<trans-unit>\n <source>a b</source>\n</trans-unit>\n"
            "<trans-unit>\n <source>c dog</source>\n</trans-unit></xliff>",
        ),
    ],
)
def test_a_warning_names_the_line_of_the_output(format, text, broken):
    with pytest.warns(GlassformerWarning) as caught:
        result = translate_text(text.replace("\n", "\r\n"), format, flagging("dog", broken=broken))
    [place] = {str(warning.message).partition(":")[0] for warning in caught}
    line = result.split("\r\n")[int(re.fullmatch(r"Line (\d+) of the output", place)[1]) - 1]
    assert ("dog" if broken else "DOG") in line and "has dog" not in line
    assert ("DOG" in result) != broken
    assert "flag" not in result and "marks" not in result


@pytest.mark.parametrize("new", ["a <g1></g1>b", "a <g1>. </g1>b", "a<g1>b</g1>", "<g1>a</g1>b"])
@pytest.mark.parametrize(("format", "text"), [("markdown", "c\n[d]"), ("html", "c <a>d</a> >")])
def test_a_link_keeps_whole_words(format, text, new):
    text += "\n\n[d]: e" if format == "markdown" else ""
    with pytest.warns(GlassformerWarning, match="left as it is"):
        assert translate_text(text, format, saying(new)) == text


@pytest.mark.parametrize(("format", "text"), [("html", "<td>1,500"), ("markdown", "- 1,500")])
def test_a_number_alone_is_translated_if_it_could_be_misread(format, text):
    assert texts_of(text, format) == ["1,500"]
    assert texts_of('["1,500"]', "json") == texts_of("3.1", format) == []


def test_a_large_document_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(translating, "MAX_TEXT_BYTES", 1 << 20)
    (tmp_path / "a.md").write_text("a\n" * (1 << 20))
    with pytest.raises(InputError, match="larger than 1 MB"):
        translate_document(tmp_path / "a.md", "markdown", None, never)
