"""A Transformer as a learner writes it, sharing no code with ours. `bugs` switch mistakes on."""

import math
from functools import partial

import torch
from torch import nn
from torch.nn import functional as F


def attention(q, k, v, mask=None, *, bugs=(), d_model=None, log=None):
    """`mask` is true where a key may be seen."""
    d_k = q.shape[-1]
    if "k-v-swapped" in bugs:
        k, v = v, k
    if "keys-as-values" in bugs:
        v = k
    if "q-k-swapped" in bugs:
        q, k = k, q
    divisor = math.sqrt(d_k)
    if "no-scaling" in bugs or "scaled-after-softmax" in bugs:
        divisor = 1
    if "scaled-by-d-model" in bugs:
        divisor = math.sqrt(d_model)
    if "scaled-without-root" in bugs:
        divisor = d_k
    if "scaled-by-length" in bugs:
        divisor = math.sqrt(k.shape[-2])
    if "scaled-by-heads" in bugs:
        divisor = math.sqrt(q.shape[1])
    if "scaled-up" in bugs:
        divisor = d_k**-0.5
    if "wrong-scale" in bugs:
        divisor = 1.7
    scores = torch.matmul(q, k.transpose(-2, -1)) / divisor
    if mask is not None and not {"mask-ignored", "mask-after-softmax"} & set(bugs):
        scores = scores.masked_fill(mask == 0, -1e-9 if "mask-too-weak" in bugs else -1e9)
        if "minus-infinity" in bugs:
            scores = scores.masked_fill(mask == 0, float("-inf"))
    weights = F.softmax(scores, dim=-2 if "softmax-wrong-axis" in bugs else -1)
    if "no-softmax" in bugs:
        weights = scores
    if "scaled-after-softmax" in bugs:
        weights = weights / math.sqrt(d_k)
    if mask is not None and "mask-after-softmax" in bugs:
        weights = weights * mask
    if log is not None:
        log["weights"] = weights
    return torch.matmul(weights, v)


def causal_mask(size, *, bugs=()):
    mask = torch.tril(torch.ones(size, size), diagonal=int("mask-off-by-one" in bugs)).bool()
    if "mask-transposed" in bugs:
        mask = mask.T
    return ~mask if "mask-inverted" in bugs else mask


def positions(max_len, d_model, *, bugs=()):
    table = torch.zeros(max_len, d_model)
    for pos in range(max_len):
        for i in range(0, d_model, 2):
            angle = pos / 10000 ** ((2 * i if "wrong-exponent" in bugs else i) / d_model)
            table[pos, i] = math.sin(angle)
            table[pos, i + 1] = math.cos(angle)
    return table


class LayerNorm(nn.Module):
    def __init__(self, features, eps=1e-5, *, rms=False, bugs=()):
        super().__init__()
        self.rms = rms
        self.gain = nn.Parameter(torch.ones(features))
        self.shift = nn.Parameter(torch.zeros(features))
        self.eps, self.bugs = 0 if "no-epsilon" in bugs else eps, " ".join(bugs)

    def forward(self, x):
        axis = 1 if "norm-wrong-axis" in self.bugs else -1
        x = x if self.rms else x - x.mean(axis, keepdim=True)
        variance = x.square().sum(axis, keepdim=True)
        if "norm-sum-not-mean" not in self.bugs:
            variance = variance / (x.size(axis) - ("unbiased-variance" in self.bugs))
        spread = torch.sqrt(variance + self.eps)
        if "epsilon-outside-root" in self.bugs:
            spread = torch.sqrt(variance) + self.eps
        if "norm-without-root" in self.bugs:
            spread = variance + self.eps
        return self.gain * x / spread + self.shift


class MultiHeadAttention(nn.Module):
    def __init__(self, d_model, num_heads, *, bugs=(), causal=False):
        super().__init__()
        self.num_heads, self.bugs, self.causal, self.log = num_heads, bugs, causal, {}
        self.W_q, self.W_k, self.W_v, self.W_o = (nn.Linear(d_model, d_model) for _ in range(4))

    def split(self, x):
        batch, length, _ = x.shape
        if "heads-not-split" in self.bugs:
            return x.unsqueeze(1)
        if "heads-split-without-transpose" in self.bugs:
            return x.reshape(batch, self.num_heads, length, -1)
        return x.view(batch, length, self.num_heads, -1).transpose(1, 2)

    def forward(self, query, key, value, mask=None):
        make_keys = self.W_q if "projection-reused" in self.bugs else self.W_k
        q, k, v = map(self.split, (self.W_q(query), make_keys(key), self.W_v(value)))
        if self.causal:
            mask = causal_mask(query.size(1), bugs=self.bugs)
        x = attention(q, k, v, mask, bugs=self.bugs, d_model=query.size(-1), log=self.log)
        if "heads-merged-without-transpose" not in self.bugs:
            x = x.transpose(1, 2)
        x = x.reshape(query.shape)
        self.log["update"] = x if "missing-w-o" in self.bugs else self.W_o(x)
        return self.log["update"]


class AttentionBlock(nn.Module):
    def __init__(self, d_model, num_heads, *, bugs=()):
        super().__init__()
        self.attention = MultiHeadAttention(d_model, num_heads)
        self.norm, self.bugs = nn.LayerNorm(d_model), bugs

    def forward(self, x, mask=None):
        update = self.attention(x, x, x, mask)
        return self.norm(update if "missing-residual" in self.bugs else x + update)


def post_norm(x, sublayer, norm, earlier, bugs):
    if "norm-on-residual" in bugs:
        return norm(x) + sublayer(x)
    if "norm-before-add" in bugs:
        return x + norm(sublayer(x))
    if "missing-norm" in bugs:
        return x + sublayer(x)
    if "stale-residual" in bugs:
        return norm(earlier + sublayer(x))
    return norm(sublayer(x) if "missing-residual" in bugs else x + sublayer(x))


def pre_norm(x, sublayer, norm, earlier, bugs):
    if "norm-on-residual" in bugs:
        return (x := norm(x)) + sublayer(x)
    if "norm-before-add" in bugs:
        return x + norm(sublayer(x))
    if "missing-norm" in bugs:
        return x + sublayer(x)
    if "stale-residual" in bugs:
        return earlier + sublayer(norm(x))
    return sublayer(norm(x)) if "missing-residual" in bugs else x + sublayer(norm(x))


class Layer(nn.Module):
    def __init__(self, d_model, num_heads, d_ff, cross, bugs, wiring=post_norm):
        super().__init__()
        self.wiring, self.bugs = wiring, bugs
        self.attend = MultiHeadAttention(d_model, num_heads, bugs=bugs)
        self.cross = MultiHeadAttention(d_model, num_heads, bugs=bugs) if cross else None
        self.up, self.down = nn.Linear(d_model, d_ff), nn.Linear(d_ff, d_model)
        self.norms = nn.ModuleList(LayerNorm(d_model, bugs=bugs) for _ in range(2 + cross))

    def feed_forward(self, x):
        x = self.up(x) if "no-activation" in self.bugs else F.relu(self.up(x))
        return F.dropout(self.down(x), 0.1, self.training or "dropout-left-on" in self.bugs)

    def forward(self, x, mask, memory=None, memory_mask=None):
        first = x
        x = self.wiring(x, lambda x: self.attend(x, x, x, mask), self.norms[0], x, self.bugs)
        if self.cross is not None:
            if "source-ignored" in self.bugs:
                memory, memory_mask = x, mask
            cross = partial(self.cross, key=memory, value=memory, mask=memory_mask)
            x = self.wiring(x, cross, self.norms[1], x, self.bugs)
        return self.wiring(x, self.feed_forward, self.norms[-1], first, self.bugs)


class Seq2Seq(nn.Module):
    """With no source vocabulary it is a language model, and takes `src` alone."""

    wiring = staticmethod(post_norm)

    def __init__(self, src_vocab, tgt_vocab, d_model=16, num_heads=2, d_ff=24, pad_id=0, bugs=()):
        super().__init__()
        self.pad_id, self.bugs = pad_id, bugs

        def stack(cross):
            layers = [Layer(d_model, num_heads, d_ff, cross, bugs, self.wiring) for _ in range(2)]
            if "layers-shared" in bugs:
                layers = layers[:1] * 2
            return layers if "plain-list" in bugs else nn.ModuleList(layers)

        if src_vocab:
            self.src_embedding, self.encoder = nn.Embedding(src_vocab, d_model), stack(False)
        self.tgt_embedding, self.decoder = nn.Embedding(tgt_vocab, d_model), stack(bool(src_vocab))
        self.out = nn.Linear(d_model, tgt_vocab)
        self.register_buffer("table", positions(32, d_model, bugs=bugs))
        if "unused-layer" in bugs:
            self.final_norm = LayerNorm(d_model)

    def embed(self, table, ids):
        scale = table.embedding_dim ** (-0.5 if "embeddings-wrong-scale" in self.bugs else 0.5)
        if "positions-not-added" in self.bugs:
            return table(ids) * scale
        if "positions-wrong-axis" in self.bugs:
            return table(ids) * scale + self.table[: ids.size(0), None]
        if "scaled-after-positions" in self.bugs:
            return (table(ids) + self.table[: ids.size(1)]) * scale
        return table(ids) * scale + self.table[: ids.size(1)]

    def encode(self, src, src_mask):
        if "causal-encoder" in self.bugs:
            src_mask = causal_mask(src.size(1)) & (True if src_mask is None else src_mask)
        memory = self.embed(self.src_embedding, src)
        for layer in self.encoder:
            memory = layer(memory, src_mask)
        return memory

    def forward(self, src, tgt=None):
        memory = src_mask = None
        if tgt is None:
            tgt = src
        else:
            if "no-padding-mask" not in self.bugs:
                src_mask = (src != self.pad_id)[:, None, None, :]
            memory = self.encode(src, src_mask)
        tgt_mask = causal_mask(tgt.size(1), bugs=self.bugs) & (tgt != self.pad_id)[:, None, None]
        x = self.embed(self.tgt_embedding, tgt)
        for layer in self.decoder:
            x = layer(x, None if "no-causal-mask" in self.bugs else tgt_mask, memory, src_mask)
        if "batch-mean" in self.bugs:
            x = x - 0.5 * x.mean(dim=0)
        logits = self.out(x)
        if "detached" in self.bugs:
            logits = logits.detach()
        return logits.softmax(dim=-1) if "softmax-output" in self.bugs else logits


class Annotated(Seq2Seq):
    """Pre-norm, with the padding masks left to its caller, and log-probabilities."""

    wiring = staticmethod(pre_norm)

    def forward(self, src, tgt, src_mask):
        src_mask = src_mask.unsqueeze(1)
        memory, x = self.encode(src, src_mask), self.embed(self.tgt_embedding, tgt)
        memory = F.layer_norm(memory, memory.shape[-1:])
        for layer in self.decoder:
            x = layer(x, causal_mask(tgt.size(1), bugs=self.bugs), memory, src_mask)
        return self.out(F.layer_norm(x, x.shape[-1:])).log_softmax(dim=-1)


class LanguageModel(Seq2Seq):
    def __init__(self, vocab_size, bugs=()):
        super().__init__(0, vocab_size, bugs=bugs)

    def forward(self, ids):
        return super().forward(ids)
