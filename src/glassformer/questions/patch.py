"""Activation patching: which part of the pass carries the difference between two texts."""

from collections import Counter
from collections.abc import Iterator, Sequence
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
from glassformer.questions.logit import described, find_logit
from glassformer.questions.prompt import Prompt
from glassformer.questions.shared_start import cache_after
from glassformer.steps.step import Step
from glassformer.steps.table import StepTable
from glassformer.text.visible import token_label
from glassformer.tracing.recorder import Logit

_LEAST_DIFFERENCE = 1e-4  # between the two gaps, below which a share would be rounding error


class _Trial(NamedTuple):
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
        (first, logit), second = find_logit(prompt, word, instead), other
        if first.reading.labels is not None:  # both decoders read the first text's output
            second = other.with_decoder(first.reading.ids["decoder"])
        elif first is not prompt:  # both go on with the tokens that the two words share
            kept = _shared(prompt.ids, first.ids)
            second = other.with_decoder(other.ids[:kept] + first.ids[kept:])
        if checkpoint.writes_text:  # what follows the word cannot reach it
            first, second = (
                one.with_decoder(one.reading.ids["decoder"][: logit.row + 1])
                for one in (first, second)
            )
        passes = _Passes(logit, first, second)
        given, own = dict[str, Tensor](), dict[str, Tensor]()
        gap = float(passes.gaps(first, Probe(names, given.setdefault)))
        versus_gap = float(passes.gaps(second, Probe(names, own.setdefault)))
        if abs(gap - versus_gap) < _LEAST_DIFFERENCE:
            words = "'{word}' and '{instead}'".format_map(described(checkpoint, logit))
            raise InputError(
                f"Both texts give the same gap between {words} ({gap:.3f}), so there is nothing "
                "to restore. Let them differ in what decides between the two."
            )
        # Where the passes agree, a patch changes nothing.
        trials = [
            _Trial(step, place)
            for step in steps
            for place in range(given[step.name].size(1))
            if not torch.equal(given[step.name][0, place], own[step.name][0, place])
        ]
        restored = {name: [0.0] * given[name].size(1) for name in names}
        for batch in _batches(trials, sum(second.lengths.values()) - passes.start):
            untouched, *gaps = passes.gaps(second, _patching(table, batch, given)).tolist()
            for (step, place), patched in zip(batch, gaps, strict=True):
                restored[step.name][place] = (patched - untouched) / (gap - versus_gap)
    unpatched = [0.0] * passes.start if by == "token" else []
    return {
        **first.described(),
        "versus": versus,
        "versus_output": other.output,
        **described(checkpoint, logit),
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

    def __init__(self, logit: Logit, first: Prompt, second: Prompt) -> None:
        self._logit, self.start = logit, 0
        if first.checkpoint.writes_text and first.stack == "decoder":
            self.start = _shared(first.ids[:-1], second.ids)
        if self.start:
            self._cache = cache_after(first.checkpoint.transformer, first.ids, self.start)

    def gaps(self, prompt: Prompt, tap: Tap) -> Tensor:
        checkpoint = prompt.checkpoint
        if self.start:
            rest = torch.tensor(
                [prompt.ids[self.start :]], device=device_of(checkpoint.transformer)
            )
            states = checkpoint.transformer.decode(rest, cache=self._cache, tap=tap)
        else:
            states = prompt.states(tap)
        logits = logits_at(checkpoint, states, self._logit.row - self.start)
        return require_finite(checkpoint, self._logit.of(logits))


def _layer_inputs(table: StepTable) -> list[Step]:
    return table.find("input", sublayer="self_attention")


def _shared(first: Sequence[int], second: Sequence[int]) -> int:
    """How many tokens both start with."""
    pairs = zip(first, second, strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _batches(trials: Sequence[_Trial], tokens: int) -> Iterator[list[_Trial]]:
    """Each within one stack."""
    rows = max(1, BATCH_TOKENS // tokens)
    for _, group in groupby(trials, lambda trial: trial.step.stack):
        of_stack = list(group)
        yield from (of_stack[at : at + rows] for at in range(0, len(of_stack), rows))


def _patching(table: StepTable, trials: Sequence[_Trial], given: dict[str, Tensor]) -> Tap:
    """Row 0 is the untouched pass, and row n is the nth trial. Each branches off at the layer that
    it changes, so the layers below are computed once."""
    by_step: dict[str, dict[int, int]] = {}  # each row's place
    forks = Counter[str]()
    layer_inputs = {(one.stack, one.layer): one.name for one in _layer_inputs(table)}
    for row, (step, place) in enumerate(trials, 1):
        by_step.setdefault(step.name, {})[row] = place
        forks[layer_inputs[step.stack, step.layer]] += 1
    joins = []
    if trials[0].step.stack == "encoder":
        # A decoder needs a row for each of the encoder's, from where it first reads them.
        joins = [step.name for step in table.find("input", layer=0, sublayer="cross_attention")]

    def visit(name: str, x: Tensor) -> Tensor:
        if name in joins:
            return x.expand(1 + len(trials), -1, -1)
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
