import gzip

import pytest

from glassformer.corpus.formats import po
from glassformer.corpus.reading import open_corpus
from glassformer.errors import InputError


def catalogue(body, language="de", rule="n != 1", charset="UTF-8"):
    return f"""# A comment
msgid ""
msgstr ""
"Language: {language}\\n"
"Content-Type: text/plain; charset={charset}\\n"
"Plural-Forms: nplurals=2; plural={rule};\\n"

{body}"""


OPEN = 'msgid "Open"\nmsgstr "Öffnen"\n'


def test_finished_entries_are_read_and_the_others_counted(read):
    body = r"""msgctxt "menu"
msgid "Say "
"\"%s\""
msgstr "Sag\n„%s“"

#, fuzzy, c-format
msgid "Shut"
msgstr "Offen"

msgid "New"
msgstr ""

#~ msgid "Old"
#~ msgstr "Alt"
"""
    pairs, choices = read("a.po", catalogue(body))
    assert pairs == [('Say "%s"', "Sag\n„%s“")]
    assert "Languages: source not stated; target de" in choices
    for reason, line in [("fuzzy", 13), ("untranslated", 17), ("obsolete", 20)]:
        assert f"Left out as {reason}: 1 unit (line {line})" in choices


@pytest.mark.parametrize(
    ("rule", "forms", "pairs"),
    [
        ("n != 1", "ab", [("one", "a"), ("many", "b")]),
        ("EXPRESSION", "ab", [("one", "a"), ("many", "b")]),
        ("0", "a", [("one", "a"), ("many", "a")]),
        ("n==0 ? 0 : n==1 ? 1 : 2", "abc", [("one", "b"), ("many", "a"), ("many", "c")]),
    ],
)
def test_plural_forms_follow_the_headers_rule(read, rule, forms, pairs):
    body = 'msgid "one"\nmsgid_plural "many"\n'
    body += "".join(f'msgstr[{index}] "{text}"\n' for index, text in enumerate(forms))
    assert read("a.po", catalogue(body, rule=rule))[0] == pairs


def test_columns_name_either_direction(read):
    for columns in ["en,de", "source,target", "1,2"]:
        assert read("a.po", catalogue(OPEN), columns=columns)[0] == [("Open", "Öffnen")]
    for columns in ["de,en", "msgstr,msgid", "2,1"]:
        assert read("a.po", catalogue(OPEN), columns=columns)[0] == [("Öffnen", "Open")]
    with pytest.raises(InputError, match="no language 'fr'"):
        read("a.po", catalogue(OPEN), columns="en,fr")


def test_a_catalogue_is_read_however_it_is_saved(read):
    text = catalogue('msgid "a\u2028b"\nmsgstr "Иди"\n#:\n', charset="KOI8-R")
    assert read("a", gzip.compress(text.encode("utf-16")))[0] == [("a\u2028b", "Иди")]
    text = text.replace("\u2028", " ").replace("\n", "\r\n")
    assert read("a.po", text.encode("koi8-r"))[0] == [("a b", "Иди")]


@pytest.mark.parametrize("last", ['msgid "Go"', 'msgstr[0] "a', 'msgid "a"b"', "Go", '"cut'])
def test_a_malformed_catalogue_is_refused_at_its_line(read, last):
    with pytest.raises(InputError, match=r"Line 3 of .*a\.po is not valid PO"):
        read("a.po", OPEN + last)


def test_a_template_and_a_catalogue_past_the_limit_are_refused(read, monkeypatch):
    with pytest.raises(InputError, match=r"no pair.*untranslated: 1 unit"):
        read("a.pot", catalogue('msgid "New"\nmsgstr ""\n', language=""))
    monkeypatch.setattr(po, "MAX_CATALOGUE_CHARACTERS", 20)
    with pytest.raises(InputError, match="more than 20 characters"):
        read("a.po", OPEN)


def test_escapes_are_read_as_gettext_reads_them_and_unknown_ones_stay(read):
    body = r'msgid "\a\033 \d"' + "\n" + r'msgstr "caf\303" "\251 \351"'
    assert read("a.po", body)[0] == [("\a\x1b \\d", "café \\351")]


def test_escaped_bytes_are_read(tmp_path):
    (path := tmp_path / "a.po").write_text('msgid "caf\\303\\251"\nmsgstr "\\xc3\\xa9 \\\\303"\n')
    assert [pair[:2] for pair in open_corpus(path)] == [("café", "é \\303")]
