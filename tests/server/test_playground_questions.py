"""Link two words and Compare offer what the models have."""

import pytest

import glassformer as gf

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
SHE, HE = "I know that she has a dog.", "I know that he has a dog."
QUERIES, KEYS = (
    f"[aria-label='The word that {x}'] button:enabled" for x in ("looks", "it looks at")
)


def test_every_word_that_is_offered_can_be_linked(served, writer):
    of = {"model": writer, "text": "the The the's ?! ?! 12 12"}
    queries, keys = served.ask("/playground/trace", {"of": of})[1]["about"]["words"]["decoder"]
    rows = []
    for query in queries:
        asked = {"of": of, "attention": "decoder", "query": query, "key": keys[0]}
        status, answer, _ = served.ask("/playground/heads", asked)
        assert status == 200, answer
        rows.append(answer["query"]["positions"][0])
    assert rows == sorted(set(rows))


def test_a_decoder_is_offered_no_later_word(user):
    user.open("link", kind="decoder", word="weiß", at="Hund")
    assert user.texts(KEYS) == ["<s>", "Ich", "weiß"] and not user.texts("main .notice")


def test_the_words_are_those_of_the_model_without_changes(user):
    words = user.open("link").texts(QUERIES)
    assert user.open("link", changes="logits*0_500*99").texts(QUERIES) == words


def test_a_second_text_ranks_the_heads_by_their_change(user):
    assert "she" in user.open("link", word="Hund", at="dog").texts(KEYS)
    user.page.fill("#versus", HE)
    user.settle()
    assert "she" not in user.texts(KEYS) and "sie" not in user.texts(QUERIES)
    heads = gf.load().heads(SHE, "Hund", "dog", versus=HE, attention="cross")["heads"]
    shown = user.texts(".ranked-heads a")
    assert shown == [f"layer {x['layer']}, head {x['head']}" for x in heads[: len(shown)]] != []


def test_models_of_unequal_depth_each_have_their_own_layers(user, writer):
    user.open("compare", model=writer, other="starter")
    depths = gf.load(writer).config.decoder_layers, gf.load().config.decoder_layers
    assert depths[0] < depths[1]
    for side, depth in enumerate(depths, 1):
        card = f".halves > :nth-child({side})"
        assert len(user.texts(f"{card} [aria-label=Layer] button")) == depth
        user.click(f"{card} [aria-label=Layer] button:text('{depth - 2}')")
    for caption, depth in zip(user.texts(".halves .stacked + .hint"), depths, strict=True):
        assert f"layer {depth - 2}," in caption
