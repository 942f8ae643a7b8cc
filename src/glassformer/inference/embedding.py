"""One vector for each text or picture, from an encoder that has no head."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.inputs import Preprocessor, require_fit, require_utf8
from glassformer.checkpoints.media_inputs import read_image
from glassformer.devices import usable_cores
from glassformer.errors import ConfigError, InputError, warn
from glassformer.inference.encoding import outputs_in_batches
from glassformer.text.imported import PipelineTokenizer

_BATCH_TOKENS = 2048


def embed(
    checkpoint: Checkpoint,
    inputs: Iterable[Any],
    *,
    prompt_name: str | None = None,
    prefix: str | None = None,
) -> Tensor:
    """(inputs, width) in float32 on the CPU, in the inputs' order.

    Before each text goes `prefix`, or the model's prompt of that name, or else its default.
    """
    config = checkpoint.config
    checkpoint.require(config.headless and config.pooling != "none", "embed")
    if isinstance(inputs, str | bytes) or not isinstance(inputs, Iterable):
        raise InputError("Give a list of texts or pictures, even if there is only one.")
    if config.encoder_input == "tokens":
        prompt = _prompt(checkpoint, prompt_name, prefix)
        batches = outputs_in_batches(checkpoint.transformer, _token_ids(checkpoint, inputs, prompt))
    elif prompt_name is None and prefix is None:
        batches = _of_pictures(checkpoint, iter(inputs))
    else:
        raise ConfigError(f"{checkpoint.name} reads no text, so it takes no prompt or prefix.")
    with torch.inference_mode():
        found = {
            index: vector
            for indices, vectors in batches
            for index, vector in zip(indices, vectors[:, 0].float().cpu(), strict=True)
        }
    rows = [found[index] for index in range(len(found))]
    return torch.stack(rows) if rows else torch.empty(0, config.d_pooled)


def _prompt(checkpoint: Checkpoint, name: str | None, prefix: str | None) -> str:
    if name is None:
        return checkpoint.prefix if prefix is None else prefix
    if prefix is not None:
        raise ConfigError("Give a prompt's name or a prefix, not both.")
    prompts = checkpoint.embedding.prompts if checkpoint.embedding else {}
    if name not in prompts:
        known = f"Its prompts are {', '.join(prompts)}" if prompts else "Give a prefix instead"
        raise ConfigError(f"{checkpoint.name} has no prompt named '{name}'. {known}.")
    return prompts[name]


def _token_ids(checkpoint: Checkpoint, texts: Iterable[Any], prompt: str) -> list[list[int]]:
    """A text that is too long is cut, as sentence-transformers cuts it, but with a warning."""
    tokenizer, settings = checkpoint.source_tokenizer, checkpoint.embedding
    limit = settings.max_tokens if settings else checkpoint.config.max_length
    prompted = []
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise InputError(f"Text {number:,} is {type(text).__name__}, not a string.")
        require_utf8(prompt + text, f"Text {number:,}")
        prompted.append(prompt + text)
    if isinstance(tokenizer, PipelineTokenizer) and torch.get_num_threads() >= usable_cores():
        encoded = tokenizer.encode_on_all_cores(prompted)
    else:
        encoded = list(map(tokenizer.encode, prompted))
    rows, cut = [], []
    for number, (text, ids) in enumerate(zip(prompted, encoded, strict=True), 1):
        if len(ids) > limit and isinstance(tokenizer, PipelineTokenizer):
            cut.append(f"text {number:,} has {len(ids):,}")
            inner = tokenizer.encode_located(text).text_tokens
            ids = ids[: inner.stop - (len(ids) - limit)] + ids[inner.stop :]
        if not ids:
            raise InputError(f"Text {number:,} is empty. Give the model something to read.")
        rows.append(require_fit(checkpoint, ids, f"Text {number:,}"))
    if cut:
        more = f", and {len(cut) - 3:,} more are too long" if len(cut) > 3 else ""
        warn(
            f"{checkpoint.name} embeds only the first {limit:,} tokens of a text, and the rest is "
            f"cut: {', '.join(cut[:3])}{more}."
        )
    unknown = next((i for i, ids in enumerate(rows) if tokenizer.unknown_id in ids), None)
    if unknown is not None:
        Preprocessor(checkpoint).warn_of_unknown(rows[unknown], f"Text {unknown + 1:,}")
    return rows


def _of_pictures(
    checkpoint: Checkpoint, pictures: Iterator[Any]
) -> Iterator[tuple[list[int], Tensor]]:
    transformer, numbered = checkpoint.transformer, enumerate(pictures)
    size = max(1, _BATCH_TOKENS // checkpoint.config.encoder_length)
    like = transformer.media_embedder.positions.weight
    while batch := {i: read_image(checkpoint, one).pixels for i, one in islice(numbered, size)}:
        yield list(batch), transformer(torch.stack(list(batch.values())).to(like))
