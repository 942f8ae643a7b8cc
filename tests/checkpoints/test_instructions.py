"""T5 needs one of its prefixes. A model that was tuned on instructions reads any text."""

import pytest
import torch

import glassformer as gf
from glassformer.api.directions import Models
from tests.checkpoints.peers import edit_json, write_peer
from tests.server.conftest import serving

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
NORSE, QUESTION = "in Norse ", "where is the ferry"


def opened(folder, feed_forward):
    _, tokenizer = write_peer("t5", folder, feed_forward_proj=feed_forward)
    edit_json(folder / "config.json", task_specific_params={"translation": {"prefix": NORSE}})
    return gf.load(folder), tokenizer


@pytest.mark.parametrize(("feed_forward", "added"), [("relu", NORSE), ("gated-gelu", "")])
def test_only_the_first_t5_is_told_to_translate_a_question(tmp_path, feed_forward, added):
    model, tokenizer = opened(tmp_path, feed_forward)
    expected = tokenizer(added + QUESTION).input_ids
    assert model.trace(QUESTION, "a")["encoder.ids"].tolist() == expected
    patch = model.patch(QUESTION, QUESTION.replace("the ferry", "ferry the"), "a", "e", target="a")
    assert patch["tokens"]["encoder"] == tokenizer.convert_ids_to_tokens(expected)


def test_an_instruction_tuned_model_is_still_told_by_translate_and_by_a_prefix(tmp_path):
    (model, tokenizer), read = opened(tmp_path, "gated-gelu"), []
    expected = tokenizer(NORSE + QUESTION).input_ids
    model.translate(QUESTION, edits={"encoder.ids": lambda ids: read.append(ids.tolist()) or ids})
    assert read[0] == expected == model.trace(QUESTION, "a", prefix=NORSE)["encoder.ids"].tolist()


def test_the_playground_gives_it_a_question_as_typed(tmp_path):
    _, tokenizer = opened(tmp_path, "gated-gelu")
    tasks = {"translation": {"prefix": "translate English to German: "}}
    edit_json(tmp_path / "config.json", task_specific_params=tasks)
    of = {"model": str(tmp_path), "languages": ["en", "de"], "text": QUESTION}
    with serving(Models([str(tmp_path)], torch.device("cpu"), "fp32")) as server:
        asked = {"of": of, "versus": "where is ferry the", "word": 5, "instead": 6, "by": "token"}
        tokens = server.ask("/playground/patch", asked)[1]["tokens"]["encoder"]
    assert tokens == tokenizer.convert_ids_to_tokens(tokenizer(QUESTION).input_ids)
