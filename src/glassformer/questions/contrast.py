"""Two texts that lead to different words: the passes over them that patching compares."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

import torch
from torch import Tensor

from glassformer.core.tap import Probe, Tap
from glassformer.devices import device_of
from glassformer.errors import InputError
from glassformer.questions.candidates import WordOrId
from glassformer.questions.interventions import BATCH_TOKENS, logits_at, require_finite
from glassformer.questions.logit import checked_words, column_names, described, find_logit
from glassformer.questions.prompt import Prompt
from glassformer.questions.shared_start import cache_after
from glassformer.questions.spans import Spans, finds_spans
from glassformer.steps.step import Step
from glassformer.steps.table import StepTable
from glassformer.text.visible import token_label

Change = Callable[[str, Tensor], Tensor]


@dataclass(frozen=True)
class Contrast:
    first: Prompt
    second: Prompt
    gap: Callable[[Tensor], Tensor]  # from the last stack's output
    words: dict[str, Any]

    def described(self) -> dict[str, Any]:
        return {"text": self.first.typed, "versus": self.second.typed, **self.words}


def contrast_of(prompt: Prompt, other: Prompt, word: WordOrId, instead: WordOrId) -> Contrast:
    """Use it in `measuring`."""
    checkpoint = prompt.checkpoint
    _require_alike(prompt, other)
    if finds_spans(prompt):
        chosen, rival = (spans := Spans(prompt)).rivals(*checked_words(prompt, word, instead))
        words = {"word": spans.text_of(chosen), "instead": spans.text_of(rival)}
        score = spans.experiment(chosen, rival).score
        return Contrast(prompt, other, score, words | {"position": chosen.start})
    (first, logit), second = find_logit(prompt, word, instead), other
    if first.reading.labels is not None:  # both decoders read the first text's output
        second = other.with_decoder(first.reading.ids["decoder"])
    elif first is not prompt:  # both go on with the tokens that the two words share
        kept = _shared(prompt.ids, first.ids)
        second = other.with_decoder(other.ids[:kept] + first.ids[kept:])
    if checkpoint.writes_text:  # what follows the word cannot reach it
        first, second = (
            one.with_decoder(one.reading.ids["decoder"][: logit.row + 1]) for one in (first, second)
        )

    def gap(states: Tensor) -> Tensor:
        row = states.size(1) - 1 if checkpoint.writes_text else logit.row
        return logit.of(logits_at(checkpoint, states, row))

    return Contrast(first, second, gap, described(logit, column_names(prompt)))


class Recorded(NamedTuple):
    gap: Tensor  # (1,)
    values: dict[str, Tensor]  # each with a batch axis of 1


class Passes:
    """Over either text. A decoder-only model computes them from `start`, where the two part."""

    def __init__(self, contrast: Contrast) -> None:
        self.contrast, first, self.start = contrast, contrast.first, 0
        if first.checkpoint.writes_text and first.stack == "decoder":
            self.start = _shared(first.ids[:-1], contrast.second.ids)
        if self.start:
            self._cache = cache_after(first.checkpoint.transformer, first.ids, self.start)
        self.batch_size = max(1, BATCH_TOKENS // (sum(first.lengths.values()) - self.start))

    def gaps(self, prompt: Prompt, tap: Tap) -> Tensor:
        transformer = prompt.checkpoint.transformer
        if self.start:
            rest = torch.tensor([prompt.ids[self.start :]], device=device_of(transformer))
            states = transformer.decode(rest, cache=self._cache, tap=tap)
        else:
            states = prompt.states(tap)
        return require_finite(prompt.checkpoint, self.contrast.gap(states))

    def record(self, prompt: Prompt, steps: Collection[Step]) -> Recorded:
        values = dict[str, Tensor]()
        return Recorded(
            self.gaps(prompt, Probe({x.name for x in steps}, values.setdefault)), values
        )

    def branch(self, starts: Sequence[Step], names: Collection[str], change: Change) -> Tensor:
        """The second text's gaps in one batch, with `change` at the steps in `names`.

        Row 0 is the untouched pass. Row n is copied from it at the layer of the nth of `starts`,
        which are in the pass's order. So the layers below are computed once.
        """
        table = self.contrast.second.table
        forks = [*layer_inputs(table)]
        forks += [x for role in "kv" for x in table.find(role, sublayer="cross_attention")]
        depths = list(map(depth_of, starts))

        def visit(name: str, x: Tensor) -> Tensor:
            depth = depth_of(table[name])
            if more := 1 + sum(one <= depth for one in depths) - len(x):
                x = torch.cat([x, x[:1].expand(more, *x.shape[1:])])
            return change(name, x.clone()) if name in names else x

        return self.gaps(self.contrast.second, Probe({*names, *(x.name for x in forks)}, visit))


def layer_inputs(table: StepTable) -> list[Step]:
    return table.find("input", sublayer="self_attention")


def depth_of(step: Step) -> tuple[bool, int]:
    """Sorts layers as the pass runs them."""
    return step.stack == "decoder", step.layer or 0


def _shared(first: Sequence[int], second: Sequence[int]) -> int:
    """How many tokens both start with."""
    pairs = zip(first, second, strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _require_alike(first: Prompt, second: Prompt) -> None:
    if first.ids == second.ids:
        raise InputError(
            "The model reads both texts as the same tokens. Change a word in --versus."
        )
    if len(first.ids) != len(second.ids):
        pieces = (one.row_names(one.stack) for one in (first, second))
        lines = (f"{len(row):>4}: {' | '.join(map(token_label, row))}" for row in pieces)
        raise InputError(
            "A patch goes from a token to the one in its place, so both texts need as many tokens. "
            "Reword one of them. They have:\n" + "\n".join(lines)
        )
