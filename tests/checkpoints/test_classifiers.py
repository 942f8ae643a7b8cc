"""Sequence and token classifiers against transformers' models and pipelines."""

import pytest
import torch
import transformers

from glassformer.checkpoints.checkpoint import Decoding
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.core.tap import Probe
from glassformer.errors import ModelError
from tests.checkpoints.peers import (
    DECODERS,
    ENCODERS,
    ENGLISH,
    assert_same,
    edit_json,
    rewrite_tensors,
    write_peer,
)

SEQUENCE, TOKEN = "SequenceClassification", "TokenClassification"
LABELS = {"id2label": {index: f"class {20 - index}" for index in range(11)}}


@pytest.mark.parametrize(
    ("family", "head"),
    [
        *(
            (family, SEQUENCE)
            for family in (*ENCODERS, *DECODERS, "gemma3_text", "bart", "t5", "mt5")
        ),
        *((family, TOKEN) for family in (*ENCODERS, *DECODERS, "t5", "mt5")),
    ],
)
def test_logits_and_labels_equal_transformers(family, head, tmp_path):
    padding = {"pad_token_id": 0} if family in DECODERS else {}
    peer, _ = write_peer(family, tmp_path, head, **LABELS | padding)
    checkpoint = assert_same(tmp_path, peer)
    assert checkpoint.label_names == tuple(LABELS["id2label"].values())
    start = peer.config.decoder_start_token_id if checkpoint.config.is_encoder_decoder else None
    assert checkpoint.decoding == Decoding(start_id=start)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"num_labels": 1},
        {"num_labels": 1, "problem_type": "regression"},
        {"num_labels": 3, "problem_type": "multi_label_classification"},
        {"num_labels": 3, "problem_type": "single_label_classification"},
    ],
    ids=str,
)
def test_probabilities_equal_those_of_the_pipeline(changes, tmp_path):
    peer, tokenizer = write_peer("distilbert", tmp_path, SEQUENCE, **changes)
    pipeline = transformers.pipeline("text-classification", peer, tokenizer=tokenizer, device="cpu")
    theirs = {one["label"]: one["score"] for one in pipeline(ENGLISH[0], top_k=None)}
    checkpoint, steps = load_checkpoint(tmp_path), {}
    ids = torch.tensor([checkpoint.source_tokenizer.encode(ENGLISH[0])])
    checkpoint.transformer(ids, tap=Probe({"logits", "probabilities"}, steps.setdefault))
    scores = steps.get("probabilities", steps["logits"]).flatten().tolist()
    assert dict(zip(checkpoint.label_names, scores, strict=True)) == pytest.approx(theirs, abs=1e-5)


def test_unnamed_labels_are_as_many_as_the_family_has_by_default(tmp_path):
    write_peer("bart", tmp_path, SEQUENCE)
    edit_json(tmp_path / "config.json", ["id2label", "label2id"])
    assert load_checkpoint(tmp_path).label_names == ("LABEL_0", "LABEL_1", "LABEL_2")


def test_a_token_classifier_without_a_bias(tmp_path):
    assert_same(tmp_path, write_peer("llama", tmp_path, TOKEN, token_classification_bias=False)[0])


@pytest.mark.parametrize(
    ("family", "leftover"),
    [("bert", "cls.predictions.bias"), ("roberta", "lm_head.bias"), ("bart", "final_logits_bias")],
)
def test_the_word_head_may_be_left_in_the_file(family, leftover, tmp_path):
    peer, _ = write_peer(family, tmp_path, SEQUENCE)
    rewrite_tensors(tmp_path, lambda old: old | {leftover: torch.ones(peer.config.vocab_size)})
    assert_same(tmp_path, peer)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"architectures": ["BertForMultipleChoice"]}, "lacks the head.* a BertForToken"),
        ({"architectures": ["BertForQuestionAnswering"]}, "lacks tensors .*qa_outputs"),
        ({"architectures": ["BertModel"]}, "does not use: classifier"),
        ({"id2label": {"1": "a", "2": "b"}}, "count from 0"),
        ({"id2label": {"0": "a", "1": "b", "2": "c"}}, r"has shape \(2, 12\)"),
        ({"id2label": None, "num_labels": 0}, "num_labels to 0"),
        ({"problem_type": "ranking"}, 'problem_type to "ranking"'),
    ],
)
def test_other_heads_are_refused(changes, message, tmp_path):
    write_peer("bert", tmp_path, SEQUENCE)
    edit_json(tmp_path / "config.json", **changes)
    with pytest.raises(ModelError, match=message):
        load_checkpoint(tmp_path)
