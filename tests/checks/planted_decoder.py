"""Decoders from nanoGPT to Mixtral as a learner writes them. `bugs` switch mistakes on."""

from dataclasses import dataclass

import torch
from torch import nn
from torch.nn import functional as F

from tests.checks import planted


@dataclass(frozen=True)
class Style:
    rotary: str = ""  # "complex", "neighbours" or "halves"; without it, positions are learned
    tables_handed_in: bool = False
    fused: bool = False  # one matrix for Q, K and V, and one for both halves of a gate
    groups: int = 4
    qk_norm: str = ""  # over each "head", the whole "width" or, by mistake, the "tokens"
    rms: bool = False
    gated: bool = False
    experts: str = ""  # "sparse" runs each on its own tokens, and "dense" on all
    cache: str = ""  # "returned" to the caller, or "held" in the attention


def angles(start, tokens, d_k, bugs):
    exponents = torch.arange(0, d_k, 2) / (2 * d_k if "rotary-wrong-frequencies" in bugs else d_k)
    return torch.outer(torch.arange(start, start + tokens), 10000**-exponents)


def rotate(x, angle, way, bugs):
    """`x` is (batch, head, token, d_k)."""
    if "rotary-wrong-axis" in bugs:
        angle = angles(0, x.size(1), x.size(3), bugs)[:, None]
    cos, sin = angle.cos(), angle.sin()
    if "rotary-sin-cos-swapped" in bugs:
        cos, sin = sin, cos
    if way == "complex":
        pairs = torch.view_as_complex(x.unflatten(-1, (-1, 2)).contiguous())
        return torch.view_as_real(pairs * torch.complex(cos, sin)).flatten(-2)
    sign = 1 if "rotary-wrong-sign" in bugs else -1
    if way == "halves":
        a, b = x.chunk(2, dim=-1)
        partners = torch.cat([sign * b, a], dim=-1)
    else:
        partners = torch.stack([sign * x[..., 1::2], x[..., ::2]], dim=-1).flatten(-2)
    if (way == "halves") != ("rotary-pairs-mixed" in bugs):
        cos, sin = torch.cat([cos, cos], dim=-1), torch.cat([sin, sin], dim=-1)
    else:
        cos, sin = cos.repeat_interleave(2, dim=-1), sin.repeat_interleave(2, dim=-1)
    return x * cos + partners * sin


class Attention(nn.Module):
    def __init__(self, dim, n_heads, style, bugs):
        super().__init__()
        self.n_heads, self.head_dim, self.style, self.bugs = n_heads, dim // n_heads, style, bugs
        self.widths = [dim, *[style.groups * self.head_dim] * 2]
        if style.fused:
            self.c_attn = nn.Linear(dim, sum(self.widths))
        else:
            self.wq, self.wk, self.wv = (nn.Linear(dim, n, bias=False) for n in self.widths)
        self.wo = nn.Linear(dim, dim)
        if style.cache == "held":
            self.kv_cache = None

    def split(self, x):
        if "heads-split-without-transpose" in self.bugs:
            return x.reshape(len(x), -1, x.size(1), self.head_dim)
        return x.unflatten(2, (-1, self.head_dim)).transpose(1, 2)

    def forward(self, x, start, angle, past):
        style, bugs, tokens = self.style, self.bugs, x.size(1)
        if style.fused:
            q, k, v = self.c_attn(x).split(self.widths, dim=2)
        else:
            q, k, v = self.wq(x), self.wk(x), self.wv(x)
        q, k, v = map(self.split, (q, q[..., : k.size(2)] if "projection-reused" in bugs else k, v))
        if style.qk_norm:
            axes = {"head": 3, "width": (1, 3), "tokens": 2}[style.qk_norm]
            q, k = (one if style.rms else one - one.mean(axes, True) for one in (q, k))
            q, k = (one * (one.square().mean(axes, True) + 1e-6).rsqrt() for one in (q, k))
        new_k = k
        if style.rotary:
            angle = angle if style.tables_handed_in else angles(start, tokens, q.size(3), bugs)
            q = rotate(q, angle, style.rotary, bugs)
            k = k if "rotary-on-one-side" in bugs else rotate(k, angle, style.rotary, bugs)
            v = rotate(v, angle, style.rotary, bugs) if "rotary-on-values" in bugs else v
        kept = (new_k if style.rotary else v) if "cache-contents" in bugs else k, v
        if past is not None:
            k, v = torch.cat([past[0], k], dim=2), torch.cat([past[1], v], dim=2)
            kept = [torch.cat(pair, dim=2) for pair in zip(past, kept, strict=True)]
        n = self.n_heads // style.groups
        k = k.repeat_interleave(n, dim=1)
        v = v.repeat(1, n, 1, 1) if "groups-mismatched" in bugs else v.repeat_interleave(n, dim=1)
        mask = planted.causal_mask(k.size(2), bugs=bugs)
        mask = mask[:tokens] if "cache-mask" in bugs else mask[-tokens:]
        y = planted.attention(q, k, v, mask, bugs=bugs, d_model=x.size(2))
        y = y if "heads-merged-without-transpose" in bugs else y.transpose(1, 2)
        return y.reshape(x.shape) if "missing-w-o" in bugs else self.wo(y.reshape(x.shape)), kept


class MLP(nn.Module):
    def __init__(self, dim, style, bugs):
        super().__init__()
        self.style, self.bugs = style, bugs
        self.w1 = nn.Linear(dim, 80 if style.gated and style.fused else 40)
        self.w3 = nn.Linear(dim, 40) if style.gated and not style.fused else None
        self.w2 = nn.Linear(40, dim)

    def forward(self, x):
        act = (
            nn.Identity() if "no-activation" in self.bugs else F.silu if self.style.rms else F.gelu
        )
        if not self.style.gated:
            return self.w2(act(self.w1(x)))
        a, b = self.w1(x).chunk(2, dim=-1) if self.style.fused else (self.w1(x), self.w3(x))
        if "activation-misplaced" in self.bugs:
            return self.w2(act(a * b))
        return self.w2(act(a) + b if "gate-added" in self.bugs else act(a) * b)


class Mixture(nn.Module):
    def __init__(self, dim, style, bugs):
        super().__init__()
        self.style, self.bugs, self.router = style, bugs, nn.Linear(dim, 4, bias=False)
        self.experts = nn.ModuleList(MLP(dim, style, bugs) for _ in range(4))

    def forward(self, x):
        rows = x.flatten(0, 1)
        scores = self.router(rows)
        if "router-no-softmax" not in self.bugs:
            scores = scores.softmax(dim=0 if "router-wrong-axis" in self.bugs else 1)
        shares, chosen = scores.topk(2, largest="router-picks-lowest" not in self.bugs)
        if self.style.experts == "sparse" and "router-no-softmax" not in self.bugs:
            shares = shares / shares.sum(dim=1, keepdim=True)
        if "experts-not-weighted" in self.bugs:
            shares = torch.ones(shares.shape)
        if self.style.experts == "dense":
            results = torch.stack([expert(rows) for expert in self.experts], dim=1)
            shares = torch.zeros(scores.shape).scatter(1, chosen, shares)
            return (shares[..., None] * results).sum(dim=1).view_as(x)
        out = torch.zeros_like(rows)
        for n, expert in enumerate(self.experts):
            row, slot = torch.where(chosen == n)
            out[row] += shares[row, slot, None] * expert(rows[row])
        return out.view_as(x)


class Block(nn.Module):
    def __init__(self, dim, n_heads, style, bugs):
        super().__init__()
        self.bugs, self.attention = bugs, Attention(dim, n_heads, style, bugs)
        self.mlp = (Mixture if style.experts else MLP)(dim, style, bugs)
        self.n1, self.n2 = (planted.LayerNorm(dim, rms=style.rms, bugs=bugs) for _ in range(2))

    def forward(self, x, start, angle, past):
        update, kept = self.attention(self.n1(x), start, angle, past)
        h = x + F.dropout(update, 0.1, self.training or "dropout-left-on" in self.bugs)
        return planted.pre_norm(h, self.mlp, self.n2, x, self.bugs), kept


class Decoder(nn.Module):
    def __init__(self, vocab_size, dim, n_heads, style, bugs=()):
        super().__init__()
        self.style, self.bugs, self.head_dim = style, bugs, dim // n_heads
        self.wte, self.wpe = nn.Embedding(vocab_size, dim), None
        if not style.rotary:
            self.wpe = nn.Embedding(16, dim)
        self.blocks = nn.ModuleList(Block(dim, n_heads, style, bugs) for _ in range(2))
        self.norm, self.lm_head = nn.RMSNorm(dim), nn.Linear(dim, vocab_size, bias=False)

    def run(self, ids, start, pasts):
        start = 0 if "cache-positions" in self.bugs else start
        x, kept = self.wte(ids), []
        if self.wpe and "positions-not-added" not in self.bugs:
            x = x + self.wpe(torch.arange(start, start + ids.size(1)))
        angle = angles(start, ids.size(1), self.head_dim, self.bugs)
        for block, past in zip(self.blocks, pasts or [None, None], strict=True):
            x, one = block(x, start, angle, past)
            kept.append(one)
        return self.lm_head(self.norm(x)), kept

    def forward(self, ids):
        return self.run(ids, 0, None)[0]


class CacheReturner(Decoder):
    def forward(self, input_ids, past_key_values=None):
        start = past_key_values[0][0].size(2) if past_key_values else 0
        return self.run(input_ids, start, past_key_values)


class CacheHolder(Decoder):
    def forward(self, tokens, start_pos):
        pasts = [block.attention.kv_cache for block in self.blocks] if start_pos else None
        logits, kept = self.run(tokens, start_pos, pasts)
        for block, one in zip(self.blocks, kept, strict=True):
            block.attention.kv_cache = one
        return logits


def decoder(style, bugs=()):
    kind = {"": Decoder, "returned": CacheReturner, "held": CacheHolder}[style.cache]
    return kind(23, 32, 4, style, bugs)
