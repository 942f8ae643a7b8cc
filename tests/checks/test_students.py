"""Untidy files as a course's students write them, judged as they stand and with a mistake.

Each is made up. In students/, a line `--- PATH` starts a file, and `# %%` a notebook's cell.
"""

import json
import re
import shlex
from pathlib import Path

import pytest
import torch
from torch import nn

import glassformer as gf
from tests.checks.reports import explanations, report, with_status

PARTS = {
    "package": "DotAttention MultiHeadAttention Transformer Transformer.make_src_mask "
    "Transformer.make_trg_mask",
    "script": "Head Poet",
    "methods": "Transformer MultiHeadedAttention MultiHeadedAttention.attention "
    "PositionalEncoding get_masks_and_count_tokens_trg",
    "notebook": "attention getPE",
    "main_block": "get_attn_subsequent_mask MultiHeadAttention",
    "stages": "LayerNormalization AttentionBlock AttentionBlock.attention build_transformer",
    "config": "SelfAttention GPT",
    "torch_layers": "PositionalEncoding Seq2SeqTransformer square_mask",
    "patched": "MyNorm",
    "rotary": "RMSNorm apply_rope TinyLlamaLM",
}
MHA, WRAPPED = "MultiHeadedAttention", "x + f(self.norm(x))"
# The subject, an edit, the cause to be named, and every part that must then fail
MISTAKES = [
    ("package", " / width ** 0.5", "", "no-scaling", "DotAttention MultiHeadAttention Transformer"),
    ("package", "torch.relu(self.up(x))", "self.up(x)", "no-activation", "Transformer"),
    ("package", "[1](x + self.down", "[1](self.down", "missing-residual", "Transformer"),
    ("script", "k.shape[-1] ** -0.5", "C ** -0.5", "scaled-by-d-model", "Head Poet"),
    ("script", "x + self.proj", "h + self.proj", "norm-on-residual", "Poet"),
    ("script", "y + self.ff", "x + self.ff", "stale-residual", "Poet"),
    ("script", "nn.ReLU(), ", "", "no-activation", "Poet"),
    ("methods", WRAPPED, "self.norm(x) + f(x)", "norm-on-residual", "Transformer"),
    ("methods", WRAPPED, "self.norm(x) + f(self.norm(x))", "norm-on-residual", "Transformer"),
    ("methods", WRAPPED, "(n := self.norm(x)) + f(n)", "norm-on-residual", "Transformer"),
    ("methods", WRAPPED, "x + self.norm(f(x))", "norm-before-add", "Transformer"),
    ("methods", "nn.Softmax(dim=-1), l", "nn.Softmax(dim=1), l", "softmax-wrong-axis",
     f"Transformer {MHA} {MHA}.attention"),
    ("methods", "10000. ** (-", "10000. ** (-2 * ", "wrong-exponent",
     "Transformer PositionalEncoding"),
    ("notebook", "/ np.sqrt(K.shape[-1])", "/ K.shape[-1]", "scaled-without-root", "attention"),
    ("main_block", "k=1", "k=0", "mask-off-by-one", "get_attn_subsequent_mask"),
    ("main_block", "(context) + Q", "(context)", "missing-residual", "MultiHeadAttention"),
    ("stages", ", unbiased=False", "", "unbiased-variance", "LayerNormalization build_transformer"),
    ("config", "q * q.size(3) ** -0.5", "q", "no-scaling", "SelfAttention GPT"),
    ("torch_layers", ".triu(1)", ".triu(2)", "mask-off-by-one", "Seq2SeqTransformer square_mask"),
    ("patched", "(variance + EPS).sqrt()", "variance.sqrt() + EPS", "epsilon-outside-root",
     "MyNorm"),
    ("rotary", "is_causal=True", "is_causal=True, scale=1.0", "no-scaling", "TinyLlamaLM"),
]  # fmt: skip


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def hand_in(name, old="", new="", folder=None):
    text = Path(__file__).with_name("students").joinpath(f"{name}.txt").read_text("utf-8")
    assert not old or text.count(old) == 1
    _, *parts = re.split(r"(?m)^--- (.*)\n", text.replace(old, new))
    for path, source in zip(parts[::2], parts[1::2], strict=True):
        cells = [
            {"cell_type": "code", "source": x.splitlines(True)} for x in source.split("# %%\n")
        ]
        (file := Path(folder or name, path)).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"cells": cells}) if path.endswith(".ipynb") else source)
    return folder or name


def by_name(found):
    return {one["subject"].rpartition(":")[2]: one for one in found["reports"]}


@pytest.mark.parametrize("name", PARTS)
def test_every_part_is_found_and_passes(name, cli):
    result = cli("verify", hand_in(name), "--json")
    assert list(by_name(json.loads(result.out))) == PARTS[name].split()
    assert result.code == 0, cli("verify", name).out
    assert [one.name for one in Path().iterdir()] == [name]  # nothing else of theirs was run


@pytest.mark.parametrize(("name", "old", "new", "cause", "failing"), MISTAKES)
def test_a_mistake_is_named_in_the_parts_that_have_it(name, old, new, cause, failing):
    rows = by_name(report(hand_in(name, old, new)))
    failed = {part: one for part, one in rows.items() if not one["passed"]}
    assert list(failed) == failing.split()
    for one in failed.values():  # a whole model may show it by its behaviour alone
        assert {cause} in explanations(one) or (one["kind"], explanations(one)) == ("model", [])
    assert any({cause} in explanations(one) for one in failed.values())


@pytest.mark.parametrize(
    ("name", "part", "said", "unsaid"),
    [
        ("script", "bigram2.py:Poet", ["vocab_size was set to 29", "not run"], "ReLU"),
        ("config", "gpt.py:GPT", ["without pytorch_lightning_of"], "same input"),
        ("package", "hw3/net/model.py:Transformer", ["not scaled by √d_model"], "pre-norm"),
        ("notebook", "Untitled3 (1).ipynb:attention", ["Cell 3"], "altair"),
    ],
)
def test_notes_say_what_differs_and_what_was_left_out(name, part, said, unsaid):
    notes = " ".join(report(f"{hand_in(name)}/{part}")["remarks"])
    assert all(one in notes for one in said) and unsaid not in notes


def test_a_class_gives_one_table_and_files_of_one_name_stay_apart(cli):
    folders = hand_in("patched", folder="a"), hand_in("patched", "correction=0", "", folder="b")
    Path("c.py").write_text("def attention(:")
    result = cli("verify", *(f"{one}/week7/solution/norm.py" for one in folders), "c.py")
    table = [line.split() for line in result.out.splitlines()[-5:-2]]
    assert result.code == 1 and table == [
        ["ok", "a/week7/solution/norm.py:MyNorm", "layer-norm"],
        ["FAILED", "b/week7/solution/norm.py:MyNorm", "layer-norm", "unbiased-variance"],
        ["not", "run", "c.py"],
    ]


@pytest.mark.parametrize("name", ["notebook", "config"])
def test_an_extension_in_capitals_is_not_passed_over(name):
    (file,) = (one for one in Path(hand_in(name)).rglob("*") if one.is_file())
    file = file.rename(file.with_suffix(file.suffix.upper()))
    for subject in (name, str(file)):
        found = report(subject)
        assert found["passed"] and list(by_name(found)) == PARTS[name].split()


def test_a_notebook_without_parts_names_the_cells_that_were_left_out(cli):
    cells = [{"cell_type": "code", "source": x} for x in ("import torch", "def attention(q, k:")]
    Path("lab.ipynb").write_text(json.dumps({"cells": cells}))
    assert "Cell 2 of lab.ipynb is not valid Python" in cli("verify", "lab.ipynb").out


def test_an_unsafe_guess_is_left_to_the_user_with_the_line_to_run(cli):
    hand_in("patched", "(self, size):", "(self, size, flavour):\n        assert flavour == 'a b'")
    result = cli("verify", "patched/week7/solution/norm.py:MyNorm", "--set", "size=7")
    line = shlex.split(result.err.splitlines()[-1])
    assert result.code == 2 and line[-4:] == ["--set", "size=7", "--set", "flavour=VALUE"]
    result = cli(*line[1:-1], "flavour=a b", "--set", "misspelt=1")
    assert result.code == 0 and "size=7" in result.out and "misspelt" in result.err


class Unscaled(nn.Module):
    def __init__(self, axis):
        super().__init__()
        self.dim, self.softmax = axis, nn.Softmax(dim=axis)

    def forward(self, q, k, v, mask=None):
        scores = q @ k.mT
        return self.softmax(scores if mask is None else scores.masked_fill(mask == 0, -1e9)) @ v


@pytest.mark.parametrize("axis", [1, -1, -2])
def test_an_axis_is_no_width_and_a_sound_mask_is_not_blamed(axis):
    found = report(Unscaled(axis), "attention")
    assert with_status(found, "failed") == ["output"]
    assert explanations(found) == [{"no-scaling", *["softmax-wrong-axis"] * (axis != -1)}]


def test_no_pass_on_a_probe_that_could_not_fail():
    with pytest.raises(gf.GlassformerError, match="no scaling would give the same"):
        gf.verify(nn.MultiheadAttention(4, 4, batch_first=True), "multi-head")
    with pytest.raises(gf.GlassformerError, match="too short"):
        gf.verify(nn.LayerNorm(1), "layer-norm")


def test_dropout_is_switched_off_or_named():
    def attention(q, k, v, drop=nn.Dropout(0.1)):  # noqa: B008
        return drop((q @ k.mT / q.size(-1) ** 0.5).softmax(dim=-1)) @ v

    assert report(attention, "attention")["passed"]
    assert attention.__defaults__[0].training
    attention.__defaults__ = (lambda x: torch.dropout(x, 0.1, True),)
    assert explanations(report(attention, "attention")) == [{"dropout-left-on"}]


class Embedded(nn.Module):
    def __init__(self, table, time_first):
        super().__init__()
        self.words, self.time_first = nn.Embedding(20, 16), time_first
        self.register_buffer("table", table)

    def forward(self, x):
        rows = self.table[: len(x), None] if self.time_first else self.table[: x.size(1)]
        return 4 * self.words(x) + rows


@pytest.mark.parametrize("time_first", [False, True])
def test_positions_are_judged_apart_from_the_tokens_beside_them(time_first):
    angles = torch.arange(30.0)[:, None] / 10000 ** (torch.arange(0, 16, 2) / 16)
    table = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)
    assert report(Embedded(table, time_first), "positions")["passed"]
    for wrong in (0 * table, table.flip(0)):
        assert not report(Embedded(wrong, time_first), "positions")["passed"]


LIBRARY = """
import torch
from torch import nn

def mask_later_positions(size):
    return torch.ones(size, size).tril().bool()[:, :, None]

def attention(q, k, mask=None):
    scores = q @ k.mT * k.size(-1) ** -0.5
    return (scores if mask is None else scores.masked_fill(mask, -1e9)).softmax(-1)

class MultiHeadAttention(nn.Module):
    def __init__(self, num_hiddens, num_heads):
        super().__init__()
        self.num_heads = num_heads
        self.W_q, self.W_k, self.W_v, self.W_o = (nn.LazyLinear(num_hiddens) for _ in range(4))

    def forward(self, queries, keys, values, valid_lens):
        q, k, v = (
            x.unflatten(2, (self.num_heads, -1)).transpose(1, 2)
            for x in (self.W_q(queries), self.W_k(keys), self.W_v(values))
        )
        return self.W_o((attention(q, k) @ v).transpose(1, 2).flatten(2))
"""


@pytest.mark.parametrize(
    ("scale", "passed"), [("-0.5", [True, True, True]), ("-1", [True, False, False])]
)
def test_a_package_with_a_file_named_torch_lazy_layers_and_bare_weights(scale, passed):
    Path("book").mkdir()
    Path("book/__init__.py").touch()
    Path("book/torch.py").write_text(LIBRARY.replace("-0.5", scale))
    rows = report("book/torch.py")["reports"]
    assert [one["kind"] for one in rows] == ["mask", "attention", "multi-head"]
    assert [one["passed"] for one in rows] == passed and all("checks" in one for one in rows)
