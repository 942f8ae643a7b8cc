"""A classifier to start from: a new encoder, or the user's model with a new head."""

from dataclasses import fields, replace
from typing import Any

import torch

from glassformer.checkpoints.checkpoint import Checkpoint, Decoding
from glassformer.checkpoints.weights import assemble, skeleton
from glassformer.core.config import Config
from glassformer.core.transformer import Transformer
from glassformer.errors import InputError
from glassformer.training.data import Say
from glassformer.training.initialisation import learn_tokenizer
from glassformer.training.labelled import LabelledData
from glassformer.training.settings import Request

_OF_THE_HEAD = ("output_", "scale_output", "logit_cap", "headless", "unit_length")
_HEAD_DEVIATION = 0.02


def new_classifier(request: Request, config: Config, data: LabelledData) -> Checkpoint:
    tokenizer = learn_tokenizer(request, config, data.texts)
    head = {"num_labels": len(data.labels), "pooling": request.settings.get("pooling", "mean")}
    torch.manual_seed(request.seed)
    return Checkpoint(
        transformer=Transformer(
            replace(config, vocab_size=len(tokenizer), tie_output=False, **head)
        ),
        source_tokenizer=tokenizer,
        target_tokenizer=tokenizer,
        decoding=Decoding(),
        prefix=request.prefix or "",
        label_names=tuple(data.labels),
        reads_pairs=data.has_pairs,
    )


def as_classifier(base: Checkpoint, request: Request, data: LabelledData, say: Say) -> Checkpoint:
    """A head that has all the labels already is kept."""
    config = base.config
    if data.are_pictures != (config.encoder_input == "image"):
        given = "pictures" if data.are_pictures else "texts"
        raise InputError(f"{request.file} holds {given}, which {base.name} does not read.")
    prefix = base.prefix if request.prefix is None else request.prefix
    base = replace(base, prefix=prefix, reads_pairs=data.has_pairs, instructions=(), embedding=None)
    chooses_one = config.output_function == "softmax" and config.pooling != "none"
    same_pooling = request.settings.get("pooling", config.pooling) == config.pooling
    has_head = bool(config.num_labels) and chooses_one and same_pooling
    if config.is_encoder_decoder:
        say(f"Only the encoder of {base.name} is used.")
    elif has_head and set(data.labels) <= set(base.label_names):
        return base
    elif config.num_labels:
        say(f"The labels of {base.name} are replaced by those of {request.file}.")
    config = _with_head(config, len(data.labels), request.settings.get("pooling"))
    weights = {name: one.data for name, one in base.transformer.named_parameters()}
    torch.manual_seed(request.seed)
    model = skeleton(config)
    head = set(model.output_head.parameters())
    kept = {
        name: _new_weight(name, one.shape) if one in head else weights[name]
        for name, one in model.named_parameters()
    }
    return Checkpoint(
        transformer=assemble(config, kept, base.name),
        source_tokenizer=base.source_tokenizer,
        target_tokenizer=base.source_tokenizer,
        decoding=Decoding(),
        prefix=base.prefix,
        label_names=tuple(data.labels),
        reads_pairs=data.has_pairs,
        image=base.image,
        origin=base.origin,
        name=base.name,
    )


def _with_head(config: Config, labels: int, pooling: str | None) -> Config:
    head = {one.name: one.default for one in fields(Config) if one.name.startswith(_OF_THE_HEAD)}
    head |= {"pooling": pooling} if pooling else _usual_head(config)
    if config.is_encoder_decoder:
        vocabulary = config.source_vocab_size or config.vocab_size
        head |= {"vocab_size": vocabulary, "source_vocab_size": None, "zero_start_id": None}
        head |= {"decoder_layers": 0}
    return replace(config, num_labels=labels, tie_output=False, **head)  # type: ignore[arg-type]


def _usual_head(config: Config) -> dict[str, Any]:
    """As transformers builds it for such a model, so that the result can be exported."""
    if not config.encoder_layers:
        return {"pooling": "last", "output_bias": False}
    if config.encoder_input == "image":
        return {"pooling": "first_and_mean" if config.layer_scale else "first"}
    if config.embedding_norm and not config.decoder_layers:  # BERT's kind, with a class token
        activation = "tanh" if config.segments else "relu"
        return {"pooling": "first", "output_transform": True, "output_activation": activation}
    return {"pooling": "mean"}


def _new_weight(name: str, shape: torch.Size) -> torch.Tensor:
    """A hidden layer starts as the identity, which hands on what the model has learnt."""
    if len(shape) == 1:
        return torch.zeros(shape)
    return torch.eye(shape[0]) if "w_hidden" in name else torch.randn(shape) * _HEAD_DEVIATION
