"""Writing a model as a Hugging Face folder."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import save_file

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.huggingface import sentence_modules
from glassformer.checkpoints.huggingface.exporting import marian
from glassformer.checkpoints.huggingface.exporting.adapter import adapter_files, unchanged_base
from glassformer.checkpoints.huggingface.exporting.fitting import WRITTEN, Fit, find_fit
from glassformer.checkpoints.huggingface.exporting.tensors import their_tensors, weights_for
from glassformer.checkpoints.huggingface.exporting.tokenizer_files import (
    special_tokens,
    tokenizer_files,
)
from glassformer.checkpoints.huggingface.generation_settings import (
    GENERATION,
    written_settings,
    written_tasks,
)
from glassformer.checkpoints.huggingface.importing import CONFIG
from glassformer.checkpoints.huggingface.preprocessor import (
    PREPROCESSOR,
    written_audio,
    written_image,
)
from glassformer.checkpoints.huggingface.speech_settings import written_speech
from glassformer.checkpoints.huggingface.weight_files import WEIGHT_FILES
from glassformer.checkpoints.lora import without_lora
from glassformer.errors import ConfigError, OutputError, warn
from glassformer.files import filling, require_empty, write_bytes, write_json

ADAPTER, BASE = "adapter", "base"
_FORMATS = ("marian", *WRITTEN)
_POOLED = {
    "first": "the first token's",
    "last": "the last token's",
    "mean": "the mean of the tokens'",
}

Files = dict[str, Any]  # by path: bytes, a JSON document, or the tensors of a .safetensors file


def check_destination(folder: Path, file_format: str | None) -> None:
    if file_format not in (None, *_FORMATS):
        raise ConfigError(
            f"There is no export format '{file_format}'. Leave it out, or name a family: "
            f"{', '.join(_FORMATS)}."
        )
    require_empty(folder)


def export_checkpoint(checkpoint: Checkpoint, folder: Path, kind: str | None = None) -> str:
    """As the family `kind`, or else as one that fits. Returns the class that reads the folder."""
    check_destination(folder, kind)
    merged = replace(checkpoint, transformer=without_lora(checkpoint.transformer))
    if is_marian := (kind == "marian" if kind else marian.is_its_family(merged)):
        fit, files = marian.fit_of(merged), marian.files_of(merged)
    else:
        fit = find_fit(merged, special_tokens(merged).get("pad_token"), kind)
        files = _files_of(merged, fit)
    if checkpoint.config.lora_rank:
        weights = {name: x.cpu().float() for name, x in checkpoint.transformer.state_dict().items()}
        weights = marian.reordered(weights, checkpoint.config) if is_marian else weights
        # Marian's tokens get new ids, so its adapter always has a base of its own.
        original = None if is_marian else unchanged_base(checkpoint, fit.kind)
        if original is None:
            base = marian.files_of(checkpoint) if is_marian else _files_of(checkpoint, fit)
            files |= _within(BASE, base)
        name, _, revision = (original or "").partition("@")
        place = name or str((folder / BASE).resolve())
        adapter = adapter_files(fit, weights, checkpoint.config, place, revision or None)
        files |= _within(ADAPTER, adapter)
    _write_folder(folder, files)
    _say_what_is_left_out(checkpoint, fit)
    if is_marian:
        marian.warn_of_start_vector(checkpoint)
    return fit.class_name


def export_marian(checkpoint: Checkpoint, folder: Path) -> None:
    export_checkpoint(checkpoint, folder, "marian")


def _files_of(checkpoint: Checkpoint, fit: Fit) -> Files:
    """Adapters that are not merged are left out."""
    config, tokens = checkpoint.config, special_tokens(checkpoint)
    files = tokenizer_files(checkpoint, fit.family)
    ids: dict[str, Any] = {}
    if config.vocab_size:  # null too, or the family's default would count
        ids = {f"{role}_id": tokens.get(role) for role in ("bos_token", "eos_token", "pad_token")}
    if config.is_encoder_decoder:
        ids |= {"decoder_start_token_id": checkpoint.decoding.start_id, "forced_eos_token_id": None}
    if checkpoint.writes_text:
        generation = written_settings(checkpoint.decoding, config)
        ids["eos_token_id"] = generation.get("eos_token_id")
        files[GENERATION] = ids | generation
    if checkpoint.speech:
        files[GENERATION] |= written_speech(checkpoint.speech)
    if checkpoint.image:
        files[PREPROCESSOR] = written_image(checkpoint.image)
    if checkpoint.audio:
        files[PREPROCESSOR] = written_audio(checkpoint.audio)
    if config.headless and config.encoder_input == "tokens" and config.pooling != "none":
        files |= sentence_modules.written_modules(config, checkpoint.embedding, checkpoint.prefix)
    files[WEIGHT_FILES[0]] = their_tensors(fit, weights_for(fit, checkpoint.transformer))
    settings = fit.settings.values | dict.fromkeys(sorted(fit.settings.nulls))
    return files | {CONFIG: ids | settings | written_tasks(checkpoint) | {"dtype": "float32"}}


def _say_what_is_left_out(checkpoint: Checkpoint, fit: Fit) -> None:
    config = checkpoint.config
    if checkpoint.prefix and not config.headless:
        warn(f'The export stores no prefix. Put "{checkpoint.prefix}" before each text yourself.')
    if config.num_labels and config.pooling != fit.config.pooling:
        warn(
            f"transformers has no class with this head (pooling={config.pooling}, then one linear "
            f"map), so it is written as a {fit.class_name}, which gives logits for each token. "
            f"A text's logits are {_POOLED[config.pooling]}, without the padding. "
            "AutoModelForSequenceClassification would get them wrong."
        )


def _within(folder: str, files: Files) -> Files:
    return {f"{folder}/{name}": content for name, content in files.items()}


def _write_folder(folder: Path, files: Files) -> None:
    try:
        with filling(folder, last=CONFIG) as scratch:
            for name, content in files.items():
                _write_file(scratch / name, content)
    except SafetensorError as error:
        raise OutputError(f"Cannot write {folder}: {error}.") from error


def _write_file(path: Path, content: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".safetensors":
        path.touch()
        mode = path.stat().st_mode  # the library would make it private
        save_file(content, path, {"format": "pt"})
        path.chmod(mode)
    elif isinstance(content, bytes):
        write_bytes(path, content)
    else:
        write_json(path, content)
