"""Activation patching: which part of the pass carries the difference between two texts."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, takewhile
from typing import Any, NamedTuple

import torch
from torch import Tensor

from glassformer.core.tap import Probe, Tap
from glassformer.devices import device_of
from glassformer.errors import ConfigError, InputError
from glassformer.questions.candidates import WordOrId
from glassformer.questions.interventions import (
    BATCH_TOKENS,
    logits_at,
    measuring,
    require_finite,
)
from glassformer.questions.logit import checked_words, column_names, described, find_logit
from glassformer.questions.prompt import Prompt
from glassformer.questions.shared_start import cache_after
from glassformer.questions.spans import Spans, finds_spans
from glassformer.steps.step import Step
from glassformer.steps.table import StepTable
from glassformer.text.visible import token_label

_LEAST_DIFFERENCE = 1e-4  # between the two gaps, below which a share would be rounding error


class _Patch(NamedTuple):
    step: Step
    place: int  # a token or a head: in both kinds of step, the axis after the batch's


def patch_activations(
    prompt: Prompt, versus: str, word: WordOrId, instead: WordOrId, by: str = "token"
) -> dict[str, Any]:
    """Plain data, with the keys that docs/experiments.md lists."""
    if by not in ("token", "head"):
        raise ConfigError(f"--by is token or head, not '{by}'.")
    checkpoint, other = prompt.checkpoint, replace(prompt, text=versus)
    _require_alike(prompt, other)
    table = prompt.table
    steps = table.find("heads") if by == "head" else _layer_inputs(table)
    names = [step.name for step in steps]
    with measuring(checkpoint):
        passes = _passes_for(prompt, other, word, instead)
        first, second = passes.first, passes.second
        given, own = dict[str, Tensor](), dict[str, Tensor]()
        gap = float(passes.gaps(first, Probe(names, given.setdefault)))
        versus_gap = float(passes.gaps(second, Probe(names, own.setdefault)))
        if abs(gap - versus_gap) < _LEAST_DIFFERENCE:
            words = "'{word}' and '{instead}'".format_map(passes.words)
            raise InputError(
                f"Both texts give the same gap between {words} ({gap:.3f}), so there is nothing "
                "to restore. Let them differ in what decides between the two."
            )
        # Where the passes agree, a patch changes nothing.
        patches = [
            _Patch(step, place)
            for step in steps
            for place in range(given[step.name].size(1))
            if not torch.equal(given[step.name][0, place], own[step.name][0, place])
        ]
        restored = {name: [0.0] * given[name].size(1) for name in names}
        for batch in _batches(patches, sum(second.lengths.values()) - passes.start):
            untouched, *gaps = passes.gaps(second, _patching(table, batch, given)).tolist()
            for (step, place), patched in zip(batch, gaps, strict=True):
                restored[step.name][place] = (patched - untouched) / (gap - versus_gap)
    unpatched = [0.0] * passes.start if by == "token" else []
    return {
        **first.described(),
        "versus": versus,
        "versus_output": other.output,
        **passes.words,
        "gap": gap,
        "versus_gap": versus_gap,
        "by": by,
        "tokens": {stack: first.row_names(stack) for stack in first.lengths},
        "versus_tokens": {stack: second.row_names(stack) for stack in second.lengths},
        "steps": names,
        "restored": [unpatched + row for row in restored.values()],
    }


class _Passes:
    """Over either text. A decoder-only model computes them from `start`, where the two part."""

    def __init__(
        self,
        first: Prompt,
        second: Prompt,
        gap: Callable[[Tensor], Tensor],  # from the last stack's output
        words: dict[str, Any],
    ) -> None:
        self.first, self.second, self._gap, self.words, self.start = first, second, gap, words, 0
        if first.checkpoint.writes_text and first.stack == "decoder":
            self.start = _shared(first.ids[:-1], second.ids)
        if self.start:
            self._cache = cache_after(first.checkpoint.transformer, first.ids, self.start)

    def gaps(self, prompt: Prompt, tap: Tap) -> Tensor:
        transformer = prompt.checkpoint.transformer
        if self.start:
            rest = torch.tensor([prompt.ids[self.start :]], device=device_of(transformer))
            states = transformer.decode(rest, cache=self._cache, tap=tap)
        else:
            states = prompt.states(tap)
        return require_finite(prompt.checkpoint, self._gap(states))


def _passes_for(prompt: Prompt, other: Prompt, word: WordOrId, instead: WordOrId) -> _Passes:
    checkpoint = prompt.checkpoint
    if finds_spans(prompt):
        chosen, rival = (spans := Spans(prompt)).rivals(*checked_words(prompt, word, instead))
        words = {"word": spans.text_of(chosen), "instead": spans.text_of(rival)}
        score = spans.experiment(chosen, rival).score
        return _Passes(prompt, other, score, words | {"position": chosen.start})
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

    return _Passes(first, second, gap, described(logit, column_names(prompt)))


def _layer_inputs(table: StepTable) -> list[Step]:
    return table.find("input", sublayer="self_attention")


def _shared(first: Sequence[int], second: Sequence[int]) -> int:
    """How many tokens both start with."""
    pairs = zip(first, second, strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _batches(patches: Sequence[_Patch], tokens: int) -> Iterator[list[_Patch]]:
    """Each within one stack."""
    rows = max(1, BATCH_TOKENS // tokens)
    for _, group in groupby(patches, lambda patch: patch.step.stack):
        of_stack = list(group)
        yield from (of_stack[at : at + rows] for at in range(0, len(of_stack), rows))


def _patching(table: StepTable, patches: Sequence[_Patch], given: dict[str, Tensor]) -> Tap:
    """Row 0 is the untouched pass, and row n is the nth patch. Each branches off at the layer that
    it changes, so the layers below are computed once."""
    by_step: dict[str, dict[int, int]] = {}  # each row's place
    forks = Counter[str]()
    layer_inputs = {(one.stack, one.layer): one.name for one in _layer_inputs(table)}
    for row, (step, place) in enumerate(patches, 1):
        by_step.setdefault(step.name, {})[row] = place
        forks[layer_inputs[step.stack, step.layer]] += 1
    joins = []
    if patches[0].step.stack == "encoder":
        # A decoder needs a row for each of the encoder's, from where it first reads them.
        joins = [step.name for step in table.find("input", layer=0, sublayer="cross_attention")]

    def visit(name: str, x: Tensor) -> Tensor:
        if name in joins:
            return x.expand(1 + len(patches), -1, -1)
        if name in forks:
            x = torch.cat([x, x[:1].expand(forks[name], -1, -1)])
        if name in by_step:
            x, places = x.clone(), list(by_step[name].values())
            x[list(by_step[name]), places] = given[name][0, places]
        return x

    return Probe({*by_step, *forks, *joins}, visit)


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
