"""What sentence-transformers adds to an encoder's folder: pooling, a length and prompts."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from glassformer.checkpoints.checkpoint import EmbeddingSettings
from glassformer.checkpoints.huggingface.json_file import JsonFile, damaged
from glassformer.core.config import Config
from glassformer.errors import ModelError

MODULES, ENCODER_OPTIONS = "modules.json", "sentence_bert_config.json"
PROMPTS = "config_sentence_transformers.json"

_ORDER = ("Transformer", "Pooling", "Normalize")
_POOLINGS: dict[str, Any] = {"cls": "first", "mean": "mean", "max": "max", "lasttoken": "last"}
_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_lasttoken": "lasttoken",
}


@dataclass
class _Module:
    type: str
    path: str = ""

    @property
    def kind(self) -> str:
        """The library has moved its classes between packages, but kept their names."""
        is_theirs = self.type.startswith("sentence_transformers.")
        return self.type.rpartition(".")[2] if is_theirs else self.type


def _modules(folder: Path) -> list[_Module]:
    path = folder / MODULES
    try:
        return msgspec.json.decode(path.read_bytes(), type=list[_Module]) if path.exists() else []
    except (OSError, msgspec.DecodeError) as error:
        raise damaged(path, error) from error


def pooling_file(folder: Path) -> str | None:
    """Its name within the folder, if the folder has a Pooling module."""
    for module in _modules(folder):
        if module.kind == "Pooling":
            if not re.fullmatch(r"\w[\w.-]*", module.path):
                raise damaged(folder / MODULES, "its Pooling must be in a folder beside it")
            return f"{module.path}/config.json"
    return None


def with_pooling(config: Config, folder: Path) -> Config:
    """Without modules, a text's vector is the mean of its tokens', as in that library."""
    modules = _modules(folder)
    for index, module in enumerate(modules):
        if (module.kind,) != _ORDER[index : index + 1] or (module.path and not index):
            raise ModelError(
                f"{folder / MODULES} lists {module.type} at '{module.path}', which glassformer "
                f"does not support. It runs {', '.join(_ORDER)}, in that order."
            )
    if (name := pooling_file(folder)) is None:
        return replace(config, pooling="mean")
    if not (folder / name).is_file():
        raise ModelError(f"{folder / name} is missing, though {MODULES} lists it. Copy it here.")
    unit_length = modules[-1].kind == "Normalize"
    return replace(config, pooling=_pooling(JsonFile(folder / name)), unit_length=unit_length)


def _pooling(settings: JsonFile) -> Any:
    settings.require(include_prompt=True)
    known = f"It pools in one way: {', '.join(_POOLINGS)}"
    if (mode := settings.typed("pooling_mode", str | list[str])) is not None:
        modes = [mode] if isinstance(mode, str) else mode
        if len(modes) != 1 or modes[0] not in _POOLINGS:
            settings.refuse("pooling_mode", known)
        return _POOLINGS[modes[0]]
    flags = [key for key, on in settings.values.items() if key.startswith("pooling_mode_") and on]
    for index, key in enumerate(flags):
        if index or key not in _FLAGS:
            settings.refuse(key, known)
    return _POOLINGS[_FLAGS[flags[0]]] if flags else "mean"


def read_embedding(options: JsonFile, config: Config) -> tuple[EmbeddingSettings, str]:
    """With the prompt that goes before a text unless the user names another."""
    encoder, whole = (JsonFile(options.path.with_name(name)) for name in (ENCODER_OPTIONS, PROMPTS))
    encoder.require(transformer_task="feature-extraction", module_output_name="token_embeddings")
    encoder.require(model_args={}, tokenizer_args={}, config_args={}, processing_kwargs={})
    encoder.require(query_length=None, document_length=None, query_expansion=None)
    encoder.section("modality_config").section("text").require(
        method="forward", method_output_name="last_hidden_state"
    )
    whole.require(truncate_dim=None, model_type="SentenceTransformer")
    length = encoder.get("max_seq_length", options.get("model_max_length", float("inf")))
    if length < 3:
        encoder.refuse("max_seq_length", "It leaves no room for a text")
    prompts = whole.typed("prompts", dict[str, str], {})
    if (default := whole.typed("default_prompt_name", str)) not in (None, *prompts):
        whole.refuse("default_prompt_name", "There is no prompt of that name")
    settings = EmbeddingSettings(max_tokens=int(min(length, config.max_length)), prompts=prompts)
    return settings, prompts.get(default, "")


def lowers_case(folder: Path) -> bool:
    """False leaves a tokenizer that lowers the case as it is."""
    return JsonFile(folder / ENCODER_OPTIONS).get("do_lower_case", False)


def written_modules(
    config: Config, embedding: EmbeddingSettings | None, prefix: str
) -> dict[str, Any]:
    """The way back: JSON documents, by their paths."""
    embedding = embedding or EmbeddingSettings(max_tokens=config.max_length)
    modules = [
        {"idx": index, "name": str(index), "path": f"{index}_{kind}" if index else ""}
        | {"type": f"sentence_transformers.models.{kind}"}
        for index, kind in enumerate(_ORDER if config.unit_length else _ORDER[:2])
    ]
    pooling = {flag: _POOLINGS[mode] == config.pooling for flag, mode in _FLAGS.items()}
    prompts = dict(embedding.prompts)
    if prefix and prefix not in prompts.values():
        prompts["default"] = prefix
    default = next(name for name, one in prompts.items() if one == prefix) if prefix else None
    return {
        MODULES: modules,
        "1_Pooling/config.json": {"word_embedding_dimension": config.d_model, **pooling},
        ENCODER_OPTIONS: {"max_seq_length": embedding.max_tokens, "do_lower_case": False},
        PROMPTS: {"prompts": prompts, "default_prompt_name": default},
    }
