"""Every catalogued mistake, planted in whole models of old and new styles."""

import random
from functools import partial

import pytest

import glassformer as gf
from glassformer.checks.catalogue import NAMES
from tests.checks import planted
from tests.checks.planted_decoder import Style, decoder
from tests.checks.reports import explanations, report, with_status

_LLAMA = {"rms": True, "gated": True, "groups": 2}
DECODERS = {
    "nanoGPT": Style(fused=True),
    "GPT with a cache": Style(cache="returned"),
    "GPT with experts": Style(experts="dense"),
    "Meta's Llama": Style("complex", tables_handed_in=True, cache="held", **_LLAMA),
    "Llama in halves": Style("halves", tables_handed_in=True, cache="returned", **_LLAMA),
    "Llama in neighbours": Style("neighbours", fused=True, **_LLAMA),
    "Mixtral": Style("halves", experts="sparse", **_LLAMA),
}
STYLES = {
    "2017": partial(planted.Seq2Seq, 23, 23, 24, 3),
    "annotated": partial(planted.Annotated, 23, 23, 24, 3),
    **{name: partial(decoder, style) for name, style in DECODERS.items()},
}
PAPER = ["2017", "annotated"]
GPTS = [name for name, style in DECODERS.items() if not style.rotary]
LLAMAS = [name for name in DECODERS if name not in GPTS]


def places(mistake):
    """Groups of the styles that have the code in which this mistake is made."""
    if mistake in ("rotary-wrong-sign", "rotary-pairs-mixed"):  # complex numbers leave no room
        return [name for name in LLAMAS if "Meta" not in name], ["Llama in neighbours"]
    if mistake.startswith(("rotary", "gate", "activation", "groups")):
        return LLAMAS[:2], LLAMAS[2:]
    if mistake.startswith(("router", "experts")):
        return ["GPT with experts"], ["Mixtral"]
    if mistake.startswith("cache"):
        return ["GPT with a cache"], LLAMAS[:2]
    if mistake == "positions-not-added":
        return PAPER, GPTS
    if mistake.startswith(("causal", "embed", "pos", "scaled-after-pos", "wrong-exp", "heads-not")):
        return PAPER[:1], PAPER[1:]
    if mistake in ("norm-on-residual", "norm-before-add"):
        # After post-norm the first is a missing norm, and a norm hides which experts were added.
        return ["annotated", "nanoGPT"], LLAMAS[:3]
    return PAPER + GPTS, LLAMAS


CASES = [(x, random.Random(x).choice(group)) for x in sorted(NAMES) for group in places(x)]


@pytest.mark.parametrize(("mistake", "style"), dict.fromkeys(CASES))
def test_a_planted_mistake_is_caught_and_no_other_is_named(mistake, style):
    found = report(STYLES[style](bugs=[mistake]), "model")
    named = {name for one in explanations(found) for name in one}
    assert not found["passed"] and mistake in named
    # One wide head is also scaled by its own width.
    extra = {"scaled-by-d-model"} if mistake == "heads-not-split" else set()
    assert all(mistake in one or one <= extra for one in first_of_each(found, mistake))


def first_of_each(found, preferred):
    """Where the numbers leave several explanations, one must be the planted mistake."""
    for check in found["checks"]:
        each = [{cause["name"] for cause in one} for one in check["explanations"]]
        yield from sorted(each, key=lambda names: preferred not in names)[:1]


@pytest.mark.parametrize(
    ("style", "verdict"),
    [
        ("2017", "post-norm encoder–decoder with sinusoidal positions, LayerNorm and a feed-"),
        ("annotated", "pre-norm encoder–decoder with sinusoidal positions"),
        ("nanoGPT", "pre-norm decoder with learned positions, LayerNorm, a feed-forward (GELU)"),
        ("GPT with a cache", "past_key_values=<list>) gives the logits of the uncached pass"),
        ("GPT with experts", "experts (2 of 4 for each token)"),
        ("Meta's Llama", "start_pos=6) gives the logits of the uncached pass"),
        ("Llama in halves", "It turns 8 of 8 columns, as two halves"),
        ("Llama in neighbours", "RMSNorm, grouped heads, rotary positions and a gated feed-forw"),
        ("Mixtral", "a gated feed-forward (SiLU) and experts (2 of 4 for each token)"),
    ],
)
def test_a_clean_model_is_told_what_it_is(style, verdict):
    verified = gf.verify(STYLES[style](), "model")
    assert verdict in " ".join(str(verified).split())
    assert with_status(verified.as_json(), "not run") == []


@pytest.mark.parametrize("seed", range(8))
def test_no_clean_mix_of_styles_fails(seed):
    draw = random.Random(seed).choice
    style = Style(
        rotary=draw(["", "complex", "neighbours", "halves"]),
        groups=draw([1, 2, 4]),
        experts=draw(["", "sparse", "dense"]),
        cache=draw(["", "returned", "held"]),
        **{name: draw([False, True]) for name in ("tables_handed_in", "fused", "rms", "gated")},
    )
    found = gf.verify(decoder(style), "model").as_json()
    assert {check["status"] for check in found["checks"]} == {"passed"}
    assert ("cache" in with_status(found, "passed")) == bool(style.cache)
