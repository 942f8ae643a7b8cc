"""Whisper: mBART's layers, with an encoder that reads a spectrogram."""

from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.huggingface.families import pipelines
from glassformer.checkpoints.huggingface.families.bart import BartLayout
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.core.config import Config
from glassformer.text.tokenizer import Tokenizer

_END = "<|endoftext|>"
_DEFAULTS = {
    "d_model": 384,
    "dropout": 0.0,
    **{f"{stack}_layers": 4 for stack in ("encoder", "decoder")},
    **{f"{stack}_attention_heads": 6 for stack in ("encoder", "decoder")},
    **{f"{stack}_ffn_dim": 1536 for stack in ("encoder", "decoder")},
}


class Whisper(BartLayout):
    architectures = ("WhisperForConditionalGeneration", "WhisperModel")
    tokenizer_files = ((pipelines.PIPELINE,), pipelines.BYTE_PAIRS)
    generation_defaults: ClassVar = {"decoder_start_token_id": 50257, "eos_token_id": 50256}

    renames: ClassVar = {
        "media_embedder.w_frame": "encoder.conv1",
        "media_embedder.w_pair": "encoder.conv2",
        "media_embedder.positions": "encoder.embed_positions",  # sinusoids, but stored
        "output_head.w_out": "proj_out",
        **BartLayout.renames,
        "final_norm": "layer_norm",
    }
    unused = ""

    def config(self, settings: JsonFile) -> Config:
        return replace(
            self.layout(settings.with_defaults(_DEFAULTS), 51865),
            encoder_input="audio",
            channels=settings.get("num_mel_bins", 80),
            audio_frames=2 * settings.get("max_source_positions", 1500),
            max_length=settings.get("max_target_positions", 448),
            scale_embeddings=False,  # transformers never applies its scale_embedding
            positions="learned",
            norm_placement="pre",
            key_bias=False,
            output_bias=False,
        )

    def converted(self, our_name: str, tensor: Tensor, settings: JsonFile) -> Tensor:
        """A convolution's kernel is a linear map of the flattened window."""
        return tensor.flatten(1) if tensor.dim() == 3 else tensor

    def tokenizers(self, folder: Path, options: JsonFile) -> tuple[Tokenizer, Tokenizer]:
        """They give the text and the end token. The prompt depends on the sound."""
        pipeline = pipelines.byte_level_pipeline(folder, options, [_END])
        pipelines.put_markers(pipeline, f"$A {_END}", f"$A $B {_END}")
        return pipelines.for_both_sides(pipeline, options)

    def written_options(self, checkpoint: Checkpoint) -> dict[str, Any]:
        return {"tokenizer_class": "WhisperTokenizer"}

    def stored_tensor(self, our_name: str, parts: list[Tensor], settings: JsonFile) -> Tensor:
        is_kernel = our_name in ("media_embedder.w_frame.weight", "media_embedder.w_pair.weight")
        return parts[0].reshape(len(parts[0]), -1, 3) if is_kernel else parts[0]
