"""A word is measured as the continuation of its context. transformers is the oracle."""

from functools import cache

import pytest
import torch
import transformers

import glassformer as gf
from glassformer.questions.choice import written_choice
from glassformer.questions.prompt import Prompt
from tests.checkpoints.peers import write_peer
from tests.checkpoints.test_downloaded import GPT2, SMOL, downloaded

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
WAR = "The war lasted from 1732 to 17"
SPELLED = str.maketrans("ĠĊ", "▁\n")


@pytest.fixture(scope="module")
def opened():
    @cache
    def both(name):
        folder = downloaded(name)
        peer = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
        return gf.load(name), peer, transformers.AutoTokenizer.from_pretrained(folder)

    return both


def why_compares(model, text, word, instead, target=None):
    with torch.no_grad():
        choice = written_choice(Prompt(model._checkpoint, text, target), word, instead)
    return [one["tokens"] for one in choice.words]


def gap_after(peer, tokenizer, text, *pieces):
    with torch.no_grad():
        logits = peer(**tokenizer(text, return_tensors="pt")).logits[0, -1]
    first, second = tokenizer.convert_tokens_to_ids(pieces)
    return pytest.approx(float(logits[first] - logits[second]), abs=2e-3)


@pytest.mark.parametrize(
    ("text", "target", "words", "pieces"),
    [
        (WAR, "45", ("45", "12"), ("45", "12")),
        (WAR, None, ("45", "12"), ("45", "12")),
        (WAR, None, (" 45", "▁12"), ("Ġ45", "Ġ12")),
        (WAR, "45", ("45", " 12"), ("45", "Ġ12")),
        ("He was born on May", None, ("25", "12"), ("Ġ25", "Ġ12")),
        ("The value of pi is 3.", None, ("14", "5"), ("14", "5")),
        ("The Eiff", None, ("el", "ie"), ("el", "ie")),
        ("She was walk", None, ("ing", "away"), ("ing", "Ġaway")),
        ("The Eiff", "el Tower", ("el", "ort"), ("el", "ort")),
        ("I like the cat", None, ("##s", "and"), ("s", "Ġand")),
        ("We went to", None, ("##day", "bed"), ("day", "Ġbed")),
        ("The ticket costs", None, ("$", "nothing"), ("Ġ$", "Ġnothing")),
        ("That is all.", None, ("\n", "I"), ("Ċ", "ĠI")),
    ],
)
def test_lens_gradient_and_why_measure_the_same_tokens(opened, text, target, words, pieces):
    model, peer, tokenizer = opened(GPT2)
    gap = gap_after(peer, tokenizer, text, *pieces)
    if target:  # the slowest of the three
        assert model.lens(text, *words, target=target)["word"]["logit"] == gap
    trace = model.trace(text, target, gradient=words, steps="logits")
    assert float((trace.gradients["logits"] * trace["logits"]).sum()) == gap
    assert why_compares(model, text, *words, target) == [[one.translate(SPELLED)] for one in pieces]


def test_in_mid_word_the_runner_up_goes_on_with_the_word_too(opened):
    assert why_compares(opened(GPT2)[0], "The Eiff", "el", None)[1][0].isalpha()


def test_an_id_is_that_very_token(opened):
    model, peer, tokenizer = opened(GPT2)
    answer = model.patch("The Eiff", "The Coloss", *tokenizer.convert_tokens_to_ids(["el", "e"]))
    assert answer["gap"] == gap_after(peer, tokenizer, "The Eiff", "el", "e")
    assert answer["versus_gap"] == gap_after(peer, tokenizer, "The Coloss", "el", "e")


def test_digits_are_measured_after_what_they_share(opened):
    model, peer, tokenizer = opened(SMOL)
    answer = model.patch("1, 2, 3,", "5, 6, 7,", "4", "8")
    assert answer["gap"] == gap_after(peer, tokenizer, "1, 2, 3, ", "4", "8")
    assert answer["versus_gap"] == gap_after(peer, tokenizer, "5, 6, 7, ", "4", "8")
    gap = gap_after(peer, tokenizer, "41, 42, 4", "3", "9")
    trace = model.trace("41, 42,", gradient=("43", "49"), steps="logits")
    assert float(trace.gradients["logits"][-1] @ trace["logits"][-1]) == gap
    assert model.lens("1, 2, 3,", "4")["word"]["word"] == "4"
    with pytest.raises(gf.GlassformerError, match="does not read next"):
        model.trace("1, 2, 3,", gradient="4", position=-1)


@pytest.mark.parametrize(
    ("family", "text", "words", "pieces"),
    [
        ("bert", "the[MASK] ferry", ("n", "e"), ["##n", "##e"]),
        ("bert", "the [MASK] ferry", ("##n", "e"), ["##n", "e"]),
        ("xlm-roberta", "the<mask> ferry", ("n", "▁th"), ["n", "▁th"]),
    ],
)
def test_a_mask_in_mid_word(tmp_path, family, text, words, pieces):
    peer, tokenizer = write_peer(family, tmp_path)
    given = tokenizer(text, return_tensors="pt")
    (logits,) = peer(**given).logits[given.input_ids == tokenizer.mask_token_id]
    first, second = logits[tokenizer.convert_tokens_to_ids(pieces)].tolist()
    found = gf.load(tmp_path).lens(text, *words)["word"]["logit"]
    assert found == pytest.approx(first - second, abs=1e-3)


@pytest.mark.parametrize("family", ["gpt2", "llama", "t5", "marian"])
def test_words_that_start_alike_are_read_up_to_where_they_part(tmp_path, family):
    peer, tokenizer = write_peer(family, tmp_path)
    model, words = gf.load(tmp_path), (" Hafenz", " Hafenk")
    rows = [tokenizer(text_target="die" + one).input_ids for one in words]
    at = next(at for at, (a, b) in enumerate(zip(*rows, strict=False)) if a != b)
    shared = torch.tensor([rows[0][: at + 1]])
    if peer.config.is_encoder_decoder:
        answer = model.lens("the ferry", *words, target="die")
        logits = peer(**tokenizer("the ferry", return_tensors="pt"), labels=shared).logits[0, at]
    else:
        answer, logits = model.lens("die", *words), peer(shared).logits[0, at - 1]
    expected = (logits[rows[0][at]] - logits[rows[1][at]]).item()
    assert answer["word"]["logit"] == pytest.approx(expected, abs=1e-3)
