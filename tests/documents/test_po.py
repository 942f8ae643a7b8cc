import gettext
import io
import shutil
import subprocess

import pytest
from babel.messages.pofile import read_po

from glassformer.documents import translate_text
from glassformer.errors import GlassformerWarning
from tests.documents.standins import SAMPLES, copy, flagging, sample, saying, shout, texts_of

SOURCE = (SAMPLES / "messages.po").read_text("utf-8")


def messages(text):
    catalogue = read_po(io.BytesIO(text.encode()), abort_invalid=True)
    return [(each.id, each.string, each.fuzzy) for each in catalogue if each.id]


def test_new_translations_are_fuzzy_and_old_ones_are_kept():
    assert messages(sample("messages.po", "po", copy)) == [
        ('Open the "café"', 'Open the "café"', True),
        ("Close it", "Schließen", False),
        (("One file", "Many files"), ("One file", "Many files"), True),
        ("The title\n\nThe body\n", "The title\n\nThe body\n", True),
    ]


def test_only_the_text_changes():
    assert sample("messages.po", "po", shout) == (
        SOURCE.replace("msgctxt", "#, fuzzy\nmsgctxt")
        .replace('""\nmsgstr ""\n\n', '""\nmsgstr "\\"CAFÉ\\" THE OPEN"\n\n')
        .replace("#, c-format", "#, fuzzy, c-format")
        .replace('[0] ""\nmsgstr[1] ""', '[0] "FILE ONE"\nmsgstr[1] "FILES MANY"')
        .replace("#|", "#, fuzzy\n#|")
        .replace("# The end", '"TITLE THE\\n"\n"\\n"\n"BODY THE\\n"\n# The end')
    )


def test_a_second_run_changes_nothing():
    first = sample("messages.po", "po", copy)
    assert translate_text(first, "po", shout) == first


def test_missing_plural_forms_are_filled_with_a_warning():
    source = SOURCE.replace("nplurals=2", "nplurals=3").replace('[0] ""', '[0] "Plik"')
    with pytest.warns(GlassformerWarning, match="Line 19 .* 2 of its forms get one plural"):
        result = translate_text(source, "po", shout)
    assert messages(result)[2][1] == ("Plik", "FILES MANY", "FILES MANY")


def test_a_language_with_one_form_gets_the_plural():
    source = SOURCE.replace("2; plural=(n != 1)", "1; plural=0").replace('msgstr[1] ""\n', "")
    assert 'msgstr[0] "FILES MANY"\n\n' in translate_text(source, "po", shout)


def test_what_the_translator_writes_stays_text():
    result = translate_text('msgid "a"\nmsgstr ""', "po", saying('"b" \\n'))
    assert messages(result) == [("a", '"b" \\n', True)]


RULES = {
    "en": "nplurals=2; plural=n != 1;",
    "fr": "nplurals=2; plural=n > 1;",
    "ru": "nplurals=3; plural=n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 ? 1 : 2;",
    "ar": "nplurals=6; plural=n==0 ? 0 : n==1 ? 1 : n==2 ? 2 : n%100>=3 && n%100<=10 ? 3 : "
    "n%100>=11 ? 4 : 5;",
}


def catalogue(entries, language="en", charset="UTF-8"):
    header = f"Content-Type: text/plain; charset={charset}\\nPlural-Forms: {RULES[language]}\\n"
    return f'msgid ""\nmsgstr "{header}"\n\n{entries}\n'


def compiled(text):
    if not shutil.which("msgfmt"):
        pytest.skip("needs gettext's msgfmt")
    command = ["msgfmt", "--check-format", "--use-fuzzy", "-o", "-", "-"]
    done = subprocess.run(command, input=text.encode(), capture_output=True)
    assert not done.returncode, done.stderr
    return gettext.GNUTranslations(io.BytesIO(done.stdout))


@pytest.mark.filterwarnings("ignore:.*one plural")
@pytest.mark.parametrize(
    ("language", "kind", "singular", "plural", "singular_for"),
    [
        ("ar", "c", "%d file", "%d files", [1]),
        ("ru", "c", "%d file", "%d files", [1, 21]),
        ("fr", "c", "%d file", "%d files", [0, 1]),
        ("en", "c", "One file", "%d files", [1]),
        ("ru", "c", "One file", "%d files", []),
        ("fr", "c", "One file", "%d files", []),
        ("en", "c", "One file in %s", "%d files in %s", []),
        ("en", "python", "One file", "%d files", []),
        ("en", "python", "One file", "%(n)d files", [1]),
        ("ru", "python-brace", "One file", "{n} files", []),
    ],
)
def test_each_form_follows_the_rule(language, kind, singular, plural, singular_for):
    entry = f'#, {kind}-format\nmsgid "{singular}"\nmsgid_plural "{plural}"\nmsgstr[0] ""'
    found = compiled(translate_text(catalogue(entry, language), "po", copy))
    for count in (0, 1, 2, 5, 11, 21, 100):
        expected = singular if count in singular_for else plural
        assert found.ngettext(singular, "missing", count) == expected


@pytest.mark.parametrize(
    ("typed", "charset"),
    [(r'caf\303" "\251', "UTF-8"), (r"caf\xc3\xa9", "UTF-8"), (r"caf\351", "ISO-8859-1")],
)
def test_escapes_are_read_and_written(typed, charset):
    entry = rf'msgid "\n\a{typed} \x41\b\f\v\033\n"' + '\nmsgstr ""'
    found = compiled(translate_text(catalogue(entry, charset=charset), "po", shout))
    assert found.gettext("\n\acafé A\b\f\v\x1b\n") == "\n\aA CAFÉ\b\f\v\x1b\n"


def test_an_escape_that_is_no_character_is_reported():
    with pytest.warns(GlassformerWarning, match="escape"):
        assert 'msgstr ""' in translate_text('msgid "caf\\351"\nmsgstr ""', "po", shout)


@pytest.mark.filterwarnings("ignore:Line")
def test_a_broken_message_stays_empty_with_a_comment_that_a_later_run_replaces():
    first = sample("messages.po", "po", flagging("Many", broken=True))
    assert messages(first)[2] == (("One file", "Many files"), ("", ""), False)
    assert "\n\n# glassformer: it has Many.\n# glassformer: it is left as it is" in first
    assert translate_text(first, "po", flagging("Many", broken=True)) == first
    assert translate_text(first, "po", shout) == sample("messages.po", "po", shout)


@pytest.mark.filterwarnings("ignore:Line")
def test_a_warning_is_a_comment_and_a_flagged_copy_is_no_translation():
    text = '#, fuzzy\n#~ msgid "b"\n#~ msgstr ""\n\n#: a.c\nmsgid "a dog"\nmsgstr ""'
    entry = read_po(io.StringIO(translate_text(text, "po", flagging("dog"))))["a dog"]
    assert (entry.string, entry.fuzzy) == ("DOG A", True)
    assert entry.user_comments == ["glassformer: it has dog."]
    assert messages(translate_text(text, "po", flagging("dog", copy))) == [("a dog", "", False)]


def test_only_a_wrapped_sentence_runs_over_a_line_end():
    text = (
        r'msgid "Usage:\nrun it\n  -a  show all\n      files\n  -b  be brief\n%s"' + '\nmsgstr ""'
    )
    passages = ["Usage:", "run it", "-a  show all <br1/>files", "-b  be brief", "%s"]
    assert texts_of(text, "po") == passages


def test_a_line_end_does_not_move_to_the_end_of_its_message():
    with pytest.warns(GlassformerWarning, match="left as it is"):
        result = translate_text('msgid "a\\nb"\nmsgstr ""', "po", saying("c d <br1/>"))
    assert messages(result) == [("a\nb", "", False)]


def test_icu_and_java_messages():
    result = translate_text('msgid "{n, plural, one {a b} other {# c}}"\nmsgstr ""', "po", shout)
    assert messages(result)[0][1] == "{n, plural, one {B A} other {C #}}"
    text = catalogue('#, java-format\nmsgid "a {0}"\nmsgstr ""')
    assert (
        compiled(translate_text(text, "po", saying("c'est <x1/>"))).gettext("a {0}") == "c''est {0}"
    )


def test_a_line_separator_is_part_of_its_message():
    assert 'msgstr "B\u2028A"' in translate_text('msgid "a\u2028b"\nmsgstr ""', "po", shout)
