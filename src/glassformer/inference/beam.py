"""Batched beam search."""

from bisect import insort
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from glassformer.checkpoints.checkpoint import Decoding
from glassformer.inference.ranking import log_probabilities, top
from glassformer.inference.stepper import Stepper, close_gaps

_NEAR = 4  # tokens


class Hypothesis(NamedTuple):
    ids: list[int]  # with the end token, unless it was cut at the limit
    score: float


def length_divisor(length: Any, decoding: Decoding) -> Any:
    """Of a length, or of an array of them."""
    base = (5 + length) / 6 if decoding.length_form == "paper" else length
    return base ** float(decoding.length_penalty)


def beam_search(stepper: Stepper, limits: Sequence[int], n_best: int = 1) -> list[list[Hypothesis]]:
    """For each input its best hypotheses, best first. Fewer than `n_best` if no more exist."""
    decoding, beam = stepper.decoding, stepper.decoding.beam
    finished: list[list[Hypothesis]] = [[] for _ in limits]
    # The books are kept in NumPy, whose calls cost less than torch's.
    active, most = np.arange(len(limits)), np.array(limits)
    end_ids = np.array(decoding.end_ids or [-1])
    totals = np.zeros((len(limits), 1), np.float32)  # log P of each source's rows
    wanted = n_best if decoding.stopping in ("exact", "near") else beam
    score_to_beat = np.full(len(limits), -np.inf)  # once enough outputs have ended

    def on_device(numbers: NDArray[np.int64]) -> Tensor:
        return torch.from_numpy(numbers.ravel()).to(stepper.device)

    while True:
        log_p = stepper.constrain(log_probabilities(stepper.logits()))
        if decoding.renormalize:
            log_p = log_probabilities(log_p)
        (sources, width), vocabulary, length = totals.shape, log_p.size(-1), stepper.written + 1
        at_limit = length >= most[active]
        ending = at_limit.repeat(width).nonzero()[0].tolist() if stepper.must_end(length) else []
        cut = _force_end(log_p, ending, decoding)
        # So many that a full beam goes on, even if each row's ways to end are among them
        ranked = top(log_p, torch.from_numpy(totals).to(stepper.device), (1 + len(end_ids)) * beam)
        totals, choices = (one.cpu().numpy() for one in ranked)
        rows, tokens = np.divmod(choices, vocabulary)
        rows += width * np.arange(sources)[:, None]
        ends = (tokens[..., None] == end_ids).any(axis=2)

        at = ((ends | at_limit[:, None]) & np.isfinite(totals))[:, :beam].nonzero()
        if at[0].size:
            scores = totals[at].astype(float) / length_divisor(length, decoding)
            outputs = stepper.output.cpu().numpy()[rows[at]]
            closed = active[at[0]], rows[at], outputs, tokens[at], scores
            for index, row, ids, token, score in zip(*(x.tolist() for x in closed), strict=True):
                found = finished[index]
                ended = Hypothesis(ids if row in cut else [*ids, token], score)
                insort(found, ended, key=lambda hypothesis: -hypothesis.score)
                if len(found) >= wanted:
                    score_to_beat[index] = found[wanted - 1].score

        totals[ends] = -np.inf
        going = ~at_limit & _can_improve(
            totals, score_to_beat[active], length, most[active], decoding
        )
        if not going.any():
            return [found[:n_best] for found in finished]
        kept = (
            np.arange(sources) if going.all() else np.array(close_gaps(going.nonzero()[0].tolist()))
        )
        chosen = kept[:, None], np.argsort(-totals[kept], kind="stable")[:, :beam]
        stepper.reorder(on_device(rows[chosen]), on_device(kept) if len(kept) < sources else None)
        stepper.append(on_device(tokens[chosen]))
        totals, active = totals[chosen], active[kept]


def _force_end(log_p: Tensor, rows: list[int], decoding: Decoding) -> set[int]:
    """Leave these rows only the end token, at no cost. Returns those that would have gone on."""
    cut = {row for row in rows if int(log_p[row].argmax()) not in decoding.end_ids}
    if rows:
        log_p[rows] = -torch.inf
        log_p[rows, decoding.end_id] = 0
    return cut


def _can_improve(
    totals: NDArray[np.float32],
    score_to_beat: NDArray[np.float64],
    length: int,
    limits: NDArray[np.int64],
    decoding: Decoding,
) -> NDArray[np.bool_]:
    """Whether a row of each source could still reach its score to beat.

    A row's log P can only fall, so its score is at most that over the largest divisor left.
    """
    best = totals.max(axis=1).astype(float)
    if decoding.beam == 1 or decoding.stopping == "beam_full":  # a beam of one is greedy search
        return np.isfinite(best) & np.isinf(score_to_beat)  # type: ignore[no-any-return]
    divisor = length_divisor(length, decoding)  # as in transformers, which can stop too soon
    if decoding.stopping != "no_gain":
        last = limits if decoding.stopping == "exact" else limits.clip(max=length + _NEAR)
        divisor = np.maximum(length_divisor(length + 1, decoding), length_divisor(last, decoding))
    return best / divisor > score_to_beat  # type: ignore[no-any-return]
