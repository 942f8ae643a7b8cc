import itertools
import math
from dataclasses import replace

import pytest
import tokenizers
import torch

import glassformer as gf
from glassformer.checkpoints.checkpoint import ChatTemplate
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.core.tap import Probe
from glassformer.errors import InputError, ModelError
from glassformer.questions.candidates import Speller
from glassformer.questions.prompt import Prompt
from glassformer.text.imported import PipelineTokenizer
from glassformer.text.tokenizer import END_ID, START_ID
from tests.checkpoints.peers import write_peer
from tests.helpers import random_checkpoint, random_config, random_transformer
from tests.questions.oracles import likelihood, next_token_scores, without_head

ALPHABET, TEXT = "abc .", "ab c ab"


def whole_word(checkpoint, transformer, before, word, **options):
    """The word's letters, and then anything that is no letter."""
    tokenizer, translates = checkpoint.source_tokenizer, checkpoint.config.is_encoder_decoder
    source = tokenizer.encode(TEXT) if translates else None
    row = [START_ID] * translates + [
        one for one in tokenizer.encode(before + word) if one != END_ID
    ]
    score = likelihood(transformer, source, row, len(row) - len(word), **options)
    if word == ".":
        return score
    following = next_token_scores(transformer, source, row, **options)[-1].exp()
    return score + math.log(1 - following[tokenizer.encode("abc")[:3]].sum())


def zeroing(step, positions):
    return Probe({step}, lambda _, x: x.index_fill(1, torch.tensor(positions), 0))


@pytest.mark.parametrize(
    ("kind", "target", "before", "instead"),
    [
        ("encoder-decoder", "c ba cab a.", "c ba ", "ca"),
        ("encoder-decoder", "cab a", "", "b"),
        ("decoder", " b cab a", TEXT + " b ", "cabb"),
    ],
)
def test_every_number_against_whole_passes(kind, target, before, instead):
    checkpoint = random_checkpoint(kind, ALPHABET)
    transformer = checkpoint.transformer
    answer = gf.Model(checkpoint).why(TEXT, "cab", instead, target=target)

    def gap(model, **options):
        scores = [whole_word(checkpoint, model, before, one, **options) for one in ("cab", instead)]
        return scores[0] - scores[1]

    for key, word in (("word", "cab"), ("instead", instead)):
        chance = math.exp(whole_word(checkpoint, transformer, before, word))
        assert answer[key] == {
            "word": word,
            "tokens": [*word],
            "probability": pytest.approx(chance, rel=1e-3),
        }
    assert answer["gap"] == pytest.approx(gap(transformer), abs=1e-4)
    assert len(answer["heads"]) == (4 if kind == "decoder" else 12)
    for one in answer["heads"]:
        silenced = gap(without_head(transformer, one["sublayer"], one["head"]))
        assert answer["gap"] + one["change"] == pytest.approx(silenced, abs=1e-4)

    places = {"ab#1": [0, 1], "c": [3], "ab#2": [5, 6]} | ({"b": [8]} if kind == "decoder" else {})
    assert {one["word"]: one["positions"] for one in answer["source_words"]} == places
    step = "decoder.embedding" if kind == "decoder" else "encoder.embedding"
    for one in answer["source_words"]:
        blanked = gap(transformer, tap=zeroing(step, one["positions"]))
        assert answer["gap"] + one["change"] == pytest.approx(blanked, abs=1e-4)
    for ranked in (answer["heads"], answer["source_words"]):
        sizes = [abs(one["change"]) for one in ranked]
        assert sizes == sorted(sizes, reverse=True)


@pytest.mark.parametrize("seed", range(4))
def test_the_runner_up_is_the_likeliest_other_word(seed):
    checkpoint = random_checkpoint("decoder", ALPHABET, seed)
    # Letters are made likely and the rest rare, so that longer words have a chance.
    checkpoint.transformer.output_head.w_out.bias.data[3:6] += 3
    words = ["".join(one) for size in (1, 2, 3, 4) for one in itertools.product("abc", repeat=size)]
    scores = {
        one: whole_word(checkpoint, checkpoint.transformer, "b ", one) for one in [*words, "."]
    }
    best, second = sorted(scores, key=scores.get, reverse=True)[:2]
    model = gf.Model(checkpoint)
    if best != ".":  # a full stop would be put before the space
        assert model.why("b ", best)["instead"]["word"] == second
    assert model.why("b ", "cccc")["instead"]["word"] == best


def test_a_language_model_pays_for_the_space_before_its_next_word():
    checkpoint = random_checkpoint("decoder", ALPHABET)
    answer = gf.Model(checkpoint).why("ab", " c", ".")
    assert [answer[key]["tokens"] for key in ("word", "instead")] == [[" ", "c"], ["."]]
    chance = math.exp(whole_word(checkpoint, checkpoint.transformer, "ab", " c"))
    assert answer["word"]["probability"] == pytest.approx(chance, rel=1e-3)


def test_the_prefix_is_no_source_word_and_the_end_can_be_the_other_word():
    answer = gf.Model(random_checkpoint()).why("ab c", "a", "</s>", target="b a", prefix="c d ")
    assert {one["word"]: one["positions"] for one in answer["source_words"]} == {
        "ab": [4, 5],
        "c": [7],
    }
    assert answer["instead"]["tokens"] == ["</s>"]


@pytest.mark.parametrize("family", ["gpt2", "t5", "bart", "marian"])
def test_a_word_is_cut_as_the_tokenizer_cuts_it_in_that_place(tmp_path, family):
    write_peer(family, tmp_path)
    checkpoint = load_checkpoint(tmp_path)
    tokenizer, speller = checkpoint.target_tokenizer, Speller(Prompt(checkpoint, "The"))

    def tokens(text):
        return [one for one in tokenizer.encode(text) if one not in tokenizer.special_ids]

    for before in ("die alte", "die alte ", "die alte,"):
        lead = "" if tokenizer.decode(tokens(before)).endswith(" ") else " "
        assert speller.spell(tokens(before), lead, "Hafen").ids == tokens(f"{before.strip()} Hafen")
    answer = gf.Model(checkpoint).why("the old ferry", "Hafen", target=" den Hafen")
    assert answer["instead"]["word"] != "Hafen"
    assert answer["word"]["probability"] + answer["instead"]["probability"] < 1


def test_a_mask_against_transformers(tmp_path):
    peer, _ = write_peer("bert", tmp_path)
    checkpoint, text = load_checkpoint(tmp_path), "the old [MASK] leaves"
    model, encode = gf.Model(checkpoint), checkpoint.source_tokenizer.encode
    place = model.trace(text).tokens["encoder"].index("[MASK]")
    chances = peer(torch.tensor([encode(text)])).logits[0, place].softmax(dim=-1).tolist()
    answer = model.why(text, "a", "e")
    expected = [chances[encode(word)[1]] for word in "ae"]
    assert [answer[key]["probability"] for key in ("word", "instead")] == pytest.approx(
        expected, rel=1e-3
    )
    assert answer["gap"] == pytest.approx(math.log(expected[0] / expected[1]), abs=1e-3)
    assert {one["word"] for one in answer["source_words"]} == {"the", "old", "leaves"}
    chances.pop(encode("a")[1])
    assert model.why(text, "a")["instead"]["probability"] == pytest.approx(max(chances), rel=1e-3)
    with pytest.raises(InputError, match=r"exactly one \[MASK\]"):
        model.why("the old ferry", "a")
    with pytest.raises(InputError, match="one known token"):
        model.why(text, "aeaeae")


def test_questions_that_have_no_answer():
    model = gf.Model(random_checkpoint(alphabet=ALPHABET))
    for word, instead, message in [
        ("cc", None, "no 'cc' in the target.* ba a"),
        ("ba", "ba", "both words"),
        ("ba", "xyz", "cannot write 'xyz'"),
        ("ba", " ", "--instead is empty"),
        ("", None, "--word is empty"),
        ("ba", "\udcff", "not valid UTF-8"),
    ]:
        with pytest.raises(InputError, match=message):
            model.why(TEXT, word, instead, target="ba a")
    with pytest.raises(ModelError, match=r"encoder-only.*Use explain"):
        gf.Model(random_checkpoint("encoder")).why(TEXT, "a")


def test_a_mask_in_a_pair_is_read_with_segments(tmp_path):
    peer, tokenizer = write_peer("bert", tmp_path)
    model, texts = gf.Model(load_checkpoint(tmp_path)), ("the old ferry", "die [MASK] alte")
    inputs = tokenizer(*texts, return_tensors="pt")
    place = inputs["input_ids"][0].tolist().index(tokenizer.mask_token_id)
    first, second = peer(**inputs).logits[0, place, tokenizer.convert_tokens_to_ids(["a", "e"])]
    answer = model.why(texts[0], "a", "e", pair=texts[1])
    assert answer["gap"] == pytest.approx((first - second).item(), abs=1e-4)

    states = peer.bert(**inputs).last_hidden_state[0]
    link = model.heads(texts[0], "alte", "old", pair=texts[1])
    query, key = (states[link[one]["positions"]].mean(dim=0) for one in ("query", "key"))
    assert link["metric"]["value"] == pytest.approx(
        torch.cosine_similarity(query, key, dim=0).item(), abs=1e-4
    )


def test_the_word_for_a_mask_brings_the_space_that_the_mask_swallowed(tmp_path):
    _, tokenizer = write_peer("bart", tmp_path)  # whose tokenizer is RoBERTa's
    pipeline = tokenizer.backend_tokenizer
    pipeline.add_special_tokens([tokenizers.AddedToken("<mask>", lstrip=True, special=True)])
    tokenizer = PipelineTokenizer(pipeline)
    config = random_config(0, "encoder", vocab_size=len(tokenizer))
    sides = {"source_tokenizer": tokenizer, "target_tokenizer": tokenizer}
    model = gf.Model(
        replace(random_checkpoint("encoder"), transformer=random_transformer(config), **sides)
    )
    answer = model.why("old <mask> ferry", "the")
    assert answer["word"]["tokens"] == ["▁the"]
    assert {one["word"] for one in answer["source_words"]} == {"old", "ferry"}
    assert model.why("<mask> ferry", "a", "e")["word"]["tokens"] == ["a"]


def test_a_chat_template_has_no_source_words(tmp_path):
    peer, tokenizer = write_peer("gpt2", tmp_path)
    source = "the rule<|endoftext|>user: {{ messages[0].content }}<|endoftext|>the reply:\n"
    template = ChatTemplate(source=source + "\n", special_tokens={})
    model = gf.Model(replace(load_checkpoint(tmp_path), chat_template=template))
    answer = model.why("the old ferry", "rule", ".", target="die rule", chat=True)
    assert {one["word"] for one in answer["source_words"]} == {"the", "old", "ferry", "die"}

    opening = source.replace("{{ messages[0].content }}", "the old ferry") + "die"
    assert answer["before"] == opening.replace("<|endoftext|>", "")
    stop = peer(torch.tensor([tokenizer.encode(opening)])).logits[0, -1].softmax(dim=-1)
    chance = stop[tokenizer.convert_tokens_to_ids(".")].item()
    assert answer["instead"]["probability"] == pytest.approx(chance, rel=1e-3)
    link = model.heads("the old ferry", "ferry", "the", chat=True)
    assert link["key"]["positions"][0] > len(tokenizer.encode("the rule<|endoftext|>user"))
    with pytest.raises(InputError, match="no 'reply' in the text"):
        model.heads("the old ferry", "reply", "old", chat=True)


@pytest.mark.parametrize("family", ["m2m100", "nllb"])
def test_a_language_code_is_no_word(tmp_path, family):
    write_peer(family, tmp_path)
    answer = gf.Model(load_checkpoint(tmp_path)).why("the old", "alte", "die", target="alte die")
    assert {one["word"] for one in answer["source_words"]} == {"the", "old"}
    assert (answer["before"], answer["output"]) == ("", "alte die")
