"""Carrying one of their attentions into ours, and comparing the two."""

import linecache
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from glassformer.checks import catalogue
from glassformer.checks.diagnosis import Comparison, Mistakes, Trial, close, diagnose, multiple
from glassformer.checks.inside.sublayers import FoundSublayer, feeders
from glassformer.checks.inside.tape import Node, Stretch, UnknownLayoutError, View
from glassformer.checks.mask_forms import with_minus_infinity
from glassformer.checks.mistaken_pass import STACK, SUBLAYER, Reference
from glassformer.checks.names import weight_role
from glassformer.checks.rotary import matrices_of, read_rotation, turns
from glassformer.core.attention import Context, MultiHeadAttention
from glassformer.core.config import Config
from glassformer.core.layers import AddAndNorm
from glassformer.core.tap import Tap
from glassformer.core.visibility import Visibility

_POOL = (*catalogue.ATTENTION, *catalogue.HEADS, *catalogue.MASK, *catalogue.MASKING)


@dataclass
class OurAttention:
    config: Config
    attention: MultiHeadAttention
    variants: Mistakes = ()

    @classmethod
    def of(cls, weights: Sequence[Tensor], **settings: Any) -> Self:
        """With W_Q, W_K, W_V and W_O as (outputs, inputs). Without W_O, ours stays random."""
        attention = MultiHeadAttention(config := Config(vocab_size=1, dropout=0.0, **settings))
        for linear, weight in zip(attention.children(), weights, strict=False):
            linear.weight = nn.Parameter(weight)
        return cls(config, attention)

    def on(self, x: Tensor, memory: Tensor | None, mask: Tensor) -> Reference:
        block = AddAndNorm(self.attention, self.config)

        def run(tap: Tap) -> None:
            added, tap = tap.scope(STACK)("mask", mask), tap.scope(SUBLAYER.name)
            queries, keys = map(torch.arange, mask.shape[1:])
            context = Context(Visibility(queries, keys, edited=added), None, memory, queries[None])
            if len(self.attention.w_o.weight) == x.size(2):
                block(x, tap, context)
            else:
                tap("update", self.attention(x, tap, context))

        eps, centred = self.config.norm_eps, self.config.norm == "layer"
        return Reference(run, x.size(2), eps, centred=centred, variants=self.variants)


def order_in(code: str) -> str:
    """The order in which code unpacks a fused projection, as "qkv", or "" if it does not say."""
    found = re.search(r"\bx?([qkv])\w*, *x?([qkv])\w*, *x?([qkv])\w* *=", code.lower())
    return "".join(found.groups()) if found and len(set(found.groups())) == 3 else ""


def _by_token(x: Tensor, tokens: int) -> Tensor:
    return (x.transpose(0, 1) if x.size(1) == tokens else x).reshape(tokens, -1).float()


def _by_head(x: Tensor, tokens: int, alternate: bool) -> Tensor:
    """A cache has more rows than there are tokens."""
    x = x.unflatten(1, (tokens, -1)).transpose(1, 2).flatten(1, 2) if alternate else x
    return x[:, :tokens] if len(x) * x.size(1) % tokens else x.reshape(-1, tokens, x.size(2))


def _matrix(linear: Node, tokens: int) -> Any:
    """As one matrix for a token's whole row, though they may map each head by itself."""
    x, weight = (one.read().float() for one in linear.sides)
    parts = len(x) * x.size(1) // tokens
    return torch.block_diag(*weight[:parts].expand(parts, -1, -1))


def _reached(result: Tensor, x: Tensor) -> Tensor:
    """The cells of x on which the result depends."""
    return torch.autograd.grad(result, x, torch.rand_like(result), retain_graph=True)[0] != 0


class _Projection:
    """Q, K or V: which outputs of the readers it takes, and what is done to them on the way."""

    def __init__(self, sides: Sequence[View], lengths: Sequence[int], width: int) -> None:
        self.readers = feeders(*sides)
        if any(one.kind != "reader" for one in self.readers):
            raise UnknownLayoutError("Its Q, K or V is not one linear map of the stream.")
        rows = self.readers[0].view.like.shape[:2].numel()
        self.tokens = tokens = min(lengths, key=lambda n: (rows % n, -n))
        self.stretch = Stretch([one.view for one in self.readers], *sides)
        self.outputs = torch.cat([_by_token(one.view.read(), tokens) for one in self.readers], 1)
        weights = [_matrix(one, tokens).unflatten(1, (-1, width)).sum(1) for one in self.readers]
        self.alternate = self.heads_alternate(sides, slice(None))
        heads = self._heads(outputs := self.outputs.clone().requires_grad_())
        cells = torch.stack([_reached(head, outputs) for head in heads])  # (head, token, column)
        reached = cells.any(dim=1)
        # A head that takes more columns than it has is cut wrongly, which a later step will show.
        is_tidy = (reached.sum(dim=1) == heads.size(2)).all()
        self.deals_tokens = not cells.any(dim=2).all()
        columns = reached.nonzero()[:, 1] if is_tidy else reached.any(dim=0).nonzero()
        self.columns, self.shape = columns.view(-1, heads.size(2)), heads.shape
        self.weight = torch.cat(weights)[self.columns]  # (head, K, D)
        self.owner = [x for x, w in zip(self.readers, weights, strict=True) for _ in w][columns[0]]

    def _by_reader(self, outputs: Tensor) -> list[Tensor]:
        views = [one.view.like for one in self.readers]
        parts = outputs.split([one.numel() // self.tokens for one in views], dim=1)
        return [
            x.unflatten(1, (len(like), -1)).transpose(0, 1) if like.size(1) == self.tokens else x
            for x, like in zip(parts, views, strict=True)
        ]

    def _heads(self, outputs: Tensor) -> Tensor:
        return _by_head(self.stretch(*self._by_reader(outputs)), self.tokens, self.alternate)

    def heads_alternate(self, ends: Sequence[View], columns: Tensor | slice) -> bool:
        """An einsum may put a group's heads in one matrix, whose last two rows are one token's."""
        if (rows := ends[0].like.size(1)) == self.tokens or rows % self.tokens:
            return False
        outputs = self.outputs.clone().requires_grad_()
        row = Stretch(self.stretch.starts, *ends)(*self._by_reader(outputs))[0, -2]
        return _reached(row, outputs)[-2:, columns].any(dim=1).tolist() == [False, True]

    def __call__(self, x: Tensor) -> Tensor:
        """Their way from the heads as projected, (head, token, K), to the heads as multiplied."""
        outputs = self.outputs.clone()
        outputs[:, self.columns] = x[: len(self.columns)].transpose(0, 1)
        return self._heads(outputs)


class TheirAttention:
    """`heads` is the number that their code states, if it does."""

    @torch.enable_grad()
    def __init__(self, found: FoundSublayer, lengths: list[int], width: int, heads: int | None):
        self.sublayer, self.width, scores = found, width, found.of_kind("scores")
        self.weights, self.scores = [mix.sides[0] for mix in found.mixes], scores[0]
        inner = feeders(*(one.sides[0] for one in found.writers))
        if feeders(*self.weights) != scores or not set(inner) <= set(found.mixes):
            raise UnknownLayoutError("Its attention has more products than ours.")
        q, k = (_Projection([one.sides[n] for one in scores], lengths, width) for n in (0, 1))
        values = [View(mix.sides[1].node, mix.sides[1].like.mT) for mix in found.mixes]
        # An einsum may compute K Qᵀ. Then a row of weights follows from a column of scores.
        x = torch.randn(self.scores.view.like.shape, requires_grad=True)
        weights = Stretch([self.scores.view], self.weights[0])(x)
        reached = _reached(weights[0, weights.size(1) // 2], x).any(dim=0)
        q, k = (k, q) if reached.any(dim=0).sum() == 1 < reached.any(dim=1).sum() else (q, k)
        self.parts = q, k, _Projection(values, lengths, width)
        never_split = len(q.columns) == 1 and heads and not q.shape[2] % heads
        self.heads = heads if heads and never_split else len(q.columns)
        self.grid = torch.Size([self.heads, q.tokens, k.tokens])
        linears = [*(one.owner for one in self.parts), *found.writers[:1]]
        self.names = [re.sub(r"[._]weight$", "", one.weight_name) for one in linears]

        # The heads side by side, and W_O, both with their columns in our order
        mixed = torch.cat([mix.sides[0].read() @ mix.sides[1].read().mT for mix in found.mixes])
        self.alternate = q.heads_alternate(self.weights, q.columns.flatten())
        ours = _by_token(_by_head(mixed, q.tokens, self.alternate), q.tokens)
        self.concat = self.update = ours
        self.w_o = []
        if found.writers:
            theirs = torch.cat([_by_token(x.sides[0].read(), q.tokens) for x in found.writers], 1)
            sizes = -1, found.writers[0].view.like.size(2)
            parts = [_matrix(x, q.tokens).unflatten(0, sizes).sum(0) for x in found.writers]
            w_o = torch.cat(parts, dim=1)
            order = torch.cdist(ours.T, theirs.T, p=1).argmin(dim=1)
            order = order if close(theirs[:, order], ours).all() else torch.arange(len(order))
            self.concat, self.w_o, self.update = theirs[:, order], [w_o[:, order]], theirs @ w_o.T

    def _by_query(self, weights: Tensor) -> Tensor | None:
        weights = weights[..., : self.grid[2]].float()
        if weights.numel() != self.grid.numel():
            return None
        return _by_head(weights, self.grid[1], self.alternate).reshape(self.grid)

    def _miscast(self, q: Tensor, k: Tensor, v: Tensor) -> str:
        """The mistake, if a projection plays another part than the one that it is named for."""
        if q[0].equal(k[0]) or q[0].equal(v[0]) or k[0].equal(v[0]):
            return "projection-reused" if q[0].equal(k[0]) or q[0].equal(v[0]) else "keys-as-values"
        if len(torch.cat([k, v], dim=1).unique(dim=0)) > len(k.unique(dim=0)):
            return "groups-mismatched"
        called, owner = "".join(map(weight_role, self.names[:3])), self.parts[0].owner
        if all(one.owner is owner for one in self.parts) and owner.calls:
            code = owner.calls[0].f_code
            lines = linecache.getlines(code.co_filename)[code.co_firstlineno :][:30]
            ranks = torch.stack([one.columns[0, 0] for one in self.parts]).argsort().argsort()
            called = "".join(order_in("".join(lines))[rank:][:1] for rank in ranks)
        return {"kqv": "q-k-swapped", "qvk": "k-v-swapped"}.get(called, "")

    def carried(self, found: Comparison, **settings: Any) -> OurAttention | None:
        """Ours, with their weights and choices. None if a mistake shows in carrying them over."""
        failures, queries = len(found.failures), self.parts[0]
        heads = len(queries.weight)
        q, k, v = (x.weight.repeat_interleave(heads // len(x.weight), 0) for x in self.parts)
        if cause := self._miscast(q, k, v):
            found.fail("projections", "One plays the wrong part.", cause, self.scores, "k")
            return None
        found.ok("projections")
        found.features += ["grouped heads"] if len(k.unique(dim=0)) < len(q) else []
        if len(k.unique_consecutive(dim=0)) > len(k.unique(dim=0)):
            found.notes.append("Its groups alternate: Llama's weights need repeat_interleave.")
        variants: Mistakes = ()
        x, is_centred = torch.randn(queries.shape), False
        if close(queries(3 * x), queries(x), 0.03).all():
            is_centred = bool(close(queries(x + 1), queries(x), 0.03).all())
            # A tiny input is divided by √ε alone.
            eps = min(1e-3, float(1e-10 * queries(x).norm() / queries(1e-10 * x).norm()) ** 2)
            settings |= {"qk_norm": True, "norm": "layer" if is_centred else "rms", "norm_eps": eps}
            if close(queries(torch.cat([3 * x[:1], x[1:]])), queries(x), 0.03).all():
                found.features.append("a norm of Q and K")
            else:
                variants = (catalogue.WHOLE_WIDTH,)
                found.notes.append("Q and K are normalised over all heads at once, as in OLMo 2.")
        turned, rotary = [matrices_of(one, one.shape) for one in self.parts], None
        if queries.deals_tokens and any(map(turns, turned)):
            cause = "heads-split-without-transpose"
            found.fail("heads", "A head lacks some of the tokens.", cause, self.scores, "q")
        elif turns(turned[2]):
            found.fail("rotary", "V depends on its position.", "rotary-on-values", self.scores, "v")
        elif is_centred and all(map(turns, turned[:2])):
            raise UnknownLayoutError("A LayerNorm of Q and K hides how they are turned.")
        elif any(map(turns, turned)):
            node = next((one for one in queries.stretch.nodes if one.name == "mul"), self.scores)
            files = {frame.f_code.co_filename for frame in node.calls}
            code = "".join(line for file in files for line in linecache.getlines(file))
            order, rotary = read_rotation(turned[0], turned[1], found, code, node)
            q, k = q[:, order], k[:, order]
            found.features.append("rotary positions")
        if len(found.failures) > failures:
            return None
        weigh = Stretch([one.view for one in queries.readers], *self.weights)
        settings |= {"heads": self.heads, "d_head": q[..., 0].numel() // self.heads}
        weights = [*(one.flatten(0, 1) for one in (q, k, v)), *self.w_o]
        ours = OurAttention.of(weights, d_model=self.width, score_cap=weigh.cap, **settings)
        ours.attention.rotary, ours.variants = rotary, variants
        blank = self._by_query(weigh(*(0 * one.read() for one in weigh.starts)))
        if blank is not None and not self.sublayer.memory and (blank.sum(2) - 1).norm() < 0.1:
            ours.variants += _by_distance(blank)
        found.features += [one.description for one in ours.variants]
        found.features += ["a soft cap of the scores"] if weigh.cap else []
        return ours

    def compare(self, found: Comparison, causal: bool | None) -> None:
        """`causal` is None if it may be so or not."""
        if (ours := self.carried(found)) is None:
            return
        queries, keys = map(torch.arange, self.grid[1:])
        x = self.sublayer.read.rows(self.width)[None, queries]
        memory = source.rows(self.width)[None, keys] if (source := self.sublayer.memory) else None
        kinds = [True, False] if causal is None else [causal]
        references = [ours.on(x, memory, Visibility(queries, keys, None, one).M) for one in kinds]
        pool, most = [*_POOL, *([] if causal else [catalogue.CAUSAL])], 1 if found.failures else 2

        def trials(theirs: Tensor, role: str) -> list[Trial]:
            name = SUBLAYER.steps[role].name
            return [Trial(theirs[None], one, name, found.tolerance) for one in references]

        known: Mistakes = ()
        if (weights := self._by_query(torch.cat([x.read() for x in self.weights]))) is not None:
            weights = with_minus_infinity(weights)  # which is there if the softmax is not
            finding = diagnose(trials(weights, "weights"), pool, most=most)
            if not finding.explanations:  # is it another factor? With a norm, that is a gain.
                scores = references[0].replay()[SUBLAYER.steps["scores"].name]
                rows = weights[:, -1].log(), scores[0, :, -1]
                factor = multiple(*(one - one.mean(dim=1, keepdim=True) for one in rows)) or 1
                other = catalogue.scaled_by(factor, is_sound=ours.config.qk_norm)
                finding = diagnose(trials(weights, "weights"), [other])
            known, found.notes = finding.mistakes, found.notes + finding.remarks
            name = "scaling" if any("scal" in one.name for one in known if one.fix) else "weights"
            check = finding.check(name, "softmax(Q Kᵀ / √d_k + M)", ("batch", "head", "query"))
            found.add(check, self.scores, "weights")
            if not finding.explanations or not weights.isfinite().all():
                return
            found.ok("scaling")
        finding = diagnose(trials(self.concat, "concat"), pool, known, most=most)
        check = finding.check("heads", "Concat(head_1, …, head_h)", ("batch", "token"))
        found.add(check, self.sublayer.products[-1], "concat")
        if not self.w_o and self.heads > 1:
            found.fail("heads", "No linear map follows them.", "missing-w-o", self.scores, "update")


def _by_distance(blank: Tensor) -> Mistakes:
    """A window, and a bias by distance, from the weights that scores of 0 give."""
    tokens, seen = blank.size(1), int((blank[0, -1] > 0).sum())
    behind = torch.arange(tokens)[:, None] - torch.arange(tokens)
    has_window = 1 < seen < tokens and blank[0, -1, -seen:].all()
    found = [catalogue.window(behind.abs() >= seen)] if has_window else []
    # The last row has every distance back, and the first every distance ahead.
    rows = blank[:, -1].flip(1), blank[:, 0]
    back, ahead = ((x / x[:, :1]).log().nan_to_num(0, 0, 0)[:, behind.abs()] for x in rows)
    has_bias = (back[:, 0].diff().abs() > 1e-3).float().mean() > 0.7
    return *found, *([catalogue.bias(back.where(behind >= 0, ahead))] if has_bias else [])
