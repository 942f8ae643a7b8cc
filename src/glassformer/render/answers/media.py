"""Grids laid over a picture or a spectrogram, and the answers of `heads` about those."""

import base64
import io
from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from glassformer.questions.pictures import SINK_TIMES
from glassformer.render.answers.blocks import (
    Explanation,
    Legend,
    OverlayBlock,
    Section,
    table,
)
from glassformer.render.answers.wording import (
    MOST_ROWS,
    Data,
    excerpt,
    head_grid,
    head_names,
    input_facts,
)
from glassformer.steps.table import StepTable
from glassformer.tracing.axis import Frames, Patches

Values = Sequence[Sequence[float]]

_weight = itemgetter("weight")


def plain_picture(patches: Patches) -> OverlayBlock:
    return OverlayBlock("The picture, as the model is given it", _png(patches.picture))


def over_picture(title: str, patches: Patches, values: Values, legend: Legend) -> OverlayBlock:
    rows, columns = ([f"{letter}{n}" for n in range(patches.across)] for letter in "rc")
    grey = _png(_faded(patches.picture.mean(axis=2) / 255))
    return OverlayBlock(title, grey, rows, columns, values, legend)


def over_sound(
    title: str,
    sound: Frames,
    stretches: Sequence[Data],
    rows: Sequence[str],
    values: Values,
    legend: Legend,
) -> OverlayBlock:
    """A column for each stretch."""
    loudness = sound.inputs[:, : round(2 * stretches[-1]["end"] / sound.spacing)].numpy()[::-1]
    quiet = (loudness.max() - loudness) / (np.ptp(loudness) or 1)
    columns = [f"{one['start']:.2f}s" for one in stretches]
    note = "Behind is the spectrogram: time runs to the right, high tones are on top, dark is loud."
    return OverlayBlock(title, _png(_faded(quiet)), rows, columns, values, legend, note, wide=True)


def share_legend(measure: str, *grids: Values) -> Legend:
    """A few huge patches would wash out the rest, so the scale ends before the top 2%."""
    values = np.sort(grids, axis=None)
    least, largest = float(values[0]), float(values[-1 - len(values) // 50])
    if largest == least:
        return Legend(measure, float(values[-1]) or 1)
    return Legend(measure, largest, clipped=bool(values[-1] > largest), least=least)


def _faded(brightness: NDArray[np.floating]) -> NDArray[np.uint8]:
    """Pale enough that only the grid's colours stand out."""
    return (100 + 155 * brightness).astype(np.uint8)


def _png(pixels: NDArray[np.uint8]) -> str:
    from PIL import Image  # matplotlib depends on it, so it is there without the extra

    image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    image.save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def explain_picture_heads(answer: Data, steps: StepTable, patches: Patches) -> Explanation:
    heads, query, key = answer["heads"], answer["query"], answer["key"]
    named, sinks = list(zip(head_names(steps, heads), heads, strict=True)), answer["sinks"]
    if key is None:
        title, measure = f"The most focused heads, from {query}", "focus"
        note = (
            f"A head's focus is the share of its attention from {query} that goes to the tenth of "
            "the patches that it weights most."
        )
        if sinks:
            note += (
                f" Sinks do not count: patches that get over {SINK_TIMES} times an even share of "
                f"some layer's whole attention. Here they are {', '.join(sinks)}."
            )
    else:
        title, measure = f"Weight from {query} to {key}", "weight"
        note = f"A head's weight is the share of its attention from {query} that goes to {key}."
    rows = [[name, f"{x['weight']:.3f}", x["weight"], x["strongest"]] for name, x in named]
    headings = ["<head", measure, "<", "<looks most at"]
    ranking = table(headings, rows[:MOST_ROWS], excerpt(heads, "heads"), "ranked-heads")
    grid = head_grid(f"The {measure} of each head", steps, heads, _weight, Legend(measure))
    best, *others = (
        over_picture(f"Head {name}", patches, one["map"], _without_sinks(one["map"], sinks))
        for name, one in named
        if one["map"]
    )
    legend = share_legend("patch's share", answer["rollout"])
    rolled = over_picture("The rollout", patches, answer["rollout"], legend)
    return Explanation(
        f"Where in the picture does {query} look?",
        f"The picture is cut into {patches.across} × {patches.across} patches, and r1c2 is the one "
        "in row 1 and column 2, from 0. The class token, [class], stands before them and gathers "
        "what the model makes of the whole picture. A head is named layer.head.",
        input_facts(answer),
        [
            Section(
                "All layers together",
                f"The rollout estimates how much of {query} at the end has come from each patch. "
                "It multiplies the layers' attention, each as the mean of its heads and its "
                "residual connection.",
                [rolled],
                [plain_picture(patches)],
            ),
            Section(title, note, [ranking], [grid]),
            Section(
                "Where the top heads look",
                f"The attention from {query}. A high weight need not matter to the result.",
                [best],
                others,
            ),
        ],
    )


def _without_sinks(weights: Values, sinks: Sequence[str]) -> Legend:
    by_name = {f"r{r}c{c}": x for r, row in enumerate(weights) for c, x in enumerate(row)}
    largest = max((x for name, x in by_name.items() if name not in sinks), default=0) or 1
    return Legend("weight", largest, clipped=max(by_name.values()) > largest)


def explain_sound_heads(answer: Data, steps: StepTable, sound: Frames) -> Explanation:
    heads, words = answer["heads"], answer["words"]
    named = list(zip(head_names(steps, heads), heads, strict=True))
    rows = [
        [name, f"{x['weight']:.3f}", x["weight"], "alignment head" if x["alignment_head"] else ""]
        for name, x in named[:MOST_ROWS]
    ]
    ranking = table(["<head", "weight", "<", "<"], rows, excerpt(heads, "heads"), "ranked-heads")
    texts, stretches = [one["word"] for one in words], answer["stretches"]
    maps = [
        over_sound(
            f"Head {name}",
            sound,
            stretches,
            texts,
            x["map"],
            Legend("weight", max(map(max, x["map"])) or 1),
        )
        for name, x in named
        if x["map"]
    ]
    times = [[one["word"], f"{one['start']:.2f}s", f"{one['end']:.2f}s"] for one in words]
    whose = "that the model names for this" if sound.alignment_heads else "of the upper layers"
    word = "a word" if answer["query"] is None else f"'{answer['query']}'"
    grid = head_grid("The weight in each head", steps, heads, _weight, Legend("weight"))
    return Explanation(
        "Which heads follow the speech?",
        "As the decoder writes each word, its cross-attention looks at the sound. A head follows "
        "the speech if it looks at the moment when that word is spoken. "
        "A head is named layer.head.",
        input_facts(answer),
        [
            Section(
                "Weight on the word's own sound",
                f"The share of a head's attention, as {word} is written, that falls within the "
                "time of that word.",
                [ranking],
                [grid],
            ),
            Section(
                "When each word is heard",
                f"These times are the model's own estimate, from the heads {whose}. So the ranking "
                "above favours those heads.",
                [table(["<word", "from", "to"], times)],
                [replace(x, note=f"A row for each word. {x.note}") for x in maps],
            ),
        ],
    )
