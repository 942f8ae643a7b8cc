"""Filling the page's budget in order of priority, and saying what did not fit."""

import math
from collections.abc import Iterable
from functools import partial
from itertools import groupby

from glassformer.render.page.description import parameter_count
from glassformer.render.page.packing import pack_drift, pack_parameter, pack_step, pack_update
from glassformer.render.page.store import Packed, Store
from glassformer.render.page.terms import FEWEST_TERMS, Ranked, rank_weights
from glassformer.steps.operations import MOST_TERMS
from glassformer.steps.step import Step
from glassformer.steps.table import glob_of
from glassformer.tracing.recording import Recording

_SMALL_MODEL = 20_000_000  # parameters
_SMALL_BUDGET, _LARGE_BUDGET = 5_000_000, 25_000_000  # bytes
_FOR_NOTICE = 5_000
_FOR_WEIGHTS = 0.1  # the share of the page that steps may not take
_FOR_LOGITS = 0.25  # if they need no more than this share, they come before the later layers
_SMALL_TABLE = 20_000  # numbers
_MOST_PRODUCTS = 4e9  # to search for largest terms
_BYTES_A_WEIGHT, _BYTES_A_TERM = 1.7, 2.6  # low guesses, to skip what has no chance to fit
_BYTES_A_LOGIT = 2.5


def budget_for(recording: Recording, shown: list[str]) -> int:
    """A small model's page suits an email, unless its steps were asked for by name."""
    small = parameter_count(recording) <= _SMALL_MODEL and len(shown) == len(recording.table)
    return _SMALL_BUDGET if small else _LARGE_BUDGET


def choose_contents(recording: Recording, shown: list[str], store: Store, budget: int) -> str:
    """Fills the store, and returns a notice of what was left out, if anything was."""
    store.free_bytes -= _FOR_NOTICE
    store.add(pack_drift(recording))
    operands = {name for one in shown for name in recording.table[one].operands}
    wanted = [step for step in recording.steps if step.name in {*shown, *operands}]
    _add_steps(recording, wanted, store, budget)
    has_update = store.add(pack_update(recording))

    kept = sorted((recording.table[n] for n in shown if n in store.entries), key=_depth)
    linear = [s for s in kept if s.operation == "linear" and s.operands[0] in store.entries]
    linear = [step for step in linear if step.operands[1] in recording.parameters]
    for name in dict.fromkeys(name for step in kept for name in step.operands):
        one = recording.parameters.get(name)
        if one is not None and (one.dim() == 1 or one.numel() <= _SMALL_TABLE):
            store.add(pack_parameter(recording, name))
    _add_weights(recording, [s for s in linear if s.operands[1] not in store.entries], store)

    missing = [recording.table[name] for name in shown if name not in store.entries]
    unworked = [step for step in linear if step.operands[1] not in store.entries]
    return _notice(budget, missing, unworked, has_update)


def _depth(step: Step) -> float:
    """The embedding, then the first layers of both stacks, then their second, and so on."""
    if step.layer is not None:
        return step.layer
    return math.inf if "vocabulary" in step.axes else -1


def _priority(step: Step, streams: list[Step], logits_early: bool) -> tuple[int, float, str]:
    """Lower comes first. Steps of equal priority are kept or left out together."""
    if step.role == "ids":
        return 0, 0, ""
    if step.role == "weights":
        return 1, _depth(step), step.name
    if step in streams or (step.part, step.role) == ("end", "output"):
        return 2, _depth(step), step.name
    if "vocabulary" in step.axes:
        return 3, 0.5 if logits_early else _depth(step), step.name
    return 3, _depth(step), step.owner


def _add_steps(recording: Recording, steps: list[Step], store: Store, budget: int) -> None:
    leaving, logits = int(budget * _FOR_WEIGHTS), recording.values.get("logits")
    early = logits is not None and logits.numel() * _BYTES_A_LOGIT <= budget * _FOR_LOGITS
    streams = [step for stack in recording.rows for step in recording.table.streams(stack)]
    priority = partial(_priority, streams=streams, logits_early=early)
    too_many = math.inf  # as many numbers as have failed to fit
    for _, members in groupby(sorted(steps, key=priority), key=priority):
        group = list(members)
        count = sum(recording.values[step.name].numel() for step in group)
        # Shares are mostly zeros, which take next to no room.
        least_bytes = count / 10 if group[0].operation == "softmax" else count
        if count < too_many and least_bytes < store.free_bytes - leaving:
            arrays = _merged(pack_step(recording, step) for step in group)
            if not store.add(arrays, leaving):
                too_many = count


def _add_weights(recording: Recording, steps: list[Step], store: Store) -> None:
    """Whole matrices if they fit; else as many largest terms as fit, for the first layers first."""
    names = [step.operands[1] for step in steps]
    size = sum(recording.parameters[name].numel() for name in names)
    if size * _BYTES_A_WEIGHT < store.free_bytes and _add_whole(recording, names, store):
        return
    ranked = _rank(recording, steps, store.free_bytes)
    if "W_out" in ranked:  # often larger than all the layers of a small model
        rest = [name for name in names if name != "W_out"]
        terms = ranked["W_out"].pack("W_out", MOST_TERMS)
        size -= recording.parameters["W_out"].numel()
        if size * _BYTES_A_WEIGHT < store.free_bytes and _add_whole(recording, rest, store, terms):
            return
    for most in range(MOST_TERMS, FEWEST_TERMS, -1):
        least_bytes = sum(one.count(most) for one in ranked.values()) * _BYTES_A_TERM
        packed = (one.pack(name, most) for name, one in ranked.items())
        if least_bytes < store.free_bytes and store.add(_merged(packed)):
            return
    for name, one in ranked.items():
        store.add(one.pack(name, FEWEST_TERMS))


def _add_whole(
    recording: Recording, names: list[str], store: Store, *others: dict[str, Packed]
) -> bool:
    return store.add(_merged([*others, *(pack_parameter(recording, name) for name in names)]))


def _rank(recording: Recording, steps: list[Step], free_bytes: float) -> dict[str, Ranked]:
    ranked, products = {}, 0
    for step in steps:
        x, weights = recording.values[step.operands[0]], recording.parameters[step.operands[1]]
        products += len(x) * weights.numel()
        if free_bytes < 0 or products > _MOST_PRODUCTS:
            break
        ranked[step.operands[1]] = one = rank_weights(x, weights)
        free_bytes -= one.count(FEWEST_TERMS) * _BYTES_A_TERM
    return ranked


def _merged(parts: Iterable[dict[str, Packed]]) -> dict[str, Packed]:
    return {name: one for part in parts for name, one in part.items()}


def _notice(budget: int, missing: list[Step], unworked: list[Step], has_update: bool) -> str:
    parts = [
        *([f"the numbers of {_listed(missing)}"] if missing else []),
        *([f"the weights behind the arithmetic of {_listed(unworked)}"] if unworked else []),
        *([] if has_update else ["the training step"]),
    ]
    if not parts:
        return ""
    steps = missing or unworked
    example = steps[0].name if steps else "logits"
    if len(set(map(glob_of, steps))) > 1:
        example = glob_of(steps[0])
    return (
        f"To stay under {budget / 1e6:g} MB and to be made quickly, the page leaves out "
        f"{', and '.join(parts)}. To see them, shorten the text or ask for fewer steps, as with "
        f"--step '{example}' (steps= in Python). A .npz file holds every step."
    )


def _listed(steps: list[Step]) -> str:
    """Such as `40 steps (in encoder layers 2–5, logits)`."""
    layers: dict[str, list[int]] = {}
    for step in steps:
        if step.layer is not None:
            layers.setdefault(step.stack, []).append(step.layer)
    places = [
        f"in {stack} layer {first}" if first == last else f"in {stack} layers {first}–{last}"
        for stack, first, last in ((s, min(found), max(found)) for s, found in layers.items())
    ]
    places += dict.fromkeys(glob_of(step) for step in steps if step.layer is None)
    return f"{len(steps)} {'steps' if len(steps) > 1 else 'step'} ({', '.join(places)})"
