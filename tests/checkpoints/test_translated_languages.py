"""Which languages a model translates, however it says so, and the spellings of their codes."""

from dataclasses import replace

import pytest

from glassformer import GlassformerError, GlassformerWarning
from glassformer.checkpoints.codes import closest, short_code
from glassformer.checkpoints.inputs import Preprocessor
from glassformer.checkpoints.languages import pairs_of, translated_languages, with_languages
from glassformer.checkpoints.loading import load_checkpoint
from tests.checkpoints.peers import write_peer
from tests.helpers import random_checkpoint

INSTRUCTIONS = ("translate English to German: ", "translate English to French: ")


@pytest.fixture(scope="module")
def plain():
    return random_checkpoint()


@pytest.mark.parametrize(
    ("typed", "code"),
    [
        *{"ZH": "zh-Hans", "zt": "zh-Hant", "zho_Hant": "zh-Hant", "pb": "pt-BR"}.items(),
        *{"pt-br": "pt-BR", "fra": "fr", "pes_Arab": "fa", "prs_Arab": "fa-AF"}.items(),
        *{"tgl_Latn": "tl", ">>srp_Latn<<": "sr-Latn", "srp_Cyrl": "sr", "iw": "he"}.items(),
    ],
)
def test_other_spellings_of_a_language(typed, code):
    assert short_code(typed) == code


def test_a_region_falls_back_and_a_script_does_not():
    known = ["en", "pt", "pt-BR", "zh-Hans", "sr", "no", "fa-AF", "fa", "es-MX"]
    expected = {"en-US": "en", "EN_gb": "en", "pt-PT": "pt", "pb": "pt-BR", "zh-CN": "zh-Hans"}
    expected |= {"nb": "no", "fas": "fa", "es": "es-MX", "sr-Cyrl-RS": "sr"}
    expected |= dict.fromkeys(["zh-TW", "zt", "sr-Latn", "es-ES", "de", "", "-"])
    assert {asked: closest(asked, known) for asked in expected} == expected


@pytest.mark.parametrize(
    ("name", "languages", "pairs"),
    [
        ("Helsinki-NLP/opus-mt-en-de@main", ("en", "de"), "en:de"),
        ("runs/opus-mt-tc-big-en-fi-finetuned", ("en", "fi"), "en:fi"),
        ("opus-mt-tc-big-cat_oci_spa-en", (None, "en"), "ca:en oc:en es:en"),
        ("opus-mt-tc-bible-big-deu-ces_slk", ("de", None), "de:cs de:sk"),
        ("opus-mt-ROMANCE-en", (None, "en"), "romance:en"),
        ("opus-mt-mul-en", (None, "en"), "mul:en"),
        ("opus-mt-en-de/other", (None, None), "None:None"),
    ],
)
def test_a_name_says_them(plain, name, languages, pairs):
    checkpoint = replace(plain, name=name)
    assert translated_languages(checkpoint) == languages
    assert " ".join(f"{a}:{b}" for a, b in pairs_of(checkpoint)) == pairs


def test_an_instruction_says_them(plain):
    checkpoint = replace(plain, instructions=INSTRUCTIONS)
    expected = {None: ("en", "de"), INSTRUCTIONS[1]: ("en", "fr"), "": (None, None)}
    expected |= {
        "summarize: ": (None, None),
        "Translate into Brazilian Portuguese:": (None, "pt-BR"),
    }
    assert {one: translated_languages(checkpoint, one) for one in expected} == expected
    french = with_languages(checkpoint, None, "fra")
    assert (french.prefix, translated_languages(french)) == (INSTRUCTIONS[1], ("en", "fr"))
    assert with_languages(checkpoint, "en", None).prefix == ""
    with pytest.warns(GlassformerWarning, match="for de, in place of fr"):
        Preprocessor(french, INSTRUCTIONS[0])


def test_a_tag_says_the_target(tmp_path):
    write_peer("marian", tmp_path / "opus-mt-en-gmw")
    checkpoint = load_checkpoint(tmp_path / "opus-mt-en-gmw")
    assert translated_languages(checkpoint) == ("en", None)
    assert translated_languages(checkpoint, ">>de<< ") == ("en", "de")
    assert translated_languages(checkpoint, ">>fr<< ") == ("en", None)
    assert with_languages(checkpoint, None, "de").prefix == ">>de<< "


def test_each_of_nllbs_languages_has_a_code_of_its_own(tmp_path):
    write_peer("nllb", tmp_path)
    checkpoint = load_checkpoint(tmp_path)
    pairs, count = pairs_of(checkpoint), len(checkpoint.languages.tokens)
    assert len(pairs) == count * (count - 1)
    assert pairs["ar", "fa"].codes == ("arb_Arab", "pes_Arab")
    assert translated_languages(with_languages(checkpoint, "eng_Latn", "pes_Arab")) == ("en", "fa")


def test_the_user_states_those_that_are_not_known(plain):
    assert translated_languages(with_languages(plain, "eng", "pt-br")) == ("en", "pt-BR")
    group = replace(plain, name="opus-mt-roa-en")
    assert translated_languages(with_languages(group, "it", None)) == ("it", "en")
    assert translated_languages(with_languages(load_checkpoint(None), None, "de-CH"))[1] == "de-CH"
    for checkpoint, source, target, message in [
        (plain, "en", "klingon", "no language code"),
        (plain, None, "de", "--source-language is needed"),
        (group, "it", "fr", "to en, not to fr"),
        (replace(plain, name="opus-mt-tc-big-cat_oci_spa-en"), "it", None, "from ca, es, oc"),
        (load_checkpoint(None), "de", "en", "from en, not from de"),
        (random_checkpoint("decoder"), "en", "de", "does not translate"),
    ]:
        with pytest.raises(GlassformerError, match=message):
            with_languages(checkpoint, source, target)
