"""Tiny folders for pictures and sound that transformers writes, and files to give them."""

import io

import numpy as np
import soundfile
import torch
import transformers
from PIL import Image

from tests.checkpoints.peers import byte_pairs, randomise

_VISION = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 4}
_PROMPT = ["startoftranscript", "en", "de", "jw", "zh", "translate", "transcribe", "notimestamps"]


def write_vision_peer(family, folder, head="ForImageClassification", processor=(), **changes):
    """DINOv2 stores a grid of 5 × 5 positions, and uses one of 3 × 3."""
    torch.manual_seed(0)
    if family == "ViT":
        sizes = {"image_size": 12, "intermediate_size": 24}
        kind, usual = transformers.ViTImageProcessorPil, {"size": {"height": 12, "width": 12}}
    else:
        sizes, kind = {"image_size": 20, "mlp_ratio": 2}, transformers.BitImageProcessorPil
        usual = {"size": {"shortest_edge": 15}, "crop_size": {"height": 12, "width": 12}}
    config = getattr(transformers, f"{family}Config")(num_labels=5, **_VISION | sizes | changes)
    model = randomise(getattr(transformers, family + head)(config))
    model.save_pretrained(folder)
    processor = kind(**usual | dict(processor))
    processor.save_pretrained(folder)
    return model, processor


def write_whisper_peer(folder, multilingual=True, **changes):
    """It hears one second."""
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    tokenizer = transformers.WhisperTokenizer(
        **byte_pairs(folder, ["<|endoftext|>"]), extra_special_tokens=[f"<|{x}|>" for x in _PROMPT]
    )
    ids = {name: tokenizer.convert_tokens_to_ids(f"<|{name}|>") for name in _PROMPT}
    tokens = {"decoder_start_token_id": ids["startoftranscript"]}
    tokens |= {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
    sizes = {"d_model": 16, "num_mel_bins": 16, "vocab_size": len(tokenizer)}
    sizes |= {"max_source_positions": 50, "max_target_positions": 24}
    for stack in ("encoder", "decoder"):
        sizes |= {f"{stack}_layers": 2, f"{stack}_attention_heads": 2, f"{stack}_ffn_dim": 24}
    config = transformers.WhisperConfig(**sizes | tokens | changes)
    model = randomise(transformers.WhisperForConditionalGeneration(config), 0.4)
    settings = {
        "is_multilingual": multilingual,
        "no_timestamps_token_id": ids["notimestamps"],
        "suppress_tokens": list(range(1, len(tokenizer), 3)),
        "begin_suppress_tokens": [0],
        "alignment_heads": [[1, 0], [1, 1]],
        "max_length": 24,
        "no_repeat_ngram_size": 2,  # so that a loop hides no difference
        "forced_decoder_ids": [[1, ids["notimestamps"]]],
    }
    if multilingual:
        settings["lang_to_id"] = {f"<|{code}|>": ids[code] for code in _PROMPT[1:5]}
        settings["task_to_id"] = {task: ids[task] for task in _PROMPT[5:7]}
        settings["forced_decoder_ids"] = [[1, None], [2, ids["transcribe"]]]
    model.generation_config = transformers.GenerationConfig(**settings | tokens)
    model.save_pretrained(folder)
    extractor = transformers.WhisperFeatureExtractor(feature_size=16, chunk_length=1)
    processor = transformers.WhisperProcessor(extractor, tokenizer)
    processor.save_pretrained(folder)
    return model, processor


def noise_image(width=41, height=30, seed=0):
    rng = np.random.default_rng(seed)
    return Image.fromarray(rng.integers(0, 256, (height, width, 3), dtype=np.uint8))


def image_file(image, kind="PNG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def chirp(seconds=0.7, rate=16000, start=200):
    time = np.arange(int(seconds * rate)) / rate
    return (0.5 * np.sin(2 * np.pi * (start + 600 * time) * time)).astype(np.float32)


def sound_file(samples, rate=16000, kind="WAV", subtype=None):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=kind)
    return file.getvalue()
