"""Attention as a black box beside ours: plain, masked, causal, and with more keys than queries."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import torch
from torch import Tensor

from glassformer.checks import calling, catalogue
from glassformer.checks.arguments import guess
from glassformer.checks.calling import CallError, try_each
from glassformer.checks.diagnosis import TOLERANCE, Finding, Trial, close, diagnose, failed
from glassformer.checks.mask_forms import ADDED, KEYS, PAIRS, MaskForm, additive, causal_mask, forms
from glassformer.checks.mistaken_pass import SUBLAYER, Mistake, Reference
from glassformer.checks.report import Check
from glassformer.checks.subject import Subject

# No two sizes are equal, so that one taken for another shows.
BATCH, TOKENS, MEMORY_TOKENS = 2, 5, 7

Axes = tuple[str, ...]
Theirs = Callable[[Axes, int, Mapping[str, Any]], Tensor]  # from their axes, keys and masks
Ours = Callable[[int, Tensor], Reference]  # from the number of keys and an additive mask

_MEANING_BY_NAME = {"keep": "keep", "allow": "keep", "visible": "keep", "hide": "hide"}
_BLOCKED = Check("", "not run", "It needs the first check to pass.")


class AttentionChecks:
    tolerance = TOLERANCE

    def __init__(self, subject: Subject, theirs: Theirs, layouts: Sequence[Axes]) -> None:
        """Finds a way to call it that hides nothing."""
        self.subject, self.theirs, self.remarks = subject, theirs, list[str]()
        self.masks, self.flags, blanks = list[str](), list[str](), dict[str, Any]()
        roles = calling.roles_of(subject.target, ("causal", "mask", "lengths"))
        for one in (one for one in calling.parameters_of(subject.target) if one.name in roles):
            is_flag = isinstance(one.default, bool) or one.name.endswith(("causal", "masked"))
            if roles[one.name] == "lengths":
                self.remarks.append(f"`{one.name}` was None: masking by lengths is not verified.")
            else:
                (self.flags if is_flag else self.masks).append(one.name)
            if one.default in (one.empty, True):
                blanks[one.name] = False if is_flag else None
        seen = torch.ones(BATCH, TOKENS, TOKENS, dtype=torch.bool)
        opened = [blanks | dict.fromkeys(self.masks, x.written(seen)) for x in forms(*PAIRS, *KEYS)]
        ways = product([blanks, *(opened if blanks.keys() & self.masks else ())], layouts)
        ran = [way for way, _ in try_each(ways, lambda way: theirs(way[1], TOKENS, way[0]), 20)]
        ran = [way for way in ran if way[0] is blanks] or ran
        # Code that takes a batch in silence is held to it, though it is right on a lone matrix.
        self.open, self.axes = guess("call", [way for way in ran if "batch" in way[1]] or ran)
        self.batch = BATCH if "batch" in self.axes else 1

    def run(self, ours: Ours, role: str, pool: Sequence[Mistake], crosses: bool) -> list[Check]:
        self.ours, self.step = ours, SUBLAYER.steps[role]
        may_see_all = self.masks or self.flags or "causal" not in self.subject.called.lower()
        trials = [self._trial(TOKENS, {}, causal) for causal in (False, True)[not may_see_all :]]
        pool = [*pool, *catalogue.MASK, *catalogue.MASKING]
        self.first = first = diagnose(trials, pool, most=guess("mistakes at once", [1, 3]))
        self.causal, claim = first.trial is trials[-1], "Concat(head_1, …, head_h) W_O"
        checks = [self._judged(first, "softmax(Q Kᵀ / √d_k) V" if role == "heads" else claim)]
        if not first.explanations and (trials[0].theirs - trials[-1].theirs).nan_to_num().any():
            checks = [failed("", "It gives other numbers each time.", "dropout-left-on", {})]
        unscaled = first.trial.reference.replay(catalogue.ATTENTION[:1])[self.step.name]
        if first.passed and close(first.trial.theirs, unscaled).all():
            outcome = "At these sizes, attention with no scaling would give the same numbers."
            raise CallError(self.subject.called, outcome, "Verify one with wider heads.")
        self.remarks.insert(0, f"It takes ({', '.join(self.axes)}).")
        self.remarks += ["It is causal."] if self.causal and first.explanations else []
        later = [(f"mask ({name})", self._masked, name) for name in self.masks]
        later += [(f"causal ({name})", self._causal_flag, name) for name in self.flags]
        later += [("cross-attention", self._cross, "")] if crosses and not self.causal else []
        checks[0] = replace(checks[0], name="output")
        is_blocked = not first.explanations or "no-softmax" in (x.name for x in first.mistakes)
        for title, run, name in later:
            title = name if name in ("mask", "causal") else title
            check = calling.attempted(title, run, name) if not is_blocked else _BLOCKED
            checks.append(replace(check, name=title))
        return checks

    def _trial(self, keys: int, masks: Mapping[str, Any], causal: bool, seen: Any = None) -> Trial:
        mask = torch.zeros(self.batch, TOKENS, keys) + (0 if seen is None else additive(seen))
        mask += additive(causal_mask(TOKENS)) if causal else 0
        theirs, ours = self.theirs(self.axes, keys, {**self.open, **masks}), self.ours(keys, mask)
        evidence = {"call": self.subject.called}
        return Trial(theirs, ours, self.step.name, self.tolerance, evidence=evidence)

    def _masked(self, name: str) -> Check:
        # A pattern with no symmetry. Every query sees key 0, and the last row looks like padding.
        row, query, key = torch.meshgrid(*map(torch.arange, (self.batch, 5, 5)), indexing="ij")
        seen = ((row + query + key * key) % 3 > 0) | (key == 0) | (key == query)
        seen[:, -1] = (key < TOKENS - 2 + row)[:, -1]

        def attempt(form: MaskForm) -> Trial:
            trial = self._trial(TOKENS, {name: form.written(seen)}, self.causal, form.reduced(seen))
            return replace(trial, evidence=trial.evidence | {"mask": str(form)})

        ran, known = dict(try_each(forms(*PAIRS, *KEYS), attempt)), self.first.mistakes
        # A form that changes nothing is not their form, unless none changes anything.
        plain = self.first.trial.theirs
        ran = {form: x for form, x in ran.items() if not close(x.theirs, plain).all()} or ran
        meant = next((m for word, m in _MEANING_BY_NAME.items() if word in name.lower()), None)
        promised = [x for f, x in ran.items() if meant and f.encoding.endswith((meant, ADDED))]
        pool = [*catalogue.MASKING, catalogue.TRANSPOSED]
        pool += [catalogue.INVERTED] if promised else []
        if (finding := diagnose(promised or [*ran.values()], pool, known)).passed:
            right = [form for form, trial in ran.items() if diagnose([trial], (), known).passed]
            encodings = dict.fromkeys(form.encoding.replace("1", "true") for form in right)
            shapes = " or ".join(dict.fromkeys(f"({', '.join(form.axes)})" for form in right))
            self.remarks.append(f"In `{name}`: {', or '.join(encodings)}. It may be {shapes}.")
        return self._judged(finding, "the equation with a mask")

    def _causal_flag(self, name: str) -> Check:
        trial, pool = self._trial(TOKENS, {name: True}, True), (*catalogue.MASK, *catalogue.MASKING)
        return self._judged(diagnose([trial], pool, self.first.mistakes), "the causal equation")

    def _cross(self, name: str) -> Check:
        if not self.first.passed:
            return _BLOCKED
        masks = {k: v for k, v in self.open.items() if isinstance(v, Tensor)}  # they must grow
        masks = {k: v[..., :1].repeat_interleave(MEMORY_TOKENS, -1) for k, v in masks.items()}
        finding = diagnose([self._trial(MEMORY_TOKENS, masks, False)], catalogue.ATTENTION)
        return self._judged(finding, f"the equation with {TOKENS} queries and {MEMORY_TOKENS} keys")

    def _judged(self, finding: Finding, claim: str) -> Check:
        # Along another axis, −1e9 and −∞ give different numbers, and neither is the mistake.
        is_sure = finding.passed or any(one.name == "mask-ignored" for one in finding.mistakes)
        if not is_sure and any(one.name == "softmax-wrong-axis" for one in finding.known):
            return _BLOCKED
        return finding.check("", claim, ("batch", *self.step.axes))
