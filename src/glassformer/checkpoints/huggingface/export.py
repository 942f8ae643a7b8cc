"""Writing one of our models as a Marian folder, which transformers and CTranslate2 read."""

import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.huggingface.families.family import ACTIVATIONS
from glassformer.checkpoints.huggingface.families.marian import Marian
from glassformer.checkpoints.huggingface.generation_settings import GENERATION, written_settings
from glassformer.checkpoints.huggingface.importing import CONFIG, TOKENIZER_OPTIONS
from glassformer.checkpoints.huggingface.mapping import OUTPUT, SOURCE, TARGET
from glassformer.checkpoints.weights import skeleton
from glassformer.core.config import Config
from glassformer.errors import ConfigError, ModelError, OutputError, warn
from glassformer.files import write_bytes, write_json, writing_to
from glassformer.text.renumbered import END, PAD, UNKNOWN, RenumberedTokenizer
from glassformer.text.subword import SubwordTokenizer
from glassformer.text.tokenizer import Tokenizer

_BIAS = "output_head.w_out.bias"
_NEVER = -1e4  # the logit of a token that is not ours to write; finite in half precision too


def check_destination(folder: Path, file_format: str) -> None:
    if file_format != "marian":
        raise ConfigError(f"There is no export format '{file_format}'. The only one is marian.")
    with writing_to(folder):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise OutputError(f"{folder} exists already. Name a new or empty folder.")


def export_marian(checkpoint: Checkpoint, folder: Path) -> None:
    """Target tokens keep their ids. After them come the source's own, and `<pad>` last."""
    check_destination(folder, "marian")
    _require_expressible(checkpoint)
    source, target = checkpoint.source_tokenizer, checkpoint.target_tokenizer
    old_pieces = _pieces(target, checkpoint.config.vocab_size)
    pieces = dict.fromkeys([*old_pieces, *_pieces(source)])
    pieces.pop(PAD, None)
    ids = {piece: index for index, piece in enumerate([*pieces, PAD])}
    generation = written_settings(checkpoint, [ids[piece] for piece in old_pieces], ids[PAD])
    documents = {
        "vocab.json": ids,
        TOKENIZER_OPTIONS: {
            "tokenizer_class": "MarianTokenizer",
            "model_max_length": checkpoint.config.max_length,
            "clean_up_tokenization_spaces": False,
            "unk_token": UNKNOWN,
            "eos_token": END,
            "pad_token": PAD,
        },
        GENERATION: generation,
        CONFIG: _settings(checkpoint.config, ids),
    }
    protos = {"source.spm": _proto(source), "target.spm": _proto(target)}
    _write_folder(folder, _tensors(checkpoint, ids), protos, documents)
    if checkpoint.prefix:
        warn(f'Marian stores no prefix. Put "{checkpoint.prefix}" before each source yourself.')
    if _start_vector(checkpoint).any():
        warn("The decoder's start vector is not zero, so CTranslate2 would get this model wrong.")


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
        "activation_function": next(k for k, v in ACTIVATIONS.items() if v == config.activation),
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
    if config.positions == "sinusoidal":
        weights = {name: _sines_first(name, tensor) for name, tensor in weights.items()}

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


def _sines_first(name: str, tensor: Tensor) -> Tensor:
    """Marian's positions have the even columns before the odd ones, so everything that reads or
    writes the residual stream must have them so too."""
    module, kind = name.split(".")[-2:]
    writes = module in ("w_o", "w_2", "norm")
    if kind == "bias" and not writes:
        return tensor
    axis = 0 if writes else 1
    columns = torch.arange(tensor.size(axis))
    return tensor.index_select(axis, torch.cat([columns[0::2], columns[1::2]]))


def _write_folder(
    folder: Path, tensors: dict[str, Tensor], files: dict[str, bytes], documents: dict[str, Any]
) -> None:
    """The folder appears whole. An empty one that exists is kept, and gets its config last."""
    with writing_to(folder):
        place, exists = folder.resolve(), folder.is_dir()
        scratch = (place if exists else place.parent) / f".export.partial-{os.getpid()}"
        try:
            scratch.mkdir(parents=True)
            for name, content in files.items():
                write_bytes(scratch / name, content)
            for name, document in documents.items():
                write_json(scratch / name, document)
            save_file(tensors, scratch / "model.safetensors", {"format": "pt"})
            shutil.copymode(scratch / CONFIG, scratch / "model.safetensors")
            if exists:
                for path in sorted(scratch.iterdir(), key=lambda path: path.name == CONFIG):
                    path.rename(place / path.name)
            else:
                scratch.rename(place)
        except SafetensorError as error:
            raise OutputError(f"Cannot write {folder}: {error}.") from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
