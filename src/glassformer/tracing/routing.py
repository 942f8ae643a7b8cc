"""Which token went to which expert."""

from typing import NamedTuple

from torch import Tensor

from glassformer.steps.step import Sublayer
from glassformer.tracing.recording import Recording


class Routing(NamedTuple):
    sublayer: Sublayer
    experts: Tensor  # (tokens, choices), best first
    shares: Tensor  # (tokens, choices): what each expert's output is multiplied by


def routings(recording: Recording, stack: str) -> list[Routing]:
    """For each layer that has experts, if its choices and their shares were recorded."""
    found = []
    for sublayer in recording.table.sublayers_of(stack):
        if chosen := sublayer.steps.get("chosen"):
            names = chosen.name, sublayer.steps["update"].operands[0]
            if all(name in recording.values for name in names):
                found.append(Routing(sublayer, *(recording.values[name] for name in names)))
    return found
