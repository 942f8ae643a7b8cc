"""From preprocessor_config.json to how a picture or a sound is prepared."""

from pathlib import Path
from typing import Any

from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.core.config import Config
from glassformer.errors import ConfigError, ModelError
from glassformer.media.image import ImageSettings
from glassformer.media.spectrogram import AudioSettings

PREPROCESSOR, PROCESSOR = "preprocessor_config.json", "processor_config.json"

_VIT = {"size": 224, "resample": 2, "image_mean": 0.5, "image_std": 0.5}
_BIT = {
    "size": 224,
    "default_to_square": False,
    "resample": 3,
    "do_center_crop": True,
    "crop_size": 224,
    "image_mean": [0.48145466, 0.4578275, 0.40821073],
    "image_std": [0.26862954, 0.26130258, 0.27577711],
}
_IMAGE_DEFAULTS: dict[str, dict[str, Any]] = {
    f"{name}{kind}": defaults
    for name, defaults in (("ViT", _VIT), ("Bit", _BIT))
    for kind in ("ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor")
}


def read_image_settings(folder: Path, config: Config, usual_class: str) -> ImageSettings:
    stored = _settings_of(folder, "image_processor")
    is_new = "image_processor_type" in stored.values
    key = "image_processor_type" if is_new else "feature_extractor_type"
    defaults = stored.choice(key, usual_class, _IMAGE_DEFAULTS)
    settings = stored.with_defaults(defaults)
    settings.require(do_pad=False, do_flip_channel_order=False, do_reduce_labels=False)

    size = settings.typed("size", int | dict[str, int | None] | list[int])
    if isinstance(size, int) and not settings.get("default_to_square", True):
        size = {"shortest_edge": size}
    by_short_side = isinstance(size, dict) and _stated(size).keys() == {"shortest_edge"}
    resize_to = size["shortest_edge"] if by_short_side else _square_side(settings, "size")
    resizes, crops = settings.get("do_resize", True), settings.get("do_center_crop", False)
    if resizes and by_short_side and not crops:
        settings.refuse("do_center_crop", "The model reads only squares")
    side = resize_to if resizes else config.image_size

    def for_each_channel(key: str, neutral: float) -> tuple[float, ...]:
        value = settings.typed(key, float | tuple[float, ...])
        value = value if settings.get("do_normalize", True) else neutral
        values = value if isinstance(value, tuple) else (value,) * config.channels
        if len(values) != config.channels:
            settings.refuse(key, f"The model has {config.channels} channels")
        return values

    scale = settings.get("rescale_factor", 1 / 255)
    try:
        return ImageSettings(
            side=_square_side(settings, "crop_size") if crops else side,
            crop=crops,
            resize="none" if not resizes else "short_side" if by_short_side else "square",
            resize_to=resize_to,
            resample=settings.typed("resample", int),
            scale=scale if settings.get("do_rescale", True) else 1.0,
            mean=for_each_channel("image_mean", 0.0),
            std=for_each_channel("image_std", 1.0),
        )
    except ConfigError as error:
        raise ModelError(f"{settings.path} has a setting that cannot work: {error}") from error


def _stated(size: dict[str, int | None]) -> dict[str, int]:
    return {key: value for key, value in size.items() if value is not None}


def _square_side(settings: JsonFile, key: str) -> int:
    size = settings.typed(key, int | dict[str, int | None] | list[int])
    if isinstance(size, dict) and _stated(size).keys() == {"height", "width"}:
        size = [size["height"], size["width"]]
    if isinstance(size, list) and len(size) == 2 and size[0] == size[1]:
        size = size[0]
    if not isinstance(size, int):
        settings.refuse(key, "The model reads only squares")
    return size


def read_audio_settings(folder: Path, config: Config) -> AudioSettings:
    settings = _settings_of(folder, "feature_extractor")
    settings.require(feature_extractor_type="WhisperFeatureExtractor", do_normalize=False)
    settings.require(dither=0, padding_value=0, padding_side="right")
    if settings.get("feature_size", 80) != config.channels:
        settings.refuse("feature_size", f"The model reads {config.channels} bands")
    try:
        audio = AudioSettings(
            sample_rate=settings.get("sampling_rate", 16000),
            window=settings.get("n_fft", 400),
            hop=settings.get("hop_length", 160),
            bands=config.channels,
            frames=config.audio_frames,
        )
    except ConfigError as error:
        raise ModelError(f"{settings.path} has a setting that cannot work: {error}") from error
    if settings.get("chunk_length", 30.0) * audio.sample_rate // audio.hop != audio.frames:
        settings.refuse("chunk_length", f"The model reads {audio.seconds:g} seconds")
    return audio


def _settings_of(folder: Path, part: str) -> JsonFile:
    """A processor that has a tokenizer too may keep them in its own file."""
    whole = JsonFile(folder / PROCESSOR)
    if part in whole.values:
        return whole.section(part)
    if not (folder / PREPROCESSOR).is_file():
        raise ModelError(
            f"{folder} has no {PREPROCESSOR}, which says how the model's input is prepared. "
            "Copy it from the model that this one was made from."
        )
    return JsonFile(folder / PREPROCESSOR)


def written_image(image: ImageSettings) -> dict[str, Any]:
    """The way back."""
    size = {"height": image.resize_to, "width": image.resize_to}
    settings = {
        "image_processor_type": "BitImageProcessor" if image.crop else "ViTImageProcessor",
        "do_resize": image.resize != "none",
        "size": {"shortest_edge": image.resize_to} if image.resize == "short_side" else size,
        "resample": image.resample,
        "do_center_crop": image.crop,
        "do_rescale": True,
        "rescale_factor": image.scale,
        "do_normalize": True,
        "image_mean": image.mean,
        "image_std": image.std,
        "do_convert_rgb": len(image.mean) == 3,
    }
    crop = {"crop_size": {"height": image.side, "width": image.side}} if image.crop else {}
    return settings | crop


def written_audio(audio: AudioSettings) -> dict[str, Any]:
    return {
        "feature_extractor_type": "WhisperFeatureExtractor",
        "processor_class": "WhisperProcessor",
        "feature_size": audio.bands,
        "sampling_rate": audio.sample_rate,
        "n_fft": audio.window,
        "hop_length": audio.hop,
        "chunk_length": int(audio.seconds) if audio.seconds.is_integer() else audio.seconds,
    }
