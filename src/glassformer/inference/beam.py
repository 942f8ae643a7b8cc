"""Batched beam search."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Decoding
from glassformer.inference.ranking import log_probabilities, top
from glassformer.inference.stepper import Stepper, close_gaps


class Hypothesis(NamedTuple):
    ids: list[int]  # with the end token, unless it was cut at the limit
    score: float


def length_divisor(length: int, decoding: Decoding) -> float:
    base = (5 + length) / 6 if decoding.length_form == "paper" else length
    return math.pow(base, decoding.length_penalty)


def beam_search(stepper: Stepper, limits: Sequence[int], n_best: int = 1) -> list[list[Hypothesis]]:
    """For each input its best hypotheses, best first. Fewer than `n_best` if no more exist."""
    decoding, beam = stepper.decoding, stepper.decoding.beam
    finished: list[list[Hypothesis]] = [[] for _ in limits]
    active = list(range(len(limits)))
    totals = torch.zeros(len(limits), 1, device=stepper.device)  # log P of each source's rows
    while True:
        log_p = stepper.constrain(log_probabilities(stepper.logits()))
        if decoding.renormalize:
            log_p = log_probabilities(log_p)
        (sources, width), vocabulary = totals.shape, log_p.size(-1)
        ending = [source for source, index in enumerate(active) if stepper.must_end(limits[index])]
        cut = _force_end(
            log_p, [width * at + row for at in ending for row in range(width)], decoding
        )
        # Each row can end in one way, so twice the beam leaves a full beam that goes on.
        totals, choices = top(log_p, totals, 2 * beam)
        first_rows = width * torch.arange(sources, device=stepper.device)[:, None]
        rows, tokens = first_rows + choices // vocabulary, choices % vocabulary
        ends = tokens == (-1 if decoding.end_id is None else decoding.end_id)

        length = stepper.written + 1
        at_limit = torch.tensor([length >= limits[index] for index in active], device=ends.device)
        closing = (ends | at_limit[:, None]) & totals.isfinite()
        at = closing[:, :beam].nonzero(as_tuple=True)
        closed = at[0], rows[at], stepper.output[rows[at]], tokens[at], totals[at]
        for source, row, ids, token, total in zip(*(one.tolist() for one in closed), strict=True):
            score = total / length_divisor(length, decoding)
            found = finished[active[source]]
            found.append(Hypothesis(ids if row in cut else [*ids, token], score))
            found.sort(key=lambda hypothesis: -hypothesis.score)

        totals, ranks = totals.masked_fill(ends, -torch.inf).topk(min(beam, totals.size(1)))
        going = [
            source
            for source, (index, best) in enumerate(zip(active, totals[:, 0].tolist(), strict=True))
            if _can_improve(finished[index], best, length, limits[index], n_best, decoding)
        ]
        if not going:
            return [found[:n_best] for found in finished]
        going = close_gaps(going)
        kept = torch.tensor(going, device=stepper.device)
        stepper.keep(rows.gather(1, ranks)[kept].flatten(), kept if len(going) < sources else None)
        stepper.append(tokens.gather(1, ranks)[kept].flatten())
        totals, active = totals[kept], [active[source] for source in going]


def _force_end(log_p: Tensor, rows: list[int], decoding: Decoding) -> set[int]:
    """Leave these rows only the end token, at no cost. Returns those that would have gone on."""
    cut = {row for row in rows if int(log_p[row].argmax()) != decoding.end_id}
    if rows:
        log_p[rows] = -torch.inf
        log_p[rows, decoding.end_id] = 0
    return cut


def _can_improve(
    found: list[Hypothesis], best: float, length: int, limit: int, n_best: int, decoding: Decoding
) -> bool:
    """Whether a row with log P `best` could still enter the n best.

    Its log P can only fall, so its score is at most `best` over the largest divisor left.
    """
    if length >= limit or best == -math.inf:
        return False
    if len(found) < n_best:
        return True
    if decoding.beam == 1:  # a beam of one is greedy search, which stops at its first end
        return False
    if decoding.stopping != "exact":  # transformers' rules, which can stop too soon or too late
        if len(found) < decoding.beam:
            return True
        gains = best / length_divisor(length, decoding) > found[decoding.beam - 1].score
        return gains and decoding.stopping == "no_gain"
    divisor = max(length_divisor(length + 1, decoding), length_divisor(limit, decoding))
    return best / divisor > found[n_best - 1].score
