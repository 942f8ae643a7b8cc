"""M2M100 and NLLB: one pre-norm model with two tokenizers, told each language by a token."""

from collections.abc import Container
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from glassformer.checkpoints.checkpoint import Checkpoint, Decoding, Languages
from glassformer.checkpoints.huggingface.families import pipelines
from glassformer.checkpoints.huggingface.families.bart import BartLayout
from glassformer.checkpoints.huggingface.families.family import (
    ACTIVATIONS,
    first_position,
    stated_languages,
    written_languages,
)
from glassformer.checkpoints.huggingface.families.marian import read_pieces
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.core.config import Config
from glassformer.errors import ModelError
from glassformer.text.renumbered import RenumberedTokenizer
from glassformer.text.tokenizer import Tokenizer

_SENTENCEPIECE, _VOCABULARY = "sentencepiece.bpe.model", "vocab.json"
# No file of M2M100 has its languages' ids. They follow the vocabulary, in this order.
_CODES = {
    "m2m100": "af am ar ast az ba be bg bn br bs ca ceb cs cy da de el en es et fa ff fi fr fy ga "
    "gd gl gu ha he hi hr ht hu hy id ig ilo is it ja jv ka kk km kn ko lb lg ln lo lt lv mg mk "
    "ml mn mr ms my ne nl no ns oc or pa pl ps pt ro ru sd si sk sl so sq sr ss su sv sw ta th "
    "tl tn tr uk ur uz vi wo xh yi yo zh zu",
    "wmt21": "en ha is ja cs ru zh de",
}


class M2m100(BartLayout):
    architectures = ("M2M100ForConditionalGeneration", "M2M100Model")
    tokenizer_files = ((_SENTENCEPIECE, _VOCABULARY), (pipelines.PIPELINE,))  # M2M100's, NLLB's
    generation_defaults: ClassVar = {"decoder_start_token_id": 2, "eos_token_id": 2}

    renames: ClassVar = {**BartLayout.renames, "final_norm": "layer_norm"}
    unused = r"(en|de)coder\.(version|embed_positions\.weights)"

    def config(self, settings: JsonFile) -> Config:
        config = self.layout(settings, 128112)
        if config.d_model % 2:
            settings.refuse("d_model", "It must be even")
        return replace(
            config,
            scale_embeddings=settings.get("scale_embedding", True),
            positions="sinusoidal_halves",
            sinusoid_offset=first_position(settings),
            sinusoid_endpoint=True,
            norm_placement="pre",
            activation=settings.choice("activation_function", "relu", ACTIVATIONS),
            output_bias=False,
        )

    def tokenizer_files_among(
        self, present: Container[str], options: JsonFile, origin: str
    ) -> tuple[str, ...]:
        if not options.get("tokenizer_class", "").startswith("Nllb"):
            return super().tokenizer_files_among(present, options, origin)
        if pipelines.PIPELINE not in present:
            raise ModelError(f"{origin} has no tokenizer. It needs {pipelines.PIPELINE}.")
        return (pipelines.PIPELINE,)

    def tokenizers(self, folder: Path, options: JsonFile) -> tuple[Tokenizer, Tokenizer]:
        """They give the text and the end token. Whoever knows the language adds its token."""
        present = {path.name for path in folder.iterdir()}
        if _VOCABULARY not in self.tokenizer_files_among(present, options, str(folder)):
            pipeline = pipelines.whole_pipeline(folder, options)
            pipelines.put_markers(pipeline, "$A </s>", "$A $B </s>")
            return pipelines.for_both_sides(pipeline, options)
        codes = [f"__{code}__" for code in _codes(options)]
        pieces = [*read_pieces(folder / _VOCABULARY), *codes]
        tokenizer = RenumberedTokenizer((folder / _SENTENCEPIECE).read_bytes(), pieces)
        return tokenizer, tokenizer

    def languages(self, tokenizer: Tokenizer, options: JsonFile, decoding: Decoding) -> Languages:
        is_nllb = not isinstance(tokenizer, RenumberedTokenizer)
        tokens = pipelines.language_tokens(tokenizer, _codes(options))
        languages = stated_languages(tokens, options, decoding.first_id)
        return replace(languages, code_last=is_nllb and options.get("legacy_behaviour", False))

    def written_settings(self, config: Config, pad_id: int | None) -> dict[str, Any]:
        return {"pad_token_id": config.sinusoid_offset - 1}

    def written_options(self, checkpoint: Checkpoint) -> dict[str, Any]:
        languages = checkpoint.languages
        options = written_languages(languages)
        assert languages is not None
        if isinstance(checkpoint.source_tokenizer, RenumberedTokenizer):
            codes = next(name for name, one in _CODES.items() if one.split() == [*languages.tokens])
            return options | {"tokenizer_class": "M2M100Tokenizer", "language_codes": codes}
        options |= {"tokenizer_class": "NllbTokenizer", "legacy_behaviour": languages.code_last}
        return options | {"extra_special_tokens": list(languages.tokens)}

    def sentencepiece_files(self, tokenizer: RenumberedTokenizer) -> dict[str, Any]:
        codes = {f"__{code}__" for listed in _CODES.values() for code in listed.split()}
        ids = {piece: index for index, piece in enumerate(tokenizer.pieces) if piece not in codes}
        return {_SENTENCEPIECE: tokenizer.proto, _VOCABULARY: ids}


def _codes(options: JsonFile) -> list[str]:
    return options.choice("language_codes", "m2m100", _CODES).split()
