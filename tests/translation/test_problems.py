"""A scripted model makes each mistake, which is then mended or named."""

import pytest

from glassformer.inference.beam import Hypothesis
from glassformer.translation.translator import Translator
from tests.helpers import random_checkpoint

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
ALPHABET = "".join(map(chr, range(32, 127))) + "我很累。"


@pytest.fixture
def translate(monkeypatch):
    checkpoint = random_checkpoint(alphabet=ALPHABET, max_length=200)
    tokenizer = checkpoint.source_tokenizer

    def run(text, script):
        def search(transformer, sources, *_):
            return [
                [Hypothesis(tokenizer.encode(script[tokenizer.decode(x)]), -1)] for x in sources
            ]

        monkeypatch.setattr("glassformer.translation.sentences.search", search)
        (result,) = Translator(checkpoint).translate([text])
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
