"""Their gradients for a worked example, from the loss back, each judged on their own numbers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from glassformer.checks.answers import Expected, Submission
from glassformer.checks.report import Cause, Check, side_by_side
from glassformer.examples import Example
from glassformer.steps.backward import PREFIX, gradient_table
from glassformer.steps.table import step_table
from glassformer.tracing.arithmetic import as_number, gradient_parts
from glassformer.tracing.backward import by_the_rules
from glassformer.tracing.recorder import record
from glassformer.tracing.recording import Recording

_RUNS, _MARGIN = 12, 2  # as for the steps, rounding is carried by runs that are perturbed
_FLOAT32 = 1e-5  # of a gradient's largest number
_HAND_ROUNDING = 0.005  # of the steps, if only rounded gradients are given


@dataclass
class GradientChecker:
    example: Example
    steps: Mapping[str, Submission]  # both in our shapes
    gradients: Mapping[str, Submission]
    step_rounding: float  # of the steps that were not given

    def __post_init__(self) -> None:
        units = [one.rounding.min().item() for one in self.gradients.values()]
        self.rounding = as_number(units or [0]).median().item()
        if self.rounding and not self.steps:
            self.step_rounding = max(self.rounding, min(100 * self.rounding, _HAND_ROUNDING))

    def checks(self, loss: Submission | None) -> Iterator[Check]:
        (recording, ours), *runs = (self._run(perturbed=run > 0) for run in range(1 + _RUNS))
        answers = {} if loss is None else {"loss": loss}
        answers |= {name: self.gradients[name] for name in ours if name in self.gradients}
        verb = "matches"
        for name, answer in answers.items():
            theirs, expected = answer.values.reshape(ours[name].shape), ours[name]
            carried = torch.stack([run[name] - expected for _, run in runs]).nan_to_num(0, 0, 0)
            spread, largest = carried.abs().amax(dim=0), expected.nan_to_num(0, 0, 0).abs().max()
            tolerance = answer.rounding.reshape(expected.shape) + _FLOAT32 * largest + 1e-7
            tolerance += _MARGIN * spread + spread.median()
            title, bounds = name if name == "loss" else PREFIX + name, Expected(expected, tolerance)
            if not (wrong := bounds.wrong(theirs)).any():
                yield bounds.passed(title, verb)
                continue
            verb = "follows from your earlier numbers"
            gradient = gradient_table(recording.config).get(name)
            axes, formula = (gradient.axes, gradient.formula) if gradient else ((), "mean(−ln p)")
            shown = side_by_side(theirs, expected, wrong, axes[:-1] if expected.dim() > 1 else ())
            found = [
                [cause]
                for cause, values in _mistakes(recording, name, expected)
                if values.shape == theirs.shape
                and (theirs - values).abs().le(tolerance * _growth(values, largest)).all()
            ]
            summary = f"It {bounds.difference(theirs)}"
            yield Check(title, "failed", summary, {"formula": formula, **shown}, found[:1])

    def _run(self, perturbed: bool) -> tuple[Recording, dict[str, Tensor]]:
        """The pass goes on with their numbers. Also returns what each gradient should then be."""
        example, ours = self.example, {}

        def carried(given: Submission | None, rounding: float, x: Tensor) -> Tensor:
            if not x.is_floating_point():
                return x
            if given is not None:
                theirs = given.values.reshape(x.shape)
                x, rounding = theirs.where(theirs.isfinite(), x), given.rounding.max().item()
            return x + rounding * (2 * torch.rand_like(x) - 1) if perturbed else x

        def carry(name: str, gradient: Tensor) -> Tensor:
            ours[name] = gradient
            return carried(self.gradients.get(name), self.rounding, gradient)

        edits = {
            name: partial(carried, self.steps.get(name), self.step_rounding)
            for name, step in step_table(example.transformer.config).items()
            if name in self.steps
            or not (step.operation in ("copy", "concat") or step.role == "mask")
        }
        found = record(example.transformer, example.ids, edits, labels=example.require_labels())
        assert found.loss is not None
        ours["loss"] = as_number([found.loss.value])
        return by_the_rules(replace(found, edited=frozenset()), carry), ours


def _growth(values: Tensor, largest: Tensor) -> Tensor:
    """A mistake that makes the numbers larger does the same to their rounding."""
    return (values.abs().max() / largest).nan_to_num(1, 1).clamp(min=1)


def _mistakes(recording: Recording, name: str, ours: Tensor) -> Iterator[tuple[Cause, Tensor]]:
    """The usual ones, each with the gradient that it gives."""
    assert recording.loss is not None
    fix = "The loss is −ln p, and the gradient of the logits is p − y. Only the update subtracts."
    yield Cause("gradient-sign", "The sign is reversed.", fix), -ours
    count, fix = len(recording.loss.terms), "Divide by the number of predicted tokens."
    yield Cause("loss-summed", "The loss is a sum, not a mean.", fix), ours * count
    if (gradient := gradient_table(recording.config).get(name)) is None:
        return
    if gradient.is_weight and ours.dim() == 2:
        fix = "Give it as in x · W. torch.nn.Linear keeps its weight transposed."
        yield Cause("gradient-transposed", "The matrix is transposed.", fix), ours.T
    if gradient.uses[1:]:
        fix = "Add up what comes back from every step that reads this one."
        for use, part in zip(gradient.uses, gradient_parts(recording, name), strict=True):
            description = f"The part {use.label} is missing."
            yield Cause("gradient-part-missing", description, fix), ours - part
    elif (use := gradient.uses[0]).step != name:
        description = f"The gradient of {use.step} was passed on unchanged."
        cause = Cause("gradient-rule-skipped", description, f"Apply {gradient.formula}.")
        yield cause, recording.gradients[use.step]
