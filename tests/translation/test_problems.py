"""A scripted model makes each mistake, which is then mended or named."""

from dataclasses import replace

import pytest

from glassformer import GlassformerWarning
from glassformer.inference.beam import Hypothesis
from glassformer.translation.translator import Translator
from tests.helpers import random_checkpoint
from tests.translation.scripted import replace_search

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
ALPHABET = "".join(map(chr, range(32, 127))) + "我很累。۱۷"
EN_DE = {"language_pair": ("en", "de")}


@pytest.fixture
def translate(monkeypatch):
    checkpoint = random_checkpoint(alphabet=ALPHABET, max_length=200)
    tokenizer = checkpoint.source_tokenizer

    def run(text, script, **settings):
        def search(ids, _):
            return [Hypothesis(tokenizer.encode(script[tokenizer.decode(ids)]), -1)]

        replace_search(monkeypatch, search)
        (result,) = Translator(replace(checkpoint, **settings)).translate([text])
        return result.translations[0].text, [problem.kind for problem in result.problems]

    return run


@pytest.mark.parametrize("wrong", ["Es hat 71 Kilo.", "Es hat 1,17 Kilo.", "Es hat Kilo."])
def test_a_changed_number_is_hidden_and_tried_again(translate, wrong):
    script = {"It has 17 kilos.": wrong, "It has N1 kilos.": "Es hat N1 Kilo."}
    assert translate("It has 2.5 kilos.", script) == ("Es hat 2.5 Kilo.", [])


@pytest.mark.parametrize(
    ("written", "kinds"),
    [
        ("Gib N2 an N1 weiter.", []),
        ("Gib N2 anN1 weiter.", []),
        ("Gib N2 an ihn weiter.", ["lost"]),
        ("Gib N2 an 1 weiter.", ["lost"]),
        ("Gib N2 an N1 N1 weiter.", ["repeated"]),
        ("Gib N2 an N1 und N77.", ["addition"]),
    ],
)
def test_each_placeholder_comes_once(translate, written, kinds):
    text, found = translate("Give {a} the {b} now.", {"Give N1 the N2 now.": written})
    assert (text.count(" {a}") + text.startswith("{a}"), text.count("{b}"), found) == (1, 1, kinds)
    assert "1" not in text


@pytest.mark.parametrize(
    ("written", "kind"),
    [
        ("Der Mann ja ja ja ja geht heute nach Hause.", "loop"),
        ("Der Mann geht nach Okonkonkonkon zurueck.", "loop"),
        ("Der Mann.", "omission"),
        ("Der alte Mann, den wir alle seit Jahren gut kennen und sehr schaetzen, "
         "geht heute wohl wieder einmal heim.", "addition"),
        ("The old man goes home today.", "untranslated"),
    ],
)  # fmt: skip
def test_what_stays_wrong_is_named(translate, written, kind):
    text = "The old man goes home today."
    assert translate(text, {text: written}) == (written, [kind])


def test_only_spaced_scripts_have_spaces_between_sentences(translate):
    assert (
        translate("I am. So am I.", dict.fromkeys(["I am.", "So am I."], "我很累。"))[0]
        == "我很累。我很累。"
    )
    assert (
        translate("我很累。我很累。", {"我很累。": "I am tired."})[0] == "I am tired. I am tired."
    )


@pytest.mark.parametrize(("name", "kinds"), [("Yevevu", []), ("Jevevu", ["respelt"]), ("ihn", [])])
def test_a_rare_name_that_is_nearly_kept_is_flagged(translate, name, kinds):
    assert translate("We like Yevevu.", {"We like Yevevu.": f"Wir lieben {name}."})[1] == kinds


@pytest.mark.parametrize(
    ("text", "read", "written", "right"),
    [
        ("We sold 1,500 books.", "We sold 17 books.", "17 Buecher weg.", "1.500 Buecher weg."),
        ("We sold 1500 books.", "We sold 1500 books.", "1 500 Buecher.", "1500 Buecher."),
        ("It is 17 or 2.5 then.", "It is 17 or 28 then.", "28 oder ۱۷ dann.", "2,5 oder 17 dann."),
        ("Drink 250 ml now.", "Drink N1 now.", "Trink jetzt N1.", "Trink jetzt 250 ml."),
        ("We shut at 9 p.m.", "We shut at 16:25.", "Zu um 16.25 Uhr.", "Zu um 21:00 Uhr."),
        ("Only {{count}} tries.", "Only 17 tries.", "Nur 17 Versuche.", "Nur {{count}} Versuche."),
        ("Open '%s' now", "Open N1 now", "Jetzt N1 oeffnen!", "Jetzt '%s' oeffnen"),
        ("Save as...", "Save as...", "Sichern als.", "Sichern als..."),
        ("[b]Go[/b] on.", "N1 Go N2 on.", "N1 Geh N2 weiter.", "[b]Geh[/b] weiter."),
        ("It is $user's car.", "It is N1's car.", "Es ist N1s Auto.", "Es ist $user's Auto."),
        ("(ii) E&xit now.", "Exit now.", "Jetzt exit.", "(ii) Jetzt e&xit."),
    ],
)  # fmt: skip
def test_what_the_model_reads_and_what_the_user_gets(translate, text, read, written, right):
    assert translate(text, {read: written}, **EN_DE) == (right, [])


def test_directives_that_change_places_are_translated_in_parts(translate):
    script = {
        "There are 17 files in N1.": "In N1 sind 17 Dateien.",
        "There are 17 files": "Es gibt 17 Dateien.",
        "in N1.": "In N1.",
    }
    assert translate("There are %d files in %s.", script) == (
        "Es gibt %d Dateien in %s.",
        ["order"],
    )
    assert translate("There are {n} files in {a}.", script) == ("In {a} sind {n} Dateien.", [])


def test_a_sign_that_the_model_adds_breaks_the_line(translate):
    assert translate("Open %s now.", {"Open N1 now.": "Oeffne N1 zu 100 % so."})[1] == ["broken"]


def test_a_lost_negation_is_flagged(translate):
    assert translate("Do not go.", {"Do not go.": "Geh doch."}, **EN_DE)[1] == ["negation"]


@pytest.mark.parametrize(
    ("word", "kinds"),
    [("Futter", []), ("Hundefutter", []), ("Kibble", []), ("Futterich", ["invented"])],
)
def test_a_word_that_no_target_had_is_flagged(translate, word, kinds):
    words = frozenset({"ich", "mag", "hund", "futter"})
    script = {"I like Kibble.": f"Ich mag {word}."}
    assert translate("I like Kibble.", script, target_words=words)[1] == kinds


def test_words_inside_what_is_carried_are_reported(translate):
    text = r"\emph{the old man goes home}"
    assert translate(text, {}) == (text, ["untranslated"])


def test_a_text_beyond_the_model_gets_one_message_first(translate):
    text, known = "We mix bleach with vinegar.", frozenset({"we", "mix", "with"})
    with pytest.warns(GlassformerWarning) as caught:
        translate(f"{text} {text}", {text: "Ja."}, known_words=known, **EN_DE)
    first, *others = (str(one.message) for one in caught)
    assert '40.0% of the words, such as "bleach"' in first and "google-t5/t5-small" in first
    assert others and all(one.startswith("Line 1") for one in others)


def test_a_number_that_the_model_adds_is_removed_or_flagged(translate):
    def run(text, written):
        return translate(text, {text.replace("$5", "N1"): written}, **EN_DE)

    assert run("Pay $5 now.", "Zahl 1 N1 jetzt.") == ("Zahl $5 jetzt.", [])
    assert run("Pay $5 now.", "Zahl 30 mal N1.")[1] == ["addition"]
    assert run("Pay $5 thirty times.", "Zahl 30 mal N1 ein.")[1] == []


def test_a_word_that_the_model_would_only_guess_is_kept_and_named(translate):
    settings = {"known_words": frozenset({"we", "mix"}), "keeps_unknown_words": True}
    with pytest.warns(GlassformerWarning, match='"bleach", and leaves them as they are'):
        text, _ = translate("We mix bleach.", {"We mix N1.": "Wir mischen N1."}, **settings)
    assert text == "Wir mischen bleach."
