"""What is known about a step before any number is computed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Axis = Literal[
    "head",
    "kv_head",  # only where groups of heads share keys and values
    "token",  # a stack's rows, which tracing/axis.py describes
    "query",
    "key",
    "text",  # the one row that a classifier keeps for the whole text
    "width",
    "d_head",
    "concat",
    "hidden",
    "rank",  # of an adapter
    "all_heads",  # side by side, before they are split
    "all_kv_heads",
    "vocabulary",
    "label",
    "pooled",  # twice the width, where a picture's class token and its mean stand side by side
    "expert",
    "choice",  # a token's first expert, its second, …
    "expert_hidden",
    "channel",  # a pixel's colour, or a band of frequencies
    "pixel_row",
    "pixel_column",
    "patch",  # the rows without the class token
    "patch_pixel",  # by channel, then row, then column
    "frame",  # of a spectrogram: two for each row of the encoder
    "frame_window",  # by channel, then by the frame before, its own and the next
    "pair_window",  # likewise, by column
    # Only parameters have these:
    "position",
    "segment",
    "bucket",
    # And only their gradients these:
    "row",
    "vector",  # the one row of a bias or a gain
]

# A stack's embedder ends with its input and its masks; its end is any final norm, and its output.
Part = Literal["embedder", "layer", "end", "head"]
SublayerKind = Literal["self_attention", "cross_attention", "feed_forward"]

# How a step follows from its operands, which are steps or parameters, in this order.
Operation = Literal[
    "given",  # no operands: ids, pixels, a spectrogram, sinusoids, a mask
    "lookup",  # table, and ids if it has them: the table's rows, by id, by position or by segment
    "bucket",  # table: one entry, chosen by the head and the distance from query to key
    "copy",  # x
    "pool",  # x: one row from all, as `function` says: a value of Config.pooling
    "scale",  # x, times `factor`
    "add",  # x, y, …: a mask is the same for every head
    "multiply",  # x, y, cell by cell: a vector y is the same for every row
    "linear",  # x, W and maybe b; with a head axis, head h has columns h·d_head onwards
    "adapt",  # base, up: base + factor · up; with a head axis, cut into heads as "linear" is
    "rotate",  # x: columns i and i + pairs of each head turn by the token's position
    "dot",  # q, k: each query's row with each key's row, in the head's key-value head
    "softmax",  # x, along its last axis
    "mix",  # weights, v: their matrix product in each head
    "concat",  # heads, side by side
    "activation",  # x, through `function`
    "norm",  # x, gamma and, for LayerNorm, beta: along the last axis
    "cap",  # x: factor · tanh(x / factor)
    "normalize",  # x: each row divided by its "sum" or its "length", as `function` says
    "patches",  # pixels: each patch's, in a row
    "prepend",  # table, x: the table's one row, then those of x
    "windows",  # x: cell (t, 3c + j) is x(factor · t + j − 1, c), or 0 beyond the ends
    "top",  # x: the columns of each row's largest numbers, largest first
    "gather",  # x, chosen: cell (t, c) is x(t, chosen(t, c))
    "expert_linear",  # x, chosen, W and maybe b: cell (c, t, ·) uses those of expert chosen(t, c)
    "blend",  # shares, x: cell (t, ·) is the sum over c of shares(t, c) · x(c, t, ·)
]


@dataclass(frozen=True, kw_only=True)
class Step:
    name: str
    role: str  # what it is within its owner: "q", "weights", "norm", "ids", "mask", "logits", …
    owner: str  # the name of its sublayer, or else its stack or "output_head"
    part: Part
    stack: str  # whose rows the "token" and "query" axes run over
    key_stack: str  # whose rows the "key" axis runs over
    layer: int | None
    sublayer: SublayerKind | None

    title: str
    sentence: str
    formula: str  # in plain text
    latex: str

    axes: tuple[Axis, ...]  # with three, the step is one matrix for each index of the first
    operation: Operation
    operands: tuple[str, ...]
    factor: float = 1.0
    function: str = ""  # such as an activation's name
    window: int | None = None  # of a mask that has one

    @property
    def by_head(self) -> bool:
        """Whether it is one matrix for each head or key-value head."""
        return self.axes[0] in ("head", "kv_head")

    @property
    def symbol(self) -> str:
        """The left side of its formula, or else its role."""
        left = re.match(r"(\w+)(\(.*?\)|\[.*?\])?( = |$)", self.formula)
        if self.operation == "mix":  # "head, head 0" would stutter
            return "A V"
        return left[1] if left else self.role.replace("_", " ")


@dataclass(frozen=True, kw_only=True)
class Parameter:
    """A weight, as the equations use it: x · W."""

    name: str
    symbol: str  # W_Q, b_1, gamma, E, …
    step: str  # the first that uses it
    stack: str
    axes: tuple[Axis, ...]


@dataclass(frozen=True, kw_only=True)
class Sublayer:
    name: str
    stack: str
    layer: int
    kind: SublayerKind
    steps: Mapping[str, Step]  # by role, in order
    addend: Step  # what joins the residual stream: the update, or the last step that follows it
