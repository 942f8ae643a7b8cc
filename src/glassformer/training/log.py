"""The record that a run leaves beside its model: a log, and a picture of the curves."""

import json
from pathlib import Path

from glassformer.files import replacing, write_text
from glassformer.training.run_folder import CURVES, LOG
from glassformer.training.validation import Entry, kept_entry

_BLUE, _ORANGE = "#0072b2", "#d55e00"
_LOSSES = {"train_loss": ("training", _BLUE), "valid_loss": ("validation", _ORANGE)}
_SCORES = {"bleu": ("BLEU", _BLUE), "chrf": ("chrF", _ORANGE)}
_OF_LABELS = {"accuracy": ("accuracy", _BLUE), "macro_f1": ("macro F1", _ORANGE)}


def write_log(folder: Path, history: list[Entry]) -> None:
    lines = (json.dumps(entry, ensure_ascii=False) + "\n" for entry in history)
    write_text(folder / LOG, "".join(lines))


def read_log(folder: Path) -> list[Entry]:
    return [json.loads(line) for line in (folder / LOG).read_bytes().splitlines()]


def draw_curves(folder: Path, history: list[Entry]) -> None:
    from matplotlib.figure import Figure  # slow to import, and not needed by `import glassformer`

    panels = {"Loss per token (nats)": _LOSSES}
    if "bleu" in history[0]:
        panels["Validation score (greedy search)"] = _SCORES
    if "accuracy" in history[0]:
        panels = {"Loss per example (nats)": _LOSSES, "Validation score (%)": _OF_LABELS}
    figure = Figure(figsize=(5 * len(panels), 3.6), layout="constrained")
    for number, (title, curves) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(1, len(panels), number, title=title, xlabel="step")
        for key, (label, colour) in curves.items():
            known = [entry for entry in history if entry[key] is not None]
            steps, values = [entry["step"] for entry in known], [entry[key] for entry in known]
            axes.plot(steps, values, "o-", color=colour, label=label, markersize=3)
        axes.axvline(kept_entry(history)["step"], color="grey", linestyle=":", label="kept")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.legend(frameon=False)
    with replacing(folder / CURVES) as scratch:
        figure.savefig(scratch, dpi=130)
