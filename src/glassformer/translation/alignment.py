"""Which source words each word of a translation comes from, by cross-attention."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.outputs import UNKNOWN_MARK
from glassformer.core.tap import Probe
from glassformer.devices import device_of
from glassformer.steps.table import step_table
from glassformer.text.rewrite import Range
from glassformer.text.spans import WORD
from glassformer.text.tokenizer import Tokenizer


class AlignedWord(NamedTuple):
    """A word of the output, and its shares of the source's words, which add up to 1."""

    target: Range
    shares: list[tuple[Range, float]]

    @classmethod
    def exact(cls, target: Range, source: Range) -> "AlignedWord":
        return cls(target, [(source, 1.0)])

    @property
    def source(self) -> Range:
        return max(self.shares, key=lambda share: share[1])[0]


@torch.inference_mode()
def align(
    checkpoint: Checkpoint, source: str, source_ids: list[int], output: str, output_ids: list[int]
) -> list[AlignedWord]:
    """`source` is the end of what `source_ids` spell: they may have a prefix too."""
    sources, columns = _words(checkpoint.source_tokenizer, source_ids, source)
    targets, rows = _words(checkpoint.target_tokenizer, output_ids, output)
    if not sources or not targets:
        return []
    layers: list[Tensor] = []

    def note(_: str, weights: Tensor) -> Tensor:
        layers.append(weights[0].float().cpu())
        return weights

    transformer, start = checkpoint.transformer, checkpoint.decoding.start_id
    attentions = step_table(checkpoint.config).sublayers_of("decoder", "cross_attention")
    names = {one.steps["weights"].name for one in attentions}
    read = [start, *output_ids][: checkpoint.config.max_length]
    first, second = (torch.tensor([x], device=device_of(transformer)) for x in (source_ids, read))
    transformer.states(first, second, tap=Probe(names, note))
    by_word = torch.cat(layers).numpy() @ columns.T  # (heads of all layers, T, source words)
    # Squaring lets the sharp heads decide, and not those that look everywhere or at the end.
    attended = np.square(by_word).sum(axis=0, dtype=np.float64)
    attended = np.pad(attended, [(0, len(output_ids) + 1 - len(read)), (0, 0)])
    # Some heads look at a token's source as they predict it, and some as they read it.
    weights = np.square(rows @ (attended[:-1] + 0.5 * attended[1:]) + 1e-9)
    for axis in (1, 0, 1, 0, 1):  # a source word that all look at says little about any
        weights /= weights.sum(axis=axis, keepdims=True)
    return [
        AlignedWord(target, list(zip(sources, shares, strict=True)))
        for target, shares in zip(targets, weights.tolist(), strict=True)
    ]


def _words(
    tokenizer: Tokenizer, ids: Sequence[int], text: str
) -> tuple[list[Range], NDArray[np.float32]]:
    """The words of `text`, and (words, tokens): 1 where a token spells part of a word."""
    pieces = list(tokenizer.stream(ids))
    for at in (at for at, one in enumerate(ids) if one == tokenizer.unknown_id):
        pieces[at] = pieces[at].strip() or UNKNOWN_MARK
    owners = [at for at, piece in enumerate(pieces) for c in piece if not c.isspace()]
    words = [Range(*word.span()) for word in WORD.finditer(text)]
    spelled = np.zeros((len(words), len(ids)), np.float32)
    left = len(owners)  # counted from the end, where the two agree
    for row, word in reversed(list(enumerate(words))):
        size = word.end - word.start
        tokens = owners[max(0, left - size) : max(1, left)]
        spelled[row, [min(token, len(ids) - 1) for token in tokens]] = 1
        left -= size
    return words, spelled


def locate(links: Sequence[AlignedWord], part: Range, bounds: Range) -> Range:
    """The run of words within `bounds` that comes most from `part` of the source.

    A part with no words gives an empty range, at the place that best parts the same words.
    """
    inside = [link for link in links if bounds.contains(link.target)]
    if not inside:
        return Range(bounds.end, bounds.end)
    if not any(_share(link, part) for link in inside) or part.start == part.end:
        gains = [0.5 - _share(link, Range(0, part.start)) for link in inside]
        at = int(np.argmin(np.cumsum([0.0, *gains])))
        place = inside[at].target.start if at < len(inside) else inside[-1].target.end
        return Range(place, place)
    best, run, first = (-1.0, 0, 0), 0.0, 0
    for at, link in enumerate(inside):
        if run <= 0:
            run, first = 0.0, at
        run += _share(link, part) - 0.4
        best = max(best, (run, first, at))
    return Range(inside[best[1]].target.start, inside[best[2]].target.end)


def _share(link: AlignedWord, part: Range) -> float:
    return sum(share for one, share in link.shares if one.start < part.end and part.start < one.end)
