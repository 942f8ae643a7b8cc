"""The checks that attention gets, with or without projections: plain, masked, causal and cross."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import product
from typing import Any, TypeVar

import torch
from torch import Tensor

from glassformer.checks import catalogue
from glassformer.checks.calling import (
    CallError,
    is_required,
    name_of,
    parameters_of,
    roles_of,
    try_each,
)
from glassformer.checks.diagnosis import TOLERANCE, Finding, Trial, close, diagnose
from glassformer.checks.mask_forms import (
    ADDED,
    KEYS,
    PAIRS,
    MaskForm,
    additive,
    causal_mask,
    forms,
)
from glassformer.checks.mistaken_pass import Mistake, Reference
from glassformer.checks.report import Check
from glassformer.checks.subject import Subject

_Result = TypeVar("_Result")

# No two sizes are equal, so that one taken for another shows.
BATCH, HEADS, TOKENS, MEMORY_TOKENS, D_K = 2, 3, 5, 7, 8

_MASKED_POOL = (*catalogue.MASKING, catalogue.TRANSPOSED)
_MEANING_BY_NAME = {"keep": "keep", "allow": "keep", "visible": "keep", "hide": "hide"}
_BLOCKED = Check("", "not run", "It needs the first check to pass.")
_CAUSAL = "It is causal: each token sees only itself and those before it."


@dataclass(frozen=True, eq=False)
class Interpretation:
    """One guess at what they compute."""

    ours: Callable[[int, Tensor], Reference]  # from the number of keys and an additive mask
    step: str
    remarks: tuple[str, ...] = ()
    tolerance: float = TOLERANCE


@dataclass(frozen=True, eq=False)
class Layout:
    """One guess at how they arrange their axes."""

    theirs: Callable[[int, Mapping[str, Any]], tuple[Tensor, str]]  # with our axes, and the call
    readings: Sequence[Interpretation]
    axes: tuple[str, ...]

    @property
    def batch(self) -> int:
        return BATCH if "batch" in self.axes else 1

    @property
    def remark(self) -> str:
        return f"It takes ({', '.join(self.axes)})."


class AttentionChecks:
    def __init__(self, subject: Subject, claim: str, axes: Sequence[str]) -> None:
        self.claim, self.axes = claim, axes
        self.checks: list[Check] = []
        self.remarks: list[str] = []
        roles = roles_of(subject.target, ("causal", "mask", "lengths"))
        self.masks: list[str] = []
        self.flags: list[str] = []
        self.blanks: dict[str, Any] = {}  # for required arguments, what asks for no masking
        for one in parameters_of(subject.target):
            if roles.get(one.name) == "lengths":
                self.blanks[one.name] = None
                self.remarks.append(f"`{one.name}` was None: masking by lengths is not verified.")
            elif one.name in roles:
                is_flag = isinstance(one.default, bool) or (
                    roles[one.name] == "causal" and not one.name.endswith("mask")
                )
                (self.flags if is_flag else self.masks).append(one.name)
                if is_required(one) or one.default is True:
                    self.blanks[one.name] = False if is_flag else None
        named_causal = "causal" in name_of(subject.target).lower()
        self.may_see_all = not named_causal or bool(self.masks or self.flags)

    def run(self, layouts: Sequence[Layout], pool: Sequence[Mistake], crosses: bool) -> None:
        self._plain(layouts, pool)
        later: list[tuple[str, Callable[[str], Check], str]]
        later = [(f"mask ({name})", self._masked, name) for name in self.masks]
        later += [(f"causal ({name})", self._causal_flag, name) for name in self.flags]
        if crosses and not self.causal:
            later.append(("cross-attention", self._cross_attention, ""))
        lacks_softmax = any(one.name == "no-softmax" for one in self.first.mistakes)
        for title, check, argument in later:
            title = title.replace("mask (mask)", "mask").replace("causal (causal)", "causal")
            if lacks_softmax or not self.first.explanations:
                self.checks.append(replace(_BLOCKED, name=title))
                continue
            try:
                self.checks.append(replace(check(argument), name=title))
            except CallError as error:
                self.checks.append(Check(title, "not run", "No call ran.", error.evidence))

    def _plain(self, layouts: Sequence[Layout], pool: Sequence[Mistake]) -> None:
        ran = try_each(layouts, lambda one: self.unmasked(one.batch, partial(one.theirs, TOKENS)))
        # Code that takes a batch in silence is held to it, though it is right on a lone matrix.
        ran = [one for one in ran if one[0].batch > 1] or ran

        @cache
        def reference(reading: Interpretation, batch: int, causal: bool) -> Reference:
            return reading.ours(TOKENS, _mask(batch, TOKENS, causal))

        trials, causal_guesses = {}, (False, True) if self.may_see_all else (True,)
        for layout, results in ran:
            guesses = product(layout.readings, causal_guesses, results)
            for reading, causal, (blanks, (theirs, called)) in guesses:
                remarks = (layout.remark, *reading.remarks, *([_CAUSAL] if causal else []))
                ours = reference(reading, layout.batch, causal)
                trial = Trial(
                    theirs, ours, reading.step, reading.tolerance, remarks, {"call": called}
                )
                trials[trial] = layout, reading, causal, blanks
        self.first = diagnose(list(trials), [*pool, *catalogue.MASK, *catalogue.MASKING])
        self.layout, self.reading, self.causal, self.open = trials[self.first.trial]
        check, trial = self.first.check("output", self.claim, self.axes), self.first.trial
        if not self.first.explanations:
            again = (self.layout.theirs(TOKENS, self.open)[0] for _ in range(3))
            if not all(torch.allclose(one, trial.theirs, equal_nan=True) for one in again):
                check = replace(
                    check, explanations=[[catalogue.CAUSES["dropout-left-on"]]], advice=""
                )
        elif self.first.passed:
            unscaled = trial.reference.replay(catalogue.ATTENTION[:1])[trial.step]
            if close(trial.theirs, unscaled).all():
                outcome = "At these sizes, attention with no scaling would give the same numbers."
                raise CallError(trial.evidence["call"], outcome, "Verify one with wider heads.")
        self.checks.append(check)
        self.remarks += self.first.remarks
        if "head" in ran[0][0].axes and "head" not in self.layout.axes and self.first.passed:
            self.remarks.append("Give it no head axis: it would run, and give other numbers.")

    def unmasked(
        self, batch: int, run: Callable[[dict[str, Any]], _Result]
    ) -> list[tuple[dict[str, Any], _Result]]:
        """With no mask or, if it requires one, with each form of a mask that hides nothing."""
        try:
            return [(self.blanks, run(self.blanks))]
        except CallError:
            if not self.masks:
                raise
        seen = torch.ones(batch, TOKENS, TOKENS, dtype=torch.bool)
        open_masks = [form.written(seen) for form in forms(*PAIRS, *KEYS)]
        ways = [self.blanks | dict.fromkeys(self.masks, mask) for mask in open_masks]
        return try_each(ways, run)

    def _trial(self, keys: int, arguments: Mapping[str, Any], mask: Tensor) -> Trial:
        theirs, called = self.layout.theirs(keys, self.open | dict(arguments))
        ours, step, tolerance = (
            self.reading.ours(keys, mask),
            self.reading.step,
            self.reading.tolerance,
        )
        return Trial(theirs, ours, step, tolerance, evidence={"call": called})

    def _masked(self, name: str) -> Check:
        seen = _pattern()[: self.layout.batch]
        built_in = _mask(self.layout.batch, TOKENS, self.causal)

        def attempt(form: MaskForm) -> Trial:
            mask = built_in + additive(form.reduced(seen))
            trial = self._trial(TOKENS, {name: form.written(seen)}, mask)
            return replace(trial, evidence=trial.evidence | {"mask": str(form)})

        ran = try_each(forms(*PAIRS, *KEYS), attempt)
        # A form that changes nothing is not their form, unless none changes anything.
        plain = self.first.trial.theirs
        ran = [(form, t) for form, t in ran if not close(t.theirs, plain).all()] or ran
        known = self.first.mistakes
        meant = next((m for word, m in _MEANING_BY_NAME.items() if word in name.lower()), None)
        promised = [
            (f, t) for f, t in ran if meant and (meant in f.encoding or f.encoding == ADDED)
        ]
        pool = (*_MASKED_POOL, catalogue.INVERTED) if promised else _MASKED_POOL
        finding = diagnose([trial for _, trial in promised or ran], pool, known)
        if finding.passed:
            right = [form for form, trial in ran if diagnose([trial], (), known).passed]
            self.remarks.append(_accepted(name, right))
        return self._judged(finding, "the equation with a mask")

    def _causal_flag(self, name: str) -> Check:
        trial = self._trial(TOKENS, {name: True}, _mask(self.layout.batch, TOKENS, True))
        finding = diagnose([trial], (*catalogue.MASK, *catalogue.MASKING), self.first.mistakes)
        return self._judged(finding, "the equation with a causal mask")

    def _cross_attention(self, _: str) -> Check:
        if any(one.fix for one in self.first.mistakes):
            return _BLOCKED
        # A mask that it requires must grow with the keys.
        grown = {
            name: mask[..., :1].expand(*mask.shape[:-1], MEMORY_TOKENS)
            for name, mask in self.open.items()
            if isinstance(mask, Tensor)
        }
        trial = self._trial(MEMORY_TOKENS, grown, _mask(self.layout.batch, MEMORY_TOKENS, False))
        finding = diagnose([trial], catalogue.ATTENTION, self.first.mistakes)
        return self._judged(finding, f"the equation with {TOKENS} queries and {MEMORY_TOKENS} keys")

    def _judged(self, finding: Finding, claim: str) -> Check:
        # Along another axis, −1e9 and −∞ give different numbers, and neither is the mistake.
        is_ambiguous = any(one.name == "softmax-wrong-axis" for one in finding.known)
        is_sure = finding.passed or any(one.name == "mask-ignored" for one in finding.mistakes)
        if is_ambiguous and not is_sure:
            return _BLOCKED
        return finding.check("", claim, self.axes)


def _mask(batch: int, keys: int, causal: bool) -> Tensor:
    return torch.zeros(batch, TOKENS, keys) + (additive(causal_mask(TOKENS)) if causal else 0)


def _pattern() -> Tensor:
    """(B, T, T) with no symmetry. Every query sees key 0, and the last row looks like padding."""
    row, query, key = torch.meshgrid(*map(torch.arange, (BATCH, TOKENS, TOKENS)), indexing="ij")
    seen = ((row + query + key * key) % 3 > 0) | (key == 0) | (key == query)
    seen[:, -1] = (key < TOKENS - 2 + row)[:, -1]
    return seen


def _accepted(name: str, right: Sequence[MaskForm]) -> str:
    encodings = list(dict.fromkeys(form.encoding for form in right))
    encodings = [one for one in encodings if one.replace("1", "true") not in set(encodings) - {one}]
    shapes = dict.fromkeys(f"({', '.join(form.axes)})" for form in right)
    return f"In `{name}`: {', or '.join(encodings)}. It may be {' or '.join(shapes)}."
