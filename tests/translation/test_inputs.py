"""Every command gives a model the same ids for the same text, and they are transformers' ids."""

import json
import warnings
from dataclasses import replace

import pytest
import torch

from glassformer import GlassformerError, GlassformerWarning, Model
from glassformer.checkpoints.folder import save_folder
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.inference.beam import Hypothesis
from glassformer.tracing.text import read_text
from glassformer.translation.translator import Translator
from tests.checkpoints.peers import varied_lines, write_peer
from tests.helpers import random_checkpoint
from tests.translation.scripted import replace_search

pytestmark = pytest.mark.filterwarnings("ignore:.*(outside the model's vocabulary|cut at its)")
NORSE = "in Norse "


@pytest.fixture
def sources(monkeypatch):
    """The ids that translate gives to the search."""
    seen = []

    def search(ids, decoding):
        seen.append(ids)
        return [Hypothesis([decoding.end_id], 0.0)]

    replace_search(monkeypatch, search)
    monkeypatch.setattr("glassformer.translation.sentences.problems_of", lambda *_: [])
    monkeypatch.setattr("glassformer.translation.sentences._should_retry", lambda _: False)
    return seen


def opened(family, folder):
    _, theirs = write_peer(family, folder)
    checkpoint = load_checkpoint(folder)
    if family == "t5":
        checkpoint = replace(checkpoint, instructions=(NORSE,), task_prefixes=(NORSE, "shorten "))
    return checkpoint, theirs


def explained(checkpoint, text, prefix=None):
    return read_text(checkpoint, text, "a", prefix).ids["encoder"]


@pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
@pytest.mark.parametrize("prefix", [None, "", "the "])
@pytest.mark.parametrize("family", ["t5", "bart", "marian"])
def test_explain_reads_what_translate_reads(family, prefix, tmp_path, sources):
    checkpoint, _ = opened(family, tmp_path)
    lines = [line for line in varied_lines(60) if "\n" not in line and 1 < len(line.strip()) < 25]
    lines += ["a </s> b <pad> <mask> <extra_id_0>", "IN NORSE rain", ">>de<< rain"]
    translator = Translator(checkpoint, prefix=prefix, split=False)
    for line in lines:
        before = len(sources)
        translator.translate([line])  # a line that the model could not read does not reach it
        assert sources[before:] in ([], [explained(checkpoint, line, prefix)])
    assert len(sources) > max(5, len(lines) / 2)
    assert all(ids.count(checkpoint.decoding.end_id) == 1 for ids in sources)


def test_an_instruction_is_added_unless_the_text_or_the_user_says_otherwise(tmp_path):
    checkpoint, theirs = opened("t5", tmp_path)
    with pytest.warns(GlassformerWarning, match='given "in Norse "'):
        reading = read_text(checkpoint, "rain", "a")
    assert (reading.ids["encoder"], reading.prefix) == (theirs(NORSE + "rain").input_ids, NORSE)
    with warnings.catch_warnings(action="error"):
        assert explained(checkpoint, "rain", "") == theirs("rain").input_ids
        assert explained(checkpoint, "shorten rain") == theirs("shorten rain").input_ids


@pytest.mark.parametrize(("family", "mask"), [("t5", "<extra_id_0>"), ("bart", "<mask>")])
def test_masks_are_tokens_and_markers_are_text(family, mask, tmp_path):
    checkpoint, theirs = opened(family, tmp_path)
    token, end = theirs.convert_tokens_to_ids([mask, "</s>"])
    assert explained(checkpoint, f"the {mask} rain", "") == theirs(f"the {mask} rain").input_ids
    reading = read_text(checkpoint, f"{mask} </s>", f"{mask} </s>", "")
    for ids in (reading.ids["encoder"], reading.labels):
        assert (ids.count(token), ids.count(end)) == (1, 1)


@pytest.mark.parametrize("file", ["tokenizer.json", "spiece.model"])
def test_a_sentinel_in_a_text_to_translate_is_text(file, tmp_path):
    _, theirs = write_peer("t5", tmp_path)
    if file == "spiece.model":
        (tmp_path / "tokenizer.json").unlink()
    checkpoint = replace(load_checkpoint(tmp_path), instructions=(NORSE,))
    token = theirs.convert_tokens_to_ids("<extra_id_0>")
    for prefix, count in ((NORSE, 0), ("", 1)):
        reading = read_text(checkpoint, "a <extra_id_0>", "<extra_id_0>", prefix)
        assert reading.ids["encoder"].count(token) == reading.labels.count(token) == count


@pytest.fixture
def tagged(tmp_path):
    """A Marian model that writes two languages."""
    _, theirs = write_peer("marian", tmp_path)
    path = tmp_path / "vocab.json"
    pieces = json.loads(path.read_bytes())
    pieces[">>fra<<"] = pieces.pop("ß")
    path.write_text(json.dumps(pieces))
    return load_checkpoint(tmp_path), type(theirs).from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("prefix", "opening"), [(None, ">>fra<< "), (">>fra<<", ""), (">>de<< ", ">>fra<<")]
)
def test_a_tag_leads_every_sentence(tagged, sources, prefix, opening):
    checkpoint, theirs = tagged
    with warnings.catch_warnings(action="error"):
        found = Model(checkpoint).translate(opening + "The rain. The goats.", prefix=prefix)
    assert sources == theirs([">>fra<< The rain.", ">>fra<< The goats."]).input_ids
    assert found == [" "]


@pytest.mark.parametrize(
    ("opening", "named"), [("", "tag: >>de<<, >>fra<<"), (">>fr<< ", "Did you mean >>fra<<")]
)
def test_a_missing_or_misspelt_tag_is_reported_once(tagged, sources, opening, named):
    with pytest.warns(GlassformerWarning, match=named) as caught:
        Model(tagged[0]).translate([opening + "The rain."] * 3)
    assert sum(named in str(one.message) for one in caught) == 1


def test_a_target_language_chooses_its_tag(tagged, sources):
    Model(tagged[0]).translate("The rain.", target_language="fr")
    assert sources == tagged[1]([">>fra<< The rain."]).input_ids
    with pytest.raises(GlassformerError, match="to de, fr, not to it"):
        Model(tagged[0]).translate("a", target_language="it")


def test_a_pair_has_the_segments_of_transformers(tmp_path):
    peer, theirs = write_peer("bert", tmp_path)
    checkpoint, texts = load_checkpoint(tmp_path), ("The [MASK] leaves.", "We waited.")
    inputs = theirs(*texts, return_tensors="pt")
    reading = read_text(checkpoint, texts[0], pair=texts[1])
    assert [reading.ids["encoder"]] == inputs.input_ids.tolist()
    assert [reading.segments] == inputs.token_type_ids.tolist()
    logits = Model(checkpoint).trace(texts[0], pair=texts[1])["logits"]
    torch.testing.assert_close(logits, peer(**inputs).logits[0], atol=1e-4, rtol=0)
    with pytest.warns(GlassformerWarning, match=r"typed \[SEP\].*--pair"):
        read_text(checkpoint, " [SEP] ".join(texts))
    with pytest.raises(GlassformerError, match="second text is empty"):
        read_text(checkpoint, "a", pair="")


@pytest.mark.parametrize("family", ["gpt2", "bart", "marian"])
def test_a_model_that_writes_takes_no_pair(family, tmp_path):
    with pytest.raises(GlassformerError, match="one text, not a pair"):
        read_text(opened(family, tmp_path)[0], "a", pair="b")


@pytest.mark.parametrize("kind", ["encoder", "decoder", "encoder-decoder"])
def test_a_classifier_says_what_it_can_do(cli, kind, tmp_path):
    save_folder(random_checkpoint(kind, num_labels=3, tie_output=False), tmp_path / "model")
    text = tmp_path / "text.tsv"
    text.write_text("".join(f"a bad {'e' * n}\tcafe {'d' * n}\n" for n in range(20)))
    for command in (
        ("translate", "a", "-m"),
        ("generate", "a", "-m"),
        ("explain", "a", "--target", "b", "-m"),
        ("train", text, "--task", "translation", "-o", tmp_path / "tuned", "--steps", 1, "--init"),
    ):
        result = cli(*command, tmp_path / "model")
        assert result.code == 2, command
        assert "a classifier" in result.err and "Use explain, heads or why" in result.err


@pytest.mark.parametrize("family", ["roberta", "distilbert", "bart"])
def test_a_classifier_without_segments_reads_a_pair_as_transformers_does(family, tmp_path):
    changes = {"type_vocab_size": 1} if family == "roberta" else {}  # as the real one has
    peer, theirs = write_peer(family, tmp_path, head="SequenceClassification", **changes)
    checkpoint, texts = load_checkpoint(tmp_path), ("The ferry leaves.", "We waited.")
    ids = theirs(*texts).input_ids
    reading = read_text(checkpoint, texts[0], pair=texts[1])
    assert (reading.ids["encoder"], reading.labels, reading.segments) == (ids, None, None)
    logits = Model(checkpoint).trace(texts[0], pair=texts[1])["logits"]
    torch.testing.assert_close(logits, peer(torch.tensor([ids])).logits, atol=1e-4, rtol=0)
