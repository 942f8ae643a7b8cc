"""Recordings of small random models of every kind."""

from dataclasses import replace

import numpy as np
import torch

from glassformer.tracing.axis import Frames, Patches
from glassformer.tracing.loss import NO_LABEL
from glassformer.tracing.recorder import record
from tests.helpers import (
    random_bare_encoder,
    random_classifier,
    random_config,
    random_media_config,
    random_transformer,
)

IDS = {"encoder": [3, 0, 5, 2, 4], "decoder": [1, 4, 3, 3, 5, 2]}
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def new_kinds(**sizes):
    """Between them, every step that the paper's model and a plain classifier lack."""
    experts = {"experts": 3, "experts_per_token": 2, "expert_renormalize": True, "gated": True}
    experts |= {"decoder_layers": 2, "expert_layers": (1,), "feed_forward_bias": True}
    experts |= {"score_cap": 2.0, "logit_cap": 3.0, "norm_placement": "both", "layer_scale": True}
    one = {"encoder_layers": 1, "experts": 0} | sizes
    span = {"num_labels": 2, "pooling": "none", "output_function": "span"}
    picture = {"channels": 3, "patch_size": 2, "pooling": "first_and_mean"}
    lora = {"lora_rank": 2, "lora_scale": 0.5, "decoder_layers": 1, "attention_bias": True}
    lora |= {"heads": 2, "kv_heads": 1, "gated": True}
    return {
        "experts": random_config(0, "decoder", **experts | sizes),
        "picture": random_media_config(0, "image", output_function="softmax", **picture | one),
        "sound": random_media_config(0, "audio", decoder_layers=1, **one),
        "mean": replace(random_bare_encoder(0, pooling="mean", **one), unit_length=True),
        "max": replace(random_bare_encoder(1, pooling="max", **one), unit_length=False),
        "lora": random_config(0, "decoder", **lora | one | {"encoder_layers": 0}),
        "span": random_classifier(0, **span | one),
    }


NEW_KINDS = new_kinds()


def every_kind(count, **sizes):
    yield from (random_config(seed, "encoder-decoder", **sizes) for seed in range(count))
    yield from (random_classifier(seed, "encoder-decoder", **sizes) for seed in range(count // 2))
    tanh = {"pooling": "first", "output_transform": True, "output_activation": "tanh"}
    yield random_classifier(0, output_function="sigmoid", **tanh | sizes)
    yield random_config(0, positions="sinusoidal_halves", **sizes)
    yield from new_kinds(**sizes).values()
    for seed in range(1, 1 + count // 4):
        yield random_bare_encoder(seed, **sizes)
        yield from (random_media_config(seed, kind, **sizes) for kind in ("image", "audio"))


def inputs_for(config, ids=IDS):
    inputs = {stack: row for stack, row in ids.items() if getattr(config, f"{stack}_layers")}
    rng, channels, side = np.random.default_rng(0), config.channels, config.image_size
    if config.encoder_input == "image":
        picture = rng.integers(0, 256, (side, side, channels), dtype=np.uint8)
        pixels = torch.tensor((picture / 255 - MEAN[:channels]) / STD[:channels]).float()
        inputs["encoder"] = Patches(pixels.permute(2, 0, 1), picture, side // config.patch_size)
    elif config.encoder_input == "audio":
        spectrogram = torch.tensor(rng.normal(size=config.media_shape)).float()
        heard = min(config.encoder_length - 1, 40)
        samples = np.zeros(320 * heard, np.float32)
        inputs["encoder"] = Frames(spectrogram, samples, 16000, 0.02, heard)
    return inputs


def recorded(config, **options):
    segments = [0, 0, 0, 1, 1] if config.segments and config.encoder_layers else None
    return record(random_transformer(config), inputs_for(config), segments=segments, **options)


def with_loss(model, **options):
    """With a backward pass. Of several rows, the last is not in the loss."""
    config, inputs = model.config, inputs_for(model.config)
    rows = len(list(inputs.values())[-1]) if config.pooling == "none" else 1
    labels = [(row + 1) % (config.num_labels or config.vocab_size) for row in range(rows)]
    if rows > 1:
        labels[-1] = NO_LABEL
    segments = [0, 0, 0, 1, 1] if config.segments and config.encoder_layers else None
    return record(model, inputs, segments=segments, labels=labels, **options)
