"""The model that a run starts from: a new one with a tokenizer of its own, or the user's."""

from dataclasses import replace
from typing import Any

import torch
from torch import nn

from glassformer.checkpoints.checkpoint import Checkpoint, Decoding
from glassformer.checkpoints.lora import train_only_adapters
from glassformer.checkpoints.weights import assemble, count_parameters
from glassformer.core.config import PRESETS, Config
from glassformer.core.embedding import token_tables
from glassformer.core.transformer import Transformer
from glassformer.devices import total_memory
from glassformer.errors import ConfigError, InputError
from glassformer.text.prose import is_prose
from glassformer.text.subword import SubwordTokenizer
from glassformer.text.tokenizer import END_ID, START_ID, UNKNOWN_ID, Tokenizer
from glassformer.text.vocabulary import CharacterTokenizer, WordTokenizer
from glassformer.training.chats import Chats
from glassformer.training.data import ParallelText, RunningText, Say
from glassformer.training.defaults import default_vocab_size
from glassformer.training.settings import MODEL_KEYS, Request
from glassformer.training.stand_ins import known_words, language_pair, target_words, with_stand_ins
from glassformer.training.vectors import load_vectors

Text = ParallelText | RunningText | Chats

_MOST_WORDS = 32_000
_BYTES_A_PARAMETER = 16  # the weight, its gradient and Adam's two moments


def requested_config(request: Request, task: str, max_length: int) -> Config:
    """All but the vocabulary, so that an impossible shape is refused before any reading."""
    shape: dict[str, Any] = dict(PRESETS[request.preset or "tiny"])
    if task != "translation":
        shape["decoder_layers" if task == "classify" else "encoder_layers"] = 0
    shape |= {key: request.settings[key] for key in MODEL_KEYS if key in request.settings}
    config = Config(vocab_size=END_ID + 1, max_length=max_length, **shape)
    stacks = bool(config.encoder_layers), bool(config.decoder_layers)
    if stacks != (task in ("translation", "classify"), task != "classify"):
        raise ConfigError(
            "Translation needs encoder_layers and decoder_layers; --task lm and chat, "
            "decoder_layers alone; and --task classify, encoder_layers alone."
        )
    require_memory(config)
    return config


def require_memory(config: Config, frozen: bool = False) -> None:
    parameters = count_parameters(config) + config.max_length * config.d_model  # with positions
    needed, memory = parameters * (4 if frozen else _BYTES_A_PARAMETER), total_memory()
    if needed > memory:
        raise ConfigError(
            f"Training {parameters:,} parameters needs {needed / 1e9:,.0f} GB of memory, and this "
            f"machine has {memory / 1e9:,.0f} GB. Choose a smaller model."
        )


def new_checkpoint(request: Request, config: Config, text: Text, say: Say) -> Checkpoint:
    translates = config.is_encoder_decoder
    prose = request.settings.get("prose", is_prose(text.sources) if translates else True)
    sources, targets, known = text.sources, text.targets, frozenset[str]()
    if translates and prose and request.stand_ins:
        known = known_words(sources, targets)
        # The tokenizer learns from the pairs as the model will read them.
        pairs = [with_stand_ins(*pair, known, True) for pair in zip(sources, targets, strict=True)]
        sources, targets = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    if request.settings.get("shared_vocab", True) or not translates:
        source = target = learn_tokenizer(request, config, sources + targets)
    else:
        source = learn_tokenizer(request, config, sources)
        target = learn_tokenizer(request, config, targets)
    config = replace(
        config,
        vocab_size=len(target),
        source_vocab_size=None if source is target else len(source),
        zero_start_id=START_ID if translates else None,
    )
    torch.manual_seed(request.seed)
    transformer = Transformer(config)
    if request.vectors is not None:
        found = load_vectors(transformer.decoder_embedder.tokens, target, request.vectors)
        if source is not target:
            found += load_vectors(transformer.encoder_embedder.tokens, source, request.vectors)
        if not found:
            raise InputError(f"{request.vectors} has a vector for no token of this corpus.")
        say(f"{found:,} tokens start from {request.vectors}")

    banned = (START_ID,) if target.unknown_id is not None else (UNKNOWN_ID, START_ID)
    decoding = Decoding(
        start_id=START_ID, end_id=END_ID, banned_ids=banned, beam=4, stopping="near"
    )
    if not translates:
        decoding = Decoding(banned_ids=(UNKNOWN_ID, START_ID, END_ID), temperature=0.8)
    return Checkpoint(
        transformer=transformer,
        source_tokenizer=source,
        target_tokenizer=target,
        decoding=decoding,
        prefix=request.prefix or "",
        prose=prose,
        language_pair=language_pair(text.sources, text.targets) if translates and prose else None,
        known_words=known,
        target_words=_target_words(text) if prose else frozenset(),
    )


def _target_words(text: Text) -> frozenset[str]:
    """A sample's list would make rare words look invented."""
    is_whole = isinstance(text, ParallelText) and text.is_whole
    return target_words(text.targets if is_whole else ())


def learn_tokenizer(request: Request, config: Config, texts: list[str]) -> Tokenizer:
    kind, size = request.settings.get("tokenizer", "subword"), request.settings.get("vocab_size")
    sentences = bool(config.encoder_layers)
    if kind != "subword":
        listed = WordTokenizer if kind == "word" else CharacterTokenizer
        return listed.learn(texts, size or _MOST_WORDS, sentences)
    size = size or default_vocab_size(
        sum(map(len, texts)), len(set().union(*texts)), config.d_model
    )
    return SubwordTokenizer.learn(texts, size, sentences)


def adapt_checkpoint(checkpoint: Checkpoint, request: Request, text: Text) -> Checkpoint:
    """The user's model, as it will read the new data."""
    known = checkpoint.known_words if request.stand_ins else frozenset()
    written = _target_words(text) if checkpoint.target_words else frozenset()
    # New data may be in other languages. A prefix or a name still tells an imported model's.
    pair = checkpoint.language_pair and (
        language_pair(text.sources, text.targets) or checkpoint.language_pair
    )
    return replace(
        checkpoint,
        language_pair=pair,
        keeps_unknown_words=False,  # a word may be learnt from fewer pairs than make it known
        target_words=written and written | checkpoint.target_words,
        known_words=known and known_words(text.sources, text.targets, known),
        prefix=checkpoint.prefix if request.prefix is None else request.prefix,
        prose=request.settings.get(
            "prose", is_prose(text.sources) if text.sources else checkpoint.prose
        ),
    )


def freeze_all_but_adapters(transformer: Transformer) -> None:
    """And a classifier's head, which may be new."""
    train_only_adapters(transformer)
    if transformer.config.num_labels:
        transformer.output_head.requires_grad_()


@torch.no_grad()
def shrink_embeddings(transformer: Transformer, ratio: float) -> None:
    """Smaller embeddings let the sinusoids stand out, so that word order is learnt sooner."""
    for table in token_tables(transformer):
        table.weight.mul_(ratio)
    if transformer.config.tie_output and transformer.config.decoder_layers:
        modules = transformer.decoder.modules()
        *_, last_norm = (one for one in modules if isinstance(one, nn.LayerNorm | nn.RMSNorm))
        last_norm.weight.div_(ratio)  # so the logits keep their size


def with_dropout(checkpoint: Checkpoint, dropout: float) -> Checkpoint:
    weights = {name: one.data for name, one in checkpoint.transformer.named_parameters()}
    config = replace(checkpoint.config, dropout=dropout)
    return replace(checkpoint, transformer=assemble(config, weights, checkpoint.name))
