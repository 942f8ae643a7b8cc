"""Our model folder: model.json, model.safetensors and the tokenizer's file."""

import gzip
import json
import zlib
from contextlib import ExitStack
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import msgspec
import torch

from glassformer.accelerate.spill import to_float32
from glassformer.checkpoints.checkpoint import (
    ChatTemplate,
    Checkpoint,
    Decoding,
    EmbeddingSettings,
    Languages,
    Origin,
    SpeechSettings,
)
from glassformer.checkpoints.tensors import read_tensors, write_tensors
from glassformer.checkpoints.weights import assemble, require_memory_for, skeleton
from glassformer.core.config import Config
from glassformer.errors import ModelError, did_you_mean
from glassformer.files import replacing, write_bytes, writing_to
from glassformer.media.image import ImageSettings
from glassformer.media.spectrogram import AudioSettings
from glassformer.text.imported import PipelineTokenizer
from glassformer.text.renumbered import RenumberedTokenizer
from glassformer.text.subword import SubwordTokenizer
from glassformer.text.tokenizer import EmptyTokenizer, Tokenizer
from glassformer.text.vocabulary import CharacterTokenizer, WordTokenizer

FORMAT_VERSION = 3  # 1 and 2 lack some keys, and their defaults are what they meant
DESCRIPTION, WEIGHTS = "model.json", "model.safetensors"
TARGET_WORDS = "target_words.txt.gz"
UNFINISHED_RUN = "unfinished-run"

_TOKENIZERS: dict[str, type[Tokenizer]] = {
    tokenizer.kind: tokenizer
    for tokenizer in (
        SubwordTokenizer,
        WordTokenizer,
        CharacterTokenizer,
        PipelineTokenizer,
        RenumberedTokenizer,
    )
}


@dataclass(kw_only=True)
class _Description:
    format_version: int
    config: Config
    decoding: Decoding
    tokenizers: dict[str, str]  # the stem of each file, and its kind
    prefix: str
    prose: bool
    label_names: tuple[str, ...] = ()
    reads_pairs: bool = False
    chat_template: ChatTemplate | None = None
    languages: Languages | None = None
    language_pair: tuple[str, str] | None = None
    known_words: str = ""  # with spaces between
    keeps_unknown_words: bool = False
    has_target_words: bool = False
    image: ImageSettings | None = None
    audio: AudioSettings | None = None
    speech: SpeechSettings | None = None
    embedding: EmbeddingSettings | None = None
    origin: Origin | None = None
    instructions: tuple[str, ...] = ()
    task_prefixes: tuple[str, ...] = ()


def is_model_folder(folder: Path) -> bool:
    return (folder / DESCRIPTION).is_file()


def save_folder(
    checkpoint: Checkpoint, folder: Path, dtype: torch.dtype = torch.float32, tasks: bool = False
) -> None:
    """At any moment the folder is a whole model, old or new, or plainly no model.

    `tasks` keeps an imported model's instructions. A trained one has only its own prefix.
    """
    tokenizers = {"tokenizer": checkpoint.target_tokenizer} if checkpoint.config.vocab_size else {}
    if checkpoint.source_tokenizer is not checkpoint.target_tokenizer:
        tokenizers["source_tokenizer"] = checkpoint.source_tokenizer
    description = _Description(
        format_version=FORMAT_VERSION,
        config=checkpoint.config,
        decoding=checkpoint.decoding,
        tokenizers={stem: tokenizer.kind for stem, tokenizer in tokenizers.items()},
        prefix=checkpoint.prefix,
        prose=checkpoint.prose,
        label_names=checkpoint.label_names,
        reads_pairs=checkpoint.reads_pairs,
        chat_template=checkpoint.chat_template,
        languages=checkpoint.languages,
        language_pair=checkpoint.language_pair,
        known_words=" ".join(sorted(checkpoint.known_words)),
        keeps_unknown_words=checkpoint.keeps_unknown_words,
        has_target_words=bool(checkpoint.target_words),
        image=checkpoint.image,
        audio=checkpoint.audio,
        speech=checkpoint.speech,
        embedding=checkpoint.embedding,
        origin=checkpoint.origin,
        instructions=checkpoint.instructions if tasks else (),
        task_prefixes=checkpoint.task_prefixes if tasks else (),
    )
    files = {stem + one.suffix: one.to_bytes() for stem, one in tokenizers.items()}
    if checkpoint.target_words:
        listed = "\n".join(sorted(checkpoint.target_words))
        files[TARGET_WORDS] = gzip.compress(listed.encode(), mtime=0)
    files[DESCRIPTION] = msgspec.json.format(msgspec.json.encode(description)) + b"\n"
    weights = {name: p.to(dtype) for name, p in checkpoint.transformer.named_parameters()}
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        if all(_holds(folder / name, content) for name, content in files.items()):
            write_tensors(folder / WEIGHTS, weights)
            return
        # Write everything aside first, so that a full disk leaves an older model whole.
        with ExitStack() as stack:  # which puts them in place, the description last
            names = reversed([WEIGHTS, *files])
            staged = {name: stack.enter_context(replacing(folder / name)) for name in names}
            write_tensors(staged[WEIGHTS], weights)
            for name, content in files.items():
                write_bytes(staged[name], content)
            (folder / DESCRIPTION).unlink(missing_ok=True)


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


def load_folder(folder: Path, weights: bool = True) -> Checkpoint:
    path = folder / DESCRIPTION
    try:
        stored = json.loads(path.read_bytes())
        check_version(stored, FORMAT_VERSION, path)
        description = msgspec.convert(stored, _Description)
    except (OSError, ValueError) as error:
        raise ModelError(f"{path} is damaged ({error}). Restore it from a copy.") from error
    config = description.config
    _refuse_unknown_settings(stored, path)
    if len(description.label_names) not in (0, config.num_labels):
        raise ModelError(f"{path} must have one name for each of its {config.num_labels} labels.")
    require_memory_for(config, str(folder), weights)
    description.decoding.require_within(config, str(folder))
    _require_fitting_input(description, str(folder))
    target = source = _load_tokenizer(folder, "tokenizer", description, config.vocab_size)
    if "source_tokenizer" in description.tokenizers:
        size = config.source_vocab_size or config.vocab_size
        source = _load_tokenizer(folder, "source_tokenizer", description, size)
    tensors = read_tensors(folder / WEIGHTS, to_float32)[0] if weights else {}
    return Checkpoint(
        transformer=assemble(config, tensors, str(folder / WEIGHTS))
        if weights
        else skeleton(config),
        source_tokenizer=source,
        target_tokenizer=target,
        decoding=description.decoding,
        prefix=description.prefix,
        prose=description.prose,
        label_names=description.label_names,
        reads_pairs=description.reads_pairs,
        chat_template=description.chat_template,
        languages=description.languages,
        language_pair=description.language_pair,
        known_words=frozenset(description.known_words.split()),
        keeps_unknown_words=description.keeps_unknown_words,
        target_words=_load_words(folder / TARGET_WORDS)
        if description.has_target_words
        else frozenset(),
        image=description.image,
        audio=description.audio,
        speech=description.speech,
        embedding=description.embedding,
        origin=description.origin,
        instructions=description.instructions,
        task_prefixes=description.task_prefixes,
        name=str(folder),
    )


def _require_fitting_input(description: _Description, origin: str) -> None:
    config, image, audio = description.config, description.image, description.audio
    shapes = {
        "image": image and (len(image.mean), image.side, image.side),
        "audio": audio and (audio.bands, audio.frames),
    }
    for kind, shape in shapes.items():
        if shape and (kind, shape) != (config.encoder_input, config.media_shape):
            raise ModelError(f"The {kind} settings of {origin} do not fit its config.")
    if description.speech:
        description.speech.require_within(config, origin)
    if description.embedding and not 3 <= description.embedding.max_tokens <= config.max_length:
        raise ModelError(f"The embedding settings of {origin} do not fit its config.")


def _load_words(path: Path) -> frozenset[str]:
    try:
        return frozenset(gzip.decompress(path.read_bytes()).decode().split())
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise ModelError(f"{path} is missing or damaged. Restore it from a copy.") from error


def _refuse_unknown_settings(stored: dict[str, Any], path: Path) -> None:
    if stored["format_version"] == 1:  # which allowed them
        return
    parts = {"config": Config, "decoding": Decoding, "image": ImageSettings}
    parts |= {"audio": AudioSettings, "speech": SpeechSettings, "embedding": EmbeddingSettings}
    for part, kind in parts.items():
        known = [one.name for one in fields(kind)]
        for key in (stored.get(part) or {}).keys() - known:
            hint = did_you_mean(key, known) or " Upgrade glassformer, or remove it."
            raise ModelError(f"{path} sets {key}, which this glassformer does not know.{hint}")


def check_version(stored: Any, newest: int, path: Path) -> None:
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise ModelError(f"{path} has no format_version, so glassformer did not write it.")
    if version > newest:
        raise ModelError(
            f"{path} has format version {version}, and this glassformer reads up to {newest}. "
            "Upgrade glassformer."
        )


def _load_tokenizer(folder: Path, stem: str, description: _Description, size: int) -> Tokenizer:
    if not size:
        return EmptyTokenizer()
    kind = description.tokenizers.get(stem)
    if kind not in _TOKENIZERS:
        raise ModelError(f"{folder / DESCRIPTION} names an unknown kind of {stem}: {kind}.")
    path = folder / (stem + _TOKENIZERS[kind].suffix)
    try:
        tokenizer = _TOKENIZERS[kind].from_bytes(path.read_bytes())
    except Exception as error:  # each library has its own exception for a bad file
        raise ModelError(f"{path} is missing or damaged. Restore it from a copy.") from error
    if not 0 < len(tokenizer) <= size:
        raise ModelError(f"{path} has {len(tokenizer)} tokens, but the model has {size}.")
    return tokenizer
