"""Finding the family that can hold a model, and what its config.json must say.

No family says what it can hold. Its own reader is asked: it gets our settings under every name that
any family has for them. If it then builds our model, the keys that it read are the config.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.huggingface.classifier import written_labels
from glassformer.checkpoints.huggingface.families import FAMILIES
from glassformer.checkpoints.huggingface.families.family import Family, their_activation
from glassformer.checkpoints.huggingface.importing import CONFIG, read_config
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.checkpoints.huggingface.rotary_settings import written_rotary
from glassformer.core.config import Config
from glassformer.errors import ModelError
from glassformer.text.imported import ImportedTokenizer

# Marian renumbers its tokens, and has a file of its own. Of a Gemma 3 only the text model is held.
WRITTEN = [name for name in FAMILIES if name not in ("marian", "gemma3")]

_BIASES = (
    "attention_bias",
    "key_bias",
    "attention_output_bias",
    "feed_forward_bias",
    "output_bias",
)
_STACKS = ("encoder_layers", "decoder_layers", "encoder_input")


@dataclass(frozen=True)
class Fit:
    family: Family
    settings: JsonFile  # its config.json, but for the ids of special tokens
    config: Config  # what those settings build: ours, or ours with room for more biases

    @property
    def kind(self) -> str:
        return self.settings.get("model_type", "")

    @property
    def class_name(self) -> str:
        return str(self.settings.values["architectures"][0])


class _Notes(JsonFile):
    """Notes the keys that are read."""

    asked: set[str]

    def typed(self, key: str, kind: Any, default: Any = None) -> Any:
        self.asked.add(self._within + key)
        return super().typed(key, kind, default)


def find_fit(checkpoint: Checkpoint, pad_id: int | None, kind: str | None = None) -> Fit:
    """Without a `kind`, the family that the model came from, or else the first that fits."""
    misfits = []
    for name, config in _attempts(checkpoint, [kind] if kind else _kinds_for(checkpoint)):
        try:
            fit = _read_back(name, config, checkpoint.label_names, pad_id)
            if fit.config.tie_output and config.scale_embeddings > fit.config.scale_embeddings:
                config = replace(config, tie_output=False)  # only the input's table is scaled
                fit = _read_back(name, config, checkpoint.label_names, pad_id)
        except ModelError:  # it has no such head, or cannot even be told such settings
            continue
        if not (found := _differences(config, fit.config)):
            return fit
        if not found.keys() & _STACKS:
            misfits.append((name, found))
    if not misfits:
        who = f"The family {kind} has no" if kind else "No family that export writes has a"
        raise ModelError(f"Cannot export {checkpoint.name}. {who} {_outline(checkpoint.config)}.")
    name, found = min(misfits, key=lambda misfit: len(misfit[1]))
    ours, theirs = (
        ", ".join(f"{key}={_shown(pair[side])}" for key, pair in found.items()) for side in (0, 1)
    )
    nearest = f"The family {name}" if kind else f"No family fits it. The nearest, {name},"
    raise ModelError(
        f"Cannot export {checkpoint.name}, which has {ours}. {nearest} needs {theirs}."
    )


def _kinds_for(checkpoint: Checkpoint) -> list[str]:
    own = checkpoint.origin.family if checkpoint.origin else None
    own = "gemma3_text" if own == "gemma3" else own
    return sorted(WRITTEN, key=lambda name: name != own)


def _attempts(checkpoint: Checkpoint, kinds: list[str]) -> Iterator[tuple[str, Config]]:
    config = checkpoint.config
    kinds = [name for name in kinds if _reads_as_it_does(FAMILIES[name], checkpoint)]
    yield from ((name, config) for name in kinds)
    # A linear head gives the same before such pooling as after it, so it can label each token.
    is_linear = config.num_labels and not (config.output_transform or config.is_encoder_decoder)
    if is_linear and config.pooling in ("first", "last", "mean"):
        yield from ((name, replace(config, pooling="none")) for name in kinds)


def _reads_as_it_does(family: Family, checkpoint: Checkpoint) -> bool:
    has_languages = type(family).languages is not Family.languages
    is_imported = isinstance(checkpoint.source_tokenizer, ImportedTokenizer)
    takes_tokenizer = is_imported or not family.overrules_tokenizer
    return takes_tokenizer and has_languages == (checkpoint.languages is not None)


def _read_back(kind: str, config: Config, labels: tuple[str, ...], pad_id: int | None) -> Fit:
    family = FAMILIES[kind]
    values: dict[str, Any] = {"model_type": kind, "architectures": [_class_for(family, config)]}
    values |= _under_every_name(config) | written_labels(config, labels) | {"pad_token_id": pad_id}
    values |= family.written_settings(config, pad_id)
    notes = _Notes.holding(values, Path(CONFIG))
    notes.asked = {"label2id"}
    theirs = read_config(notes, "", weights=False)[1]
    kept = {key: one for key, one in values.items() if key in notes.asked}
    return Fit(family, JsonFile.holding(kept, notes.path), theirs)


def _class_for(family: Family, config: Config) -> str:
    names = list(family.architectures)
    if config.headless:
        names = [f"{family.class_prefix}Model"] if family.has_bare_encoder else []
    elif config.num_labels:
        names = [name for name, head in family.classifiers.items() if head.is_head_of(config)]
    if not names:
        raise ModelError("The family has no such head.")
    return names[0]


def _under_every_name(c: Config) -> dict[str, Any]:
    """But for the keys that only a few families may have: see `Family.written_settings`."""
    depth, has_words = c.encoder_layers or c.decoder_layers, not (c.num_labels or c.headless)
    names = {
        "vocab_size": c.vocab_size,
        "num_hidden_layers n_layer n_layers num_layers": depth,
        "encoder_layers": c.encoder_layers,
        "decoder_layers": c.decoder_layers,
        "num_decoder_layers": c.decoder_layers or depth,
        "hidden_size d_model n_embd dim": c.d_model,
        "intermediate_size d_ff n_inner hidden_dim encoder_ffn_dim decoder_ffn_dim": c.d_ff,
        "num_attention_heads num_heads n_head n_heads": c.heads,
        "encoder_attention_heads decoder_attention_heads": c.heads,
        "num_key_value_heads": c.groups,
        "head_dim d_kv": c.d_k,
        "max_position_embeddings n_positions max_target_positions": c.max_length,
        "dropout dropout_rate hidden_dropout hidden_dropout_prob resid_pdrop": float(c.dropout),
        "num_channels num_mel_bins": c.channels,
        "image_size": c.image_size,
        "patch_size": c.patch_size,
        "max_source_positions": c.encoder_length,
        "scale_embedding": c.scale_embeddings,
        "type_vocab_size": c.segments or 1,
        "relative_attention_num_buckets": c.relative_buckets,
        "relative_attention_max_distance": c.relative_max_distance,
        "rope_parameters": written_rotary(c),
        "scale_attn_weights": c.scale_scores,
        "query_pre_attn_scalar": int(c.d_scale or c.d_k),
        "attention_bias": c.attention_bias or c.has_attention_output_bias,
        "qkv_bias": c.attention_bias,
        "layer_norm_eps layer_norm_epsilon rms_norm_eps": float(c.norm_eps),
        "use_parallel_residual": c.parallel_residual,
        "hidden_act hidden_activation activation activation_function": their_activation(c),
        "mlp_bias": c.feed_forward_bias,
        "num_experts_per_tok": c.experts_per_token,
        "moe_intermediate_size": c.d_expert or c.d_ff,
        "norm_topk_prob": c.expert_renormalize,
        "scale_decoder_outputs": c.scale_output,
        # Without a row of logits for each token, this still ties the two stacks' tables.
        "tie_word_embeddings": c.tie_output if has_words else not c.source_vocab_size,
    }
    return {key: value for keys, value in names.items() for key in keys.split()}


def _differences(ours: Config, theirs: Config) -> dict[str, tuple[Any, Any]]:
    """Those that other numbers in their tensors cannot make up for: see tensors.py."""
    mine, other = _spelled_out(ours), _spelled_out(theirs)
    spare = {"dropout", *(key for key in _BIASES if other[key])}
    if ours.positions.startswith("sinusoidal") and theirs.positions == "learned":
        spare |= {"positions", "sinusoid_offset", "sinusoid_endpoint"}
    if ours.scale_embeddings:
        spare.add("scale_embeddings")
    if not ours.segments:
        spare.add("segments")
    if ours.source_vocab_size == ours.vocab_size and not ours.tie_output:
        spare.add("source_vocab_size")
    if ours.headless and ours.encoder_input == "tokens":  # sentence-transformers' files hold these
        spare |= {"pooling", "unit_length"}
    return {
        key: (one, other[key])
        for key, one in mine.items()
        if key not in spare and one != other[key]
    }


def _spelled_out(c: Config) -> dict[str, Any]:
    """So that two configs of one model are equal."""
    every_layer = {*range(max(c.encoder_layers, c.decoder_layers))}

    def some(layers: tuple[int, ...]) -> list[int] | str:
        return "all" if {*layers} in (set(), every_layer) else sorted({*layers})

    turns_alike = c.rotary_scaling == "none" and c.rotary_window_base == c.rotary_base
    blends = c.rotary_scaling in ("llama3", "yarn")
    return asdict(c) | {
        "d_head": c.d_k,
        "d_ff": None if c.experts and some(c.expert_layers) == "all" else c.d_ff,
        "d_expert": (c.d_expert or c.d_ff) if c.experts else None,
        "d_scale": None if c.d_scale == c.d_k else c.d_scale,
        "kv_heads": c.groups,
        "key_bias": c.attention_bias and c.key_bias,
        "attention_output_bias": c.has_attention_output_bias,
        "final_norm": c.has_final_norm,
        "window_layers": some(c.window_layers),
        "expert_layers": some(c.expert_layers),
        "rotary_window_base": None if turns_alike else c.rotary_window_base,
        "rotary_original_length": blends
        and (c.rotary_original_length or c.max_length / c.rotary_factor),
        "rotary_fast_turns": blends and c.fast_turns,
        "rotary_gain": c.turn_gain,
        "output_activation": c.output_transform and (c.output_activation or c.activation),
        "output_bias": c.output_bias and not c.headless,
    }


def _outline(config: Config) -> str:
    stacks = "an encoder" if config.encoder_layers else "a decoder"
    stacks = "both stacks" if config.is_encoder_decoder else stacks
    head = "headless=true" if config.headless else "logits for its tokens"
    if config.num_labels:
        head = f"labels by pooling={config.pooling}"
    return f"class with {stacks}, encoder_input={config.encoder_input}, {head} and such a tokenizer"


def _shown(value: object) -> str:
    """As --set takes it."""
    return str(value).lower()
