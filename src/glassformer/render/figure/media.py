"""Drawing attention over a picture, and under a sound. Lengths are in inches."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from matplotlib.patches import Rectangle
from rich.cells import cell_len
from torch import Tensor

from glassformer.render.figure.canvas import Canvas
from glassformer.steps.step import Step
from glassformer.tracing.attention import HeardWord, rollout
from glassformer.tracing.axis import Frames, Patches
from glassformer.tracing.recording import Recording

_SIDE, _GAP, _TITLE, _ACROSS = 1.5, 0.1, 0.22, 4
_DARKEST, _FULLY_LIT = 0.8, 0.98
_SOUND_WIDTH, _SPECTROGRAM, _WORD = 5.8, 1.4, 0.15


@dataclass
class PictureAttention:
    """Panels of the picture, with each patch lit by its share."""

    patches: Patches
    title: str
    caption: str
    shares: Mapping[str, Tensor | None]  # by title: of the class token, then the patches; or unlit

    def __post_init__(self) -> None:
        self.width = _ACROSS * (_SIDE + _GAP)
        self.height = 0.6 + math.ceil(len(self.shares) / _ACROSS) * (_SIDE + _TITLE)

    def draw(self, canvas: Canvas) -> None:
        key = "The brighter a patch, the larger its share. Each panel names its largest share."
        canvas.heading(0, self.title, f"{self.caption}\n{key}")
        picture, across = self.patches.picture, self.patches.across
        for index, (title, shares) in enumerate(self.shares.items()):
            row, column = divmod(index, _ACROSS)
            x, y = column * (_SIDE + _GAP), 0.68 + row * (_SIDE + _TITLE)
            axes = canvas.axes(x, y, _SIDE, _SIDE)
            axes.set_axis_off()
            axes.imshow(np.broadcast_to(picture, (*picture.shape[:2], 3)), extent=(0, 1, 0, 1))
            if shares is not None:
                grid = shares[1:].reshape(across, across).float()
                shade = np.zeros((across, across, 4))
                # One patch often takes far more than any other, and would leave them all dark.
                brightest = grid.quantile(_FULLY_LIT, interpolation="higher")
                lit = _of_largest(grid.flatten().minimum(brightest or grid.max())).view_as(grid)
                shade[..., 3] = _DARKEST * (1 - lit.numpy())
                axes.imshow(shade, extent=(0, 1, 0, 1), interpolation="nearest")
                title = f"{title} ({grid.max():.1%})"
            canvas.text(x + _SIDE / 2, y - 0.05, title, ha="center")


def heads_over_picture(recording: Recording, step: Step) -> PictureAttention | None:
    """None for any step but attention's weights among patches."""
    patches = recording.rows[step.stack]
    if step.role != "weights" or not isinstance(patches, Patches):
        return None
    shares = {f"head {head}": one[0] for head, one in enumerate(recording.values[step.name])}
    title = f"Where the class token looks in layer {step.layer}"
    return PictureAttention(patches, title, f"{step.name}, row 0", shares)


def rollout_over_picture(recording: Recording) -> PictureAttention | None:
    """After about a third of the layers, two thirds, and all."""
    patches = recording.rows.get("encoder")
    if not isinstance(patches, Patches) or not (layers := rollout(recording)):
        return None
    lasts = (math.ceil(len(layers) * third / 3) - 1 for third in (1, 2, 3))
    shares = {f"up to layer {last}": layers[last][0] for last in lasts}
    caption = "Rollout: an estimate from each layer's mean head and its residual connection."
    title = "Where the class token looks, through the layers"
    return PictureAttention(patches, title, caption, {"the picture": None, **shares})


@dataclass
class SoundAttention:
    """The spectrogram, and on the same time axis a row for each word."""

    frames: Frames
    words: list[HeardWord]  # with their texts as they are to be drawn

    def __post_init__(self) -> None:
        self.left = 0.15 + 0.062 * max([6, *(cell_len(word.text) for word in self.words)])
        self.width = self.left + _SOUND_WIDTH
        self.height = 1.2 + _SPECTROGRAM + len(self.words) * _WORD

    def draw(self, canvas: Canvas) -> None:
        frames, words = self.frames, self.words
        seconds = frames.heard * frames.spacing
        caption = "Above: the spectrogram, bright where a band of frequencies is loud."
        if frames.heard < len(frames):
            caption += " The silence that pads it is left out."
        if words:
            caption += (
                "\nBelow: cross-attention as each word is predicted, darkest at that row's largest "
                "weight. A box is the time given to the word."
            )
        canvas.heading(self.left, "The sound, and when each word is heard", caption)
        axes = canvas.axes(self.left, 0.55, _SOUND_WIDTH, _SPECTROGRAM)
        heard = frames.inputs[:, : 2 * frames.heard].numpy()
        axes.imshow(heard, "magma", aspect="auto", origin="lower", extent=(0, seconds, 0, 1))
        axes.set_yticks([0.05, 0.95], ["low", "high"])
        if words:
            axes.set_xticks([])
            axes = canvas.axes(self.left, 0.6 + _SPECTROGRAM, _SOUND_WIDTH, len(words) * _WORD)
            weights = _of_largest(torch.stack([word.weights for word in words])).numpy()
            extent = 0, seconds, len(words), 0
            axes.imshow(weights, "Blues", aspect="auto", extent=extent, interpolation="nearest")
            axes.set_yticks(np.arange(len(words)) + 0.5, [word.text for word in words])
            for row, word in enumerate(words):
                box = Rectangle((word.start, row), word.end - word.start, 1, fill=False)
                axes.add_patch(box).set(edgecolor="#d95f02", linewidth=0.6)
        axes.set_xlabel("seconds", color="0.35")


def _of_largest(shares: Tensor) -> Tensor:
    """From 0 to 1 along the last axis, whatever an edit has made of them."""
    return (shares / shares.amax(dim=-1, keepdim=True)).nan_to_num(0).clamp(0, 1)
