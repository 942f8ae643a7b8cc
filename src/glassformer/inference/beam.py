"""Batched beam search."""

from bisect import insort
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from glassformer.checkpoints.checkpoint import Decoding
from glassformer.inference.ranking import log_probabilities, top
from glassformer.inference.stepper import Stepper, close_gaps

NEAR = 4  # tokens


class Hypothesis(NamedTuple):
    ids: list[int]  # with the end token, unless it was cut at the limit
    score: float


class BeamStep(NamedTuple):
    """One step of the search for one input. A candidate is known by its rank, best first."""

    rows: list[int]  # of each candidate, the row of the beam that it continues
    tokens: list[int]
    totals: list[float]  # log P of all its tokens
    ended: list[int]  # the candidates that became outputs
    cut: set[int]  # the rows that the limit forced to end
    kept: list[int]  # the candidates that are the next step's rows; none after the last step


def length_divisor(length: Any, decoding: Decoding) -> Any:
    """Of a length, or of an array of them."""
    base = (5 + length) / 6 if decoding.length_form == "paper" else length
    return base ** float(decoding.length_penalty)


def beam_search(
    stepper: Stepper,
    limits: Sequence[int],
    n_best: int = 1,
    log: list[BeamStep] | None = None,
    watched: Container[int] = (),  # with a beam of one: the inputs whose loops are to be stopped
) -> list[list[Hypothesis]]:
    """For each input its best hypotheses, best first. Fewer than `n_best` if no more exist.

    The search for a single input can note its steps in `log`.
    """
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
        stepper.stop_loops(active, most, watched)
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

        if log is not None:
            candidates = rows[0].tolist(), tokens[0].tolist(), totals[0].tolist()
            log.append(BeamStep(*candidates, at[1].tolist(), cut, kept=[]))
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
        if log is not None:
            log[-1].kept.extend(chosen[1][0].tolist())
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
    return best / largest_divisor(length, limits, decoding) > score_to_beat  # type: ignore[no-any-return]


def largest_divisor(length: int, limits: Any, decoding: Decoding) -> Any:
    """Of the lengths that the stopping rule looks ahead to."""
    if decoding.stopping == "no_gain":  # as in transformers, which can stop too soon
        return length_divisor(length, decoding)
    last = limits if decoding.stopping == "exact" else np.minimum(limits, length + NEAR)
    return np.maximum(length_divisor(length + 1, decoding), length_divisor(last, decoding))
