import random

import pytest

from glassformer import GlassformerError
from glassformer.text.subword import SubwordTokenizer
from glassformer.text.tokenizer import END_ID, START_ID
from glassformer.text.vocabulary import CharacterTokenizer, WordTokenizer

LINES = [
    f"The {animal} doesn't sleep, it eats {n} figs." for n, animal in enumerate(["cat", "owl"] * 5)
]
AWKWARD = [
    "︰",
    "ﬁ",
    "²",
    " ",
    "  ",
    "\t",
    "\n",
    "\r",
    "\0",
    "▁",
    "👍",
    "猫",
    "e\u0301",
    "\ufeff",
    "\u00a0",
]
AWKWARD += ["</s>", "<s>", "<unk>", "<0x41>", "\ufffd", "⁇", "The", "cat", "7", ".", ",", "'", "("]


def random_texts(count):
    rng = random.Random(0)
    return ["".join(rng.choices(AWKWARD, k=rng.randint(0, 8))) for _ in range(count)]


@pytest.mark.parametrize("sentences", [True, False])
@pytest.mark.parametrize("lines", [LINES, ["2020-01-02"], [*LINES, "a▁b </s> <unk> \t"]])
def test_subwords_give_any_text_back(lines, sentences):
    learned = SubwordTokenizer.learn(lines, 8000, sentences)  # the size is only a ceiling
    tokenizer = SubwordTokenizer.from_bytes(learned.to_bytes())
    assert len(tokenizer) < 1000
    for text in random_texts(1500):
        ids = tokenizer.encode(text)
        assert tokenizer.decode(ids) == text
        assert START_ID not in ids
        assert ids.count(END_ID) == sentences


def test_streamed_pieces_are_whole_characters_and_add_up():
    tokenizer = SubwordTokenizer.learn(LINES, 8000, sentences=True)
    for text in random_texts(500):
        assert "".join(tokenizer.stream(tokenizer.encode(text))) == text


@pytest.mark.parametrize("kind", [WordTokenizer, CharacterTokenizer])
def test_a_list_gives_back_the_text_that_it_has_seen(kind):
    texts = random_texts(1500)
    tokenizer = kind.from_bytes(kind.learn(texts, 100_000, sentences=True).to_bytes())
    assert [tokenizer.decode(tokenizer.encode(text)) for text in texts] == texts


def test_words_are_bare_and_rare_ones_unknown():
    tokenizer = WordTokenizer.learn(LINES, 100, sentences=True)
    ids = tokenizer.encode("The dog doesn't sleep, owl.")
    assert list(map(tokenizer.piece, ids)) == [
        "The",
        "<unk>",
        "doesn't",
        "sleep",
        ", ",
        "owl",
        ".",
        "</s>",
    ]
    assert tokenizer.decode(ids) == "The <unk> doesn't sleep, owl."


def test_too_small_a_vocabulary_says_what_would_do():
    with pytest.raises(GlassformerError, match=r"Set it to \d+") as refusal:
        SubwordTokenizer.learn(LINES, 50, sentences=True)
    SubwordTokenizer.learn(LINES, int(str(refusal.value).split()[-3]), sentences=True)
