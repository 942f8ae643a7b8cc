"""Finding out how a model wants to be called: its stacks, its axes, its masks and its pad id."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from glassformer.checks.behaviour.harness import Convention, Harness, ProbeBatch
from glassformer.checks.behaviour.probes import OTHER_SHAPE, SPECIAL_IDS, Probes, differs
from glassformer.checks.calling import CallError, try_each
from glassformer.checks.mask_forms import ENCODINGS, KEYS, PAIRS, MaskForm, forms

_SHAPES = {
    "source": (*KEYS, *PAIRS[1:]),
    "padding": KEYS[::-1],
    "pairs": (*PAIRS, *KEYS),
}
_LABELS = ("targets", "target", "labels", "y")


def find_convention(harness: Harness, pad: int | None) -> Convention:
    """The convention under which it passes most probes: a mistake is what none makes go away."""

    def runs(convention: Convention) -> None:
        probes = Probes(harness, convention)
        probes.run(probes.batch(2))

    convention = try_each(_first_guesses(harness, pad or 0), runs, most=1)[0][0]
    if not convention.sequence_first and _is_sequence_first(Probes(harness, convention)):
        convention = replace(convention, sequence_first=True)
    groups = harness.groups(convention.two_stacks)
    for _ in range(min(len(groups), 2)):  # one mask may show its form only once another is right
        for group in sorted(groups, key=lambda group: group != "pairs"):
            choices = [*forms(*_SHAPES[group]), None]
            options = [{**convention.forms, group: one} for one in choices]
            convention = _best(harness, [replace(convention, forms=one) for one in options])
        if all(_passed_probes(harness, convention)):
            break
    if pad is None:
        ids = [*range(min(SPECIAL_IDS, harness.vocabulary)), harness.vocabulary - 1]
        convention = _best(harness, [replace(convention, pad=one) for one in ids])
    return convention


def _first_guesses(harness: Harness, pad: int) -> Iterator[Convention]:
    plain = []
    if harness.second:
        plain += [Convention(True, pad=pad), Convention(True, sequence_first=True, pad=pad)]
    if harness.second not in harness.required:
        plain += [Convention(False, pad=pad), Convention(False, sequence_first=True, pad=pad)]
    if harness.second in _LABELS:
        plain.append(Convention(False, with_labels=True, pad=pad))
    yield from plain
    for convention, encoding in product(plain, ENCODINGS):
        groups = harness.groups(convention.two_stacks)
        for shapes in product(*(_SHAPES[group] for group in groups)) if groups else ():
            chosen = (MaskForm(shape, encoding) for shape in shapes)
            yield replace(convention, forms=dict(zip(groups, chosen, strict=True)))


def _is_sequence_first(probes: Probes) -> bool:
    """Whether it takes our rows for positions, in its attention and in its positions alike.

    If only one of the two does, that is a mistake, which the check of the batch's rows reports.
    """
    if probes.convention.two_stacks:
        return False
    batch = probes.batch(3)
    ids = batch.ids.clone()
    ids[0, 0] = probes.batch(shift=1).ids[0, 0]
    moved = probes.contrast(batch, ProbeBatch(ids)).moved
    return bool(moved[1:].any()) and not moved[:, 1:].any() and not probes.positions_differ()


def _best(harness: Harness, conventions: Sequence[Convention]) -> Convention:
    best, most = conventions[-1], -1
    for convention in conventions:
        passed = _passed_probes(harness, convention)
        if all(passed):
            return convention
        if sum(passed) > most:
            best, most = convention, sum(passed)
    return best


def _passed_probes(harness: Harness, convention: Convention) -> list[bool]:
    probes = Probes(harness, convention)
    try:
        logits = probes.run(probes.batch(2))
    except CallError:
        return [False]
    passed = [True, bool(logits.isfinite().all())]
    for probe in (_reads_context, _hides_future, _hides_padding, _agrees_without_masks):
        try:
            passed.append(probe(probes))
        except CallError:
            passed.append(False)
    return passed


def _reads_context(probes: Probes) -> bool:
    has_source = probes.convention.two_stacks
    return probes.context().differs and (not has_source or probes.source().differs)


def _hides_future(probes: Probes) -> bool:
    return not probes.harness.causal or not probes.future(since=2).differs


def _hides_padding(probes: Probes) -> bool:
    return not probes.padding().differs


def _agrees_without_masks(probes: Probes) -> bool:
    """With no padding, a padding mask in the right form changes nothing."""
    convention, batch = probes.convention, probes.batch()
    kept = {group: form for group, form in convention.forms.items() if group == "pairs"}
    bare = Probes(probes.harness, replace(convention, forms=kept if probes.harness.causal else {}))
    try:
        return not differs(bare.run(batch), probes.run(batch), OTHER_SHAPE).any()
    except CallError:
        return True
