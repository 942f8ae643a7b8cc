"""Carrying one of their attentions into ours, and comparing the two."""

import linecache
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from glassformer.checks import catalogue
from glassformer.checks.diagnosis import Mistakes, Trial, close, diagnose, multiple
from glassformer.checks.inside.comparison import Comparison
from glassformer.checks.inside.rotation import matrices_of, read_rotation, turns
from glassformer.checks.inside.sublayers import (
    FoundSublayer,
    UnknownLayoutError,
    feeders,
    value_side,
)
from glassformer.checks.inside.tape import Node, Stretch, View
from glassformer.checks.mistaken_pass import STACK, SUBLAYER, Mistake, Reference
from glassformer.checks.names import weight_role
from glassformer.core.attention import Context, MultiHeadAttention
from glassformer.core.config import Config
from glassformer.core.layers import AddAndNorm
from glassformer.core.tap import Tap
from glassformer.core.visibility import Visibility

_POOL = (*catalogue.ATTENTION, *catalogue.HEADS, *catalogue.MASK, *catalogue.MASKING)


@dataclass
class OurAttention:
    block: AddAndNorm
    variants: Mistakes = ()

    @classmethod
    def of(cls, config: Config, *weights: Tensor) -> "OurAttention":
        """With W_Q, W_K, W_V and W_O as (outputs, inputs). Any that is not given stays random."""
        attention = MultiHeadAttention(config)
        for role, weight in zip("qkvo", weights, strict=False):
            attention.get_submodule(f"w_{role}").weight = nn.Parameter(weight)
        return cls(AddAndNorm(attention, config).eval())

    def on(self, x: Tensor, memory: Tensor | None, mask: Tensor, whole: bool = False) -> Reference:
        """`whole` includes Add & Norm."""

        def run(tap: Tap) -> None:
            added, tap = tap.scope(STACK)("mask", mask), tap.scope(SUBLAYER.name)
            queries, keys = map(torch.arange, mask.shape[1:])
            context = Context(Visibility(queries, keys, edited=added), None, memory, queries[None])
            if whole:
                self.block(x, tap, context)
            else:
                tap("update", self.block.sublayer(x, tap, context))

        return Reference(run, d_model=x.size(-1), variants=self.variants)


def order_in(code: str) -> str:
    """The order in which code unpacks a fused projection, as "qkv", or "" if it does not say."""
    found = re.search(r"(?i)\bx?([qkv])\w*, *x?([qkv])\w*, *x?([qkv])\w* *=", code)
    return "".join(found.groups()).lower() if found else ""


def _by_token(x: Tensor, tokens: int) -> Tensor:
    return (x.transpose(0, 1) if x.size(1) == tokens else x).reshape(tokens, -1).float()


def _by_head(x: Tensor, tokens: int) -> Tensor:
    """A cache has more rows than there are tokens."""
    return x[:, :tokens] if len(x) * x.size(1) % tokens else x.reshape(-1, tokens, x.size(2))


def _matrix(linear: Node, tokens: int) -> Tensor:
    """As one matrix for a token's whole row, though they may map each head by itself."""
    x, weight = (one.read().float() for one in linear.sides)
    parts = len(x) * x.size(1) // tokens
    return torch.block_diag(*weight[:parts].expand(parts, -1, -1))  # type: ignore[no-any-return]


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
        weights = [_matrix(one, tokens) for one in self.readers]
        self.weight = torch.cat([one.unflatten(1, (-1, width)).sum(1) for one in weights])
        self.owners = [one for one, w in zip(self.readers, weights, strict=True) for _ in w]
        outputs = self.outputs.clone().requires_grad_()
        heads = self.of_outputs(outputs)
        reached = torch.stack([_reached(head, outputs).any(dim=0) for head in heads])
        # A head that takes more columns than it has is cut wrongly, which a later step will show.
        is_tidy = (reached.sum(dim=1) == heads.size(2)).all()
        columns = reached.nonzero()[:, 1] if is_tidy else reached.any(dim=0).nonzero()
        self.columns = columns.view(-1, heads.size(2))  # (head, K)

    def of_outputs(self, outputs: Tensor) -> Tensor:
        views = [one.view.like for one in self.readers]
        parts = outputs.split([one.numel() // self.tokens for one in views], dim=1)
        values = (
            x.unflatten(1, (len(like), -1)).transpose(0, 1) if like.size(1) == self.tokens else x
            for x, like in zip(parts, views, strict=True)
        )
        return _by_head(self.stretch(*values), self.tokens)

    def __call__(self, x: Tensor) -> Tensor:
        """Their way from the heads as projected, (head, token, K), to the heads as multiplied."""
        outputs = self.outputs.clone()
        outputs[:, self.columns] = x.transpose(0, 1)
        return self.of_outputs(outputs)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.columns), self.tokens, self.columns.size(1)

    @property
    def name(self) -> str:
        return _name(self.owners[self.columns[0, 0]])

    def by_head(self, heads: int) -> Tensor:
        """(head, K, D): its weights, with those that a group shares repeated."""
        return self.weight[self.columns].repeat_interleave(heads // len(self.columns), dim=0)


def _name(linear: Node) -> str:
    name = min(one.name for one in linear.sides[1].node.weights)
    return re.sub(r"[._]weight$", "", name)


def _reached(result: Tensor, x: Tensor) -> Tensor:
    """The cells of x on which the result depends."""
    (gradient,) = torch.autograd.grad(result, x, torch.rand_like(result), retain_graph=True)
    return gradient != 0


class TheirAttention:
    """`heads` is the number that their code states, if it does."""

    @torch.enable_grad()
    def __init__(
        self, sublayer: FoundSublayer, lengths: Sequence[int], width: int, heads: int | None
    ) -> None:
        self.sublayer, self.width, mixes = sublayer, width, sublayer.mixes
        scores = sublayer.of_kind("scores")
        self.weights = [mix.sides[1 - value_side(mix)] for mix in mixes]
        inner = feeders(*(one.sides[0] for one in sublayer.writers))
        if feeders(*self.weights) != scores or not set(inner) <= set(mixes):
            raise UnknownLayoutError("Its attention has more products than ours.")
        self.q, self.k = (_Projection([x.sides[n] for x in scores], lengths, width) for n in (0, 1))
        self.values = [View(x.node, x.like.mT) for x in (m.sides[value_side(m)] for m in mixes)]
        self.v = _Projection(self.values, lengths, width)
        if self._keys_come_first(scores[0]):
            self.q, self.k = self.k, self.q
        self.heads, _, d_k = self.q.shape
        if self.heads == 1 and heads and not d_k % heads:  # they forgot to split
            self.heads = heads
        self.scores, self.output_names = scores[0], list(map(_name, sublayer.writers))

    def _keys_come_first(self, scores: Node) -> bool:
        """An einsum may compute K Qᵀ. Then a row of weights follows from a column of scores."""
        x = torch.randn(scores.view.like.shape, requires_grad=True)
        weights = Stretch([scores.view], self.weights[0])(x)
        reached = _reached(weights[0, weights.size(1) // 2], x).any(dim=0)
        return bool(reached.any(dim=0).sum() == 1 < reached.any(dim=1).sum())

    def _by_query(self, weights: Tensor) -> Tensor | None:
        weights, shape = weights[..., : self.k.tokens], (self.heads, self.q.tokens, self.k.tokens)
        return (
            weights.reshape(shape) if weights.shape.numel() == torch.Size(shape).numel() else None
        )

    def _merged(self) -> tuple[Tensor, Tensor | None]:
        """Their heads side by side, and W_O, both with the columns in our order."""
        tokens, writers = self.q.tokens, self.sublayer.writers
        products = zip(self.weights, self.values, strict=True)
        heads = torch.cat([a.read().float() @ b.read().float() for a, b in products])
        ours = _by_token(_by_head(heads, tokens), tokens)
        if not writers:
            return ours, None
        theirs = torch.cat([_by_token(one.sides[0].read(), tokens) for one in writers], dim=1)
        d_out = writers[0].view.like.size(2)
        w_o = torch.cat([_matrix(x, tokens).unflatten(0, (-1, d_out)).sum(0) for x in writers], 1)
        order = (ours.T[:, None] - theirs.T).abs().sum(dim=2).argmin(dim=1)
        return (
            (theirs[:, order], w_o[:, order])
            if close(theirs[:, order], ours).all()
            else (theirs, w_o)
        )

    @property
    def update(self) -> Tensor:
        concat, w_o = self._merged()
        return concat if w_o is None else concat @ w_o.T

    def _miscast(self) -> str:
        """The mistake, if the parts that their projections play contradict what they are called."""
        q, k, v = parts = self.q, self.k, self.v
        first = [one.weight[one.columns[0, 0]] for one in parts]
        if first[0].equal(first[1]) or first[0].equal(first[2]):
            return "projection-reused"
        if first[1].equal(first[2]):
            return "keys-as-values"
        keys, values = (one.by_head(len(q.columns))[:, 0, 0].tolist() for one in (k, v))
        if len(set(zip(keys, values, strict=True))) > len(set(keys)):
            return "groups-mismatched"
        called = "".join(weight_role(one.name) for one in parts)
        if q.readers == k.readers == v.readers and len(q.readers) == 1 and q.readers[0].calls:
            code = q.readers[0].calls[0].f_code
            said = order_in(
                "".join(linecache.getlines(code.co_filename)[code.co_firstlineno :][:30])
            )
            ranks = torch.stack([one.columns[0, 0] for one in parts]).argsort().argsort()
            called = "".join(said[rank] for rank in ranks) if said else ""
        return {"kqv": "q-k-swapped", "qvk": "k-v-swapped"}.get(called, "")

    def carried(self, found: Comparison, **settings: Any) -> OurAttention | None:
        """Ours, with their weights and choices. None if a mistake has shown already."""
        failures, (_, queries, d_k) = len(found.failures), self.q.shape
        if cause := self._miscast():
            found.fail("projections", "A projection plays the wrong part.", cause, self.scores, "k")
            return None
        found.ok("projections")
        q, k, v = (one.by_head(len(self.q.columns)) for one in (self.q, self.k, self.v))
        if len(groups := k[:, 0].unique(dim=0)) < len(q):
            found.features.append(f"grouped heads ({len(groups)} for {len(q)})")
        x = torch.randn(self.q.shape)
        if close(self.q(3 * x), self.q(x), 0.03).all():
            is_centred = close(self.q(x + 1), self.q(x), 0.03).all()
            settings |= {"qk_norm": True, "norm": "layer" if is_centred else "rms"}
            found.features.append("a norm of Q and K")
        turned = [matrices_of(one, one.shape) for one in (self.q, self.k, self.v)]
        rotary = None
        if turns(turned[2]):
            found.fail("rotary", "V depends on its position.", "rotary-on-values", self.scores, "v")
        elif any(map(turns, turned)):
            files = {
                frame.f_code.co_filename for one in self.q.stretch.nodes for frame in one.calls
            }
            code = "".join(line for file in files for line in linecache.getlines(file))
            product = next((one for one in self.q.stretch.nodes if one.name == "mul"), self.scores)
            order, rotary = read_rotation(turned[0], turned[1], found, code, product)
            q, k = q[:, order], k[:, order]
            found.features.append("rotary positions")
        if len(found.failures) > failures:
            return None
        weigh = Stretch([one.view for one in self.q.readers], *self.weights)
        if weigh.cap:
            found.features.append("a soft cap of the scores")
        sizes = {"heads": self.heads, "d_head": len(q) * d_k // self.heads, "d_model": self.width}
        config = Config(vocab_size=1, dropout=0.0, score_cap=weigh.cap, **sizes, **settings)
        w_o = self._merged()[1]
        weights = [one.flatten(0, 1) for one in (q, k, v)] + ([] if w_o is None else [w_o])
        ours = OurAttention.of(config, *weights)
        ours.block.sublayer.rotary = rotary  # type: ignore[assignment]
        blank = self._by_query(weigh(*(torch.zeros(one.like.shape) for one in weigh.starts)))
        if blank is not None and queries == self.k.tokens:
            ours.variants = _by_distance(blank)
            found.features += [one.description for one in ours.variants]
        return ours

    def compare(self, found: Comparison, causal: bool | None) -> None:
        """`causal` is None if it may be so or not."""
        if (ours := self.carried(found)) is None:
            return
        sublayer, queries, keys = self.sublayer, self.q.tokens, self.k.tokens
        x = sublayer.read.rows(self.width)[None, :queries]
        memory = sublayer.memory and sublayer.memory.rows(self.width)[None, :keys]
        references = [
            ours.on(x, memory, Visibility(torch.arange(queries), torch.arange(keys), None, one).M)
            for one in ([True, False] if causal is None else [causal])
        ]
        pool = [*_POOL, *([] if causal else [catalogue.CAUSAL])]
        weights = self._by_query(torch.cat([one.read().float() for one in self.weights]))
        known: Mistakes = ()
        for role, theirs in {"weights": weights, "concat": self._merged()[0]}.items():
            if theirs is None:
                continue
            step, most = SUBLAYER.steps[role], 1 if found.failures else 2
            trials = [Trial(theirs[None], x, step.name, found.tolerance) for x in references]
            finding = diagnose(trials, pool, known, most=most)
            if role == "weights" and not finding.explanations:
                is_free = ours.block.sublayer.q_norm is not None  # the norms' gains set the scale
                finding = diagnose(trials, _other_scale(theirs, references[0], is_free), most=1)
            known, name = finding.mistakes, "weights" if role == "weights" else "heads"
            is_scale = role == "weights" and any("scal" in one.name for one in known if one.fix)
            check = finding.check(
                "scaling" if is_scale else name, step.formula, ("batch", *step.axes)
            )
            found.add(check, self.scores if role == "weights" else sublayer.products[-1], role)
            found.notes += finding.remarks if finding.passed else []
            if not finding.explanations or not theirs.isfinite().all():
                return
            if role == "weights":
                found.ok("scaling")
        if not sublayer.writers and self.heads > 1:
            found.fail(
                "heads", "No linear map follows the heads.", "missing-w-o", self.scores, "update"
            )


def _by_distance(blank: Tensor) -> Mistakes:
    """A window, and a bias by distance, from the weights that scores of 0 give."""
    tokens, seen = blank.size(1), int((blank[0, -1] > 0).sum())
    behind = torch.arange(tokens)[:, None] - torch.arange(tokens)
    found = []
    if 1 < seen < tokens and blank[0, -1, -seen:].all():
        found.append(catalogue.window(behind.abs() >= seen))
    # The last row has every distance back, and the first every distance ahead.
    back, ahead = (
        (x / x[:, :1]).log().nan_to_num(0, 0, 0) for x in (blank[:, -1].flip(1), blank[:, 0])
    )
    if (back[:, 1:].diff().abs() > 1e-3).sum() > 2 * len(back):
        found.append(
            catalogue.bias(back[:, behind.abs()].where(behind >= 0, ahead[:, behind.abs()]))
        )
    return tuple(found)


def _other_scale(weights: Tensor, reference: Reference, is_free: bool) -> list[Mistake]:
    """The factor between our scores and the logarithms of their weights, if there is one."""
    rows = weights[:, -1].log(), reference.replay()[SUBLAYER.steps["scores"].name][0, :, -1]
    factor = multiple(*(one - one.mean(dim=1, keepdim=True) for one in rows))
    return [catalogue.scaled_by(factor, is_free)] if factor else []
