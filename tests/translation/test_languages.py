"""NLLB and M2M100 with their language codes, against transformers on random folders."""

from dataclasses import replace

import pytest

from glassformer import GlassformerError, Model
from glassformer.checkpoints.languages import with_languages
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.tracing.text import read_text
from tests.checkpoints.peers import ENGLISH, GERMAN, edit_json, peer_output, write_peer

pytestmark = pytest.mark.filterwarnings("ignore:.*cut at its limit")
CASES = [
    ("m2m100", {}, "fr", "zu"),
    ("nllb", {}, "fra_Latn", "zul_Latn"),
    ("nllb", {"legacy_behaviour": True}, "fra_Latn", "zul_Latn"),
]


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize(("family", "changes", "source", "target"), CASES, ids=str)
def test_translations_equal_transformers(cli, tmp_path, family, changes, source, target, beam):
    peer, theirs = write_peer(family, tmp_path, tie_word_embeddings=False, **changes)
    code_of = theirs.get_lang_id if family == "m2m100" else theirs.convert_tokens_to_ids
    search = {"max_new_tokens": 12, "num_beams": beam}
    edit_json(tmp_path / "generation_config.json", **search)
    flags = ("--source-language", source, "--target-language", target)
    for codes, given in (((theirs.src_lang, theirs.tgt_lang), ()), ((source, target), flags)):
        theirs.src_lang = codes[0]
        ids = theirs(ENGLISH[0]).input_ids
        written = peer_output(peer, ids, forced_bos_token_id=code_of(codes[1]), **search)
        checkpoint = with_languages(load_checkpoint(tmp_path), *(codes if given else (None, None)))
        reading = read_text(checkpoint, ENGLISH[0])
        assert (reading.ids["encoder"], reading.labels) == (ids, written)
        out = cli("translate", ENGLISH[0], "-m", tmp_path, *given).out
        assert out == checkpoint.target_tokenizer.decode(written[1:]) + "\n"
        assert codes[1] not in out.split()


@pytest.mark.parametrize(("family", "changes", "source", "target"), CASES[:2], ids=str)
def test_a_target_follows_its_code(tmp_path, family, changes, source, target):
    _, theirs = write_peer(family, tmp_path, **changes)
    theirs.tgt_lang = target
    labels = theirs(text_target=GERMAN[0]).input_ids
    trace = Model(load_checkpoint(tmp_path)).trace("a", GERMAN[0], target_language=target)
    assert trace["decoder.ids"].tolist() == [theirs.eos_token_id, *labels[:-1]]
    assert trace.output == GERMAN[0]


def test_codes_are_checked(tmp_path):
    write_peer("nllb", tmp_path)
    checkpoint = load_checkpoint(tmp_path)
    model = Model(replace(checkpoint, languages=replace(checkpoint.languages, target=None)))
    for target, named in {
        None: "needs --target-language",
        "deu": "Did you mean deu_Latn",
        "due_Latn": "Did you mean .*deu_Latn",
        "?": "Its codes are ace_Arab",
    }.items():
        with pytest.raises(GlassformerError, match=named):
            model.translate("a", target_language=target)


def test_what_cannot_add_codes_refuses_them(cli, tmp_path):
    write_peer("m2m100", tmp_path / "model")
    (tmp_path / "pairs.tsv").write_text(
        "\n".join(map("\t".join, zip(ENGLISH, GERMAN, strict=False))), "utf-8"
    )
    result = cli(
        "train", tmp_path / "pairs.tsv", "--init", tmp_path / "model", "-o", tmp_path / "m"
    )
    assert result.code == 2 and "language codes" in result.err
    assert "Use translate" in cli("generate", "a", "-m", tmp_path / "model").err
    assert "not to fr" in cli("translate", "a", "--target-language", "fr").err
