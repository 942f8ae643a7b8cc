import pytest

import glassformer as gf
from glassformer.corpus.reading import Pair
from glassformer.errors import GlassformerWarning, InputError
from glassformer.translation.memory import Memory


def memory_of(tmp_path, *rows, **options):
    path = tmp_path / "memory.tsv"
    path.write_text("".join(f"{row}\n" for row in ["en\tde", *rows]), encoding="utf-8")
    return Memory.open(path, **options)


def test_an_exact_match_comes_back_as_stored(tmp_path):
    memory = memory_of(tmp_path, "A caf\u00e9\tEin  Cafe\u0301", "Open\t")
    assert memory.exact("  A cafe\u0301\n") == "Ein  Cafe\u0301"
    assert memory.exact("a caf\u00e9") is None
    assert memory.exact("Open") is None
    assert memory.notes[-1] == "Left out as empty: 1 pair (line 3)"


def test_columns_turn_the_memory_round(tmp_path):
    assert memory_of(tmp_path, "A dog\tEin Hund", columns="de,en").exact("Ein Hund") == "A dog"


def test_conflicts_get_one_warning_and_the_last_wins(tmp_path):
    rows = ["Save\tSichern", "Save\tSichern", "Save\tSpeichern", "Open\tOffen", "Open\tÖffnen"]
    with pytest.warns(GlassformerWarning, match=r"2 pairs \(lines 4, 6\). The last") as caught:
        memory = memory_of(tmp_path, *rows)
    assert len(caught) == 1
    assert (memory.exact("Save"), memory.exact("Open")) == ("Speichern", "Öffnen")


def test_near_matches_are_ranked_and_have_a_floor_that_the_nearest_lacks(tmp_path):
    memory = memory_of(tmp_path, "Delete all files\ta", "Delete the file\tb", "Good night\tc")
    found = memory.near("Delete the files")
    assert [match["target"] for match in found] == ["b", "a"]
    assert found[0] == {"source": "Delete the file", "target": "b", "similarity": 0.9677}
    assert memory.near("Delete the files", 1) == found[:1]
    assert memory.near("Good morning to you") == []
    assert memory.nearest("Good morning to you") == "c"


SAVE = "Click <g1>Save</g1> now.", "Jetzt auf <g1>Sichern</g1> klicken."


@pytest.mark.parametrize(
    ("source", "target", "asked", "answer"),
    [
        ("Click **Save** now.", "Jetzt auf **Sichern** klicken.", *SAVE),
        ("Click _Save_ now.", "Jetzt auf _Sichern_ klicken.", *SAVE),
        ('Click <a href="x">Save</a> now.', 'Jetzt auf <a href="x">Sichern</a> klicken.', *SAVE),
        ("<p>Click <b>Save</b>\n  now.</p>", "<p>Jetzt auf <b>Sichern</b>\n klicken.</p>", *SAVE),
        ("- Click [Save](u) now.", "- Jetzt auf [Sichern](u) klicken.", *SAVE),
        ("Click <g7>Save</g7> now.", "Jetzt auf <g7>Sichern</g7> klicken.", *SAVE),
        ("Click **Save** now.", "Auf **Sichern**!", "Click Save now.", "Auf Sichern!"),
        ("**Save**", "**Sichern**", "Save", "Sichern"),
        ("R&amp;D&nbsp;costs", "F&amp;E-Geb&uuml;hr", "R&D\xa0costs", "F&E-Gebühr"),
        ("Use `a` on `b`.", "`b` mit `a`.", "Use <x1/> on <x2/>.", "<x2/> mit <x1/>."),
        ("Run <code>ls</code>.", "<code>ls</code> los.", "Run <x1/>.", "<x1/> los."),
        ("%d files in %s", "In %s: %d", "<n1/> files in %s", "In %s: <n1/>"),
        ("One<br>two", "Eins<br>zwei", "One <br1/>two", "Eins<br1/>zwei"),
        ("One\ntwo", "Eins\nzwei", "One <br1/>two", "Eins<br1/>zwei"),
        (
            "[A](a) or [B](b)",
            "[Y](b), [X](a)",
            "<g1>A</g1> or <g2>B</g2>",
            "<g2>Y</g2>, <g1>X</g1>",
        ),
        (
            "<a id=1>A</a> or <a id=2>B</a>",
            "<a id=2>Y</a>, <a id=1>X</a>",
            "<g1>A</g1> or <g2>B</g2>",
            "<g2>Y</g2>, <g1>X</g1>",
        ),
        ("Click **Save** now.", "Jetzt sichern.", SAVE[0], None),
        ("Click **Save** now.", "*Jetzt* **sichern**.", SAVE[0], None),
        ("**Click** Save now.", "**Klick** jetzt.", SAVE[0], None),
        ("Delete %s", "%s löschen", "Delete %d", None),
        ("Run `ls`.", "`ls` los.", "Run `rm`.", None),
    ],
)
def test_markup_is_answered_in_the_tags_of_the_text(source, target, asked, answer):
    assert Memory([Pair(source, target, 1)]).exact(asked) == answer


@pytest.mark.parametrize(
    ("format", "source", "target"),
    [
        ("markdown", "Click **Save** now.", "Jetzt auf **Sichern** klicken."),
        ("markdown", "See [this](a.md) or `ls`.", "Nimm `ls` oder [das](a.md)."),
        ("markdown", "Be ***very*** quick.", "***Sehr*** flink sein."),
        ("markdown", "Press ![key](k.png) twice.", "Zweimal ![key](k.png) tippen."),
        ("html", "Click <b>Save <i>all</i></b> now.", "Auf <b><i>alles</i> sichern</b> klicken."),
        ("html", "Fish &amp; chips for <code>you</code>", "<code>you</code>: Fisch &amp; Pommes"),
        ("html", "Stop here.<br>Go on.", "Halt an.<br>Weiter so."),
    ],
)
@pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
def test_a_document_finds_the_entries_that_were_copied_from_it(tmp_path, format, source, target):
    (path := tmp_path / "memory.tsv").write_text(f"{source}\t{target}\n", "utf-8")
    (found,) = gf.load().translate(source, format=format, memory=path)
    assert found.split("![")[0] == target.split("![")[0]  # a picture's own text is the model's


def tmx(*languages):
    texts = {"en": "A gift", "de": "Ein Geschenk", "fr": "Un cadeau", "pt": "Um presente"}
    variants = (f'<tuv xml:lang="{x}"><seg>{texts[x[:2]]}</seg></tuv>' for x in languages)
    return f'<tmx><header srclang="{languages[0]}"/><body><tu>{"".join(variants)}</tu></body></tmx>'


def po(language, source, target):
    return f'msgid ""\nmsgstr "Language: {language}\\n"\n\nmsgid "{source}"\nmsgstr "{target}"\n'


XLIFF = (
    '<xliff><file source-language="de" target-language="en-US"><body><trans-unit id="1">'
    "<source>Ein Geschenk</source><target>A gift</target></trans-unit></body></file></xliff>"
)


@pytest.mark.parametrize(
    "content",
    [
        tmx("de-DE", "en-GB"),
        tmx("fr", "de", "en"),
        XLIFF,
        po("de", "A gift", "Ein Geschenk"),
        po("en", "Ein Geschenk", "A gift"),
        '{"translation": {"de": "Ein Geschenk", "en": "A gift", "fr": "Un cadeau"}}\n',
        "Deutsch\tEnglish\nEin Geschenk\tA gift\n",
    ],
)
def test_the_models_languages_choose_the_sides(tmp_path, content):
    (path := tmp_path / "memory").write_text(content)
    assert Memory.open(path, languages=("en", "de")).exact("A gift") == "Ein Geschenk"
    assert Memory.open(path, languages=("de", "en")).exact("Ein Geschenk") == "A gift"
    with pytest.raises(InputError, match=r"translates from es into it, but .* --columns"):
        Memory.open(path, languages=("es", "it"))


@pytest.mark.parametrize("content", [tmx("en", "fr", "pt"), po("fr", "A gift", "Un cadeau")])
def test_another_target_language_is_refused(tmp_path, content):
    (path := tmp_path / "memory").write_text(content)
    with pytest.raises(InputError, match=r"into de, but .*'fr'"):
        Memory.open(path, languages=("en", "de"))


def test_translate_and_evaluate_turn_a_memory_round(cli, tmp_path):
    (memory := tmp_path / "memory.tmx").write_text(tmx("de", "en"))
    assert cli("translate", "A gift", "--memory", memory, "--strict")[:2] == (0, "Ein Geschenk\n")
    (test := tmp_path / "test.tsv").write_text("A gift\tEin Geschenk\n")
    assert "(1 of the sources are in it)" in cli("evaluate", test, "--memory", memory).out
