"""Activation patching: which part of the pass carries the difference between two texts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from glassformer.errors import ConfigError, InputError, warn
from glassformer.questions.attribution import Edge, attribute, edges_of, narrowed
from glassformer.questions.candidates import WordOrId
from glassformer.questions.contrast import Contrast, Passes, contrast_of, layer_inputs
from glassformer.questions.interventions import measuring
from glassformer.questions.many import Messages, Track
from glassformer.questions.paths import patch_paths
from glassformer.questions.prompt import Prompt
from glassformer.steps.step import Step
from glassformer.steps.table import StepTable

_EDGES = 100
_LEAST_DIFFERENCE = 1e-4  # between the two gaps, below which a share would be rounding error
_LEFT_OUT_SHOWN = 5

# In each of these steps, the axis after the batch's is the one that is patched: tokens, or heads.
_STEPS: dict[str, Callable[[StepTable], list[Step]]] = {
    "token": layer_inputs,
    "head": lambda table: table.find("heads"),
    "feed_forward": lambda table: table.find("update", sublayer="feed_forward"),
}


class Pair(NamedTuple):
    prompt: Prompt
    versus: str
    word: WordOrId
    instead: WordOrId
    place: str = ""  # if it is one of a set, such as "Line 12"


class Choice(NamedTuple):
    """Which edges to patch."""

    edges: int | None
    sender: Sequence[str]
    receiver: Sequence[str]


def patch_activations(
    pairs: Sequence[Pair], by: str, choice: Choice, track: Track
) -> dict[str, Any]:
    """Plain data, with the keys that docs/experiments.md lists."""
    if by not in (*_STEPS, "path"):
        raise ConfigError(f"--by is token, head, feed_forward or path, not '{by}'.")
    if by != "path" and choice != (None, [], []):
        raise ConfigError("--edges, --sender and --receiver go with --by path.")
    edges = choice.edges
    if edges is not None and not (isinstance(edges, int) and edges > 0):
        raise ConfigError(f"--edges must be a whole number, 1 or more, not {edges!r}.")
    with measuring(pairs[0].prompt.checkpoint):
        contrasts, left_out = _usable(pairs, track)
        if by == "path":
            gaps, found = _by_path(contrasts, choice, track)
        else:
            gaps, found = _by_place(contrasts, by, track)
    shown = contrasts[0]
    return {
        **shown.first.described(),
        **shown.described(),
        "versus_output": shown.second.output,
        **_described(gaps),
        "by": by,
        **_tokens(contrasts),
        **found,
        "pairs": [x.described() | _described([y]) for x, y in zip(contrasts, gaps, strict=True)],
        "left_out": left_out,
    }


_Gaps = list[tuple[float, float]]  # of each pair's two texts


def _usable(pairs: Sequence[Pair], track: Track) -> tuple[list[Contrast], list[dict[str, str]]]:
    def read(pair: Pair) -> Contrast:
        for name in ("versus", "word", "instead"):
            if (given := getattr(pair, name)) is None or (pair.place and _is_empty(given)):
                raise InputError(f"There is no {name}. A pair needs two texts and two words.")
        other = replace(pair.prompt, text=pair.versus)
        return contrast_of(pair.prompt, other, pair.word, pair.instead)

    if not pairs[0].place:
        return [read(pairs[0])], []
    contrasts, left_out = [], []
    with Messages() as messages:
        for pair in track(pairs, len(pairs), "Reading"):
            try:
                with messages.about(pair.place):
                    contrasts.append(read(pair))
            except InputError as error:
                left_out.append({"place": pair.place, "reason": str(error.__cause__)})
    if left_out:
        first = "{place}: {reason}".format_map(left_out[0])
        if not contrasts:
            raise InputError(f"No pair can be patched. {first}")
        places = ", ".join(one["place"].lower() for one in left_out[:_LEFT_OUT_SHOWN])
        more = ", …" if len(left_out) > _LEFT_OUT_SHOWN else ""
        warn(f"Left out {len(left_out):,} of {len(pairs):,} pairs ({places}{more}). {first}")
    return contrasts, left_out


def _is_empty(given: object) -> bool:
    return isinstance(given, str) and not given


def _by_place(contrasts: Sequence[Contrast], by: str, track: Track) -> tuple[_Gaps, dict[str, Any]]:
    steps, gaps = _STEPS[by](contrasts[0].first.table), _Gaps()
    changes: dict[str, list[Tensor]] = {step.name: [] for step in steps}
    for contrast in track(contrasts, len(contrasts), "Patching"):
        passes = Passes(contrast)
        given, own = (passes.record(one, steps) for one in (contrast.first, contrast.second))
        gaps.append((float(given.gap), float(own.gap)))
        if len(contrasts) == 1:
            _difference(contrasts, gaps)  # so that it fails before the work
        for name, row in _patch_places(passes, steps, given.values, own.values).items():
            changes[name].append(functional.pad(row, (0 if by == "head" else passes.start, 0)))
    difference = _difference(contrasts, gaps)
    shares = [_aligned(rows) / difference for rows in changes.values()]
    return gaps, {
        "steps": list(changes),
        "restored": [one.mean(dim=0).tolist() for one in shares],
        "spread": [one.std(dim=0).tolist() for one in shares] if len(gaps) > 1 else None,
    }


def _patch_places(
    passes: Passes, steps: Sequence[Step], given: dict[str, Tensor], own: dict[str, Tensor]
) -> dict[str, Tensor]:
    """By step, the change in the gap for each token or head."""
    changes = {name: torch.zeros(given[name].size(1), dtype=torch.double) for name in given}
    patches = [
        (step, place)
        for step in steps
        for place in range(given[step.name].size(1))
        if not torch.equal(given[step.name][0, place], own[step.name][0, place])  # or it is idle
    ]
    for at in range(0, len(patches), passes.batch_size):
        batch = patches[at : at + passes.batch_size]
        places: dict[str, dict[int, int]] = {}  # by step, each row's
        for row, (step, place) in enumerate(batch, 1):
            places.setdefault(step.name, {})[row] = place

        def patch(name: str, x: Tensor, places: dict[str, dict[int, int]] = places) -> Tensor:
            rows, own_places = list(places[name]), list(places[name].values())
            x[rows, own_places] = given[name][0, own_places]
            return x

        untouched, *gaps = passes.branch([step for step, _ in batch], places, patch).tolist()
        for (step, place), gap in zip(batch, gaps, strict=True):
            changes[step.name][place] = gap - untouched
    return changes


def _by_path(
    contrasts: Sequence[Contrast], choice: Choice, track: Track
) -> tuple[_Gaps, dict[str, Any]]:
    first = contrasts[0].first
    senders, receivers = edges_of(first.table, first.checkpoint.config)
    rows = narrowed(first.checkpoint, senders, choice.sender, "--sender")
    columns = narrowed(first.checkpoint, receivers, choice.receiver, "--receiver")
    gaps, total = _Gaps(), torch.zeros(len(senders), len(receivers), dtype=torch.double)
    for contrast in track(contrasts, len(contrasts), "Estimating each edge"):
        of_pair, estimates = attribute(Passes(contrast), senders, receivers)
        gaps.append(of_pair)
        total += estimates
    difference = _difference(contrasts, gaps)
    total *= (rows[:, None] & columns) / (len(contrasts) * difference)
    if not (considered := int(total.count_nonzero())):
        raise InputError(
            "No such edge carries any difference. A sender must come before its receiver."
        )
    best = total.abs().flatten().topk(min(choice.edges or _EDGES, considered)).indices.tolist()
    cells = [divmod(index, len(receivers)) for index in best]
    edges = [Edge(senders[row], receivers[column]) for row, column in cells]
    patched = track(contrasts, len(contrasts), "Patching")
    shares = torch.stack([patch_paths(Passes(one), edges) for one in patched]) / difference
    found: list[dict[str, Any]] = [
        {
            "sender": edge.sender.described(),
            "receiver": edge.receiver.described(),
            "restored": float(own.mean()),
            "spread": float(own.std()) if len(own) > 1 else None,
            "attribution": float(total[cell]),
        }
        for edge, cell, own in zip(edges, cells, shares.T, strict=True)
    ]
    found.sort(key=lambda one: -abs(one["restored"]))
    return gaps, {"edges": found, "considered": considered}


def _difference(contrasts: Sequence[Contrast], gaps: _Gaps) -> float:
    """Between the mean gaps. A pair's own may be near 0, and would then blow up its shares."""
    gap, versus_gap = _described(gaps).values()
    if abs(gap - versus_gap) >= _LEAST_DIFFERENCE:
        return gap - versus_gap
    words = "'{word}' and '{instead}'".format_map(contrasts[0].words)
    words = words if len(gaps) == 1 else "their words, on average"
    raise InputError(
        f"Both texts give the same gap between {words} ({gap:.3f}), so there is nothing "
        "to restore. Let them differ in what decides between the two."
    )


def _described(gaps: _Gaps) -> dict[str, float]:
    return dict(zip(("gap", "versus_gap"), map(fmean, zip(*gaps, strict=True)), strict=True))


def _aligned(rows: Sequence[Tensor]) -> Tensor:
    """At their last tokens. Before a short text starts, there is nothing to patch."""
    longest = max(map(len, rows))
    return torch.stack([functional.pad(one, (longest - len(one), 0)) for one in rows])


def _tokens(contrasts: Sequence[Contrast]) -> dict[str, Any]:
    """By stack, those of the longest pair, and the places at which another pair has others."""
    found: dict[str, dict[str, Any]] = {"tokens": {}, "versus_tokens": {}, "varies": {}}
    for stack in contrasts[0].first.lengths:
        rows = [
            list(zip(one.first.row_names(stack), one.second.row_names(stack), strict=True))
            for one in contrasts
        ]
        longest = max(rows, key=len)
        found["tokens"][stack], found["versus_tokens"][stack] = map(
            list, zip(*longest, strict=True)
        )
        found["varies"][stack] = [
            any(len(row) < -at or row[at] != longest[at] for row in rows)
            for at in range(-len(longest), 0)
        ]
    return found
