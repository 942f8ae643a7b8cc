import numpy as np
import pytest
import torch

import glassformer as gf
from glassformer.errors import StepError
from glassformer.examples import load_example, record_example
from glassformer.tracing.recorder import record
from tests.checks.reports import explanations, report, with_status
from tests.checks.test_numbers import typed

CATS, AT = "i-like-cats", "decoder.0.self_attention"


def learners_gradients(hooks=()):
    """By autograd, where a hook changes a gradient on its way back."""
    example = load_example(CATS)

    def hooked(name):
        def edit(x):
            x.register_hook(hooks[name])
            return x

        return edit

    edits = {name: hooked(name) for name in hooks}
    found = record(example.transformer, example.ids, edits, labels=example.labels)
    changed = {name: hooks[name](found.gradients[name]) for name in hooks}
    return {f"gradient.{name}": one for name, one in (found.gradients | changed).items()}


@pytest.mark.parametrize("flags", [(), ("--round",), ("--round", "--decimals", 4)])
def test_our_own_file_passes(cli, tmp_path, flags):
    cli("explain", "--example", "i-love-dogs", "--backward", *flags, "-o", tmp_path / "x.npz")
    found = report(tmp_path / "x.npz", example="i-love-dogs")
    assert {*with_status(found, "passed")} == {*np.load(tmp_path / "x.npz")}


@pytest.mark.parametrize("every", [1, 7])
def test_gradients_from_the_rounded_sheet_pass_without_its_steps(tmp_path, every):
    found = record_example(load_example(CATS), round_steps=True, backward=True).gradients
    ours = {f'"gradient.{name}"': one for name, one in list(found.items())[::-every]}
    assert gf.verify(typed(tmp_path / "a.toml", ours, 4), example=CATS)


@pytest.mark.parametrize("decimals", [None, 4])
@pytest.mark.parametrize(
    ("hooks", "name", "cause"),
    [
        ({"logits": torch.neg}, "logits", "gradient-sign"),
        ({"logits": lambda g: 3 * g}, "logits", "loss-summed"),
        ({f"{AT}.scores": lambda g: g * 3**0.5}, f"{AT}.scores", "gradient-rule-skipped"),
    ],
)
def test_a_mistake_counts_once_where_it_was_made(tmp_path, hooks, name, cause, decimals):
    theirs = learners_gradients(hooks)
    if decimals:
        theirs = typed(tmp_path / "a.toml", {f'"{x}"': one for x, one in theirs.items()}, decimals)
    found = report(theirs, example=CATS)
    assert with_status(found, "failed") == [f"gradient.{name}"]
    assert explanations(found) == [{cause}]


def test_a_forgotten_residual_and_a_transposed_matrix_are_named_going_backward():
    theirs, name = learners_gradients(), f"gradient.{AT}.input"
    theirs = {
        name: theirs[name] - theirs[f"gradient.{AT}.sum"],
        f"gradient.{AT}.W_O": theirs[f"gradient.{AT}.W_O"].T,
    }
    failed = [one for one in report(theirs, example=CATS)["checks"] if one["explanations"]]
    assert [(one["name"], one["explanations"][0][0]["description"]) for one in failed] == [
        (f"gradient.{AT}.W_O", "The matrix is transposed."),
        (name, "The part from sum is missing."),
    ]


def test_an_unknown_gradient_is_refused():
    with pytest.raises(StepError, match=r"Did you mean 'gradient\.logits'"):
        gf.verify({"gradient.logit": [[0.0]]}, example=CATS)
