import json
import sys

import pytest

import glassformer as gf

CODE = """
import torch
from helper import ROOT

print("loading")

def right(q, k, v):
    print("called")
    return (q @ k.mT / q.size(-1) ** ROOT).softmax(-1) @ v

def unscaled(q, k, v):
    return (q @ k.mT).softmax(-1) @ v

def raises(q, k, v):
    raise ValueError("[bold]no\\x1b[2J")

def forgets_to_return(q, k, v):
    pass

class Odd(torch.nn.Module):
    def __init__(self, d_model, heads, flavour):
        super().__init__()

if __name__ == "__main__":
    raise SystemExit("this would train for a day")
"""


@pytest.fixture(autouse=True)
def their_folder(tmp_path, monkeypatch):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "mine.py").write_text(CODE)
    (tmp_path / "code" / "helper.py").write_text("ROOT = 0.5")
    (tmp_path / "exits.py").write_text("import sys\nsys.exit(0)")
    (tmp_path / "typo.py").write_text("def f(:")
    (tmp_path / "junk.npz").write_text("junk")
    monkeypatch.chdir(tmp_path)
    yield
    sys.modules.pop("helper", None)


def test_what_their_code_prints_stays_out_of_the_json(cli):
    path = sys.path[:]
    result = cli("verify", "code/mine.py:right", "--as", "attention", "--json")
    found = json.loads(result.out)
    assert (result.code, found["passed"], found["kind"]) == (0, True, "attention")
    assert "called" in result.err
    assert sys.path == path


def test_a_mistake_exits_with_1_and_fails_a_test_with_the_same_report(cli):
    result = cli("verify", "code/mine.py:unscaled", "--as", "attention")
    assert result.code == 1
    assert "[no-scaling]" in result.out
    with pytest.raises(AssertionError) as failure:
        gf.verify("code/mine.py:unscaled", "attention")
    assert str(failure.value) == result.out.rstrip("\n")


def test_their_exception_is_shown_as_text_with_the_call(cli):
    result = cli("verify", "code/mine.py:raises", "--as", "attention")
    assert (result.code, result.out) == (2, "")
    assert "raises(q=<float32 2×3×5×8>" in result.err
    assert "ValueError: [bold]no\\x1b[2J\nat mine.py:15:" in result.err


def test_our_own_arrays_pass(cli):
    cli("explain", "--example", "i-like-cats", "-o", "steps.npz")
    result = cli("verify", "steps.npz", "--example", "i-like-cats")
    assert result.code == 0
    assert "ok       probabilities" in result.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("code/mine.py:ROOT", "Say what it is, with --as"),
        ("code/mine.py:right --as multihead", "Did you mean 'multi-head'?"),
        ("code/mine.py:rigth --as attention", "Did you mean 'right'?"),
        ("code/mine.txt --as attention", "as in model.py:attention"),
        ("code/mine.py:ROOT --as attention", "Cannot verify a float"),
        ("code/mine.py:forgets_to_return --as attention", "It returned None"),
        ("code/mine.py:Odd --as multi-head", "--set flavour=VALUE"),
        ("code/mine.py:right --as multi-head", "It has no weights"),
        ("code/mine.py:right --as attention --example i-love-dogs", "not both"),
        ("absent.py:f --as mask", "There is no file"),
        ("exits.py:f --as mask", "has no 'f'"),
        ("code/mine.py:right --set d_k", "NAME=VALUE"),
        ("typo.py:f --as mask", "SyntaxError"),
        ("junk.npz", "--example"),
        ("junk.npz --example i-love-dogs", "numpy.savez"),
        ("absent.npz --example i-love-dogs", "Cannot read absent.npz"),
        ("answers.csv --example i-love-dogs", ".npz or a .toml"),
    ],
)
def test_what_cannot_be_run_exits_with_2(cli, arguments, message):
    result = cli("verify", *arguments.split())
    assert (result.code, result.out) == (2, "")
    assert message in result.err
