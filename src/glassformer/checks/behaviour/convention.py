"""Finding out how a model wants to be called: its stacks, its axes, its masks and its pad id."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import filterfalse, islice, product

from glassformer.checks.behaviour.harness import SPECIAL_IDS, Harness, ProbeBatch
from glassformer.checks.behaviour.probes import CONTRASTS, OTHER_SHAPE, differs
from glassformer.checks.calling import CallError, attempted, try_each
from glassformer.checks.mask_forms import ENCODINGS, KEYS, PAIRS, MaskForm, forms

_SHAPES = {"source": (*KEYS, *PAIRS[1:]), "padding": KEYS[::-1], "pairs": (*PAIRS, *KEYS)}


def find_convention(harness: Harness, pad: int | None) -> Harness:
    """The convention under which it passes most probes: a mistake is what none makes go away."""
    ways = _first_guesses(harness.but(pad=pad or 0))
    harness = try_each(ways, lambda one: one.run(one.batch(2)), most=1)[0][0]
    if not (harness.two_stacks or harness.sequence_first) and _is_sequence_first(harness):
        harness = harness.but(sequence_first=True)
    groups = sorted(harness.groups, key=lambda group: group != "pairs")
    for group in groups * min(len(groups), 2):  # one may show its form only once another is right
        choices = dict.fromkeys([harness.forms.get(group), *forms(*_SHAPES[group]), None])
        choices = sorted(choices, key=lambda one: one is None)  # type: ignore[assignment]
        harness = _best([harness.but(forms=harness.forms | {group: one}) for one in choices])
    ids = [*range(min(SPECIAL_IDS, harness.vocabulary)), harness.vocabulary - 1]
    return harness if pad is not None else _best([harness.but(pad=one) for one in ids])


def _first_guesses(harness: Harness) -> Iterator[Harness]:
    plain = [harness.but(two_stacks=True)] if harness.second else []
    plain += [] if harness.second in harness.required else [harness]
    plain = [one.but(sequence_first=first) for one in plain for first in (False, True)]
    plain += [harness.but(with_labels=True)] if harness.second else []
    yield from plain
    for one, encoding in product(plain, ENCODINGS):
        for shapes in product(*map(_SHAPES.__getitem__, one.groups)) if one.groups else ():
            chosen = (MaskForm(shape, encoding) for shape in shapes)
            yield one.but(forms=dict(zip(one.groups, chosen, strict=True)))


def _is_sequence_first(harness: Harness) -> bool:
    """Whether it takes our rows for positions, in its attention and in its positions alike.

    If only one of the two does, that is a mistake, which the check of the batch reports.
    """
    ids = harness.batch(3).ids
    same, other = ids[:1, :1].expand_as(ids), ids.clone()
    other[0, 0] = ids[1, 1]
    usual, changed, repeated = (harness.run(ProbeBatch(x, x)) for x in (ids, other, same))
    moved, counts = differs(usual, changed, 2e-5), differs(repeated, repeated[:, :1], OTHER_SHAPE)
    return bool(moved[1:].any() and not moved[:, 1:].any() and not counts.any())


def _best(harnesses: Sequence[Harness]) -> Harness:
    best, fewest = harnesses[0], None
    for one in harnesses:
        with suppress(CallError):
            # It is probed no further once it has failed as often as the best.
            failures = len([*islice(filterfalse(None, _probes(one)), fewest)])
            best, fewest = (best, fewest) if failures == fewest else (one, failures)
    return best


def _probes(harness: Harness) -> Iterator[bool]:
    logits = harness.run(batch := harness.batch(2))
    yield bool(logits.isfinite().all())
    needs = {"context": True, "source": harness.two_stacks, "future": harness.causal}
    for name in (name for name in (*needs, "padding") if needs.get(name, True)):
        yield attempted(name, CONTRASTS[name].check, harness).status == "passed"
    # With no padding, a padding mask in the right form changes nothing.
    kept = {"pairs": harness.forms["pairs"]} if harness.causal and "pairs" in harness.forms else {}
    try:
        yield not differs(harness.but(forms=kept).run(batch), logits, OTHER_SHAPE).any()
    except CallError:
        yield True
