"""Steps as a figure for a paper: SVG, PNG or PDF."""

import io
from collections.abc import Sequence
from pathlib import Path

from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from glassformer.errors import ConfigError
from glassformer.render.figure.canvas import Canvas, Drawing
from glassformer.render.figure.fonts import choose_fonts
from glassformer.render.figure.heatmap import Heatmaps
from glassformer.render.figure.heatmap_data import heatmap_data, heatmap_parts
from glassformer.render.figure.media import SoundAttention, heads_over_picture, rollout_over_picture
from glassformer.render.figure.rotation import RotationDials, rotated_pairs
from glassformer.render.figure.sizes import SizeBars
from glassformer.render.figure.style import styled
from glassformer.render.gradients import as_step, shown_gradients
from glassformer.render.grid import truncated
from glassformer.render.overview import overview_steps
from glassformer.steps.step import Step
from glassformer.text.visible import visible
from glassformer.tracing.attention import heard_words
from glassformer.tracing.axis import Frames, Media
from glassformer.tracing.backward import sizes_by_layer, sizes_sentence
from glassformer.tracing.recording import Recording

_LONGEST_WORD = 20
_TALLEST = 100  # inches, for the steps that share one picture


def write(recording: Recording, names: list[str] | None, path: Path) -> None:
    """A PDF has a page for each drawing. In a picture they stand one below the other."""
    path.write_bytes(drawing(recording, names, path.suffix.lower()[1:]))


def drawing(recording: Recording, names: list[str] | None, kind: str) -> bytes:
    if not recording.values:
        raise ConfigError("This trace holds no step to draw. Trace again with one in steps.")
    is_overview = not names and _is_whole(recording)
    steps = [recording.table[name] for name in names] if names else recording.steps
    if is_overview:
        steps = [step for step in steps if step.role == "weights"][-1:]
    if recording.loss:
        families, maps = _of_gradients(recording, steps, is_overview, vector=kind != "png")
    elif is_overview and isinstance(rows := recording.rows.get("encoder"), Media):
        families, maps = _of_media(recording, rows, steps)
    else:
        families, maps = _of_steps(recording, steps, vector=kind != "png")
    if kind != "pdf" and len(steps) > 1 and sum(one.height for one in maps) > _TALLEST:
        raise ConfigError(
            f"{len(steps)} steps are too many for one picture. Choose fewer with --step "
            "(steps= in Python), or save as .pdf, which gives each a page."
        )
    file = io.BytesIO()
    with styled(families):
        if kind == "pdf":
            with PdfPages(file, metadata={"CreationDate": None}) as pages:
                for one in maps:
                    pages.savefig(_figure([one]))
        else:
            _figure(maps).savefig(file, format=kind, metadata={"Date": None})
    return file.getvalue()


def _is_whole(recording: Recording) -> bool:
    """Or else it was narrowed to some steps, which are all drawn."""
    held = recording.values.keys()
    is_most = 2 * len(held) > len(recording.table) or held >= {*overview_steps(recording.config)}
    return is_most and any(step.role == "weights" for step in recording.steps)


def _of_steps(
    recording: Recording, steps: list[Step], vector: bool
) -> tuple[list[str], list[Drawing]]:
    """The fonts, and the drawings."""
    parts = [(step, data) for step in steps for data in heatmap_parts(recording, step)]
    families, spelled = choose_fonts(text for _, data in parts for text in data.texts)
    maps: list[Drawing] = []
    for step, data in parts:
        if pairs := rotated_pairs(recording, step):
            maps.append(RotationDials(data.respelled(spelled), pairs))
        if heads := heads_over_picture(recording, step):
            maps.append(heads)
        maps.append(Heatmaps(data.respelled(spelled), vector))
    return families, maps


def _of_gradients(
    recording: Recording, steps: list[Step], is_overview: bool, vector: bool
) -> tuple[list[str], list[Drawing]]:
    gradients = shown_gradients(recording, [step.name for step in steps])
    if not gradients:
        raise ConfigError("None of these steps has a gradient to draw. Choose others.")
    parts = [heatmap_data(as_step(recording, one)[0], one) for one in gradients]
    families, spelled = choose_fonts(text for data in parts for text in data.texts)
    maps: list[Drawing] = [Heatmaps(data.respelled(spelled), vector) for data in parts]
    if is_overview and not (recording.lesson and recording.lesson.questions):
        maps.insert(0, SizeBars(sizes_by_layer(recording), sizes_sentence(recording)))
    return families, maps


def _of_media(
    recording: Recording, rows: Media, steps: list[Step]
) -> tuple[list[str], list[Drawing]]:
    words = heard_words(recording)
    labels = [truncated(visible(word.text), _LONGEST_WORD) for word in words]
    families, spelled = choose_fonts(labels)
    if isinstance(rows, Frames):
        words = [x._replace(text=y.translate(spelled)) for x, y in zip(words, labels, strict=True)]
        return families, [SoundAttention(rows, words)]
    found = rollout_over_picture(recording), heads_over_picture(recording, steps[-1])
    return families, [one for one in found if one]


def _figure(maps: Sequence[Drawing]) -> Figure:
    figure = Figure((max(one.width for one in maps), sum(one.height for one in maps)))
    offset = 0.0
    for one in maps:
        one.draw(Canvas(figure, offset))
        offset += one.height
    return figure
