"""Attention, summed up over heads and layers: where a row looks, and when a word is heard."""

from typing import NamedTuple

import torch
from rich.cells import cell_len
from torch import Tensor

from glassformer.tracing.axis import Frames
from glassformer.tracing.recording import Recording

_SMOOTHED = 7  # frames


def rollout(recording: Recording, stack: str = "encoder") -> list[Tensor]:
    """After each layer, how much of each row (T) has come from each row of the input (T).

    A layer counts as the mean of its heads and, in equal part, the residual connection. That is
    Abnar and Zuidema's estimate. The list ends before the first layer that was not recorded.
    """
    found: list[Tensor] = []
    for step in recording.table.find("weights", stack, sublayer="self_attention"):
        if step.name not in recording.values:
            break
        weights = recording.values[step.name].float().mean(dim=0)
        layer = (weights + torch.eye(len(weights))) / 2
        found.append(layer @ found[-1] if found else layer)
    return found


class HeardWord(NamedTuple):
    text: str  # not yet safe to print
    rows: range  # of the decoder: those that predict its tokens
    start: float  # in seconds
    end: float
    weights: Tensor  # its rows' mean attention to each frame that is heard


def aligning_weights(recording: Recording) -> Tensor | None:
    """(heads, decoder's rows, frames heard). None without a sound, or without those steps.

    The heads are those that the model names as following the sound, or else its upper half's.
    """
    frames = recording.rows.get("encoder")
    if not isinstance(frames, Frames):
        return None
    steps = recording.table.find("weights", sublayer="cross_attention")
    upper, heads = range(len(steps) // 2, len(steps)), range(recording.config.heads)
    chosen = frames.alignment_heads or [(layer, head) for layer in upper for head in heads]
    if any(steps[layer].name not in recording.values for layer, _ in chosen):
        return None
    weights = [recording.values[steps[layer].name][head] for layer, head in chosen]
    return torch.stack([one[:, : frames.heard] for one in weights]).float()


def heard_words(recording: Recording) -> list[HeardWord]:
    """The words of the transcript, lined up with the sound as Whisper's authors do it."""
    weights, frames = aligning_weights(recording), recording.rows.get("encoder")
    words = _words(recording)
    if weights is None or not words or not isinstance(frames, Frames):
        return []
    # The row that predicts the end takes the silence after the last word.
    first, after = words[0][1].start, words[-1][1].stop
    starts = [*monotonic_starts(_scores(weights[:, first : after + 1])), frames.heard]
    seconds = [start * frames.spacing for start in starts]
    return [
        HeardWord(
            text,
            rows,
            seconds[rows.start - first],
            seconds[rows.stop - first],
            weights[:, rows].mean(dim=(0, 1)),
        )
        for text, rows in words
    ]


def _words(recording: Recording) -> list[tuple[str, range]]:
    """A word starts at a space or, in a script that has none, at each character."""
    tokenizer, ids = recording.tokenizers.get("decoder"), recording.labels
    if tokenizer is None or ids is None:
        return []
    words: list[tuple[str, range]] = []
    start = 0
    for row, (token, text) in enumerate(zip(ids, tokenizer.stream(ids), strict=False)):
        if token in tokenizer.special_ids:
            start = row + 1
        elif text:  # or else it is part of a character
            if words and not text[0].isspace() and cell_len(text[0]) < 2:
                before, rows = words.pop()
                text, start = before + text, rows.start
            words.append((text.strip(), range(start, row + 1)))
            start = row + 1
    return words


def _scores(weights: Tensor) -> Tensor:
    """(rows, frames): how much more than the other rows each attends to a frame, smoothed."""
    spread, mean = torch.std_mean(weights, dim=1, correction=0, keepdim=True)
    scores = (weights - mean) / spread
    if scores.size(2) > _SMOOTHED // 2:
        padded = torch.nn.functional.pad(scores, (_SMOOTHED // 2, _SMOOTHED // 2), mode="reflect")
        scores = padded.unfold(2, _SMOOTHED, 1).median(dim=-1).values
    return scores.mean(dim=0).nan_to_num(0, 0, 0)


def monotonic_starts(scores: Tensor) -> list[int]:
    """Dynamic time warping: where the best path from corner to corner enters each row."""
    best = torch.full((scores.size(1) + 1,), -torch.inf, dtype=torch.float64)
    best[0], entries = 0, []
    for row in scores.double():
        # A path enters a row from above or diagonally, and then runs along it.
        entering, diagonal = torch.stack([best[1:], best[:-1]]).max(dim=0)
        gained, entry = (entering - row.cumsum(0) + row).cummax(dim=0)
        best = torch.cat([best.new_tensor([-torch.inf]), gained + row.cumsum(0)])
        entries.append((entry, diagonal))
    starts, column = [], scores.size(1) - 1
    for entry, diagonal in reversed(entries):
        starts.append(int(entry[column]))
        column = starts[-1] - int(diagonal[starts[-1]])
    return starts[::-1]
