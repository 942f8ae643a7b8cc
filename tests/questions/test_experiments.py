"""`lens`, `patch`, the survey, integrated gradients and steering, as a user meets them."""

import copy
import json
import pickle
from dataclasses import replace
from xml.etree import ElementTree

import pytest
import torch

import glassformer as gf
from glassformer.questions.survey import probes_of
from tests.helpers import KINDS, random_checkpoint, random_classifier, random_transformer

PATCH = "patch", "He is here.", "--versus", "She is here.", "--word", "Er", "--instead", "Sie"
COMMANDS = [
    (("lens", "I love dogs.", "--word", "liebe"), "inexact"),
    ((*PATCH, "--by", "head"), "cross.3."),
    (PATCH, "▁He/▁She"),
    (("heads",), "Induction heads"),
    (("heads", "He is here.", "--query", "is", "--key", "He", "--versus", "He is old."), "swing"),
    (("why", "I love dogs.", "--word", "liebe", "--instead", "mag"), "integrated"),
    (("generate", "I love dogs.", "--silence", "cross.3.1"), "With head cross.3.1 silenced"),
]


@pytest.mark.parametrize(("command", "shown"), COMMANDS)
def test_each_has_a_terminal_view_json_and_a_figure(cli, command, shown, tmp_path):
    result = cli(*command, "-o", tmp_path / "figure.svg")
    assert result.code == 0 and shown in result.out
    assert ElementTree.parse(tmp_path / "figure.svg").getroot().tag.endswith("svg")
    assert json.loads(cli(*command, "--json").out)["model"] == "the starter model"
    assert "End it with .svg" in cli(*command, "-o", tmp_path / "figure.doc").err


def test_python_gives_the_json_and_a_notebook_a_picture(cli):
    answer = gf.load().patch("He is here.", "She is here.", "Er", "Sie")
    assert answer == json.loads(cli(*PATCH, "--json").out)
    assert pickle.loads(pickle.dumps(answer))._repr_png_()[0].startswith(b"\x89PNG")
    text = copy.deepcopy(gf.load().generate("I love dogs.", silence="0.1"))
    assert text.original == "Ich liebe Hunde." and text._repr_png_()[0].startswith(b"\x89PNG")


def test_a_users_text_stays_text(cli, tmp_path):
    text = "$x$ </svg><script> \x1b[2J [bold]"
    result = cli("lens", text, "--target", text, "-o", tmp_path / "lens.html")
    assert result.code == 0 and "\x1b" not in result.out and "[bold]" in result.out
    assert "<script>" not in (tmp_path / "lens.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ((*PATCH[:3], "She is not here.", *PATCH[4:]), "6: ▁She | ▁is | ▁not | ▁here | . | </s>"),
        ((*PATCH[:3], "She is not here.", *PATCH[4:]), "5: ▁He | ▁is | ▁here | . | </s>"),
        ((*PATCH[:3], "He is here.", *PATCH[4:]), "the same tokens"),
        ((*PATCH[:-1], "Er"), "Give another one to --instead"),
        ((*PATCH, "--by", "layer"), "feed_forward or path"),
        (("lens", "Hi.", "--instead", "Hallo"), "needs --word"),
        (("heads", "Hi you.", "--query", "Hi"), "both --query and --key"),
        (("heads", "--versus", "Hi."), "--versus needs --query"),
        (("generate", "Hi.", "--silence", "4.0"), "layers are 0 to 3"),
        (("generate", "Hi.", "--silence", "L1H2"), "LAYER.HEAD"),
        (("generate", "Hi.", "--steer", "cats"), "go together"),
        (("generate", "Hi.", "--strength", "2"), "need --steer"),
        (("generate", "Hi.", "--steer", "a", "--against", "a"), "Let them differ"),
        (("generate", "Hi.", "--steer", "a", "--against", "b", "--layer", "9"), "from 0 to 3"),
        (("generate", "Hi.", "--steer", "a", "--against", "b", "--strength", "nan"), "a number"),
    ],
)
def test_what_cannot_be_done_is_explained(cli, command, message):
    result = cli(*command)
    assert result.code == 2 and message in result.err


@pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_classifiers_of_every_kind_are_split_and_patched(kind, seed):
    checkpoint = random_checkpoint(kind)
    config = random_classifier(seed, kind, vocab_size=13, source_vocab_size=None, d_model=8)
    model = gf.Model(replace(checkpoint, transformer=random_transformer(config, seed)))
    word, row = ("LABEL_0", 0) if config.pooling != "none" else ("c", 2)
    lens, logits = model.lens("a c d", word), model.trace("a c d")["logits"]
    assert lens["tokens"][-1] == [f"LABEL_{one}" for one in logits.argmax(dim=-1)]
    column = int(lens["word"]["word"][-1])
    assert lens["word"]["logit"] == pytest.approx(logits[row, column].item(), abs=1e-5)
    if len(model.trace("a").tokens) == 1:
        answer = model.patch("a c d", "b c d", word, "LABEL_0" if column else "LABEL_1")
        assert answer["restored"][0] == pytest.approx([1, 0, 0, 0, 0], abs=1e-2)


@pytest.mark.parametrize("kind", KINDS)
def test_the_survey_reads_the_cells_that_it_names(kind):
    checkpoint = random_checkpoint(kind)
    model, stack = gf.Model(checkpoint), "encoder" if kind == "encoder" else "decoder"
    ((ids, start, _),) = probes_of(checkpoint, stack, "abc")
    arguments = [ids] if kind != "encoder-decoder" else ["abcabc", [*ids[1:], 2]]
    w = model.trace(*arguments)[f"{stack}.1.self_attention.weights"][1]
    again, later = range(start + 3, start + 6), range(start + 1, start + 6)
    expected = {
        "previous_token": sum(w[at, at - 1] for at in later) / 5,
        "first_token": sum(w[at, 0] for at in later) / 5,
        "duplicate_token": sum(w[at, ids.index(ids[at])] for at in again) / 3,
        "induction": sum(w[at, ids.index(ids[at]) + 1] for at in again) / 3,
    }
    found = model.heads("abc")["heads"][-1]
    assert {key: found[key] for key in expected} == pytest.approx(
        {k: float(x) for k, x in expected.items()}, abs=1e-6
    )


@pytest.mark.parametrize("settings", [{}, {"positions": "rotary", "norm_placement": "pre"}])
def test_integrated_gradients_against_a_fine_sum(settings):
    """Without added positions, a norm makes the path steep near zero."""
    model = gf.Model(random_checkpoint("decoder", alphabet="abc .,", **settings))
    answer, ids = model.why("ab c", ".", ","), model.tokenizer.encode("ab c")
    edges = torch.linspace(0, 1, 2001) ** 4
    shares = ((edges[1:] + edges[:-1]) / 2)[:, None].repeat(1, 4)
    shares[:, 2] = 1  # the space is no word
    shares.requires_grad_()
    tokens = model.transformer.decoder_embedder.tokens
    with tokens.register_forward_hook(lambda _, __, x: x * shares[..., None]):
        logits = model.transformer(torch.tensor([ids] * len(shares)))[:, -1]
    stop, comma = model.tokenizer.encode(".,")
    (slopes,) = torch.autograd.grad((logits[:, stop] - logits[:, comma]).sum(), shares)
    expected = edges.diff() @ slopes
    found = {one["word"]: one["integrated"] for one in answer["source_words"]}
    close = {"abs": 0.02 * float(expected.abs().sum())}
    assert found == pytest.approx(
        {"ab": expected[:2].sum().item(), "c": expected[3].item()}, **close
    )
    assert sum(found.values()) == pytest.approx(answer["gap"] - answer["blank_gap"], **close)


def test_sampling_draws_the_same_numbers_with_and_without_a_change():
    model = gf.Model(random_checkpoint("decoder"))
    text = model.generate("ab", temperature=1.0, max_tokens=30, steer="a", against="b", strength=0)
    assert text == text.original and len(text) == 30


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_silence_is_an_edit_and_adds_to_the_users_own(precision):
    model, step = gf.load(device="cpu", precision=precision), "decoder.3.cross_attention.heads"
    text, halves = "The old man reads a book.", torch.tensor([0.0, 0, 1, 1])[:, None, None]
    both = model.generate(text, silence=["cross.3.2", "cross.3.3"], edits={step: halves.mul})
    assert both == model.generate(text, edits={step: torch.zeros_like}) != both.original
