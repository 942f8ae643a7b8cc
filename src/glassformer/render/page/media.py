"""What the views of a picture or a sound need beside the steps."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from glassformer.media.spectrogram import AudioSettings, band_edges
from glassformer.render.page.store import Packed, pack_numbers
from glassformer.text.visible import visible
from glassformer.tracing.attention import aligning_weights, heard_words, rollout
from glassformer.tracing.axis import Frames, Patches
from glassformer.tracing.recording import Recording


def describe_media(recording: Recording) -> dict[str, Any]:
    """The arrays of `pack_media` are named after `step`."""
    rows, step = recording.rows.get("encoder"), next(iter(recording.table))
    if isinstance(rows, Patches):
        return {"picture": {"step": step, "across": rows.across}}
    if not isinstance(rows, Frames):
        return {}
    words = [{"text": visible(one.text), "rows": list(one.rows)} for one in heard_words(recording)]
    edges = band_edges(AudioSettings(bands=len(rows.inputs)))
    return {
        "sound": {
            "step": step,
            "rate": rows.sample_rate,
            "spacing": rows.spacing,
            "heard": rows.heard,
            "hertz": edges[1:-1].round().tolist(),
            "heads": rows.alignment_heads,
            "words": words,
        }
    }


def pack_media(recording: Recording) -> dict[str, Packed]:
    rows, step = recording.rows.get("encoder"), next(iter(recording.table))
    if isinstance(rows, Patches):
        arrays = {f"{step}#picture": pack_numbers(torch.tensor(rows.picture), 0)}
        if len(layers := rollout(recording)) == recording.config.encoder_layers:
            arrays[f"{step}#rollout"] = pack_numbers(layers[-1], 4)
        return arrays
    return _pack_sound(recording, rows, step) if isinstance(rows, Frames) else {}


def _pack_sound(recording: Recording, frames: Frames, step: str) -> dict[str, Packed]:
    samples = torch.tensor(frames.samples)
    arrays = {
        # At full volume, three decimals are 11 bits, which is enough for speech.
        f"{step}#sound": pack_numbers(samples / samples.abs().max().clamp(min=1e-3), 3),
        f"{step}#heard": pack_numbers(frames.inputs[:, : 2 * frames.heard], 2),
    }
    if (weights := aligning_weights(recording)) is None:
        return arrays
    arrays[f"{step}#alignment"] = pack_numbers(weights.mean(dim=0), 4)
    arrays[f"{step}#stretches"] = pack_numbers(_stretches(recording, frames), 0)
    for layer, one in enumerate(recording.table.find("weights", sublayer="cross_attention")):
        if one.name in recording.values:
            heads = range(recording.config.heads)
            alone = (replace(frames, alignment_heads=((layer, head),)) for head in heads)
            stretches = torch.stack([_stretches(recording, each) for each in alone])
            arrays[f"{one.name}#stretches"] = pack_numbers(stretches, 0)
    return arrays


def _stretches(recording: Recording, frames: Frames) -> Tensor:
    """(words, 2): the frames at which each starts and stops, by the heads that `frames` names."""
    words = heard_words(replace(recording, rows=recording.rows | {"encoder": frames}))
    return torch.tensor([(one.start, one.end) for one in words]) / frames.spacing
