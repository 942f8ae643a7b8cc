"""Their numbers for a worked example, step by step, each judged on their own earlier ones."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import takewhile
from statistics import median_high

import torch
from torch import Tensor

from glassformer.checks import catalogue
from glassformer.checks.answers import Expected, Submission, is_backward
from glassformer.checks.diagnosis import Mistakes, compatible, distinct, failure
from glassformer.checks.gradients import GradientChecker
from glassformer.checks.mask_forms import additive, with_minus_infinity
from glassformer.checks.mistaken_pass import Mistake, Reference
from glassformer.checks.report import Check, side_by_side
from glassformer.core.config import Config
from glassformer.errors import InputError, StepError, did_you_mean
from glassformer.examples import Example
from glassformer.steps.backward import PREFIX, gradient_table
from glassformer.steps.step import Step
from glassformer.steps.table import matching, step_table
from glassformer.tracing.parameters import equation_parameters

# Rounding is carried by running the example many times, with each rounded number perturbed.
_RUNS, _MARGIN = 200, 1.3
_FLOAT32 = 1e-6  # of a step's largest number: what a framework's own arithmetic may lose
_UNROUNDED = ("copy", "concat", "lookup")
_MASK_ROLES = ("mask", "masked")
_FEWEST_CELLS = 6  # with fewer, some pair of mistakes would fit by chance


def check_numbers(
    answers: Mapping[str, Submission], example: Example
) -> tuple[list[Check], list[str]]:
    checker = _NumbersChecker({x: answers[x] for x in answers if not is_backward(x)}, example)
    checks: list[Check] = []
    remarks = []
    known: Mistakes = ()
    for name in checker.answers:
        check, found = checker.judge(name, known, any(one.status == "failed" for one in checks))
        checks.append(check)
        known += tuple(one for one in found if one not in known)
        remarks += [one.description for one in found if not one.fix]
    left = len(checker.table) - len(checker.answers)
    if backward := {name: one for name, one in answers.items() if is_backward(name)}:
        checks += checker.judge_backward(backward)
    elif left:
        remarks.append(f"The example's other {left} steps were not given, and are not verified.")
    return checks, remarks


class _NumbersChecker:
    def __init__(self, answers: Mapping[str, Submission], example: Example) -> None:
        self.example, config = example, example.transformer.config
        self.table, self.pool = step_table(config), _pool(config)
        self.exact = {name: one[0] for name, one in self._reference(1).replay().items()}
        for name in answers:
            if matching(self.table, [name]) != [name]:
                raise StepError(f"'{name}' is a pattern. Give each step under its full name.")
        self.answers = {
            name: _in_our_convention(answers[name], step, self.exact[name])
            for name, step in self.table.items()
            if name in answers
        }
        # Whoever rounds the steps that they give may have rounded those that they do not.
        units = [
            one.rounding.median().item()
            for name, one in self.answers.items()
            if not torch.allclose(one.values, self.exact[name].double(), atol=1e-6)
        ]
        self.unit = median_high(units) if units else 0.0
        self.expected = cache(self._expected)
        self.predicted = cache(self._predicted)

    def judge(self, name: str, known: Mistakes, after_failure: bool) -> tuple[Check, Mistakes]:
        theirs, expected = self.answers[name].values, self.expected((), True)[name]
        if not expected.wrong(theirs).any():
            verb = "follows from your earlier steps" if after_failure else "matches"
            return expected.passed(name, verb), ()
        # A number that was only copied down wrongly has not reached the later steps.
        if after_failure and not (exact := self.expected((), False)[name]).wrong(theirs).any():
            return exact.passed(name, "matches"), ()
        if known and self._fits(name, known):
            cause = "the same mistake as above" if any(m.fix for m in known) else "your variant"
            return Check(name, "passed", f"It differs only by {cause}."), ()
        explanations = self._explanations(name, known)
        if variant := next((e for e in explanations if not any(m.fix for m in e)), None):
            return Check(name, "passed", "It matches a legitimate variant."), variant
        step = self.table[name]
        shown = side_by_side(theirs, expected.values, expected.wrong(theirs), step.axes[:-1])
        summary = f"{step.title} {expected.difference(theirs)}"
        evidence = {"formula": step.formula, **shown}
        return failure(name, summary, evidence, explanations), next(iter(explanations), ())

    def judge_backward(self, answers: Mapping[str, Submission]) -> list[Check]:
        transformer, loss, gradients = self.example.transformer, answers.get("loss"), {}
        if loss is not None and loss.values.numel() != 1:
            raise InputError("loss must be one number: the mean over the predicted tokens.")
        table = {PREFIX + name: one for name, one in gradient_table(transformer.config).items()}
        shapes = self.exact | equation_parameters(transformer)
        for key in answers.keys() - {"loss"}:
            if key not in table:
                raise StepError(f"This example has no '{key}'.{did_you_mean(key, table)}")
            name, named = table[key].name, replace(table[key], name=key)
            gradients[name] = _in_our_convention(
                answers[key], named, torch.atleast_2d(shapes[name])
            )
        return list(GradientChecker(self.example, self.answers, gradients, self.unit).checks(loss))

    def _explanations(self, name: str, known: Mistakes) -> list[Mistakes]:
        if self.table[name].axes == ("token",):
            return []
        for base in dict.fromkeys([(), known]):
            usual = self.predicted(base)[name]
            active = [
                m for m in self.pool if not torch.equal(self.predicted((*base, m))[name], usual)
            ]
            for size in (1, 2) if usual.numel() >= _FEWEST_CELLS else (1,):
                fits = [one for one in compatible(active, size) if self._fits(name, base + one)]
                if fits:
                    likelier = [one for one in fits if self._fits_earlier(name, base, one)]
                    return distinct(likelier or fits)
        return []

    def _fits_earlier(self, name: str, base: Mistakes, more: Mistakes) -> bool:
        """Whether these mistakes would have left the earlier steps that are right as they are."""
        earlier = takewhile(lambda one: one != name, self.answers)
        return all(self._fits(one, base + more) for one in earlier if self._fits(one, base))

    def _fits(self, name: str, mistakes: Mistakes) -> bool:
        theirs, values = self.answers[name].values, self.predicted(mistakes)[name]
        judged = ~values.isnan()  # a query with no key to see: any answer will do
        usual = self.expected((), True)[name].tolerance
        # Measuring a tolerance takes many runs, so what is far off is turned away first.
        is_far = (Expected(values, 10 * usual.max()).wrong(theirs) & judged).any()
        if is_far or judged.float().mean() < 0.5:
            return False
        tolerance = self.expected(mistakes, True)[name].tolerance
        return not (Expected(values, tolerance).wrong(theirs) & judged).any()

    def _predicted(self, mistakes: Mistakes) -> dict[str, Tensor]:
        steps = self._reference(1).replay(mistakes, self._submitted_or)
        return {name: steps[name][0].double() for name in self.answers}

    def _submitted_or(self, name: str, ours: Tensor) -> Tensor:
        if name not in self.answers or not ours.is_floating_point():
            return ours
        theirs = self.answers[name].values.to(ours)
        may_be_infinite = self.table[name].role in _MASK_ROLES
        return torch.where(theirs.isfinite() | (theirs.isneginf() & may_be_infinite), theirs, ours)

    def _expected(self, mistakes: Mistakes, from_submitted: bool) -> dict[str, Expected]:
        def perturbed(name: str, ours: Tensor) -> Tensor:
            step, answer = self.table[name], self.answers.get(name)
            if not ours.is_floating_point() or step.role == "mask":
                return self._submitted_or(name, ours) if from_submitted else ours
            unit: Tensor | float = 0.0 if step.operation in _UNROUNDED else self.unit
            if answer is not None:
                unit = answer.rounding
                ours = self._submitted_or(name, ours) if from_submitted else ours
            noise = (unit + _FLOAT32 * _largest(ours)) * (2 * torch.rand_like(ours) - 1)
            noise[0] = 0
            return ours + noise

        runs = self._reference(_RUNS).replay(mistakes, perturbed)
        centre = self.predicted(mistakes) if from_submitted else self.exact
        found = {}
        for name, answer in self.answers.items():
            steps = runs[name].double()
            carried = (steps - steps[0]).nan_to_num(0, 0, 0).abs().amax(dim=0)
            tolerance = answer.rounding + _MARGIN * carried + 2 * _FLOAT32 * _largest(steps[0])
            found[name] = Expected(centre[name].double(), tolerance)
        return found

    def _reference(self, runs: int) -> Reference:
        transformer, ids = self.example.transformer, self.example.ids
        inputs = [torch.tensor([ids[s]] * runs) for s in ("encoder", "decoder") if s in ids]
        config, parameters = transformer.config, equation_parameters(transformer)
        sizes = config.d_model, config.norm_eps
        return Reference(lambda tap: transformer(*inputs, tap=tap), *sizes, parameters, self.table)


def _pool(config: Config) -> Sequence[Mistake]:
    pool = [*catalogue.ATTENTION, *catalogue.MASK, *catalogue.MASKING, *catalogue.HEADS]
    pool += catalogue.RESIDUAL
    if config.norm == "layer":
        pool += [*catalogue.NORM, *catalogue.OTHER_EPSILON]
    if config.positions == "sinusoidal":
        pool += catalogue.POSITIONS
    if not config.scale_scores:
        pool = [one for one in pool if "scal" not in one.name]
    # With one sentence there is no batch axis to take for another.
    return [one for one in pool if not one.description.endswith(("the batch.", "whole array."))]


def _in_our_convention(answer: Submission, step: Step, ours: Tensor) -> Submission:
    """In our shape and our convention."""
    values, rounding = answer.values, answer.rounding
    is_per_head = step.axes[0] == "head" and step.axes[-1] == "d_head"
    if values.squeeze().shape == ours.squeeze().shape:
        values, rounding = values.reshape(ours.shape), rounding.reshape(ours.shape)
    elif is_per_head and values.squeeze().shape == ours.transpose(0, 1).flatten(1).squeeze().shape:
        by_token = ours.transpose(0, 1).shape
        values, rounding = (one.reshape(by_token).transpose(0, 1) for one in (values, rounding))
    else:
        axes = ", ".join(f"{axis} {size}" for axis, size in zip(step.axes, ours.shape, strict=True))
        raise InputError(
            f"{step.name} has shape {tuple(values.shape)}, but in this example it is ({axes}). "
            "A batch axis must have size 1."
        )
    if step.role == "mask" and values.any() and ((values == 0) | (values == 1)).all():
        readings = additive(values == 1).double(), additive(values == 0).double()
        values = max(readings, key=lambda one: int((one == ours).sum()))
    if step.role in _MASK_ROLES:
        values = with_minus_infinity(values)
    return replace(answer, values=values, rounding=rounding)


def _largest(values: Tensor) -> Tensor:
    return values.nan_to_num(0, 0, 0).abs().max().clamp(min=1)
