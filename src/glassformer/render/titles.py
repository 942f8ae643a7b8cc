"""What every view calls an axis, one matrix of a step, and the parts of a walk."""

from torch import Tensor

from glassformer.core.config import Config
from glassformer.steps.step import Axis, Step
from glassformer.tracing.arithmetic import kv_head_of
from glassformer.tracing.axis import Frames, Patches
from glassformer.tracing.recording import Recording

ROW_AXES: tuple[Axis, ...] = ("token", "query", "key", "patch", "frame")  # each has a label
RANKED_AXES: tuple[Axis, ...] = ("vocabulary", "label")  # the highest matter, not the first


def plural(noun: str, count: int = 2) -> str:
    if count == 1:
        return noun
    if noun.endswith("ry"):
        return f"{noun[:-1]}ies"
    return f"{noun}es" if noun.endswith("ch") else f"{noun}s"


def axis_noun(recording: Recording, step: Step, axis: Axis) -> str:
    if axis == "channel" and recording.whole == "sound":
        return "band"
    nouns = {"token": recording.rows[step.stack].noun, "text": recording.whole}
    return nouns.get(axis, axis.replace("_", " "))


def axis_names(recording: Recording, step: Step) -> list[str]:
    """As the docs spell them, except where those would speak of a text."""
    return [axis_noun(recording, step, x) if x in ("token", "text") else x for x in step.axes]


def highest_columns(values: Tensor, count: int) -> list[int]:
    """Each row's highest, then each row's second highest, and so on until there are enough."""
    best = values.nan_to_num(-float("inf")).topk(count).indices
    return list(dict.fromkeys(best.T.flatten().tolist()))[: max(count, len(best[:, 0].unique()))]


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
    if axis == "channel" and config.channels == 3:
        return f"{title} ({('red', 'green', 'blue')[index]})"
    return title


def section_title(recording: Recording, step: Step) -> str:
    stack, noun = step.stack.capitalize(), recording.rows[step.stack].noun
    if step.role == "mask":  # it stands with the first attention
        step = recording.table.sublayers_of(step.stack)[0].addend
    if step.sublayer:
        return f"{stack} layer {step.layer}: {step.sublayer.replace('_', '-')}"
    if step.part == "embedder":
        source = {"patch": "pixels", "frame": "sound"}.get(noun, "tokens")
        what = "the given vectors" if noun == "vector" else f"from {source} to vectors"
        return f"{stack} input: {what}"
    if step.part == "end":
        return f"{stack} output"
    last = recording.table.find(part="head")[-1]
    ends = {"label": "labels", "vocabulary": "probabilities"}
    if recording.config.output_function == "span":
        ends["label"] = "a start and an end"
    return f"From vectors to {ends.get(last.axes[-1], f'the {last.title.lower()}')}"


def backward_section_title(recording: Recording, step: Step) -> str:
    ends = {"head": "From the loss back to the vectors"}
    ends["embedder"] = f"Back to the {step.stack}'s input"
    return ends.get(step.part) or f"Back through {section_title(recording, step).lower()}"


def rows_note(recording: Recording) -> str:
    """What the encoder's rows are, if they are not tokens."""
    match rows := recording.rows.get("encoder"):
        case Patches():
            return (
                f"The picture is cut into {rows.across} × {rows.across} patches, named by row and "
                "column: r0c0 is at the top left. Before them stands the class token."
            )
        case Frames():
            note = (
                f"Frames are named by their time. The layers have one for every {rows.spacing:g} "
                "s, and the spectrogram has two."
            )
            if rows.heard < len(rows):
                note += (
                    f" The sound fills {rows.heard:,} of the {len(rows):,}, and only those "
                    "are shown. The rest is silence that pads it, which the model reads too."
                )
            return note
    return ""


def text_facts(recording: Recording) -> dict[str, str]:
    """What the model read and wrote, each under its heading."""
    facts = {"Input": recording.text} if recording.text else {}
    if recording.output is not None:
        facts["Output" if recording.own_output else "Target"] = recording.output
    return facts
