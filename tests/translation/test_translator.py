"""What happens to text around the search. The search itself is replaced by one that shouts."""

from dataclasses import replace
from itertools import pairwise

import pytest

from glassformer import GlassformerError, GlassformerWarning, Model
from glassformer.inference.beam import Hypothesis
from glassformer.translation.translator import Translator
from tests.helpers import random_checkpoint
from tests.translation.scripted import replace_search

ALPHABET = "".join(map(chr, range(32, 127))) + "\t\n\u2028"


@pytest.fixture
def checkpoint():
    return random_checkpoint(alphabet=ALPHABET)


@pytest.fixture
def given(checkpoint, monkeypatch):
    """The texts that reached the model."""
    tokenizer, texts = checkpoint.source_tokenizer, []

    def shout(ids, _):
        texts.append(text := tokenizer.decode(ids))
        return [
            Hypothesis(tokenizer.encode(change(text)), score)
            for change, score in [(str.upper, -1.0), (str.lower, -1.0 - len(ids))]
        ]

    replace_search(monkeypatch, shout)
    return texts


def test_a_document_keeps_its_shape(checkpoint, given):
    document = {
        "": "",
        "  ": "  ",
        "\tMr. Fox is in.  He has 1.5 days. Go now.": "\tMR. FOX IS IN.  HE HAS 1.5 DAYS. GO NOW.",
        "Well done! 🎉": "WELL DONE! 🎉",
        "https://example.com/x?y=2": "https://example.com/x?y=2",
        "17": "17",
        "A tag like </s> is text.": "A TAG LIKE </s> IS TEXT.",
        "Two lines.\nIn one text.": "TWO LINES.\nIN ONE TEXT.",
    }
    assert Model(checkpoint).translate(document) == list(document.values())
    assert given[:4] == ["Mr. Fox is in.", "He has 17 days.", "Go now.", "Well done!"]


@pytest.mark.parametrize(("prose", "split"), [(False, True), (True, False)])
def test_lines_stay_whole_if_the_data_was_no_prose_or_the_user_says_so(
    checkpoint, given, prose, split
):
    checkpoint.prose = prose
    lines = [" 3. Jan. 2020 ", "12+7", "One. Two.", " "]
    assert Model(checkpoint).translate(lines, split=split) == [line.upper() for line in lines]
    assert given == [line for line in lines[:3] if not (prose and line == "12+7")]
    with pytest.raises(GlassformerError, match=r"Line 2 has 101 tokens.*at most 64"):
        Model(checkpoint).translate(["a", "a" * 100], split=split)


@pytest.mark.parametrize("line", ["on and on, " * 30 + "the end", "word " * 50 + "end", "x" * 500])
def test_a_line_beyond_the_models_length_is_split_with_a_warning(checkpoint, given, line):
    with pytest.warns(GlassformerWarning, match="Line 2: it has a sentence too long"):
        assert Model(checkpoint).translate(["a", line, "b"]) == ["A", line.upper(), "B"]
    assert max(map(len, given)) < 64


def test_the_n_best_of_a_line_are_the_best_sums_over_its_sentences(checkpoint, given):
    (best,) = Translator(checkpoint, n_best=3).translate(["Go on. Come back."])
    assert [one[:2] for one in best.translations] == [
        ("GO ON. COME BACK.", -2),
        ("go on. COME BACK.", -9),
        ("GO ON. come back.", -13),
    ]


def test_a_line_break_that_the_model_writes_does_not_add_a_line(checkpoint, given):
    assert Model(checkpoint).translate("a\u2028b", split=False) == ["A B"]


def test_unknown_characters_are_kept_in_prose_and_reported_elsewhere(checkpoint, given):
    assert Model(checkpoint).translate("Grüß Gott.") == ["Grüß GOTT."]
    checkpoint.prose = False
    with pytest.warns(GlassformerWarning, match="Line 1 .* outside the model's vocabulary"):
        Model(checkpoint).translate("Grüß Gott.")


def test_the_output_limit_grows_with_the_source_and_a_cut_is_flagged():
    checkpoint = replace(random_checkpoint(), prose=False)
    bias = checkpoint.transformer.output_head.w_out.bias.data
    bias[:4] = bias.new_tensor([300, 200, -100, 100])  # it prefers <unk>, <s> and then "a"
    with pytest.warns(GlassformerWarning, match="cut at its limit"):
        short, long = Model(checkpoint).translate(["ab", "abcdefgh"])
    assert set(short + long) == {"a"}
    assert len(short) < len(long)


@pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
@pytest.mark.parametrize("beam", [1, 3])
def test_batch_size_and_order_do_not_matter(beam, monkeypatch):
    model = Model(random_checkpoint(seed=3, tie_output=False, max_length=12))
    lines = ["abc", "h", "gg fe dab", "", "cafe", "bad egg", "a"]
    together = model.translate(lines, beam=beam)
    assert len(set(together)) > 3
    monkeypatch.setattr("glassformer.inference.search._BATCH_FLOATS", 80)
    assert model.translate(lines[::-1], beam=beam) == together[::-1]


def test_impossible_searches_are_refused_up_front(checkpoint):
    with pytest.raises(GlassformerError, match="5 best from a beam of 2"):
        Translator(checkpoint, beam=2, n_best=5)
    with pytest.raises(GlassformerError, match="beam must be"):
        Translator(checkpoint, beam=0)
    with pytest.raises(GlassformerError, match=r"decoder-only.*generate"):
        Translator(random_checkpoint("decoder"))


def test_work_in_slices_gives_the_same_and_can_be_left(checkpoint, given):
    texts = [" ".join(f"Go to room {n}." for n in range(1, 101))]
    work, pauses = Translator(checkpoint).translating(texts), []
    with pytest.raises(StopIteration) as done:
        while True:
            next(work)
            pauses.append(len(given))
    assert len(pauses) > 2 and max(b - a for a, b in pairwise([0, *pauses])) < 50
    assert done.value.value == Translator(checkpoint).translate(texts)


def test_each_tag_is_looked_for_among_its_own_sentences_only(checkpoint, given, monkeypatch):
    from glassformer.translation import lines

    searched, locate = [], lines.locate
    monkeypatch.setattr(
        lines, "locate", lambda x, *rest: searched.append(len(x)) or locate(x, *rest)
    )
    text = "Go <b>home</b> now.<br>" * 200
    (output,) = Model(checkpoint).translate(text)
    assert (output.count("</b>"), output.count(".<br>")) == (200, 200)
    assert max(searched) < 20


def test_lines_that_are_planned_during_the_search_keep_their_places(checkpoint, given):
    lines = [f"Go to room {n}." + " Now go on." * (n % 3) for n in range(1, 200)]
    assert Translator(checkpoint).best(lines) == [line.upper() for line in lines]
