"""The replay of each kind of tokenizer ends in the ids that the library itself gives."""

import json

import pytest
import tokenizers

import glassformer as gf
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.text.imported import PipelineTokenizer, encode_literally
from glassformer.text.renumbered import RenumberedTokenizer
from glassformer.text.subword import SubwordTokenizer
from glassformer.text.tokenizing import replay
from glassformer.text.vocabulary import CharacterTokenizer, WordTokenizer
from tests.checkpoints.peers import ENGLISH, GERMAN, _sentencepiece, varied_lines, write_peer
from tests.helpers import random_checkpoint

LINES = [*varied_lines(60), ">>de<< a goat", "[CLS] a", "__de__ x </s>", " ", "a\x04b", "e" * 9]
METHODS = {"marian": "unigram", "m2m100": "unigram", "t5": "unigram", "bert": "wordpiece"}
METHODS |= dict.fromkeys(("nllb", "gpt2", "roberta", "llama", "qwen2", "gemma2"), "bpe")


def assert_replays(tokenizer, method):
    for line in LINES:
        for ids in (tokenizer.encode(line), encode_literally(tokenizer, line)):
            found = replay(tokenizer, [line], ids)
            assert found["method"] == method and found["words"] is not None, line
            assert [one for word in found["words"] for one in word["ids"]] == ids
            for word in (one for one in found["words"] if one.get("steps")):
                pieces = dict(enumerate(word["units"]))
                for step in word["steps"]:
                    joined = [
                        pieces.pop(x) for x in range(step["start"], step["stop"]) if x in pieces
                    ]
                    assert method != "bpe" or "rank" not in step or len(joined) == 2
                    pieces[step["start"]] = step["piece"]
                lacking = tokenizer.unknown_id in word["ids"] or "<0x" in "".join(word["tokens"])
                assert lacking or [pieces[x] for x in sorted(pieces)] == word["tokens"]


@pytest.mark.parametrize("family", METHODS)
def test_an_imported_tokenizer_is_replayed(family, tmp_path):
    write_peer(family, tmp_path)
    (tmp_path / "model.safetensors").unlink()
    assert_replays(load_checkpoint(tmp_path, weights=False).source_tokenizer, METHODS[family])


@pytest.mark.parametrize("sentences", [True, False])
@pytest.mark.parametrize("kind", [SubwordTokenizer, WordTokenizer, CharacterTokenizer])
def test_our_own_are_replayed(kind, sentences):
    method = "bpe" if kind is SubwordTokenizer else kind.kind
    assert_replays(kind.learn(ENGLISH + GERMAN, 380, sentences), method)


def test_sentencepiece_bpe_and_a_unigram_with_bytes_are_replayed():
    proto, scored = _sentencepiece(ENGLISH + GERMAN, model_type="bpe")
    assert_replays(RenumberedTokenizer(proto, sorted(dict(scored))), "bpe")
    scored = _sentencepiece(ENGLISH)[1] + [(f"<0x{byte:02X}>", 0.0) for byte in range(256)]
    pipeline = tokenizers.Tokenizer(tokenizers.models.Unigram(scored, 0, True))
    pipeline.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    pipeline.add_special_tokens(["<unk>", "<s>", "</s>"])
    assert_replays(PipelineTokenizer(pipeline), "unigram")


def pairs(**options):
    pieces = ["a", "b", "c", "bc", "ab", "abc", "c</w>"]
    model = tokenizers.models.BPE(
        {x: n for n, x in enumerate(pieces)}, [("b", "c"), ("a", "b")], **options
    )
    return PipelineTokenizer(tokenizers.Tokenizer(model))


def test_the_earliest_merge_comes_first_unless_the_word_is_taken_whole():
    (word,) = replay(pairs(), ["abcab"], pairs().encode("abcab"))["words"]
    assert [(one["piece"], one["rank"]) for one in word["steps"]] == [("bc", 0), ("ab", 1)]
    whole = pairs(ignore_merges=True)
    assert replay(whole, ["abc"], whole.encode("abc"))["words"][0]["tokens"] == ["abc"]
    assert replay(pairs(), ["axb"], pairs().encode("axb"))["words"][0]["dropped"] == ["x"]


def test_a_unigrams_runner_up_is_the_librarys_second_best():
    proto, scored = _sentencepiece(ENGLISH + GERMAN)
    tokenizer = RenumberedTokenizer(proto, list(dict(scored)))
    for text in ("the", "harbour", "Schwester"):
        word = replay(tokenizer, [text], tokenizer.encode(text))["words"][0]
        second = tokenizer.processor.nbest_encode_as_pieces(text, 2)[1]
        assert word["runner_up"]["score"] == pytest.approx(sum(map(dict(scored).get, second)))


def test_a_replay_that_ends_elsewhere_shows_only_the_pieces(capsys):
    checkpoint = random_checkpoint("decoder")
    checkpoint.source_tokenizer = checkpoint.target_tokenizer = pairs(end_of_word_suffix="</w>")
    answer = gf.Model(checkpoint).trace("abc", view="tokens")
    assert answer["words"] is None and answer["tokens"] == ["ab", "c</w>"]
    answer.show()
    printed = " ".join(capsys.readouterr().out.split())
    assert "does not end in its own ids" in printed and "merge" not in printed


def test_one_long_word_takes_room_in_step_with_its_length():
    checkpoint = random_checkpoint("decoder", max_length=1000)
    checkpoint.source_tokenizer = checkpoint.target_tokenizer = pairs()
    answers = [gf.Model(checkpoint).trace("ab" * count, view="tokens") for count in (100, 400)]
    for size in (json.dumps, lambda answer: repr(answer.explanation)):
        short, long = (len(size(one)) for one in answers)
        assert long < 4.5 * short
