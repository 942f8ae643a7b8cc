"""What every view calls an axis, one matrix of a step, and the parts of a walk."""

from glassformer.core.config import Config
from glassformer.steps.step import Axis, Step
from glassformer.tracing.arithmetic import kv_head_of
from glassformer.tracing.recording import Recording

ROW_AXES: tuple[Axis, ...] = ("token", "query", "key")  # these run over a stack's rows
RANKED_AXES: tuple[Axis, ...] = ("vocabulary", "label")  # the highest matter, not the first


def plural(noun: str, count: int = 2) -> str:
    if count == 1:
        return noun
    if noun.endswith("ry"):
        return f"{noun[:-1]}ies"
    return f"{noun}es" if noun.endswith("ch") else f"{noun}s"


def axis_noun(recording: Recording, step: Step, axis: Axis) -> str:
    return recording.rows[step.stack].noun if axis == "token" else axis.replace("_", " ")


def matrix_titles(recording: Recording, step: Step) -> dict[tuple[int, ...], str]:
    """Each matrix of a step, by its index. A step with fewer than three axes is one, untitled."""
    if len(step.axes) < 3:
        return {(): ""}
    indices = range(len(recording.values[step.name]))
    return {(index,): _matrix_title(recording.config, step.axes[0], index) for index in indices}


def _matrix_title(config: Config, axis: Axis, index: int) -> str:
    """Where heads share keys and values, it says which do."""
    title, sharing = f"{axis.replace('_', ' ')} {index}", config.heads // config.groups
    if axis == "kv_head":
        return f"{title} (heads {index * sharing}–{(index + 1) * sharing - 1})"
    if axis == "head" and sharing > 1:
        return f"{title} (kv head {kv_head_of(config, index)})"
    return title


def embedder_title(recording: Recording, stack: str) -> str:
    noun = recording.rows[stack].noun
    return "the given vectors" if noun == "vector" else f"from {plural(noun)} to vectors"


def output_title(recording: Recording) -> str:
    last = recording.table.find(part="head")[-1]
    ends = {"label": "labels", "vocabulary": "probabilities"}
    return f"From vectors to {ends.get(last.axes[-1], f'the {last.title.lower()}')}"


def text_facts(recording: Recording) -> dict[str, str]:
    """What the model read and wrote, each under its heading."""
    facts = {"Input": recording.text} if recording.text else {}
    if recording.output is not None:
        facts["Output" if recording.own_output else "Target"] = recording.output
    return facts
