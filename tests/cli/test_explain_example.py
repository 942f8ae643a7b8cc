from pathlib import Path

import numpy as np
import pytest
import torch

from glassformer.examples import load_example, record_example
from glassformer.render.formats import save

DOCS = Path(__file__).parents[2] / "docs"
DOGS = ("--example", "i-love-dogs")
BUNDLED = ["i-love-dogs", "i-like-cats"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *((("Hi", flag), f"{flag} is for worked") for flag in ("--round", "--exercise")),
        *((("Hi", flag), f"{flag} is for worked") for flag in ("--answer-key", "--train-step")),
        (("Hi", "--decimals", 0), "--decimals is for worked"),
        ((*DOGS, "Hi"), "TEXT does not go with --example"),
        *(
            ((*DOGS, flag, 1), f"{flag} does not go")
            for flag in ("--model", "--target", "--prefix")
        ),
        ((*DOGS, "--device", "cpu"), "--device does not go"),
        ((*DOGS, "--decimals", 7), "from 0 to 6"),
        ((*DOGS, "--exercise", "--answer-key"), "separate documents"),
        ((*DOGS, "--exercise", "-o", "x.npz"), "--exercise cannot be saved as .npz"),
        ((*DOGS, "--train-step", "-o", "x.png"), "--train-step cannot be saved as .png"),
        ((*DOGS, "--decimals", 3, "-o", "x.npz"), "Add --round"),
        ((*DOGS, "--exercise", "--step", "*.ids"), "None of these steps has a blank"),
        ((*DOGS, "--step", "weights"), "Did you mean '*.weights'"),
        ((*DOGS, "--json", "--exercise"), "--exercise does not go with --json"),
        ((*DOGS, "--json", "-o", "x.md"), "--output does not go with --json"),
        ((*DOGS, "--backward", "--step", "*.ids", "-o", "x.png"), "has a gradient to draw"),
        (("--example", "missing.toml"), "missing.toml"),
    ],
)
def test_what_does_not_apply_is_refused(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    result = cli("explain", *arguments)
    assert (result.code, result.out) == (2, "")
    assert message in result.err
    assert not list(tmp_path.iterdir())


def test_an_encoders_loss_is_not_about_what_comes_next(cli):
    loss = cli("explain", *DOGS, "--backward").out.partition("The loss")[2]
    assert "the token at its place" in loss and "place 1 → love" in loss


def test_an_example_saves_its_arrays(cli, tmp_path):
    assert cli("explain", *DOGS, "--round", "--decimals", 1, "-o", tmp_path / "x.npz").code == 0
    assert np.load(tmp_path / "x.npz")["encoder.position"][0].tolist() == [0.8, 0.5, 0.8]


def test_a_chosen_step_of_a_real_model_is_worked_out(cli, tmp_path):
    cli("explain", "Hello.", "--step", "encoder.0.*.scores", "-o", tmp_path / "x.md")
    text = (tmp_path / "x.md").read_text(encoding="utf-8")
    assert text.count("### ") == 1
    assert "The cell for" in text


@pytest.mark.parametrize("name", BUNDLED)
def test_the_docs_are_not_stale(cli, tmp_path, name):
    flags = ("explain", "--example", name, "--round", "--train-step", "-o")
    cli(*flags, tmp_path / "new.md")
    new, stored = tmp_path / "new.md", DOCS / "examples" / f"{name}.md"
    assert stored.read_text(encoding="utf-8") == new.read_text(encoding="utf-8"), (
        f"Run: glassformer {' '.join(flags)} docs/examples/{name}.md"
    )


@pytest.mark.parametrize("name", BUNDLED)
def test_the_docs_do_not_hang_on_a_last_bit(tmp_path, name):
    """Another CPU may round a product differently; here every weight is nudged instead."""
    example, generator = load_example(name), torch.Generator().manual_seed(0)
    with torch.no_grad():
        for weight in example.transformer.parameters():
            weight *= 1 + 1e-15 * torch.randn(weight.shape, generator=generator).double()
    save(record_example(example, round_steps=True, train=True), tmp_path / "nudged.md")
    save(record_example(load_example(name), round_steps=True, train=True), tmp_path / "plain.md")
    assert (tmp_path / "nudged.md").read_bytes() == (tmp_path / "plain.md").read_bytes()


def test_the_file_in_the_manual_runs(cli, tmp_path):
    manual = (DOCS / "examples.md").read_text(encoding="utf-8")
    (tmp_path / "mine.toml").write_text(manual.split("```toml")[1].split("```")[0], "utf-8")
    assert "cross-attention" in cli("explain", "--example", tmp_path / "mine.toml").out
