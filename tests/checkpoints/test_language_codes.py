"""The language codes of NLLB, M2M100 and mBART must have transformers' ids and places."""

import pytest

from glassformer.checkpoints.inputs import Preprocessor
from glassformer.checkpoints.languages import translated_languages, with_languages
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.checkpoints.outputs import output_text
from glassformer.errors import ModelError
from glassformer.inference.search import search
from tests.checkpoints.peers import (
    ENGLISH,
    GERMAN,
    edit_json,
    peer_output,
    varied_lines,
    write_peer,
)

OPTIONS = "tokenizer_config.json"


@pytest.mark.parametrize(
    ("family", "changes", "count"),
    [
        ("m2m100", {}, 100),
        ("m2m100", {"language_codes": "wmt21"}, 8),
        ("nllb", {}, 202),
        ("nllb", {"legacy_behaviour": True}, 202),
        ("mbart", {}, 25),
        ("mbart50", {}, 52),
    ],
    ids=str,
)
def test_codes_and_ids_equal_transformers(family, changes, count, tmp_path):
    _, peer = write_peer(family, tmp_path, **changes)
    checkpoint = load_checkpoint(tmp_path)
    languages, preprocessor = checkpoint.languages, Preprocessor(checkpoint)
    their_id = peer.get_lang_id if family == "m2m100" else peer.convert_tokens_to_ids
    assert len(languages.tokens) == count
    assert languages.tokens == {code: their_id(code) for code in languages.tokens}
    assert (languages.source, languages.target) == (peer.src_lang, peer.tgt_lang)
    for line in varied_lines(200):
        if not any(token in line for token in peer.all_special_tokens):  # we read those as text
            assert preprocessor.source_ids(line) == peer(line).input_ids, line
    for line in GERMAN:
        assert checkpoint.target_tokenizer.decode(peer(text_target=line).input_ids) == line


def test_a_forced_first_token_is_the_default_target(tmp_path):
    _, peer = write_peer("nllb", tmp_path)
    french = peer.convert_tokens_to_ids("fra_Latn")
    edit_json(tmp_path / "generation_config.json", forced_bos_token_id=french)
    assert load_checkpoint(tmp_path).languages.target == "fra_Latn"


def test_no_language_is_assumed(tmp_path):
    write_peer("m2m100", tmp_path)
    edit_json(tmp_path / OPTIONS, src_lang=None, tgt_lang=None)
    languages = load_checkpoint(tmp_path).languages
    assert (languages.source, languages.target) == (None, None)


def test_nllb_needs_its_pipeline(tmp_path):
    write_peer("nllb", tmp_path)
    (tmp_path / "tokenizer.json").unlink()
    with pytest.raises(ModelError, match=r"It needs tokenizer\.json\."):
        load_checkpoint(tmp_path)


def test_a_default_that_the_tokenizer_lacks_is_refused(tmp_path):
    write_peer("nllb", tmp_path)
    edit_json(tmp_path / OPTIONS, tgt_lang="deu")
    with pytest.raises(ModelError, match='tgt_lang to "deu"'):
        load_checkpoint(tmp_path)


@pytest.mark.parametrize("family", ["mbart", "mbart50"])
@pytest.mark.parametrize("older_files", [False, True])
def test_mbart_translates_between_the_languages_that_are_asked_for(family, older_files, tmp_path):
    peer, tokenizer = write_peer(family, tmp_path)
    if older_files:
        (tmp_path / "tokenizer.json").unlink()
        edit_json(tmp_path / OPTIONS, ["tokenizer_class"])
        edit_json(tmp_path / "config.json", tokenizer_class=type(tokenizer).__name__)
    checkpoint = with_languages(load_checkpoint(tmp_path), "ar_AR", "fr_XX")
    assert translated_languages(checkpoint) == ("ar", "fr")
    preprocessor, tokenizer.src_lang = Preprocessor(checkpoint), "ar_AR"
    source = preprocessor.source_ids(ENGLISH[0])
    assert source == tokenizer(ENGLISH[0]).input_ids

    key = "decoder_start_token_id" if family == "mbart" else "forced_bos_token_id"
    asked = {key: tokenizer.convert_tokens_to_ids("fr_XX"), "forced_eos_token_id": None}
    decoding = checkpoint.decoding.override(max_tokens=12, beam=2, end_at_limit=False)
    written = search(checkpoint.transformer, [source], decoding)[0][0].ids
    assert written == peer_output(peer, source, max_new_tokens=12, num_beams=2, **asked)
    assert output_text(checkpoint, preprocessor.target_ids(GERMAN[1])) == GERMAN[1]
