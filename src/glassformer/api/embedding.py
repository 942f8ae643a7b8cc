"""What `Model.embed` takes: texts or pictures, one or many."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor

from glassformer.api.lists import is_list
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.errors import InputError, ModelError
from glassformer.inference import embedding
from glassformer.tracing.media import require_one_input


def embed(checkpoint: Checkpoint, texts: Any, image: Any, **prompt: str | None) -> Tensor:
    if not checkpoint.config.headless:
        raise ModelError(
            f"Cannot embed with {checkpoint.name}: it has an output head, and gives logits. Use a "
            "bare encoder, such as sentence-transformers/all-MiniLM-L6-v2 or "
            "facebook/dinov2-small, or take this one's vectors from model.trace."
        )
    if checkpoint.config.encoder_input == "image" and image is None:
        texts, image = None, texts
    require_one_input(checkpoint, texts, image, None)
    if (inputs := texts if image is None else image) is None:
        raise InputError("Give a text to embed, or a list of them.")
    many = is_list("image", image) or isinstance(image, Iterator)
    if many or (image is None and not isinstance(texts, str)):
        return embedding.embed(checkpoint, inputs, **prompt)
    return embedding.embed(checkpoint, [inputs], **prompt)[0]
