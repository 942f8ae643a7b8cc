"""Which arrays stand for a step or a parameter on the page, and to how many decimals."""

from torch import Tensor

from glassformer.render.document.numbers import exact_decimals
from glassformer.render.page.excerpt import reads_media
from glassformer.render.page.media import pack_media
from glassformer.render.page.store import Packed, decimals_for, pack_json, pack_numbers
from glassformer.render.page.summaries import attention_summaries, compared_steps, drift
from glassformer.steps.step import Step
from glassformer.tracing.recording import Recording
from glassformer.tracing.rounding import rounded


def pack_step(recording: Recording, step: Step) -> dict[str, Packed]:
    arrays = pack_numbers_of(recording, step)
    if "vocabulary" in step.axes:
        arrays |= pack_vocabulary(recording, step.stack, recording.values[step.name].size(-1))
    return arrays


def pack_numbers_of(recording: Recording, step: Step) -> dict[str, Packed]:
    """What is derived from a step is named `step#what`."""
    values = recording.values[step.name]
    decimals = _step_decimals(recording, step)
    arrays = {step.name: pack_values(recording, values, decimals)}
    for label, statistic in recording.norm_statistics(step).items():
        finer = decimals + 2 if recording.lesson else max(decimals, decimals_for(statistic)) + 1
        arrays[f"{step.name}#{label}"] = pack_values(recording, statistic, finer)
    if step.role == "weights":
        for label, summary in attention_summaries(recording, step).items():
            places = decimals if summary.is_floating_point() else 0
            arrays[f"{step.name}#{label}"] = pack_values(recording, summary, places)
    return arrays


def pack_parameter(recording: Recording, name: str) -> dict[str, Packed]:
    values = _used_part(recording, name, recording.parameters[name])
    arrays = {name: pack_values(recording, values, parameter_decimals(recording, values))}
    parameter = recording.table.parameters[name]
    if parameter.symbol == "E":
        arrays |= pack_vocabulary(recording, parameter.stack, len(values))
    return arrays


def pack_line(recording: Recording, name: str, matrix: int, axis: int, index: int) -> Packed:
    """One row or column of a parameter, or of one expert's matrix in it."""
    whole = recording.parameters[name]
    values = (whole if whole.dim() == 3 else whole[None])[matrix].select(axis, index)
    return pack_values(recording, values, parameter_decimals(recording, values))


def pack_summaries(recording: Recording) -> dict[str, Packed]:
    """What the views need of the pass as a whole."""
    drifts = {name: pack_numbers(one, 2) for name, one in drift(recording).items()}
    return drifts | pack_media(recording)


def pack_update(recording: Recording) -> dict[str, Packed]:
    """With up to two more decimals than the lesson has, or one small step would not show."""
    lesson = recording.lesson
    if lesson is None or lesson.update is None:
        return {}
    update, arrays = lesson.update, {}
    for name in compared_steps(recording, update):
        before, after = recording.values[name], update.values_after[name]
        for label, one in (("before", before), ("change", after - before), ("after", after)):
            arrays[f"{name}#{label}"] = one
    return {
        name: pack_values(recording, one, _within(exact_decimals(one), lesson.decimals, more=2))
        for name, one in arrays.items()
    }


def pack_values(recording: Recording, values: Tensor, decimals: int) -> Packed:
    """A lesson rounds halves as a person does, in every format."""
    return pack_numbers(rounded(values, decimals) if recording.lesson else values, decimals)


def pack_vocabulary(recording: Recording, stack: str, size: int) -> dict[str, Packed]:
    return {f"{stack}#vocabulary": pack_json([recording.label(stack, n) for n in range(size)])}


def _used_part(recording: Recording, name: str, values: Tensor) -> Tensor:
    parameter = recording.table.parameters[name]
    if "position" not in parameter.axes:
        return values
    return values[: len(recording.values.get(parameter.step, recording.rows[parameter.stack]))]


def _step_decimals(recording: Recording, step: Step) -> int:
    values = recording.values[step.name]
    is_mask = step.role == "mask" and step.name not in recording.edited
    if is_mask or not values.is_floating_point():
        return 0
    if recording.lesson:
        return recording.lesson.decimals
    if step.role == "probabilities":
        return 4
    if step.operation == "softmax":  # among hundreds of patches or frames, most weights are tiny
        return 4 if reads_media(recording.config, step.key_stack) else 3
    if step.axes[-1] in ("key", "vocabulary", "label"):
        # A softmax magnifies what rounding takes from its scores, however large they are.
        return max(decimals_for(values), 3)
    return decimals_for(values)


def parameter_decimals(recording: Recording, values: Tensor) -> int:
    """A lesson's author may have written a matrix with more decimals than its results get."""
    if recording.lesson is None:
        decimals = max(decimals_for(values), 3)
        return decimals + 1 if values.dim() == 1 else decimals  # gains and biases are few
    return _within(exact_decimals(values), recording.lesson.decimals, more=4)


def _within(decimals: int, least: int, more: int) -> int:
    return max(least, min(decimals, least + more))
