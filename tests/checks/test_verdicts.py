"""A report says what was not checked, and never blames their code for what ours did."""

import json
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

import glassformer as gf
from tests.checks.planted_decoder import Block, CacheReturner, Decoder, Style, decoder
from tests.checks.reports import explanations, report, with_status

ATTENTION = """
import numpy as np

def attention(q, k, v):
    weights = np.exp(q @ k.T / np.sqrt(q.shape[-1]))
    return weights / weights.sum(-1, keepdims=True) @ v
"""
HEADS = """
def multi_head(x, qkv, out, n_head):
    q, k, v = (np.split(part, n_head, -1) for part in np.split(x @ qkv["w"], 3, -1))
    return np.hstack([attention(*head) for head in zip(q, k, v)]) @ out["w"]
"""
MODEL = """
import torch
from torch import nn
from torch.nn import functional as F

class Gated(nn.Module):
    def __init__(self, dim, hidden_dim):
        super().__init__()
        self.w1, self.w3 = nn.Linear(dim, hidden_dim), nn.Linear(dim, hidden_dim)
        self.w2 = nn.Linear(hidden_dim, dim)

    def forward(self, x):
        return self.w2(F.silu(self.w1(x)) * self.w3(x))

class Plain(nn.Sequential):
    def __init__(self, dim, hidden_dim):
        super().__init__(nn.Linear(dim, hidden_dim), nn.ReLU(), nn.Linear(hidden_dim, dim))

NETWORKS = {True: Gated, False: Plain}

class GPT(nn.Module):
    def __init__(self, config):
        super().__init__()
        assert config.flavour is None
        d = config.n_embd
        self.tok, self.pos = nn.Embedding(config.vocab_size, d), nn.Embedding(16, d)
        self.attn = nn.MultiheadAttention(d, config.n_head, batch_first=True)
        self.n1, self.n2, self.head = nn.LayerNorm(d), nn.LayerNorm(d), nn.Linear(d, 29)
        net = self.net = nn.Sequential(NETWORKS[config.use_gate](d, 40), nn.Dropout(0.5))
        self.feed = lambda x: net(x)

    def forward(self, ids):
        T = ids.size(1)
        h = self.n1(x := self.tok(ids) + self.pos(torch.arange(T)))
        x = x + self.attn(h, h, h, attn_mask=torch.ones(T, T).triu(1).bool())[0]
        return self.head(x + self.feed(self.n2(x)))
"""
GROUPED = """
import torch
from torch import nn

def rope(x):
    t, d = x.shape[1], x.shape[-1]
    angle = torch.arange(t)[:, None, None] * 10000 ** (-torch.arange(0, d, 2) / d)
    a, b = x.chunk(2, -1)
    return torch.cat([a * angle.cos() - b * angle.sin(), b * angle.cos() + a * angle.sin()], -1)

class Attention(nn.Module):
    def __init__(self, c):
        super().__init__()
        self.n_kv, self.dh = c.n_kv, c.width // c.n_q
        self.wq, self.wo = nn.Linear(c.width, c.width), nn.Linear(c.width, c.width)
        self.wk, self.wv = (nn.Linear(c.width, c.n_kv * self.dh) for _ in "kv")

    def forward(self, x):
        q, k, v = (w(x).unflatten(2, (-1, self.dh)) for w in (self.wq, self.wk, self.wv))
        q, k = rope(q).unflatten(2, (self.n_kv, -1)), rope(k)
        scores = torch.einsum("btkgd,bskd->bkgts", q, k) / self.dh**0.5
        later = torch.ones(x.size(1), x.size(1)).triu(1).bool()
        weights = scores.masked_fill(later, -torch.inf).softmax(-1)
        return self.wo(torch.einsum("bkgts,bskd->btkgd", weights, v).flatten(2))
"""


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(files, subject="mine.py", **options):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    return {one["subject"]: one for one in report(subject, **options)["reports"]}


@pytest.mark.parametrize(("order", "causes"), [("q, k, v", []), ("q, v, k", [{"k-v-swapped"}])])
def test_a_function_that_is_handed_its_weights_is_checked(order, causes):
    found = rows({"mine.py": ATTENTION + HEADS.replace("zip(q, k, v)", f"zip({order})")})
    assert explanations(found["mine.py:multi_head"]) == causes


@pytest.mark.parametrize("token_first", [False, True])
@pytest.mark.parametrize(("diagonal", "causes"), [(1, []), (2, [{"mask-off-by-one"}])])
def test_grouped_heads_in_an_einsum_with_a_config_of_any_name(token_first, diagonal, causes):
    code = GROUPED.replace("triu(1)", f"triu({diagonal})")
    if token_first:
        code = code.replace("bkgts", "btkgs").replace("(later,", "(later[:, None, None],")
    found = rows({"mine.py": code})["mine.py:Attention"]
    assert found["passed"] == (not causes) and explanations(found) == causes


def test_what_ran_in_no_check_is_listed(cli):
    Path("mine.py").write_text(ATTENTION + "def mystery(a, b):\n    return a @ b\n")
    assert "Found and not checked: mine.py:mystery." in cli("verify", "mine.py").out
    assert json.loads(cli("verify", "mine.py", "--json").out)["unchecked"] == ["mine.py:mystery"]


def test_a_model_that_is_no_transformer_is_listed_and_not_blamed():
    bigram = """
class BigramLM(nn.Sequential):
    def __init__(self, vocab_size):
        super().__init__(nn.Embedding(vocab_size, 8), nn.Linear(8, vocab_size))
"""
    Path("mine.py").write_text(MODEL + bigram)
    found = report("mine.py")
    assert found["passed"] and found["unchecked"] == ["mine.py:BigramLM"]


def test_a_cache_is_found_among_other_results():
    class Wordy(CacheReturner):
        def forward(self, input_ids, past_key_values=None):
            logits, kept = super().forward(input_ids, past_key_values)
            return {"loss": logits.sum(), "logits": logits, "count": 1, "present": kept}

    model = Wordy(23, 32, 4, Style("halves"))
    assert "cache" in with_status(report(model, "model"), "passed")


def test_a_mismatch_with_no_known_cause_fails_at_its_step():
    model = decoder(Style())
    model.blocks[1].mlp.w1.register_forward_hook(lambda _, __, x: x.sin())
    (check,) = (one for one in report(model, "model")["checks"] if one["status"] != "passed")
    assert (check["status"], list(check["explanations"])) == ("failed", [])
    assert check["evidence"]["step"] == "decoder.1.feed_forward.activated"


def test_one_expert_in_the_place_of_all_fails():
    model = decoder(Style(experts="sparse"))
    first, *others = model.blocks[0].mlp.experts
    for expert in others:
        expert.forward = first.forward
    assert with_status(report(model, "model"), "failed") == ["experts"]


def test_a_factor_of_the_shares_gets_a_note():
    model = decoder(Style(experts="sparse"))
    model.blocks[0].mlp.register_forward_hook(lambda _, __, x: 2.5 * x)
    assert "Its shares add up to 2.5." in gf.verify(model, "model").as_json()["remarks"]


@pytest.mark.parametrize(
    "style",
    [Style("halves", qk_norm="width", rms=True, groups=2), Style(qk_norm="width", fused=True)],
)
def test_a_norm_of_q_and_k_over_the_whole_width_gets_a_note(style):
    found = gf.verify(decoder(style), "model").as_json()
    assert "Q and K are normalised over all heads at once, as in OLMo 2." in found["remarks"]
    assert "architecture" in with_status(found, "passed")
    assert explanations(report(decoder(style, ["mask-too-weak"]), "model")) == [{"mask-too-weak"}]


def test_a_norm_of_q_and_k_is_told_from_others():
    by_head = str(gf.verify(decoder(Style("halves", qk_norm="head", rms=True)), "model"))
    assert "a norm of Q and K" in " ".join(by_head.split()) and "OLMo" not in by_head
    assert not report(decoder(Style(qk_norm="tokens", rms=True)), "model")["passed"]


def test_a_rotation_that_a_layer_norm_hides_is_neither_passed_nor_blamed():
    found = report(decoder(Style("halves", qk_norm="head")), "model")
    assert (with_status(found, "not run"), with_status(found, "failed")) == (["architecture"], [])


@pytest.mark.parametrize(("qk_norm", "causes"), [("width", []), ("", [{"norm-before-add"}])])
def test_a_norm_of_each_update_alone_is_sound_beside_a_norm_of_q_and_k(qk_norm, causes):
    class NormsItsUpdates(Block):
        def forward(self, x, start, angle, past):
            update, kept = self.attention(x, start, angle, past)
            x = x + self.n1(update)
            return x + self.n2(self.mlp(x)), kept

    model = decoder(style := Style("halves", qk_norm=qk_norm, rms=True))
    model.blocks = nn.ModuleList(NormsItsUpdates(32, 4, style, ()) for _ in range(2))
    found = report(model, "model")
    assert (found["passed"], explanations(found)) == (not causes, causes)
    assert ("normalises each update" in str(found["remarks"])) == found["passed"]


def test_a_model_for_inference_must_still_use_its_parameters():
    class ForInference(Decoder):
        forward = torch.inference_mode()(Decoder.forward)

    model = ForInference(23, 32, 4, Style("complex"))
    assert report(model, "model")["passed"]
    model.spare = nn.RMSNorm(32)
    assert with_status(report(model, "model"), "failed") == ["gradients"]


def test_a_layer_for_which_ours_has_no_place_is_not_called_exact():
    class Smoothed(nn.Conv1d):
        def forward(self, x):
            return super().forward(F.pad(x.mT, (2, 0))).mT

    model = decoder(Style())
    model.blocks[1].mlp = Smoothed(32, 32, 3)
    found = report(model, "model")
    assert (with_status(found, "not run"), with_status(found, "failed")) == (["architecture"], [])


def test_every_folder_of_a_class_has_a_row(cli):
    Path("class/cy").mkdir(parents=True)
    for name, text in {"al/a.py": ATTENTION, "bo/notes.py": "x = 1", "di/a.py": ATTENTION}.items():
        Path("class", name).parent.mkdir()
        Path("class", name).write_text(text)
    result = cli("verify", "class", "--json")
    found = {Path(x["subject"]).parts[1]: x["passed"] for x in json.loads(result.out)["reports"]}
    assert (result.code, found) == (2, {"al": True, "bo": False, "cy": False, "di": True})


def test_a_lambda_over_submodules_and_an_odd_field_are_no_mistake():
    (found,) = rows({"mine.py": MODEL}).values()
    assert {check["status"] for check in found["checks"]} == {"passed"}
    assert "Found by trying: flavour=None, use_gate=True." in found["remarks"]


def test_a_guess_that_switches_a_mistake_off_does_not_clear_it():
    found = rows({"mine.py": MODEL.replace(") * self", ") + self")})
    assert explanations(found["mine.py:GPT"]) == [{"gate-added"}]


def test_a_layer_that_the_model_only_names_is_checked_by_itself():
    found = rows({"mine.py": MODEL.replace(") * self", ") + self")}, settings={"use_gate": False})
    assert found["mine.py:GPT"]["passed"]
    assert explanations(found["mine.py:Gated"]) == [{"gate-added"}]


def test_an_unknown_size_and_an_unknown_tensor_are_found_by_trying():
    class Norm(nn.Module):
        def __init__(self, ndim):
            super().__init__()
            self.weight = nn.Parameter(torch.ones(ndim))

        def forward(self, x):
            return F.layer_norm(x, self.weight.shape, self.weight)

    def turn(x, dial):
        pairs = torch.view_as_complex(x.unflatten(-1, (-1, 2)))
        return torch.view_as_real(pairs * dial).flatten(-2)

    assert "Found by trying: ndim=3." in report(Norm, "layer-norm")["remarks"]
    assert "dial=<complex64 6×8>" in str(gf.verify(turn, "rotary"))


def test_their_choice_of_a_fused_kernel_hides_nothing():
    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.qkv, self.out = nn.Linear(24, 72), nn.Linear(24, 24)

        def forward(self, x):
            q, k, v = self.qkv(x).unflatten(2, (9, 8)).transpose(1, 2).chunk(3, dim=1)
            with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
                heads = F.scaled_dot_product_attention(q, k, v, scale=1.0)
            return self.out(heads.transpose(1, 2).flatten(2))

    assert explanations(report(Attention, "multi-head")) == [{"no-scaling"}]
    assert torch.backends.cuda.flash_sdp_enabled() and torch.backends.cuda.math_sdp_enabled()


def test_code_that_never_ends_is_stopped_and_the_class_goes_on(cli):
    endless = "def attention(q, k, v):\n    kept = []\n    while True:\n        {}\n    return q"
    Path("loops.py").write_text(endless.format("pass"))
    Path("eats.py").write_text(endless.format("kept.append(b'x' * 10**7)"))
    Path("good.py").write_text(ATTENTION)
    for file, flag, said in (
        ("loops.py", ["--time-limit", "3"], "time limit of 3 s"),
        ("eats.py", ["--memory-limit", "1"], "memory limit of 1 GB"),
    ):
        result = cli("verify", file, "good.py", *flag, "--json")
        stopped, good = json.loads(result.out)["reports"]
        assert result.code == 2 and said in stopped["error"] and good["passed"]
