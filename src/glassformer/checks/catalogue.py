"""Known mistakes and legitimate variants, each as an edit of our forward pass."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from glassformer.checks.mistaken_pass import Edit, EditContext, Mistake, causes


def _divided(name: str, what: str, divisor: Callable[[EditContext], float]) -> Mistake:
    fix = "Divide Q Kᵀ by √d_k, where d_k is the width of one head: q.size(-1) ** 0.5."
    edits = {"scaled": lambda x, at: at["scores"] / divisor(at) if at.step.sublayer else x}
    return Mistake(name, f"The scores are {what}.", fix, edits)


def scaled_by(factor: float, is_sound: bool) -> Mistake:
    mistake = _divided("wrong-scale", f"multiplied by {factor:.4g}", lambda at: 1 / factor)
    return replace(mistake, fix="") if is_sound else mistake


def window(hidden: Tensor) -> Mistake:
    edits = {"mask": lambda x, at: x.masked_fill(hidden, -torch.inf)}
    return Mistake("window", "a sliding window", "", edits)


def bias(added: Tensor) -> Mistake:
    return Mistake("bias", "a bias by distance", "", {"masked": lambda x, at: x + added})


def _softmax(over: str, *axes: int) -> Mistake:
    fix = "Take it over the keys, on the last axis, so that each query's weights add up to 1."
    edits = {"weights": lambda x, at: (at["masked"] - at["masked"].logsumexp(axes, True)).exp()}
    return Mistake("softmax-wrong-axis", f"The softmax runs over {over}.", fix, edits)


def _weak(value: float, added: bool) -> Mistake:
    how = f"only lowered by {-value:g}" if added else f"set to about {value:g}"
    return Mistake(
        "mask-too-weak", f"Hidden scores are {how}, so hidden keys still get weight.",
        "Set them to −∞ or -1e9: not to -1e-9, and not by multiplying with the mask.",
        {"masked": lambda x, at: x.where(~at.hidden, at["scaled"] + value if added else value)},
    )  # fmt: skip


def _weakly_written(value: float) -> Mistake:
    return Mistake(
        "mask-too-weak", f"The mask adds {value:g} to a score, which does not hide it.",
        "Add −∞ or -1e9 (not -1e-9).", {"mask": lambda x, at: x.nan_to_num(neginf=value)},
    )  # fmt: skip


def _hidden_as(value: float, x: Tensor, at: EditContext) -> Tensor:
    return x.masked_fill(at.hidden, value)


def _shifted(by: int, effect: str) -> Mistake:
    def edit(x: Tensor, at: EditContext) -> Tensor:
        later = torch.ones_like(x, dtype=torch.bool).triu(x.size(2) - x.size(1) + 1)
        if x.size(1) == 1 or not x[later].isneginf().all():
            return x
        padding = x[:, -1:]  # the last query sees every key that is not padding
        return padding + torch.full_like(x, -torch.inf).triu(1 + by)

    return Mistake(
        "mask-off-by-one", f"The causal mask is off by one: {effect}.",
        "Keep tril(diagonal=0), or hide triu(diagonal=1).", {"mask": edit},
    )  # fmt: skip


def _inverted(x: Tensor, at: EditContext) -> Tensor:
    hidden = x.isneginf()
    return torch.zeros_like(x).masked_fill(~hidden, -torch.inf) if hidden.any() else x


def _viewed(x: Tensor, at: EditContext) -> Tensor:
    return x.transpose(1, 2).reshape(x.shape)


def _among_heads(x: Tensor, at: EditContext) -> Tensor:
    q, k, v = (at[step].transpose(1, 2) for step in "qkv")
    if q.shape != k.shape:
        return x
    return ((q @ k.mT / math.sqrt(q.size(-1))).softmax(dim=-1) @ v).flatten(2)


def _without_w_o(x: Tensor, at: EditContext) -> Tensor:
    is_attention = at.step.sublayer != "feed_forward"
    return at["concat"] if is_attention and at["concat"].shape == x.shape else x


def _queries_as(role: str, at: EditContext) -> Tensor:
    is_cross = at.step.sublayer == "cross_attention"
    return at[role if is_cross or at[role].shape != at["q"].shape else "q"]


def _norm(name: str, description: str, fix: str, normalised: Edit) -> Mistake:
    edits = {"norm": lambda x, at: at.affine(normalised(at.previous, at))}
    return Mistake(name, description, fix, edits)


def _standard(
    x: Tensor, at: EditContext, axes: Any = (-1,), lost: int = 0, outside: bool = False
) -> Tensor:
    x, eps = x - x.mean(axes, keepdim=True) if at.reference.centred else x, at.reference.eps
    count = math.prod(x.size(axis) for axis in axes)
    variance = x.square().sum(axes, keepdim=True) / (count - lost)
    return x / (variance.sqrt() + eps if outside else (variance + eps).sqrt())


def _with_epsilon(mistake: Mistake, eps: float) -> Mistake:
    def edit(x: Tensor, at: EditContext) -> Tensor:
        return mistake.edits["norm"](x, replace(at, reference=replace(at.reference, eps=eps)))

    return replace(mistake, edits={"norm": edit})


def _waves(x: Tensor, exponent: Callable[[Tensor, int], Tensor], first: int = 0) -> Tensor:
    """Sinusoids whose column j has the frequency 10000^−exponent(j, d)."""
    position, column = (torch.arange(n, dtype=torch.float64) for n in x.shape[1:])
    angles = (position[:, None] + first) / 10000 ** exponent(column, x.size(2))
    return torch.where(column % 2 == 0, angles.sin(), angles.cos()).to(x).expand_as(x)


def _exponent(what: str, exponent: Callable[[Tensor, int], Tensor]) -> Mistake:
    return Mistake(
        "wrong-exponent", f"The exponent of 10000 is wrong: {what}.",
        "Columns 2i and 2i+1 share the exponent 2i/d. For column j, that is 2*(j//2)/d.",
        {"position": lambda x, at: _waves(x, exponent)},
    )  # fmt: skip


_ADD_AND_NORM = "Write LayerNorm(x + Sublayer(x)), or x + Sublayer(LayerNorm(x)) for pre-norm."
_OWN_PROJECTIONS = "Give Q, K and V a projection each."
_INSIDE = "Put ε under the root: (x − mean) / sqrt(variance + ε)."
_PER_TOKEN = "Take the mean and the variance over axis -1, for each token by itself."

# fmt: off
ATTENTION = (
    _divided("no-scaling", "not scaled", lambda at: 1),
    _divided("scaled-by-d-model", "divided by √d_model", lambda at: at.reference.d_model**0.5),
    _divided("scaled-without-root", "divided by d_k, with no root", lambda at: at["q"].size(3)),
    _divided("scaled-without-root", "divided by d_model", lambda at: at.reference.d_model),
    _divided("scaled-by-length", "divided by the root of the number of tokens",
             lambda at: at["k"].size(2) ** 0.5),
    _divided("scaled-by-heads", "divided by the root of the number of heads",
             lambda at: at["q"].size(1 if at["q"].size(1) > 1 else 3) ** 0.5),
    _divided("scaled-up", "multiplied by √d_k", lambda at: at["q"].size(3) ** -0.5),
    Mistake("scaled-after-softmax", "The weights are divided by √d_k, and the scores are not.",
            "Scale the scores first, then take the softmax.",
            {"scaled": lambda x, at: at["scores"] if at.step.sublayer else x,
             "weights": lambda x, at: x / at["q"].size(3) ** 0.5}),
    _softmax("the queries", 2), _softmax("the heads", 1), _softmax("the batch", 0),
    _softmax("the whole matrix", 2, 3), _softmax("the whole array", 0, 1, 2, 3),
    Mistake("no-softmax", "The scores are used as weights.", "Take their softmax over the keys.",
            {"weights": lambda x, at: at["masked"]}),
    Mistake("k-v-swapped", "K and V are swapped: the queries meet V, and the weights average K.",
            "Compute softmax(Q Kᵀ / √d_k) V, and check the order of the arguments in each call.",
            {"scores": lambda x, at: at["q"] @ at["v"].mT,
             "heads": lambda x, at: at["weights"] @ at["k"]}),
    Mistake("keys-as-values", "The weights average K, and V is not used.",
            "Multiply the weights by V, which has a projection of its own.",
            {"heads": lambda x, at: at["weights"] @ at["k"]}),
    Mistake("q-k-swapped", "The scores are K Qᵀ, so each row belongs to a key.",
            "Compute Q Kᵀ: a row for each query.",
            {"scores": lambda x, at: x.mT if x.size(2) == x.size(3) else x}),
)

INVERTED = Mistake(
    "mask-inverted", "The mask is inverted: it hides what it should keep, and keeps the rest.",
    "Negate the mask, or the test that reads it.", {"mask": _inverted})

TRANSPOSED = Mistake(
    "mask-transposed", "The mask is transposed: its rows are keys and its columns queries.",
    "Give it a row for each query and a column for each key.",
    {"mask": lambda x, at: x.mT if x.size(1) == x.size(2) else x})

CAUSAL = Mistake(
    "causal-encoder", "Later keys are hidden, in an attention that should see them all.",
    "Give the causal mask to the decoder's self-attention alone.",
    {"mask": lambda x, at: x + torch.full_like(x, -torch.inf).triu(1)})

MASK = (
    INVERTED,
    TRANSPOSED,
    _shifted(1, "each token also sees the next one"),
    _shifted(-1, "no token sees itself"),
)

# In a mask that is made to be added to the scores
WRITTEN_MASK = tuple(map(_weakly_written, (-1e-9, -1, -9, -10)))

MASKING = (
    Mistake("mask-ignored", "The mask has no effect.",
            "Apply it before the softmax, and keep the result: scores = scores.masked_fill(…).",
            {"masked": lambda x, at: at["scaled"]}),
    *(_weak(value, added=False) for value in (0, -1, -9, -10)),
    *(_weak(value, added=True) for value in (-1, -10)),
    *(Mistake("mask-after-softmax",
              "The mask is applied after the softmax, so hidden keys have taken their share.",
              "Mask the scores with −∞ first, then take the softmax.",
              {"masked": lambda x, at: at["scaled"], "weights": partial(_hidden_as, value)})
      for value in (0, -1e9, -torch.inf)),
)

HEADS = (
    Mistake("heads-split-without-transpose",
            "The heads are split by a reshape alone, which deals out tokens instead of columns.",
            "Use x.view(batch, tokens, heads, d_k).transpose(1, 2).",
            {"q": _viewed, "k": _viewed, "v": _viewed}),
    Mistake("heads-split-without-transpose",
            "The head axis stays behind the tokens, so a token's heads attend to one another.",
            "Use x.view(batch, tokens, heads, d_k).transpose(1, 2), and transpose back to merge.",
            {"q": lambda x, at: x, "concat": _among_heads}),
    Mistake("heads-merged-without-transpose",
            "The heads are merged by a reshape alone, which mixes different tokens in a row.",
            "Use x.transpose(1, 2).reshape(batch, tokens, heads * d_k).",
            {"concat": lambda x, at: at["heads"].reshape(x.shape)}),
    Mistake("heads-not-split", "All heads share one set of scores, as if there were one wide head.",
            "Split Q, K and V into heads before Q Kᵀ.",
            {"scores": lambda x, at: x.sum(1, keepdim=True).expand_as(x)}),
    Mistake("projection-reused", "The keys are made with W_Q.", _OWN_PROJECTIONS,
            {"scores": lambda x, at: at["q"] @ _queries_as("k", at).mT}),
    Mistake("projection-reused", "The values are made with W_Q.", _OWN_PROJECTIONS,
            {"heads": lambda x, at: at["weights"] @ _queries_as("v", at)}),
    Mistake("missing-w-o", "The concatenated heads are passed on without W_O.",
            "Multiply them by the output projection W_O.",
            {"update": _without_w_o}),
)

RESIDUAL = (
    Mistake("missing-residual", "A sublayer's input is not added to its result.", _ADD_AND_NORM,
            {"sum": lambda x, at: at["update"] if at.step.sublayer else x}),
)

_UNBIASED = _norm("unbiased-variance", "The variance divides by n − 1.",
                  "Divide by n: x.var(-1, unbiased=False). torch's var and std divide by n − 1.",
                  lambda x, at: _standard(x, at, lost=1))
_OUTSIDE = _norm("epsilon-outside-root", "ε is added to the standard deviation.", _INSIDE,
                 lambda x, at: _standard(x, at, outside=True))

NORM = (
    _UNBIASED,
    _OUTSIDE,
    replace(_norm("std-plus-epsilon", "The divisor is x.std() + ε.", _INSIDE,
                  lambda x, at: _standard(x, at, lost=1, outside=True)),
            combines=(_UNBIASED, _OUTSIDE)),
    *(_norm("norm-wrong-axis", f"The norm runs over the {what}.", _PER_TOKEN,
            partial(_standard, axes=axes))
      for what, axes in [("tokens", (1,)), ("batch", (0,)), ("whole sentence", (1, 2)),
                         ("whole array", (0, 1, 2))]),
    _norm("norm-without-root", "The norm divides by the variance, not by its root.", _INSIDE,
          lambda x, at: (y := x - x.mean(-1, True) if at.reference.centred else x)
          / (y.square().mean(-1, True) + at.reference.eps)),
)

# Not for a worked example, where they would fit too many slips of arithmetic
IN_NORM_ONLY = (
    _norm("norm-sum-not-mean", "The squares are summed, and not averaged.",
          "Take x.pow(2).mean(-1, keepdim=True).",
          lambda x, at: _standard(x, at, lost=x.size(-1) - 1)),
    _norm("clamped", "Its ε is a floor under the divisor.", "",
          lambda x, at: x / x.square().mean(-1, True).sqrt().clamp(min=at.reference.eps)),
)

WHOLE_WIDTH = Mistake("whole-width", "a norm of Q and K over the whole width", "",
                      {"q_norm": lambda x, at: _standard(at["q"], at, axes=(1, 3)),
                       "k_norm": lambda x, at: _standard(at["k"], at, axes=(1, 3))})

# Whoever works an example may not use its ε, which shows from the fourth decimal on.
OTHER_EPSILON = tuple(
    _with_epsilon(mistake, eps)
    for mistake in (_norm("other-epsilon", "Its norm has a smaller ε, or none.", "", _standard),
                    *NORM[:3])
    for eps in (1e-6, 0.0)
)

POSITIONS = (
    _exponent("it is i/d, half of what it should be", lambda j, d: (j // 2) / d),
    _exponent("the column number 2i is doubled again", lambda j, d: 4 * (j // 2) / d),
    _exponent("it is 2j/d for each column j", lambda j, d: 2 * j / d),
    _exponent("it is j/d for each column j, so a cosine differs from its sine", lambda j, d: j / d),
    _exponent("its sign is reversed", lambda j, d: -2 * (j // 2) / d),
    _exponent("an integer division makes it 0", lambda j, d: 0 * j),
    Mistake("positions-not-added", "No positions are added.",
            "Fill the table, add it, and keep the result: x = x + pe[: x.size(1)].",
            {"position": lambda x, at: torch.zeros_like(x)}),
    Mistake("positions-wrong-axis", "Every token gets the same position.",
            "Cut the table by the number of tokens, not by the size of the batch.",
            {"position": lambda x, at: x[:, :1].expand_as(x)}),
    Mistake("spaced-to-10000", "Its frequencies end at exactly 1/10000, as in Tensor2Tensor.", "",
            {"position": lambda x, at: _waves(x, lambda j, d: (j // 2) / max(d // 2 - 1, 1))}),
    Mistake("positions-from-1", "It counts positions from 1.", "",
            {"position": lambda x, at: _waves(x, lambda j, d: 2 * (j // 2) / d, first=1)}),
    # These two reorder the columns of whatever came before them.
    Mistake("cosines-first", "It puts the cosine before the sine.", "",
            {"position": lambda x, at: x if x.size(2) % 2 else x[..., torch.arange(x.size(2)) ^ 1]},
            stacks=True),
    Mistake("in-halves", "Each wave has half of the columns, instead of every other one.", "",
            {"position": lambda x, at: torch.cat([x[..., 0::2], x[..., 1::2]], 2)}, stacks=True),
)

_GATING = "Write w_2(silu(w_1(x)) * w_3(x))."
FEED_FORWARD = (
    Mistake("no-activation", "No activation follows the first linear map.",
            "Put one between the linear maps, and keep its result: w_2(relu(w_1(x))).",
            {"activated": lambda x, at: at["hidden"]}),
    Mistake("gate-added", "The gate is added to the activated units, and does not multiply them.",
            _GATING, {"gated": lambda x, at: at["activated"] + at["gate"]}),
    Mistake("activation-misplaced", "The activation is taken of the product.", _GATING,
            {"gated": lambda x, at: at.reference.activation(at["hidden"] * at["gate"])}),
    Mistake("activation-misplaced", "Both factors have the activation.", _GATING,
            {"gated": lambda x, at: at["activated"] * at.reference.activation(at["gate"])}),
)

_ROUTING = "Take the softmax over the experts, and multiply each one's result by its share."
ROUTER = (
    Mistake("router-wrong-axis", "The router's softmax runs over the tokens.", _ROUTING,
            {"router_probabilities": lambda x, at: at["router_scores"].softmax(dim=1)}),
    Mistake("router-wrong-axis", "The softmax of the best scores runs over the tokens.", _ROUTING,
            {"shares": lambda x, at: at["router_scores"].gather(-1, at["chosen"]).softmax(dim=1)
             .sort(descending=True).values}),
    Mistake("router-no-softmax", "The router's scores are used as shares.", _ROUTING,
            {"shares": lambda x, at: at["router_scores"].gather(-1, at["chosen"])}),
    Mistake("router-picks-lowest", "The experts with the lowest scores are chosen.",
            "Take the largest, with topk.",
            {"chosen": lambda x, at: at.previous.argsort()[..., : x.size(2)].flip(2)}),
    Mistake("sigmoid", "Its router takes a sigmoid of each score.", "",
            {"router_probabilities": lambda x, at: at["router_scores"].sigmoid()}),
    Mistake("unnormalised", "The chosen experts' shares are not made to add up to 1.", "",
            {"shares": lambda x, at: at["chosen_probabilities"]}),
)

_TURN = "Turn each pair (a, b) of Q and of K to (a cos − b sin, a sin + b cos)."
# These show in how a pass is wired, or in what was measured.
_OBSERVED = [Mistake(*one) for one in (
    ("projection-reused", "W_Q also makes the keys or the values.", _OWN_PROJECTIONS),
    ("groups-mismatched", "A head's keys and its values belong to different groups.",
     "Repeat K and V in the same way."),
    ("rotary-wrong-sign", "A sign is wrong, so the pairs are not turned alike.", _TURN),
    ("rotary-sin-cos-swapped", "The sines and the cosines have changed places.", _TURN),
    ("rotary-on-one-side", "Only one of Q and K is turned.", _TURN),
    ("rotary-on-values", "V is turned too.", "Turn Q and K, and leave V as it is."),
    ("rotary-pairs-mixed", "The two columns of a pair have different angles.",
     "Lay out the table as the pairs are: cat for halves, repeat_interleave for neighbours."),
    ("rotary-wrong-axis", "The angle goes by the head, and not by the position.",
     "Line up the table's rows with the axis of the tokens."),
    ("rotary-wrong-frequencies", "The exponent of the base is wrong.",
     "Take base ** (-arange(0, d_k, 2) / d_k), where d_k is the width of one head."),
    ("experts-not-weighted", "The experts' results are added without their shares.", _ROUTING),
    ("norm-on-residual", "The norm is on the residual path: x's norm is added back, and not x.",
     _ADD_AND_NORM),
    ("norm-before-add", "The sublayer's result is normalised, and the sum is not.", _ADD_AND_NORM),
    ("stale-residual", "What is added back is not this sublayer's input, but an earlier one's.",
     _ADD_AND_NORM),
    ("missing-norm", "A sublayer has no norm, before it or after it.", _ADD_AND_NORM),
    ("no-epsilon", "Nothing is added to the variance, so a constant row is divided by 0.",
     "Divide by sqrt(variance + 1e-5)."),
    ("scaled-after-positions", "The embeddings are scaled after the positions are added.",
     "Scale first: embedding(ids) * sqrt(d_model) + positions."),
    ("embeddings-wrong-scale", "The embeddings' factor is another power of d_model.",
     "Multiply them by √d_model, or by nothing."),
    ("dropout-left-on", "Dropout acts after eval() too.",
     "Hold an nn.Dropout in the module, or make F.dropout and dropout_p heed self.training."),
    ("cache-positions", "With the cache, a new token does not get its own position.",
     "Count positions from the number of tokens that the cache holds."),
    ("cache-contents", "The cache does not give back the earlier keys and values.",
     "Store K, once turned, and V of every token, in order, and read them all."),
    ("cache-mask", "With the cache, a new token does not see all tokens so far, and only those.",
     "Line up the causal mask with the last keys. is_causal=True lines it up with the first."),
)]
# fmt: on

_ALL = (*ATTENTION, *HEADS, *RESIDUAL, *POSITIONS, *MASK, CAUSAL, *MASKING, *NORM, *IN_NORM_ONLY)
BY_NAME = {one.name: one for one in (*_ALL, *FEED_FORWARD, *ROUTER, *_OBSERVED)}
NAMES = {one.name for one in causes([*BY_NAME.values(), scaled_by(2, is_sound=False)])}
