import io
import random
import sys
import unicodedata

import pytest

import glassformer as gf
from glassformer.corpus.reading import Pair
from glassformer.errors import GlassformerWarning, InputError, StrictError
from glassformer.translation.glossary import Glossary


def applied(terms, text):
    glossary = Glossary(Pair(*entry, 1) for entry in terms.items())
    for span in reversed(glossary.spans(text)):
        text = text[: span.start] + span.kept + text[span.end :]
    return text


@pytest.fixture
def saved(tmp_path):
    def save(content, encoding="utf-8"):
        (path := tmp_path / "terms.csv").write_bytes(content.encode(encoding))
        return path

    return save


@pytest.mark.parametrize(
    ("term", "typed"),
    [
        *(
            (x, x)
            for x in ["iPhone", "B2B", "2FA", "Windows 11", "24/7", "C++", ".NET", "R&D", "%"]
        ),
        ("CO2", "CO₂"),
        ("iPhone", "IPHONE"),
        ("driver's licence", "Driver’s\u00a0licence"),
        ("driver’s", "driver's"),
        ("e-mail", "e\u2011mail"),
        ("hot\r\n  dog", "hot dog"),
        ("hot dog", "hot \u200b dog"),
        ("data\u00adbase\u200b", "database"),
        ("cafe\u0301", "café"),
        ("café", "cafe\u0301"),
        ("\ufb01le", "ｆｉｌｅ"),
        ("Straße", "STRASSE"),
    ],
)
def test_a_term_matches_however_it_is_typed(term, typed):
    assert applied({term: "X"}, f"See ({typed}), or {typed}.") == "See (X), or X."


@pytest.mark.parametrize(
    ("term", "text"),
    [
        ("dog", "dogs hotdog dog2 dog_name"),
        ("Windows 11", "Windows 110 Windows 11.5"),
        ("2FA", "12FA"),
        (".NET", "The end. NET"),
        ("WHO", "Who knows who?"),
        ("IT support", "Does it support us?"),
    ],
)
def test_what_is_no_match(term, text):
    assert applied({term: "X"}, text) == text


def test_capitals_the_longest_term_and_scripts_without_spaces():
    terms = {"us": "uns", "US": "USA", "US dollar": "Dollar", "C": "c", "C++": "cpp", "東京": "T"}
    assert applied(terms, "Us, US, US Dollar, C++, C, 東京都") == "uns, USA, Dollar, cpp, c, T都"
    with pytest.raises(InputError, match="Keep one"):
        applied({"dog": "Hund", "Dog": "Köter"}, "")


@pytest.mark.parametrize("seed", range(30))
def test_a_term_of_any_shape_finds_itself(seed):
    rng = random.Random(seed)
    for _ in range(30):
        term = "".join(rng.choices("abAB12é語ß.,/+#&'’-_²€🙂 ", k=rng.randint(1, 8))).strip() or "a"
        typed = unicodedata.normalize(rng.choice(["NFC", "NFD"]), term)
        assert applied({term: "X"}, f"zz {typed} zz") == "zz X zz"


@pytest.mark.parametrize(
    "content",
    [
        "Deutsch;English\nKöter;dog",
        "fr,de-AT,en_US\nchien,Köter,dog",
        "Term,Definition,German\ndog,an animal that barks,Köter",
        "German,Part of speech,Term\nKöter,noun,dog",
        "Product,Notes,German\ndog,a pet,Köter",
        "ID,German definition,German term,English term\n1,ein Tier,Köter,dog",
        "Term,Definition,Translation\ndog,an animal,Köter",
        "source_de,target_en\nKöter,dog",
        "en,de-CH,de\ndog,Hündli,Köter",
        "dog,Köter,a remark",
    ],
)
def test_the_header_and_the_models_languages_choose_the_columns(saved, content):
    (span,) = Glossary.open(saved(content + "\n"), languages=("en", "de")).spans("A dog.")
    assert span.kept == "Köter"


@pytest.mark.parametrize("languages", [("en", None), (None, "de"), (None, None)])
def test_a_model_may_not_name_its_languages(saved, languages):
    contents = ["Term,Definition,German\ndog,an animal,Köter\n", "en,de\ndog,Köter\n"]
    for content in contents + (["de,en\nKöter,dog\n"] if any(languages) else []):
        assert Glossary.open(saved(content), languages=languages).spans("dog")[0].kept == "Köter"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("English,French\ndog,chien", "from en into de, but .* has 'English', 'French'"),
        ("Term,French\ndog,chien", "from en into de"),
        ("English,French,Owner\ndog,chien,Ann", "Cannot tell|from en into de"),
        ("Term,Definition\ndog,an animal", "Cannot tell"),
        ("en,de-CH,de-AT\ndog,a,b", "Cannot tell"),
        ("dog,an animal that barks,Köter", "Cannot tell"),
    ],
)
def test_other_columns_are_refused_with_a_way_out(saved, content, message):
    with pytest.raises(InputError, match=f"({message}).* --columns"):
        Glossary.open(path := saved(content + "\n"), languages=("en", "de"))
    assert Glossary.open(path, "1,2", languages=("en", "de")).spans("dog")


def test_a_row_with_a_gap_is_reported(saved):
    with pytest.warns(GlassformerWarning, match=r"1 row \(line 3\)"):
        glossary = Glossary.open(saved("en,de,fr\ndog,Köter,\ncat,,chat\n"), "en,de")
    assert len(glossary.spans("dog cat")) == 1


def test_a_cell_with_a_line_break_gives_one_line_and_the_columns_are_named(cli, saved):
    path = saved('Deutsch,English\n"alter\r\nKöter",dog\n')
    result = cli("translate", "The dog is here.", "--glossary", path)
    assert "alter Köter" in result.out and result.out.count("\n") == 1
    assert "utf-8; Header: line 1; Columns: source 2 'English', target 1 'Deutsch'" in result.err


@pytest.mark.parametrize("flag", ["--glossary", "--memory"])
def test_matching_nothing_in_the_whole_input_is_one_warning(cli, saved, flag):
    arguments = flag, saved("Moin.,Good morning.\n"), "--strict"
    result = cli("translate", "I love dogs.", "I am tired.", *arguments)
    assert result.code == 1 and result.err.count("Warning: Nothing in") == 1
    assert "other column" not in result.err
    assert "other column does" in cli("translate", "Good morning.", *arguments).err
    result = cli("translate", "I love dogs.", "Good morning.", *arguments, "--columns", "2,1")
    assert result[:2] == (0, "Ich liebe Hunde.\nMoin.\n")


@pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
@pytest.mark.parametrize("role", ["glossary", "memory"])
def test_python_is_as_strict(saved, role):
    model, options = gf.load(), {role: saved("Grüße,Greetings\n", "cp1252"), "strict": True}
    with pytest.raises(StrictError, match="a guess"):
        model.translate("Greetings", columns="2,1", **options)
    with pytest.raises(StrictError, match="Nothing in"):
        model.translate("I love dogs.", encoding="cp1252", **options)
    assert model.translate("Greetings", columns="2,1", encoding="cp1252", **options) == ["Grüße"]


@pytest.mark.parametrize("role", ["--glossary", "--memory", "text.txt", "text.md", "pipe"])
def test_a_guessed_encoding_of_any_input_fails_strict(cli, saved, tmp_path, monkeypatch, role):
    content = "I love dogs.\n\n12 °\n".encode("cp1252")
    if role.startswith("--"):
        arguments = "Door", role, saved("Door,Tür\nsize,Größe\n", "mac_roman")
    else:
        (tmp_path / role).write_bytes(content)
        arguments = () if role == "pipe" else ("-i", tmp_path / role)

    def run(*more):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        return cli("translate", *arguments, "--strict", *more)

    guessed = run()
    named = run("--encoding", "mac_roman" if role.startswith("--") else "cp1252")
    assert (guessed.code, named.code) == (1, 0) and "which is a guess" in guessed.err
    assert guessed.out == named.out
