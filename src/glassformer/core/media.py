"""From a picture or a sound to a row of vectors. After that, an encoder treats them as tokens.

Each convolution is written as what it is: cut out windows, then one linear map for them all.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from glassformer.core.config import Config
from glassformer.core.tap import Tap


class ImageEmbedder(nn.Module):
    """x = [class token; patches W_patch + b_patch] + PE"""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.size = config.patch_size
        self.w_patch = nn.Linear(config.channels * self.size**2, config.d_model)
        self.class_token = nn.Embedding(1, config.d_model)
        self.positions = nn.Embedding(config.encoder_length, config.d_model)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, pixels: Tensor, tap: Tap) -> Tensor:  # (B, channels, height, width)
        patches = functional.unfold(tap("pixels", pixels), self.size, stride=self.size).mT
        x = tap("patch_embedding", self.w_patch(tap("patches", patches)))  # (B, T − 1, D)
        class_token = self.class_token.weight.expand(x.size(0), 1, -1)
        x = tap("embedding", torch.cat([class_token, x], dim=1))
        x = tap("sum", x + tap("position", self.positions.weight.expand_as(x)))
        dropped: Tensor = self.dropout(x)
        return dropped


class AudioEmbedder(nn.Module):
    """Two convolutions over time, of which the second halves the number of frames, then + PE."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.w_frame = nn.Linear(3 * config.channels, config.d_model)
        self.w_pair = nn.Linear(3 * config.d_model, config.d_model)
        self.positions = nn.Embedding(config.encoder_length, config.d_model)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, spectrogram: Tensor, tap: Tap) -> Tensor:  # (B, channels, 2T)
        x = tap("spectrogram", spectrogram.mT)  # a row for each frame
        x = tap("frame_hidden", self.w_frame(tap("frame_windows", _windows(x, stride=1))))
        x = tap("frame_activated", functional.gelu(x))  # (B, 2T, D)
        x = tap("pair_hidden", self.w_pair(tap("pair_windows", _windows(x, stride=2))))
        x = tap("embedding", functional.gelu(x))  # (B, T, D)
        x = tap("sum", x + tap("position", self.positions.weight.expand_as(x)))
        dropped: Tensor = self.dropout(x)
        return dropped


def _windows(x: Tensor, stride: int) -> Tensor:
    """Every `stride`th row with its two neighbours, column by column. Beyond the ends are zeros."""
    return functional.pad(x, (0, 0, 1, 1)).unfold(1, 3, stride).flatten(2)
