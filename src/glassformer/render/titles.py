"""What every view calls a head, and the last part of a walk."""

from glassformer.core.config import Config
from glassformer.steps.step import Axis
from glassformer.tracing.arithmetic import kv_head_of


def head_title(config: Config, axis: Axis, index: int) -> str:
    """Where heads share keys and values, it says which do."""
    sharing = config.heads // config.groups
    if axis == "kv_head":
        return f"kv head {index} (heads {index * sharing}–{(index + 1) * sharing - 1})"
    return f"head {index}" + f" (kv head {kv_head_of(config, index)})" * (sharing > 1)


def output_title(config: Config) -> str:
    return f"From vectors to {'labels' if config.num_labels else 'probabilities'}"
