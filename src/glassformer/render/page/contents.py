"""Filling the page's budget in order of priority, and saying what did not fit."""

import json
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sized
from functools import partial
from itertools import groupby

from torch import Tensor

from glassformer.core.config import Config
from glassformer.render.page.backward import pack_gradient, pack_labels, shown_gradients
from glassformer.render.page.description import parameter_count
from glassformer.render.page.excerpt import excerpt, reads_media, worked_rows
from glassformer.render.page.packing import pack_parameter, pack_step, pack_summaries, pack_update
from glassformer.render.page.store import Packed, Store
from glassformer.render.page.terms import FEWEST_TERMS, Ranked, rank_experts, rank_weights
from glassformer.steps.backward import PREFIX, Gradient, with_uses
from glassformer.steps.operations import MOST_TERMS
from glassformer.steps.step import Step
from glassformer.steps.table import glob_of, shape_of, step_table
from glassformer.tracing.recording import Recording

_SMALL_MODEL = 20_000_000  # parameters
_SMALL_BUDGET, _LARGE_BUDGET = 5_000_000, 25_000_000  # bytes
_FOR_NOTICE = 5_000
_FOR_WEIGHTS = 0.1  # the share of the page that steps may not take
_FOR_MEDIA_WEIGHTS = 0.2  # likewise, with a picture or a sound
_FOR_EXCERPT, _FOR_NAMED_EXCERPT = (
    0.2,
    0.4,
)  # for their embedder's rows, and again for their layers'
_FOR_LOGITS = 0.25  # if they need no more than this share, they come before the later layers
_SMALL_TABLE, _MEDIA_TABLE = 20_000, 1_200_000  # numbers
_MOST_RECORDED = 225_000_000  # numbers, of four bytes each
_MOST_PRODUCTS = 4e9  # to search for largest terms
_BYTES_A_WEIGHT, _BYTES_A_TERM = 1.7, 2.6  # low guesses, to skip what has no chance to fit
_BYTES_A_NUMBER = 2.5
_FOR_BACKWARD_WEIGHTS = 0.3  # as _FOR_WEIGHTS, where they have gradients too
_GRADIENT_SIZES = (math.inf, 40_000, 10_000, 2_000)  # numbers, to which a weight's may be cut


def steps_to_record(config: Config, rows: Mapping[str, Sized]) -> list[str] | None:
    """For a page of no particular steps, with these rows in each stack. None is every step.

    A sound's trace can take many gigabytes, of which a page would hold the first layers at most.
    """
    table, names, free = step_table(config), set[str](), _MOST_RECORDED
    if config.encoder_input == "tokens":
        return None
    lengths = {stack: len(one) for stack, one in rows.items()}
    groups = _groups(config, table.values(), logits_early=True)
    # Whole sublayers come last: the rollout, the words' times and the candidates need the others.
    for group in sorted(groups, key=lambda one: one[0].layer is not None and len(one) > 1):
        count = sum(math.prod(shape_of(step, config, lengths)) for step in group)
        if count <= free:
            names |= {step.name for step in group}
            free -= count
    return None if len(names) == len(table) else [name for name in table if name in names]


def default_steps(recording: Recording) -> list[str]:
    """Those that were recorded or, if only the page's limit chose them, all."""
    needed = steps_to_record(recording.config, recording.rows)
    is_limited = needed is not None and recording.values.keys() >= set(needed)
    return list(recording.table if is_limited else recording.values)


def budget_for(recording: Recording, shown: list[str]) -> int:
    """A small model's page suits an email, unless it goes backward or its steps were named."""
    small = parameter_count(recording) <= _SMALL_MODEL and len(shown) == len(recording.table)
    return _SMALL_BUDGET if small and not recording.loss else _LARGE_BUDGET


def choose_contents(
    whole: Recording,
    shown: list[str],
    store: Store,
    budget: int,
    on_screen: Collection[str] | None = None,  # of the playground; these steps come first
) -> tuple[str, dict[str, int]]:
    """Fills the store. Returns a notice of anything left out, and the `worked_rows`."""
    names = {*shown, *(name for one in shown for name in whole.table[one].operands)}
    if whole.loss:
        names |= {*with_uses(whole.config, shown)}
    wanted = [step for step in whole.steps if step.name in names]
    share = _FOR_EXCERPT if len(shown) == len(whole.table) else _FOR_NAMED_EXCERPT
    share /= 2 if whole.loss else 1
    recording = excerpt(whole, wanted, budget * share / _BYTES_A_NUMBER)
    worked = worked_rows(whole, recording)
    store.free_bytes -= _FOR_NOTICE + len(json.dumps(worked))
    store.add(pack_summaries(whole))
    first = on_screen or ()
    _add_steps(recording, [step for step in wanted if step.name in first], store, budget)
    _add_steps(
        recording, [step for step in wanted if step.name not in store.entries], store, budget
    )
    has_update = store.add(pack_update(recording))
    gradients = shown_gradients(recording, shown)
    _add_weight_gradients(recording, [one for one in gradients if one.is_weight], store)

    users = (use.step for one in gradients for use in one.uses)
    kept = [recording.table[n] for n in dict.fromkeys([*shown, *users]) if n in store.entries]
    kept.sort(key=partial(_depth, config=recording.config if whole.loss else None))
    kept.sort(key=lambda step: step.name not in first)
    opened = (recording.values[x.name] for x in kept if x.name in first and x.operation == "linear")
    for_terms = sum(one.numel() for one in opened) * MOST_TERMS * _BYTES_A_TERM
    _add_tables(recording, kept, store, leaving=min(int(for_terms), store.free_bytes // 2))
    linear = [step for step in kept if step.operation in ("linear", "expert_linear")]
    linear = [step for step in linear if _can_multiply(recording, step, store)]
    _add_weights(recording, [s for s in linear if _matrix_of(s) not in store.entries], store)

    missing = [recording.table[name] for name in shown if name not in store.entries]
    lacking = (one for one in gradients if one.is_weight and PREFIX + one.name not in store.entries)
    missing += lacking
    unworked = [step for step in linear if _matrix_of(step) not in store.entries]
    notice = _notice(budget, bool(worked), missing, unworked, has_update, on_screen is not None)
    return notice, worked


def _matrix_of(step: Step) -> str:
    return step.operands[1 if step.operation == "linear" else 2]


def _can_multiply(recording: Recording, step: Step, store: Store) -> bool:
    inputs = [name for name in step.operands if name in recording.table]
    return _matrix_of(step) in recording.parameters and all(n in store.entries for n in inputs)


def _add_tables(recording: Recording, steps: list[Step], store: Store, leaving: int) -> None:
    """The parameters that are small, and those that turn a picture or a sound into vectors."""
    for step in steps:
        embeds_media = step.part == "embedder" and reads_media(recording.config, step.stack)
        for name in step.operands:
            one = None if name in store.entries else recording.parameters.get(name)
            most = _MEDIA_TABLE if embeds_media else _SMALL_TABLE
            if one is not None and (one.dim() == 1 or one.numel() <= most):
                store.add(pack_parameter(recording, name), leaving)


def _add_weight_gradients(recording: Recording, gradients: list[Gradient], store: Store) -> None:
    """They may take half of what is free. Each comes with as many of the weights themselves."""
    held = [one for one in gradients if one.name in recording.gradients]
    sizes, free = [recording.gradients[one.name].numel() for one in held], store.free_bytes // 2
    for most in _GRADIENT_SIZES:
        if 2 * _BYTES_A_NUMBER * sum(min(size, most) for size in sizes) < free:
            break
    for one in sorted(held, key=partial(_depth, config=recording.config)):
        has_labels = f"{one.stack}#vocabulary" in store.entries
        labels = {} if has_labels else pack_labels(recording, one)
        store.add(pack_gradient(recording, one.name, most) | labels, leaving=free)


def _depth(step: Step, config: Config | None = None) -> float:
    """The embedding, then the first layers of both stacks, then their second, and so on.

    With the `config`, the last layers count as first ones too: a backward pass starts there.
    """
    if step.layer is None:
        return math.inf if "vocabulary" in step.axes and not config else -1
    if config is None:
        return step.layer
    layers = config.encoder_layers if step.stack == "encoder" else config.decoder_layers
    return min(step.layer, layers - 0.75 - step.layer)


def _groups(
    config: Config, steps: Iterable[Step], logits_early: bool, backward: bool = False
) -> Iterator[list[Step]]:
    """In order of priority. The steps of a group are kept or left out together."""
    table = step_table(config)
    streams = {step.name for stack in ("encoder", "decoder") for step in table.streams(stack)}

    def priority(step: Step) -> tuple[int, float, str]:
        depth = _depth(step, config if backward else None)
        return _priority(step, depth, config, streams, logits_early)

    return (list(group) for _, group in groupby(sorted(steps, key=priority), key=priority))


def _priority(
    step: Step, depth: float, config: Config, streams: set[str], logits_early: bool
) -> tuple[int, float, str]:
    has_media, is_wide = reads_media(config, "encoder"), "vocabulary" in step.axes
    if step.role == "ids" or (has_media and step.layer is None and not is_wide):
        return 0, 0, step.part
    # Among a sound's frames, one layer's attention is as large as all the decoder's.
    among_frames = step.stack == "encoder" and config.encoder_input == "audio"
    if (step.role == "weights" and not among_frames) or step.axes[-1] in ("expert", "choice"):
        return 1, depth, step.name
    if step.layer == 0 and has_media:
        return 1, 0.5, step.owner
    if step.name in streams or (step.part, step.role) == ("end", "output"):
        return 2, depth, step.name
    if is_wide:
        return 3, 0.5 if logits_early else math.inf, step.name
    return 3, depth, step.owner


def _add_steps(recording: Recording, steps: list[Step], store: Store, budget: int) -> None:
    share = _FOR_MEDIA_WEIGHTS if reads_media(recording.config, "encoder") else _FOR_WEIGHTS
    share = _FOR_BACKWARD_WEIGHTS if recording.loss else share
    leaving, logits = int(budget * share), recording.values.get("logits")
    early = logits is not None and logits.numel() * _BYTES_A_NUMBER <= budget * _FOR_LOGITS
    too_many = math.inf  # as many numbers as have failed to fit
    for group in _groups(recording.config, steps, early, bool(recording.loss)):
        count = sum(recording.values[step.name].numel() for step in group)
        # Shares are mostly zeros, which take next to no room.
        least_bytes = count / 10 if group[0].operation == "softmax" else count
        if count < too_many and least_bytes < store.free_bytes - leaving:
            arrays = _merged(pack_step(recording, step) for step in group)
            if recording.loss:
                names = (step.name for step in group if step.name in recording.gradients)
                arrays |= _merged(pack_gradient(recording, name) for name in names)
            if not store.add(arrays, leaving):
                too_many = count


def _add_weights(recording: Recording, steps: list[Step], store: Store) -> None:
    """Whole matrices if they fit; else as many largest terms as fit, for the first layers first."""
    names = [_matrix_of(step) for step in steps]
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
        name, x = _matrix_of(step), recording.values[step.operands[0]]
        weights = recording.parameters[name]
        choices = 1 if step.operation == "linear" else recording.config.experts_per_token
        g = recording.gradients.get(step.name) if recording.loss else None
        products += (1 if g is None else 2) * choices * x.size(-2) * math.prod(weights.shape[-2:])
        if free_bytes < 0 or products > _MOST_PRODUCTS:
            break
        ranked[name] = _ranked(recording, step, x, weights)
        if g is not None:
            g = g.transpose(0, 1).flatten(1) if step.by_head else g  # side by side, as in W
            back = _ranked(recording, step, g[..., : x.size(-2), :], weights.mT)
            ranked[name] = ranked[name].with_transposed(back)
        free_bytes -= ranked[name].count(FEWEST_TERMS) * _BYTES_A_TERM
    return ranked


def _ranked(recording: Recording, step: Step, x: Tensor, weights: Tensor) -> Ranked:
    if step.operation == "linear":
        return rank_weights(x, weights)
    return rank_experts(x, recording.values[step.operands[1]], weights)


def _merged(parts: Iterable[dict[str, Packed]]) -> dict[str, Packed]:
    return {name: one for part in parts for name, one in part.items()}


def _notice(
    budget: int,
    is_cut: bool,
    missing: list[Step],
    unworked: list[Step],
    has_update: bool,
    of_playground: bool,
) -> str:
    parts = [
        *(["all but the first rows of the largest steps"] if is_cut else []),
        *([f"the numbers of {_listed(missing)}"] if missing else []),
        *([f"the weights behind the arithmetic of {_listed(unworked)}"] if unworked else []),
        *([] if has_update else ["the training step"]),
    ]
    if not parts:
        return ""
    left_out = (
        f"To stay under {budget / 1e6:g} MB and to be made quickly, the page leaves out "
        f"{', and '.join(parts)}."
    )
    if of_playground:
        return f"{left_out} The playground has them, and a page that it saves holds the open step."
    steps = missing or unworked
    example = steps[0].name if steps else "*.0.*" if is_cut else "logits"
    if len(set(map(glob_of, steps))) > 1:
        example = glob_of(steps[0])
    advice = "ask" if is_cut else "shorten the text or ask"
    return (
        f"{left_out} To see them, {advice} for fewer steps, as with "
        f"--step '{example}' (steps= in Python). A .npz file holds each step in full."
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
