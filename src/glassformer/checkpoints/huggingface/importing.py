"""Opening a Hugging Face folder. Only its data is read: no code of the folder ever runs."""

from collections.abc import Container
from dataclasses import replace
from pathlib import Path

from glassformer.checkpoints.checkpoint import Checkpoint, Decoding, Origin
from glassformer.checkpoints.huggingface import sentence_modules
from glassformer.checkpoints.huggingface.chat_template import (
    SPECIAL_TOKENS,
    TEMPLATE,
    ending_turns,
    read_chat_template,
)
from glassformer.checkpoints.huggingface.classifier import (
    Classifier,
    read_label_names,
    without_head,
)
from glassformer.checkpoints.huggingface.families import FAMILIES, UNSUPPORTED
from glassformer.checkpoints.huggingface.families.family import Family
from glassformer.checkpoints.huggingface.families.pipelines import ADDED_TOKENS
from glassformer.checkpoints.huggingface.generation_settings import (
    GENERATION,
    read_decoding,
    read_task_prefixes,
)
from glassformer.checkpoints.huggingface.json_file import JsonFile, damaged
from glassformer.checkpoints.huggingface.mapping import import_weights
from glassformer.checkpoints.huggingface.preprocessor import (
    PREPROCESSOR,
    PROCESSOR,
    read_audio_settings,
    read_image_settings,
)
from glassformer.checkpoints.huggingface.speech_settings import read_speech
from glassformer.checkpoints.huggingface.weight_files import open_tensors, weights_file
from glassformer.checkpoints.prefixes import ANY_TASK
from glassformer.checkpoints.weights import assemble, require_memory_for, skeleton
from glassformer.core.config import Config
from glassformer.core.transformer import Transformer
from glassformer.errors import ConfigError, ModelError
from glassformer.media.image import ImageSettings
from glassformer.text.imported import PipelineTokenizer
from glassformer.text.tokenizer import EmptyTokenizer, Tokenizer

CONFIG, TOKENIZER_OPTIONS = "config.json", "tokenizer_config.json"


def optional_files(family: Family, config: Config) -> list[str]:
    """The small files that count, if a folder has them."""
    files = [GENERATION, TOKENIZER_OPTIONS, ADDED_TOKENS, SPECIAL_TOKENS, TEMPLATE]
    if config.encoder_input != "tokens":
        files += [PREPROCESSOR, PROCESSOR]
    if may_embed_text(family, config):
        files += [
            sentence_modules.MODULES,
            sentence_modules.ENCODER_OPTIONS,
            sentence_modules.PROMPTS,
        ]
    return files


def has_input_files(family: Family, config: Config, present: Container[str]) -> bool:
    """A tokenizer and, for pictures or sound, the settings that prepare them."""
    prepares = config.encoder_input == "tokens" or PREPROCESSOR in present or PROCESSOR in present
    return prepares and any(all(x in present for x in names) for names in family.tokenizer_files)


def may_embed_text(family: Family, config: Config) -> bool:
    return family.has_bare_encoder and config.encoder_input == "tokens" and not config.num_labels


def read_config(settings: JsonFile, origin: str, weights: bool = True) -> tuple[Family, Config]:
    """Refuses all that config.json alone can rule out, so that no weights are fetched in vain."""
    kind = settings.get("model_type", "")
    if kind not in FAMILIES:
        found = f"is of the family '{kind}'" if kind else f"has no model_type in its {CONFIG}"
        if kind in UNSUPPORTED:
            found += f", which {UNSUPPORTED[kind]}"
        raise ModelError(f"{origin} {found}. glassformer opens these: {', '.join(FAMILIES)}.")
    family = FAMILIES[kind]
    classifier = _classifier(family, settings, origin)
    settings.require(quantization_config=None, pruned_heads={}, per_layer_config={})
    try:
        config = family.config(settings)
        if classifier:
            config = classifier.replacing_head(config, settings)
        elif _is_bare(family, settings):
            config = without_head(config)
    except ConfigError as error:
        raise ModelError(f"{settings.path} describes an impossible model: {error}") from error
    require_memory_for(config, origin, weights)
    return family, config


def _is_bare(family: Family, settings: JsonFile) -> bool:
    classes = settings.typed("architectures", list[str], [])
    return family.has_bare_encoder and classes[:1] == [f"{family.class_prefix}Model"]


def _classifier(family: Family, settings: JsonFile, origin: str) -> Classifier | None:
    """None for a head that predicts tokens, and for no head."""
    classes = settings.typed("architectures", list[str], [])
    if not classes or set(classes) & set(family.architectures) or _is_bare(family, settings):
        return None
    if classes[0] not in family.classifiers:
        bare = [f"{family.class_prefix}Model"] if family.has_bare_encoder else []
        known = " or a ".join([*family.architectures[:1], *family.classifiers, *bare])
        raise ModelError(
            f"{origin} is a {classes[0]}, which lacks the head or the stack that glassformer "
            f"runs. Use a {known}, such as the model that it was made from."
        )
    classifier = family.classifiers[classes[0]]
    if classifier.pooling == "none" and not settings.get("token_classification_bias", True):
        return replace(classifier, bias=False)
    return classifier


def import_folder(folder: Path, name: str, weights: bool = True) -> Checkpoint:
    settings = JsonFile(folder / CONFIG)
    family, config = read_config(settings, name, weights)
    present = {path.name for path in folder.iterdir() if path.is_file()}
    if not (weights or has_input_files(family, config, present)):
        empty = EmptyTokenizer()
        return Checkpoint(
            transformer=skeleton(config),
            source_tokenizer=empty,
            target_tokenizer=empty,
            decoding=Decoding(),
            name=name,
        )
    config, image = _completed(family, config, folder, name)
    if image:
        require_memory_for(config, name, weights)
    hears = config.encoder_input == "audio"
    audio = read_audio_settings(folder, config) if hears else None
    try:
        decoding = read_decoding(family, settings, config, name)
    except ConfigError as error:
        raise ModelError(f"{name} has an impossible generation setting: {error}") from error
    decoding.require_within(config, name)
    tensors = folder / weights_file(present, name) if weights else None
    options = JsonFile(folder / TOKENIZER_OPTIONS)
    source, target = _read_tokenizers(family, options, present, name)
    if isinstance(target, PipelineTokenizer):
        source = target = target.cut_to(config.vocab_size)
    embedding, prefix = None, ""
    if config.headless and isinstance(target, PipelineTokenizer):
        embedding, prefix = sentence_modules.read_embedding(options, config)
        if sentence_modules.lowers_case(folder):
            source = target = target.lowering_case()
    if speech := read_speech(settings, target) if hears else None:
        speech.require_within(config, name)
    languages = family.languages(target, options, decoding)
    if languages and languages.code_starts and languages.target:
        decoding = languages.aimed(decoding, languages.tokens[languages.target])
    template = read_chat_template(options) if config.decoder_layers else None
    if template and not config.num_labels:
        decoding = ending_turns(decoding, template, target)
    if tensors:
        transformer = import_weights(family, settings, config, open_tensors(tensors), name)
    else:
        transformer = skeleton(config)
    sizes = (config.source_vocab_size or config.vocab_size, config.vocab_size)
    for tokenizer, size in zip((source, target), sizes, strict=True):
        if len(tokenizer) > size:
            raise ModelError(
                f"The tokenizer of {name} has {len(tokenizer):,} tokens, but the model has "
                f"{size:,}. Use the tokenizer that it was trained with."
            )
    if weights and family.starts_from_padding and decoding.start_id is not None:
        transformer = _keeping_a_zero_start(transformer, decoding.start_id, name)
    return Checkpoint(
        transformer=transformer,
        source_tokenizer=source,
        target_tokenizer=target,
        decoding=decoding,
        prefix=prefix,
        instructions=read_task_prefixes(settings, "translation"),
        task_prefixes=(ANY_TASK,)
        if family.takes_any_task(config)
        else read_task_prefixes(settings),
        prose=family.prose,
        label_names=read_label_names(settings, config),
        chat_template=template,
        languages=languages,
        image=image,
        audio=audio,
        speech=speech,
        embedding=embedding,
        origin=Origin(family=settings.get("model_type", ""), name=name),
        name=name,
    )


def _completed(
    family: Family, config: Config, folder: Path, origin: str
) -> tuple[Config, ImageSettings | None]:
    """With what the other files say: the size of a picture, or how a text's vector is pooled."""
    if config.encoder_input == "image":
        image = read_image_settings(folder, config, family.image_processor)
        if image.side % config.patch_size:
            raise ModelError(
                f"{origin} prepares pictures of {image.side} pixels a side, "
                f"which is not a multiple of its patch_size, {config.patch_size}."
            )
        return replace(config, image_size=image.side), image
    # A folder with a Pooling module may still name the class that it was made from.
    if may_embed_text(family, config) and (
        config.headless or sentence_modules.pooling_file(folder)
    ):
        config = sentence_modules.with_pooling(without_head(config), folder)
    return config, None


def _read_tokenizers(
    family: Family, options: JsonFile, present: set[str], origin: str
) -> tuple[Tokenizer, Tokenizer]:
    folder = options.path.parent
    files = family.tokenizer_files_among(present, options, origin)
    try:
        return family.tokenizers(folder, options)
    except ModelError:
        raise
    except Exception as error:  # each library has its own exception for a bad file
        raise damaged(folder / " or ".join(files), error) from error


def _keeping_a_zero_start(transformer: Transformer, start_id: int, origin: str) -> Transformer:
    """If the start token's vector is zero, the config says so, and fine-tuning leaves it so."""
    if transformer.decoder_embedder.tokens.weight[start_id].any():
        return transformer
    weights = {name: one.data for name, one in transformer.named_parameters()}
    return assemble(replace(transformer.config, zero_start_id=start_id), weights, origin)
