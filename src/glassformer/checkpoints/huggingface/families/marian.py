"""Marian and OPUS-MT: the paper's architecture, with all sines before all cosines."""

from collections.abc import Container
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import torch

from glassformer.checkpoints.huggingface.families.bart import BartLayout
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.checkpoints.huggingface.weight_files import LazyTensors
from glassformer.core.config import Config
from glassformer.core.positions import sinusoids
from glassformer.text.imported import unused_piece
from glassformer.text.renumbered import RenumberedTokenizer
from glassformer.text.tokenizer import Tokenizer

_MOST_IDS = 10**7


class Marian(BartLayout):
    architectures = ("MarianMTModel", "MarianModel")
    tokenizer_files = (("source.spm", "target.spm", "vocab.json"),)
    generation_defaults: ClassVar = {
        "decoder_start_token_id": 58100,
        "eos_token_id": 0,
        "forced_eos_token_id": 0,
    }
    starts_from_padding = True

    def config(self, settings: JsonFile) -> Config:
        settings.require(
            normalize_before=False, add_final_layer_norm=False, normalize_embedding=False
        )
        config = replace(self.layout(settings, 58101), positions="sinusoidal_halves")
        if settings.get("share_encoder_decoder_embeddings", True):
            return config
        target_size = settings.get("decoder_vocab_size", config.vocab_size)
        return replace(config, vocab_size=target_size, source_vocab_size=config.vocab_size)

    def amended(self, config: Config, stored: LazyTensors, origin: str) -> Config:
        """Position tables may be stored. If they hold anything but the sinusoids, they count."""
        names = [f"{stack}.embed_positions.weight" for stack in ("encoder", "decoder")]
        tables = {name: stored.pop(name)() for name in names if name in stored}
        fixed = sinusoids(torch.arange(config.max_length), config.d_model, halves=True)
        if not all(
            table.shape == fixed.shape and torch.allclose(table.double(), fixed, atol=0.01)
            for table in tables.values()
        ):
            stored |= {name: table.float for name, table in tables.items()}
            config = replace(config, positions="learned")
        return super().amended(config, stored, origin)

    def tokenizer_files_among(
        self, present: Container[str], options: JsonFile, origin: str
    ) -> tuple[str, ...]:
        names = super().tokenizer_files_among(present, options, origin)
        return (*names, "target_vocab.json") if options.get("separate_vocabs", False) else names

    def tokenizers(self, folder: Path, options: JsonFile) -> tuple[Tokenizer, Tokenizer]:
        """The two SentencePiece models only split the text: the ids are the vocabulary's."""
        source_pieces = target_pieces = read_pieces(folder / "vocab.json")
        if options.get("separate_vocabs", False):
            target_pieces = read_pieces(folder / "target_vocab.json")
        source = RenumberedTokenizer((folder / "source.spm").read_bytes(), source_pieces)
        target = RenumberedTokenizer((folder / "target.spm").read_bytes(), target_pieces)
        same = (source.proto, source.pieces) == (target.proto, target.pieces)
        return (target if same else source), target


def read_pieces(path: Path) -> list[str]:
    by_id = {index: piece for piece, index in JsonFile(path).values.items()}
    if not by_id or not all(type(index) is int and 0 <= index < _MOST_IDS for index in by_id):
        raise ValueError(f"{path.name} must give each piece its id")
    return [by_id.get(index, unused_piece(index)) for index in range(max(by_id) + 1)]
