"""What is known about a step before any number is computed."""

from dataclasses import dataclass
from typing import Literal

Axis = Literal["head", "token", "query", "key", "width", "d_head", "concat", "hidden", "vocabulary"]

# How a step follows from its operands, which are steps or parameters, in this order.
Operation = Literal[
    "given",  # no operands: ids, sinusoids, a mask
    "lookup",  # table, and ids if it has them: the table's rows, by id, by position or row 0
    "bucket",  # table: one entry, chosen by the head and the distance from query to key
    "copy",  # x
    "scale",  # x, times `factor`
    "add",  # x, y, …: a mask is the same for every head
    "multiply",  # x, y, cell by cell
    "linear",  # x, W and maybe b; with a head axis, head h has columns h·d_head onwards
    "dot",  # q, k: each query's row with each key's row
    "softmax",  # x, along its last axis
    "mix",  # weights, v: their matrix product in each head
    "concat",  # heads, side by side
    "activation",  # x, through the config's activation
    "norm",  # x, gamma and, for LayerNorm, beta
]


@dataclass(frozen=True)
class Step:
    name: str
    title: str
    sentence: str
    formula: str  # in plain text
    latex: str
    axes: tuple[Axis, ...]
    operation: Operation
    operands: tuple[str, ...]
    stack: str  # whose tokens the "token" and "query" axes run over
    key_stack: str  # whose tokens the "key" axis runs over
    factor: float = 1.0
