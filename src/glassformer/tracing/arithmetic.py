"""How one cell of a step follows from its operands, as plain data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from glassformer.core.config import Config
from glassformer.core.positions import RelativePositions
from glassformer.core.rotary import frequencies
from glassformer.steps.step import Step
from glassformer.steps.table import matching, step_table
from glassformer.tracing.lesson import Cell
from glassformer.tracing.recording import Recording


@dataclass(frozen=True)
class Fixed:
    """A number that takes no arithmetic, and why it is what it is."""

    reason: str


@dataclass(frozen=True)
class Taken:
    """A cell of another step or of a table."""

    source: str
    cell: Cell


@dataclass(frozen=True)
class Sinusoid:
    """function(position / 10000^(two_i / d_model))"""

    function: str
    position: int
    two_i: int
    d_model: int


@dataclass(frozen=True)
class Rotated:
    """gain (a cos θ − b sin θ), or if `second` (a sin θ + b cos θ); θ = position · frequency"""

    a: float
    b: float
    second: bool
    pair: int
    position: int
    frequency: float  # base^(−pair / pairs) / slowdown
    gain: float
    base: float
    pairs: int
    slowdown: float


@dataclass(frozen=True)
class Scaled:
    x: float
    factor: float


@dataclass(frozen=True)
class Activated:
    x: float
    function: str


@dataclass(frozen=True)
class Rest:
    """The terms of a long sum that are not listed."""

    count: int
    total: float


@dataclass(frozen=True)
class Sum:
    """The sum of the terms and the rest. Each term is the product of its factors."""

    terms: tuple[tuple[float, ...], ...]
    rest: Rest


@dataclass(frozen=True)
class Softmax:
    """exp(x − shift) / (the sum of exp(score − shift), and the rest)"""

    x: float
    shift: float  # the row's largest score, where the exponentials would be unwieldy without
    scores: tuple[float, ...]
    rest: Rest


@dataclass(frozen=True)
class Norm:
    """gamma (x − mean) / √(variance + eps) + beta. An RMS norm has neither mean nor beta."""

    x: float
    gamma: float
    beta: float | None
    mean: float | None
    variance: float
    eps: float
    row: tuple[float, ...]
    rest: Rest  # of the row
    rest_of_squares: Rest  # of (row − mean)²


Working = Fixed | Taken | Sinusoid | Rotated | Scaled | Activated | Sum | Softmax | Norm


def with_operands(config: Config, patterns: Sequence[str]) -> list[str]:
    """The steps to record so that those that the globs match can be worked out."""
    table = step_table(config)
    names = matching(table, patterns)
    return names + [one for name in names for one in table[name].operands if one in table]


def work_out(
    recording: Recording, name: str, cell: Cell, most_terms: int | None = None
) -> Working | None:
    """None if the step was edited or an operand was not recorded.

    A sum of more than `most_terms` keeps its largest terms, in their own order.
    """
    step = recording.table[name]
    found = [recording.operand(operand) for operand in step.operands]
    operands = [tensor for tensor in found if tensor is not None]
    if name in recording.edited or len(operands) < len(found):
        return None
    match step.operation:
        case "given":
            return _given(recording, step, cell)
        case "lookup" | "bucket" | "copy" | "pool" | "concat":
            return _taken(recording, step, cell)
        case "scale":
            return Scaled(operands[0][cell].item(), step.factor)
        case "activation":
            return Activated(operands[0][cell].item(), step.function)
        case "add":  # a mask has no head axis
            return Sum(tuple((x[cell[-x.dim() :]].item(),) for x in operands), Rest(0, 0.0))
        case "multiply":
            return Sum((tuple(x[cell].item() for x in operands),), Rest(0, 0.0))
        case "linear":
            x, weight, *bias = operands
            column = cell[-1] + (cell[0] * recording.config.d_k if len(cell) == 3 else 0)
            products = _dot(x[cell[-2]], weight[:, column], most_terms)
            return Sum((*products.terms, *((b[column].item(),) for b in bias)), products.rest)
        case "rotate":
            return _rotated(recording.config, step, operands[0], cell)
        case "dot":
            head, query, key = cell
            return _dot(
                operands[0][head, query],
                operands[1][kv_head_of(recording.config, head), key],
                most_terms,
            )
        case "mix":
            head, query, column = cell
            return _dot(
                operands[0][head, query],
                operands[1][kv_head_of(recording.config, head), :, column],
                most_terms,
            )
        case "softmax":
            return _softmax(operands[0][cell[:-1]].double(), cell[-1], most_terms)
        case "norm":
            return _norm(operands, cell, recording.config.norm_eps, most_terms)


def kv_head_of(config: Config, head: int) -> int:
    """Whose keys and values a head reads."""
    return head // (config.heads // config.groups)


def _rotated(config: Config, step: Step, x: Tensor, cell: Cell) -> Working:
    (head, position, column), pairs = cell, config.rotary_pairs
    if column >= 2 * pairs:
        return Taken(step.operands[0], cell)
    second, pair = divmod(column, pairs)
    a, b = x[head, position, [pair, pair + pairs]].tolist()
    frequency = frequencies(config)[pair].item()
    base = config.rotary_base
    # To 6 digits, which is what the frequency's float32 holds
    slowdown = float(f"{base ** (-pair / pairs) / frequency:.6g}")
    slowdown = 1.0 if config.rotary_scaling == "none" else slowdown
    return Rotated(
        a, b, bool(second), pair, position, frequency, config.turn_gain, base, pairs, slowdown
    )


def _given(recording: Recording, step: Step, cell: Cell) -> Working:
    if step.role == "ids":
        return Fixed("the token's place in the vocabulary")
    if step.role == "mask":
        if recording.values[step.name][cell] == 0:
            return Fixed("the query may see this key")
        later = step.stack == "decoder" and cell[1] > cell[0]
        if later:
            return Fixed("the key comes after the query")
        if step.window and abs(cell[0] - cell[1]) >= step.window:
            return Fixed(f"the key is outside the window of {step.window}")
        return Fixed("the key is padding")
    position, column = cell
    d_model = recording.config.d_model
    i, is_cosine = divmod(column, 2)
    if recording.config.positions == "sinusoidal_halves":
        is_cosine, i = divmod(column, math.ceil(d_model / 2))
    position += recording.config.sinusoid_offset
    d_model -= 2 * recording.config.sinusoid_endpoint
    return Sinusoid("cos" if is_cosine else "sin", position, 2 * i, d_model)


def _taken(recording: Recording, step: Step, cell: Cell) -> Working:
    source, config = step.operands[0], recording.config
    if step.operation == "concat":
        head, column = divmod(cell[1], config.d_k)
        return Taken(source, (head, cell[0], column))
    if step.operation == "bucket":
        head, query, key = cell
        with torch.device("meta"):  # only its rule is wanted, not a table
            rule = RelativePositions(config, causal=step.stack == "decoder")
        return Taken(source, (int(rule.buckets(torch.tensor(key - query))), head))
    if step.role == "embedding":
        token_id = recording.token_ids(step.stack)[cell[0]]
        if step.stack == "decoder" and token_id == config.zero_start_id:
            return Fixed("the start token is a zero vector")
        return Taken(source, (token_id, cell[1]))
    if step.role == "segment":
        segments = recording.segments(step.stack)
        return Taken(source, (segments[cell[0]] if segments else 0, cell[1]))
    if step.operation == "pool" and config.pooling == "last":
        return Taken(source, (len(recording.rows[step.stack]) - 1, cell[1]))
    return Taken(source, cell)


def _largest(terms: Tensor, most: int | None) -> list[int]:
    if most is None or len(terms) <= most + 1:  # a rest of one term would save nothing
        return list(range(len(terms)))
    return sorted(terms.abs().topk(most).indices.tolist())


def _rest(terms: Tensor, listed: list[int]) -> Rest:
    others = terms.clone()
    others[listed] = 0
    return Rest(len(terms) - len(listed), others.sum().item())


def _dot(left: Tensor, right: Tensor, most: int | None) -> Sum:
    products = left.double() * right.double()
    listed = _largest(products, most)
    pairs = zip(left[listed].tolist(), right[listed].tolist(), strict=True)
    return Sum(tuple(pairs), _rest(products, listed))


def _softmax(row: Tensor, column: int, most: int | None) -> Working:
    top = row.max().item()
    if top == -math.inf:
        return Fixed("the query may see no key")
    shift = 0.0 if -4 <= top <= 8 else top
    powers = (row - shift).exp()
    listed = _largest(powers, most)
    return Softmax(row[column].item(), shift, tuple(row[listed].tolist()), _rest(powers, listed))


def _norm(operands: list[Tensor], cell: Cell, eps: float, most: int | None) -> Norm:
    x, gamma, *beta = operands
    row, column = x[cell[:-1]].double(), cell[-1]
    mean = row.mean().item() if beta else None
    squares = (row - (mean or 0)).square()
    listed = _largest(squares, most)
    return Norm(
        x=row[column].item(),
        gamma=gamma[column].item(),
        beta=beta[0][column].item() if beta else None,
        mean=mean,
        variance=squares.mean().item(),
        eps=eps,
        row=tuple(row[listed].tolist()),
        rest=_rest(row, listed),
        rest_of_squares=_rest(squares, listed),
    )
