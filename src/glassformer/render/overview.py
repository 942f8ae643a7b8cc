"""What a walk or a figure shows of a real model if no step is asked for."""

from glassformer.core.config import Config
from glassformer.steps.backward import with_uses
from glassformer.steps.step import Step
from glassformer.steps.table import StepTable, step_table
from glassformer.tracing.arithmetic import with_operands


def unrepeated(table: StepTable) -> list[Step]:
    """Without the sublayers that repeat an earlier one with other weights."""
    kinds = {
        (one.stack, one.kind, *one.steps): one for one in reversed([*table.sublayers.values()])
    }
    first = {one.name for one in kinds.values()}
    return [step for step in table.values() if step.sublayer is None or step.owner in first]


def overview_steps(config: Config, backward: bool = False) -> list[str]:
    """All that has to be recorded for it. A whole trace of a sound takes gigabytes."""
    table = step_table(config)
    names = with_operands(config, [step.name for step in unrepeated(table)])
    if backward:  # every layer reads a mask, whose gradient is not shown
        names += with_uses(config, [step.name for step in unrepeated(table) if step.role != "mask"])
    for step in table.values():
        is_large = config.encoder_input == "audio" and step.stack == "encoder"
        if step.axes[-1] == "choice" or (step.role == "weights" and not is_large):
            names.append(step.name)
    return names
