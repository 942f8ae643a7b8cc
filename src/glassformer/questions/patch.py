"""Activation patching: which part of the pass carries the difference between two texts."""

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
    final_states,
    measuring,
    require_finite,
)
from glassformer.questions.logit import described, find_logit, logits_at
from glassformer.questions.prompt import Prompt
from glassformer.questions.shared_start import cache_after
from glassformer.steps.table import matching, step_table
from glassformer.text.visible import token_label
from glassformer.tracing.recorder import Ids, Logit
from glassformer.tracing.text import tokenizers_of

_STEPS = {"token": "*.self_attention.input", "head": "*.heads"}
_LEAST_DIFFERENCE = 1e-4  # between the two gaps, below which a share would be rounding error


class _Trial(NamedTuple):
    step: str
    place: int  # a token or a head: in both kinds of step, the axis after the batch's


def patch(
    prompt: Prompt, versus: str, word: WordOrId, instead: WordOrId, by: str = "token"
) -> dict[str, Any]:
    """Plain data, with the keys that docs/experiments.md lists."""
    if by not in _STEPS:
        raise ConfigError(f"--by is token or head, not '{by}'.")
    checkpoint, other = prompt.checkpoint, replace(prompt, text=versus)
    _require_alike(prompt, other)
    steps = matching(step_table(checkpoint.config), [_STEPS[by]])
    with measuring(checkpoint):
        typed, (prompt, logit) = prompt, find_logit(prompt, word, instead)
        first, second = prompt.reading.ids, other.reading.ids
        if prompt.reading.labels is not None:  # both decoders read the first text's output
            second = second | {"decoder": first["decoder"]}
        elif prompt is not typed:  # both go on with the tokens that the two words share
            kept = _shared(typed.ids, prompt.ids)
            second = {"decoder": other.ids[:kept] + prompt.ids[kept:]}
        if checkpoint.writes_text:  # what follows the word cannot reach it
            first, second = (
                x | {"decoder": x["decoder"][: logit.row + 1]} for x in (first, second)
            )
        passes = _Passes(prompt, logit, first, second)
        given, own = dict[str, Tensor](), dict[str, Tensor]()
        gap = float(passes.gaps(first, Probe(steps, given.setdefault)))
        versus_gap = float(passes.gaps(second, Probe(steps, own.setdefault)))
        if abs(gap - versus_gap) < _LEAST_DIFFERENCE:
            names = "'{word}' and '{instead}'".format_map(described(checkpoint, logit))
            raise InputError(
                f"Both texts give the same gap between {names} ({gap:.3f}), so there is nothing "
                "to restore. Let them differ in what decides between the two."
            )
        # Where the passes agree, a patch changes nothing.
        trials = [
            _Trial(step, place)
            for step in steps
            for place in range(given[step].size(1))
            if not torch.equal(given[step][0, place], own[step][0, place])
        ]
        restored = {step: [0.0] * given[step].size(1) for step in steps}
        for batch in _batches(trials, sum(map(len, second.values())) - passes.start):
            untouched, *gaps = passes.gaps(second, _patching(batch, given)).tolist()
            for (step, place), patched in zip(batch, gaps, strict=True):
                restored[step][place] = (patched - untouched) / (gap - versus_gap)
    return {
        **prompt.described(),
        "versus": versus,
        "versus_output": other.output,
        **described(checkpoint, logit),
        "gap": gap,
        "versus_gap": versus_gap,
        "by": by,
        "tokens": _pieces(prompt, first),
        "versus_tokens": _pieces(other, second),
        "steps": steps,
        "restored": [[0.0] * passes.start * (by == "token") + row for row in restored.values()],
    }


class _Passes:
    """Over either text. A decoder-only model computes them from `start`, where the two part."""

    def __init__(self, prompt: Prompt, logit: Logit, first: Ids, second: Ids) -> None:
        self._prompt, self._logit, self.start = prompt, logit, 0
        checkpoint = prompt.checkpoint
        if checkpoint.writes_text and prompt.stack == "decoder":
            self.start = _shared(first["decoder"][:-1], second["decoder"])
        if self.start:
            self._cache = cache_after(checkpoint.transformer, first["decoder"], self.start)

    def gaps(self, ids: Ids, tap: Tap) -> Tensor:
        checkpoint, segments = self._prompt.checkpoint, self._prompt.reading.segments
        transformer = checkpoint.transformer
        if self.start:
            rest = torch.tensor([ids["decoder"][self.start :]], device=device_of(transformer))
            states = transformer.decode(rest, cache=self._cache, tap=tap)
        else:
            states = final_states(transformer, {s: [row] for s, row in ids.items()}, tap, segments)
        logits = logits_at(checkpoint, states, self._logit.row - self.start)
        return require_finite(checkpoint, self._logit.of(logits))


def _shared(first: Sequence[int], second: Sequence[int]) -> int:
    """How many tokens both start with."""
    pairs = zip(first, second, strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _batches(trials: Sequence[_Trial], tokens: int) -> Iterator[list[_Trial]]:
    """Each within one stack."""
    rows = max(1, BATCH_TOKENS // tokens)
    for _, group in groupby(trials, lambda trial: trial.step.partition(".")[0]):
        of_stack = list(group)
        yield from (of_stack[at : at + rows] for at in range(0, len(of_stack), rows))


def _patching(trials: Sequence[_Trial], given: dict[str, Tensor]) -> Tap:
    """Row 0 is the untouched pass. Each trial branches off from it at the sublayer that it changes,
    so the layers below are computed once."""
    by_step = {step: list(group) for step, group in groupby(trials, lambda trial: trial.step)}
    forks = {f"{step.rpartition('.')[0]}.input": len(group) for step, group in by_step.items()}
    # A decoder needs a row for each of the encoder's, from where it first reads them.
    joins = {"decoder.0.cross_attention.input"} if trials[0].step.startswith("encoder") else set()

    def visit(name: str, x: Tensor) -> Tensor:
        if name in joins:
            return x.expand(1 + len(trials), -1, -1)
        if name in forks:
            x = torch.cat([x, x[:1].expand(forks[name], -1, -1)])
        if name in by_step:
            x, places = x.clone(), [trial.place for trial in by_step[name]]
            x[range(len(x) - len(places), len(x)), places] = given[name][0, places]
        return x

    return Probe({*by_step, *forks, *joins}, visit)


def _pieces(prompt: Prompt, ids: Ids) -> dict[str, list[str]]:
    tokenizers = tokenizers_of(prompt.checkpoint)
    return {stack: list(map(tokenizers[stack].any_piece, row)) for stack, row in ids.items()}


def _require_alike(first: Prompt, second: Prompt) -> None:
    if first.ids == second.ids:
        raise InputError(
            "The model reads both texts as the same tokens. Change a word in --versus."
        )
    if len(first.ids) != len(second.ids):
        pieces = (_pieces(one, one.reading.ids)[one.stack] for one in (first, second))
        lines = (f"{len(row):>4}: {' | '.join(map(token_label, row))}" for row in pieces)
        raise InputError(
            "A patch goes from a token to the one in its place, so both texts need as many tokens. "
            "Reword one of them. They have:\n" + "\n".join(lines)
        )
