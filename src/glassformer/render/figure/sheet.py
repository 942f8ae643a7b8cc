"""Steps as a figure for a paper: SVG, PNG or PDF."""

import io
from collections.abc import Sequence
from pathlib import Path

from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from glassformer.errors import ConfigError
from glassformer.render.figure.fonts import choose_fonts
from glassformer.render.figure.heatmap import Heatmaps
from glassformer.render.figure.heatmap_data import heatmap_parts
from glassformer.render.figure.rotation import RotationDials, rotated_pairs
from glassformer.render.figure.style import styled
from glassformer.tracing.recording import Recording

_TALLEST = 100  # inches, for the steps that share one picture


def write(recording: Recording, names: list[str] | None, path: Path) -> None:
    """A PDF has a page for each drawing. In a picture they stand one below the other."""
    path.write_bytes(drawing(recording, names, path.suffix.lower()[1:]))


def drawing(recording: Recording, names: list[str] | None, kind: str) -> bytes:
    steps = [recording.table[name] for name in names or _default(recording)]
    parts = [(step, data) for step in steps for data in heatmap_parts(recording, step)]
    families, spelled = choose_fonts(text for _, data in parts for text in data.texts)
    maps: list[Heatmaps | RotationDials] = []
    for step, data in parts:
        if turns := rotated_pairs(recording, step):
            maps.append(RotationDials(data.respelled(spelled), turns))
        maps.append(Heatmaps(data.respelled(spelled), vector=kind != "png"))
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


def _default(recording: Recording) -> list[str]:
    """All of a trace that was narrowed to some steps; of a whole one, its last attention."""
    names = list(recording.values)
    if not names:
        raise ConfigError("This trace holds no step to draw. Trace again with one in steps.")
    weights = [step.name for step in recording.steps if step.role == "weights"]
    return weights[-1:] if weights and 2 * len(names) > len(recording.table) else names


def _figure(maps: Sequence[Heatmaps | RotationDials]) -> Figure:
    figure = Figure((max(one.width for one in maps), sum(one.height for one in maps)))
    offset = 0.0
    for one in maps:
        one.draw(figure, offset)
        offset += one.height
    return figure
