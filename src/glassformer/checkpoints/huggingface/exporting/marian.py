"""The files of a Marian folder, which transformers and CTranslate2 read."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.huggingface.exporting.fitting import Fit
from glassformer.checkpoints.huggingface.families.family import their_activation
from glassformer.checkpoints.huggingface.families.marian import Marian
from glassformer.checkpoints.huggingface.generation_settings import GENERATION, written_settings
from glassformer.checkpoints.huggingface.importing import CONFIG, TOKENIZER_OPTIONS
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.checkpoints.huggingface.mapping import OUTPUT, SOURCE, TARGET
from glassformer.checkpoints.huggingface.weight_files import WEIGHT_FILES
from glassformer.checkpoints.weights import skeleton
from glassformer.core.config import Config
from glassformer.errors import ModelError, warn
from glassformer.text.imported import ImportedTokenizer
from glassformer.text.renumbered import END, PAD, UNKNOWN, RenumberedTokenizer
from glassformer.text.subword import SubwordTokenizer
from glassformer.text.tokenizer import Tokenizer

_BIAS = "output_head.w_out.bias"
_NEVER = -1e4  # the logit of a token that is not ours to write; finite in half precision too


def is_its_family(checkpoint: Checkpoint) -> bool:
    """Translators that were trained here are, since no other family has their tokenizer."""
    config, origin = checkpoint.config, checkpoint.origin
    if not config.is_encoder_decoder or config.encoder_input != "tokens":
        return False
    if not isinstance(checkpoint.source_tokenizer, ImportedTokenizer):
        return True
    was_marian = config.positions == "sinusoidal_halves" and not checkpoint.languages
    return origin.family == "marian" if origin else was_marian  # older folders do not say


def fit_of(checkpoint: Checkpoint) -> Fit:
    _require_expressible(checkpoint)
    settings = JsonFile.holding(_settings(checkpoint.config, _ids(checkpoint)), Path(CONFIG))
    return Fit(Marian(), settings, checkpoint.config)


def files_of(checkpoint: Checkpoint) -> dict[str, Any]:
    """Adapters that are not merged are left out."""
    ids = _ids(checkpoint)
    return {
        "source.spm": _proto(checkpoint.source_tokenizer),
        "target.spm": _proto(checkpoint.target_tokenizer),
        "vocab.json": ids,
        TOKENIZER_OPTIONS: {
            "tokenizer_class": "MarianTokenizer",
            "model_max_length": checkpoint.config.max_length,
            "clean_up_tokenization_spaces": False,
            "unk_token": UNKNOWN,
            "eos_token": END,
            "pad_token": PAD,
        },
        GENERATION: _generation(checkpoint, ids),
        CONFIG: _settings(checkpoint.config, ids),
        WEIGHT_FILES[0]: _tensors(checkpoint, ids),
    }


def warn_of_start_vector(checkpoint: Checkpoint) -> None:
    if _start_vector(checkpoint).any():
        warn("The decoder's start vector is not zero, so CTranslate2 would get this model wrong.")


def _ids(checkpoint: Checkpoint) -> dict[str, int]:
    """Target tokens keep their ids. After them come the source's own, and `<pad>` last."""
    target = _pieces(checkpoint.target_tokenizer, checkpoint.config.vocab_size)
    pieces = dict.fromkeys([*target, *_pieces(checkpoint.source_tokenizer)])
    pieces.pop(PAD, None)
    return {piece: index for index, piece in enumerate([*pieces, PAD])}


def _generation(checkpoint: Checkpoint, ids: dict[str, int]) -> dict[str, Any]:
    old, config = checkpoint.decoding, checkpoint.config
    new_ids = [ids[one] for one in _pieces(checkpoint.target_tokenizer, config.vocab_size)]

    def renumbered(some: Iterable[int]) -> tuple[int, ...]:
        return tuple(new_ids[one] for one in some)

    end, *other_ends = renumbered(old.end_ids)
    banned = dict.fromkeys([*renumbered(old.banned_ids), ids[PAD]])
    decoding = replace(
        old,
        start_id=ids[PAD],
        end_id=end,
        other_end_ids=tuple(other_ends),
        first_id=None if old.first_id is None else new_ids[old.first_id],
        banned_ids=(),
        banned_first_ids=renumbered(old.banned_first_ids),
        banned_sequences=(*zip(banned), *map(renumbered, old.banned_sequences)),
        min_tokens=0,
        min_length=max(old.min_length, old.min_tokens and old.min_tokens + 1),
        max_tokens=None,
        max_length=old.max_tokens + 1 if old.max_tokens else old.max_length or config.max_length,
    )
    return {"pad_token_id": ids[PAD]} | written_settings(decoding, config)


def _require_expressible(checkpoint: Checkpoint) -> None:
    config, decoding = checkpoint.config, checkpoint.decoding
    checkpoint.require(config.is_encoder_decoder and config.encoder_input == "tokens", "export")
    tokenizers = (checkpoint.source_tokenizer, checkpoint.target_tokenizer)
    obstacles = {
        "heads × d_head ≠ d_model": config.heads * config.d_k != config.d_model,
        f"{config.positions} positions": not config.positions.startswith("sinusoidal"),
        "a sinusoid_offset": config.sinusoid_offset,
        "sinusoid_endpoint": config.sinusoid_endpoint,
        "fewer kv_heads than heads": config.groups != config.heads,
        "norms of Q and K (qk_norm)": config.qk_norm,
        "a window": config.window,
        "parallel_residual": config.parallel_residual,
        "a classifier's head (num_labels)": config.num_labels,
        "tokens for its languages": checkpoint.languages,
        "pre-norm": config.norm_placement == "pre",
        "norms on both sides of a sublayer": config.norm_placement == "both",
        "experts": config.experts,
        "a soft cap": config.score_cap or config.logit_cap,
        "layer_scale": config.layer_scale,
        "a d_scale": config.d_scale not in (None, config.d_k),
        "no head (headless)": config.headless,
        "a norm after each stack": config.has_final_norm and config.norm_placement == "post",
        "RMSNorm": config.norm == "rms",
        "a norm_eps other than 1e-5": config.norm_eps != 1e-5,
        "a norm after the embedding": config.embedding_norm,
        "a segment table": config.segments,
        "unscaled attention scores": not config.scale_scores,
        "a gated feed-forward layer": config.gated,
        "a transformed or scaled output": config.output_transform or config.scale_output,
        "a tokenizer that is not SentencePiece (tokenizer=subword)": not all(
            isinstance(one, SubwordTokenizer | RenumberedTokenizer) for one in tokenizers
        ),
        "no end token": decoding.end_id is None and not config.num_labels,
    }
    if found := [obstacle for obstacle, present in obstacles.items() if present]:
        raise ModelError(
            f"Marian cannot express {checkpoint.name}, which has {'; '.join(found)}. "
            "A model trained with the default settings can be exported."
        )


def _pieces(tokenizer: Tokenizer, size: int | None = None) -> list[str]:
    return [tokenizer.piece(index) for index in range(size or len(tokenizer))]


def _proto(tokenizer: Tokenizer) -> bytes:
    return tokenizer.proto if isinstance(tokenizer, RenumberedTokenizer) else tokenizer.to_bytes()


def _start_vector(checkpoint: Checkpoint) -> Tensor:
    start = checkpoint.decoding.start_id
    vector = checkpoint.transformer.decoder_embedder.tokens.weight.data[start]
    return torch.zeros_like(vector) if checkpoint.config.zero_start_id == start else vector


def _settings(config: Config, ids: dict[str, int]) -> dict[str, Any]:
    return {
        "model_type": "marian",
        "architectures": ["MarianMTModel"],
        "is_encoder_decoder": True,
        "vocab_size": len(ids),
        "decoder_vocab_size": len(ids),
        "share_encoder_decoder_embeddings": not config.source_vocab_size,
        "tie_word_embeddings": config.tie_output,
        "d_model": config.d_model,
        "encoder_layers": config.encoder_layers,
        "decoder_layers": config.decoder_layers,
        "encoder_attention_heads": config.heads,
        "decoder_attention_heads": config.heads,
        "encoder_ffn_dim": config.d_ff,
        "decoder_ffn_dim": config.d_ff,
        "max_position_embeddings": config.max_length,
        "activation_function": their_activation(config),
        "scale_embedding": config.scale_embeddings,
        "dropout": float(config.dropout),
        "decoder_start_token_id": ids[PAD],
        "pad_token_id": ids[PAD],
        "eos_token_id": ids[END],
        "forced_eos_token_id": None,
    }


def _tensors(checkpoint: Checkpoint, ids: dict[str, int]) -> dict[str, Tensor]:
    config, family = checkpoint.config, Marian()
    ours = dict(checkpoint.transformer.named_parameters(remove_duplicate=False))
    with_biases = replace(
        config,
        attention_bias=True,
        key_bias=True,
        attention_output_bias=True,
        feed_forward_bias=True,
        output_bias=True,
        lora_rank=0,
        lora_scale=Config.lora_scale,
    )
    weights = {
        name: ours[name].data.cpu() if name in ours else torch.zeros(placeholder.shape)
        for name, placeholder in skeleton(with_biases).named_parameters(remove_duplicate=False)
    }
    source_pieces = _pieces(checkpoint.source_tokenizer)
    target_pieces = _pieces(checkpoint.target_tokenizer, config.vocab_size)
    for name in (SOURCE, TARGET, OUTPUT, _BIAS):
        rows = [ids[piece] for piece in (source_pieces if name == SOURCE else target_pieces)]
        old = weights[name]
        weights[name] = old.new_full((len(ids), *old.shape[1:]), _NEVER if name == _BIAS else 0)
        weights[name][rows] = old[: len(rows)]
    weights[TARGET][-1] = _start_vector(checkpoint)
    weights = reordered(weights, config)

    tensors = {"final_logits_bias": weights.pop(_BIAS)[None]}
    output = weights.pop(OUTPUT)
    if not config.tie_output:
        tensors["lm_head.weight"] = output
    if not config.source_vocab_size:
        tensors["model.shared.weight"] = weights[TARGET].clone()
        if config.tie_output:  # transformers ties all of the tables or none
            del weights[SOURCE], weights[TARGET]
    tensors |= {
        family.wrapper + family.their_name(name, config): one for name, one in weights.items()
    }
    return {name: tensor.contiguous() for name, tensor in tensors.items()}


def reordered(weights: dict[str, Tensor], config: Config) -> dict[str, Tensor]:
    """Marian's positions have the even columns before the odd ones, so everything that reads or
    writes the residual stream must have them so too."""
    if config.positions != "sinusoidal":
        return weights
    return {name: _sines_first(name, tensor) for name, tensor in weights.items()}


def _sines_first(name: str, tensor: Tensor) -> Tensor:
    module, kind = name.split(".")[-2:]
    writes = module in ("w_o", "w_2", "norm")
    if kind in (("lora_a",) if writes else ("bias", "lora_b")):
        return tensor
    axis = 0 if writes else 1
    columns = torch.arange(tensor.size(axis))
    return tensor.index_select(axis, torch.cat([columns[0::2], columns[1::2]]))
