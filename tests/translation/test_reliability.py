"""What must not change comes through, or there is a warning. With real models."""

import json
import random
import re
import warnings
from xml.etree import ElementTree

import pytest

import glassformer as gf
from glassformer.checkpoints.huggingface.hub import DownloadError
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.training.stand_ins import language_pair

T5 = "google-t5/t5-small"


@pytest.fixture(scope="module", params=["starter", T5])
def model(request):
    try:
        return gf.load(request.param, device="cpu")
    except DownloadError as error:
        pytest.skip(str(error))


def translated(model, text, **options):
    """The translation, and its warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        (output,) = model.translate(text, **options)
    return output, [str(one.message) for one in caught if "instruction" not in str(one.message)]


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("The box weighs 3.5 kilos.", r" 3,5 Kilo"),
        ("I have 4,750 cats.", r" 4\.750 Katzen"),
        ("The book costs £80.", r"£ ?80\.|80 £"),
        ("Call Mr. Adeyemi on 0777 654321.", r"Adeyemi.* 0777 654321"),
        ("My aunt is sixty-three years old.", r" 63 Jahre"),
        ("There are 10⁹ stars.", r" 10⁹ Sterne"),
        ("Add 2¾ cups of water.", r" 2¾ "),
        ("He lives in Łomża.", r"in Łomża\."),
        ("Hello {user}, you have %d new messages.", r"^[^{%]*\{user\}[^{%]*%d[^{%]*$"),
        ("I have a <b>red</b> car.", r"<b>rotes</b> Auto"),
        ("I have a **new** [book](https://a.org).", r"\*\*neues\*\* \[Buch\]\(https://a.org\)"),
        ("I found it on https://example.org/x yesterday.", r"^Ich [^.]* auf https://example.org/x"),
        ('He wrote: "I am tired. It is late. Go home."', r'müde\. Es ist spät\. Geh.* Hause."$'),
        ("I have a GREEN car.", r"ein GRÜNES Auto"),
        ("It is late.<br>Go home.", r"spät\.<br>Geh"),
        ("He drank 330 ml of milk.", r" 330 ml Milch"),
        ("My room has 18.5 m².", r" 18,5 m²"),
        ("The country needs 4 trillion euros.", r" 4 Billionen Euro"),
        ("They paid $3 billion.", r" 3 Milliarden \$"),
        ("The train leaves at 8:15 p.m.", r" um 20:15 Uhr"),
        ("(iv) Read the book.", r"^\(iv\) L"),
        ("Do not 🙈 read my letter.", r"^[^.!]*(nicht[^.!]*🙈|🙈[^.!]*nicht)[^.!]*[.!]$"),
        ("The tree is approx. 90 years old.", r"^[^.]* ist (ca\.|etwa|ungefähr) 90 Jahre alt\.$"),
        ("Flowers", r"^Blumen$"),
        ("Good night", r"^Gute Nacht$"),
        ("I have 10<sup>3</sup> books.", r" 10<sup>3</sup> Bücher"),
        ("The house<sup>7</sup> is old.", r"Haus<sup>7</sup> ist"),
        ("It costs <s>1,300</s><b>999</b> euros.", r" <s>1\.300</s><b>999</b> Euro"),
        ("I have {{count}} books.", r" \{\{count\}\} Bücher"),
        ("I like tea (but not coffee).", r"^Ich mag Tee \(aber [^()]*Kaffee[^()]*\)\.$"),
        ("Open the window.", r"^Öffne|auf"),
    ],
)  # fmt: skip
def test_it_comes_through_without_a_warning(model, text, right):
    output, problems = translated(model, text)
    assert re.search(right, output), output
    assert problems == []


@pytest.mark.parametrize(
    ("typed", "plain", "change"),
    [
        ("We met in a cafe\u0301.", "We met in a café.", str),
        ("\u200eI have\u00a0a small\u200b dog.", "I have a small dog.", str),
        ("The trans\u00adlation is  very good.", "The translation is very good.", str),
        ("DO NOT CLOSE THE WINDOW.", "Do not close the window.", str.upper),
    ],
)
def test_how_it_is_typed_does_not_matter(model, typed, plain, change):
    assert translated(model, typed) == (change(translated(model, plain)[0]), [])


def test_what_cannot_be_translated_is_flagged(model):
    text = "Где находится вокзал?"
    assert translated(model, text) == (
        text,
        ["Line 1: the model has not seen Cyrillic script, so it is left as it is."],
    )
    output, problems = translated(model, "Yes, yes, yes, yes, yes, yes.")
    assert problems or output.lower().count("ja") == 6
    output, problems = translated(model, "Bleach corrodes porous grout.")
    assert problems or model.config.d_model > 128  # the starter knows none of these words


@pytest.mark.parametrize("typed", ["Hello\n", " Hello ", "Hello\r\n\n"])
@pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
def test_space_around_a_text_changes_no_trace(model, typed):
    assert model.trace(typed).output == model.translate("Hello")[0]


@pytest.mark.parametrize("text", ["I like {thing} and </s>.", "Łukasz has 1,250 <b>dogs</b>."])
def test_explain_reads_it_as_translate_does(model, text):
    with pytest.warns(gf.GlassformerWarning, match="the model reads .*N1"):
        trace = model.trace(text)
    assert trace.output == re.sub("</?b>", "", translated(model, text)[0])


@pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
def test_a_question_names_a_word_that_has_a_stand_in():
    starter, text = gf.load(), "Okonkwo has a {thing} at home."
    answer = starter.heads(text, "Okonkwo", "{thing}", attention="cross")
    assert (answer["key"]["word"], answer["key"]["tokens"]) == ("{thing}", ["▁N", "2"])
    assert answer["output"] == starter.translate(text)[0]
    assert "Okonkwo" in [one["word"] for one in starter.why(text, "hat")["source_words"]]


def tree_of(text):
    root = ElementTree.fromstring(f"<r>{text}</r>")
    return {child.tag: parent.tag for parent in root.iter() for child in parent}


@pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
def test_any_tags_come_back_once_and_nested_and_change_no_word():
    rng, starter = random.Random(0), gf.load()
    text = "Yesterday I did not want to buy the old house. It is too big, and Tom knows that."
    words = text.split()
    names = iter(range(10**6))

    def marked(words):
        if len(words) < 2 or rng.random() < 0.2:
            return " ".join(words)
        first, last = sorted(rng.sample(range(len(words) + 1), 2))
        name = f"g{next(names)}"
        inner = f"<{name}>{marked(words[first:last])}</{name}>"
        mark = f"<br{next(names)}/>" * (rng.random() < 0.2)
        return " ".join(filter(None, [marked(words[:first]), mark + inner, marked(words[last:])]))

    texts = [marked(words) for _ in range(40)]
    (plain,) = starter.translate(" ".join(words))
    for text, output in zip(texts, starter.translate(texts), strict=True):
        assert tree_of(output) == tree_of(text)
        assert re.sub(r"<.*?>|\s", "", output) == plain.replace(" ", "")


def test_glossary_and_memory(cli, tmp_path):
    terms, memory = tmp_path / "terms.tsv", tmp_path / "memory.tsv"
    terms.write_text("dog\tWauwau\n\t\n \nhot dog\tHotdog\n", "utf-8")
    memory.write_text("Good morning.\tMoin!\nI am very tired.\tBin platt.\n", "utf-8")
    lines = [
        "The Dog eats a hot dog.",
        " Good morning.",
        "Good morning. I am tired.",
        "I am so tired.",
    ]
    result = cli("translate", *lines, "--glossary", terms, "--memory", memory, "--json")
    rows = [json.loads(row) for row in result.out.splitlines()]
    texts = [row["translations"][0]["text"] for row in rows]
    assert re.fullmatch(r"\w+ Wauwau \w+ \w+ Hotdog\.", texts[0])
    assert texts[1:3] == [" Moin!", "Moin! Ich bin müde."]
    assert [match["target"] for match in rows[3]["matches"]] == ["Bin platt."]
    terms.write_text("dog\tWauwau\nDog\tHund\n", "utf-8")
    assert "Keep one" in cli("translate", "A dog.", "--glossary", terms).err


def test_json_says_where_to_look(cli):
    lines = [
        "It is late. I have a <b>red</b> car.",
        "Rain whether the borrow quickly of spoon.",
        "Где вокзал?",
    ]
    rows = [json.loads(row) for row in cli("translate", *lines, "--json").out.splitlines()]
    good, bad, foreign = (row["translations"][0] for row in rows)
    assert 1 > good["confidence"] > bad["confidence"] > foreign["confidence"] == 0
    assert (rows[0]["warnings"], rows[2]["warnings"][0]["kind"]) == ([], "script")
    words = {
        good["text"][slice(*link["target"])]: lines[0][slice(*link["source"])]
        for link in good["alignment"]
    }
    assert [words[one] for one in ("spät", "rotes", "Auto")] == ["late", "red", "car"]


def test_strict_fails_after_writing_everything(cli, tmp_path):
    assert cli("translate", "I am tired.", "--strict").code == 0
    result = cli("translate", "Где вокзал?", "I am tired.", "--strict", "-o", tmp_path / "out.txt")
    assert result.code == 1 and "There was 1 warning" in result.err
    assert (tmp_path / "out.txt").read_text("utf-8") == "Где вокзал?\nIch bin müde.\n"
    with pytest.raises(gf.GlassformerError, match="Cyrillic"), pytest.warns(gf.GlassformerWarning):
        gf.load().translate("Где вокзал?", strict=True)


def test_a_document_goes_by_its_extension(cli, tmp_path):
    path = tmp_path / "a.md"
    path.write_text("# I am tired.\n\nI have a *red*\ncar.\n\n    it is code\n", "utf-8")
    right = "# Ich bin müde.\n\nIch habe ein *rotes* Auto.\n\n    it is code\n"
    assert cli("translate", "-i", path, "-o", tmp_path / "b.md").code == 0
    assert (tmp_path / "b.md").read_text("utf-8") == right
    assert gf.load().translate(path.read_text("utf-8"), format="markdown") == [right]
    assert "--format markdown" in cli("translate", "-i", path, "--format", "lines").err
    assert cli("translate", "-i", path, "--format", "markdown", "--json").code == 2


def test_training_teaches_a_model_to_carry_names_and_placeholders(tmp_path, monkeypatch):
    monkeypatch.setattr("glassformer.training.loop.draw_curves", lambda *_: None)
    rng = random.Random(0)
    things = {"dog": "Hund", "cat": "Kater", "car": "Wagen", "tree": "Baum"}

    def name():
        return "".join(rng.choices("bdgklmnaeiou", k=6)).capitalize()

    pairs = [
        (f"{a} shows {b} the {thing}.", f"Den {things[thing]} bekommt {b} von {a}.")
        for a, b, thing in ((name(), name(), rng.choice(list(things))) for _ in range(600))
    ]
    (tmp_path / "pairs.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in pairs), "utf-8")
    sizes = {"encoder_layers": 1, "decoder_layers": 1, "d_model": 32, "d_ff": 32, "dropout": 0}
    model = gf.train(tmp_path / "pairs.tsv", output=tmp_path / "m", steps=200, settings=sizes)
    stored = load_checkpoint(tmp_path / "m")
    assert stored.known_words == {"shows", "the", *things}
    assert {"bekommt", "kater"} < stored.target_words
    assert model.translate("Żywiec shows {user} the cat.", strict=True) == [
        "Den Kater bekommt {user} von Żywiec."
    ]


def test_training_detects_the_languages_of_sentences_only():
    english = [f"We have seen the {x} of your house." for x in ("door", "roof", "garden")] * 10
    german = [
        f"Wir haben {x} eures Hauses gesehen." for x in ("die Tür", "das Dach", "nichts")
    ] * 10
    assert language_pair(english, german) == ("en", "de")
    assert language_pair(english[:3], german[:3]) is None
    assert language_pair([], german) is None


def test_a_unit_is_a_term_too_and_a_stored_sentence_keeps_its_tags(cli, tmp_path):
    terms, memory = tmp_path / "terms.tsv", tmp_path / "memory.tsv"
    terms.write_text("tsp\tTL\n", "utf-8")
    memory.write_text("Click <b>Save</b> now.\tJetzt auf <b>Sichern</b> klicken.\n", "utf-8")
    text = "I need 1.5 tsp today. Click <b>Save</b> now."
    output = cli("translate", text, "--glossary", terms, "--memory", memory).out
    assert " 1,5 TL" in output and output.endswith(". Jetzt auf <b>Sichern</b> klicken.\n")
