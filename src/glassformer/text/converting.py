"""Our tokenizers as pipelines of the `tokenizers` library, which other programs can run."""

from importlib import import_module
from typing import Any

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

from glassformer.errors import ModelError
from glassformer.text.imported import PipelineTokenizer
from glassformer.text.renumbered import UNKNOWN, RenumberedTokenizer, language_tags
from glassformer.text.subword import SubwordTokenizer
from glassformer.text.tokenizer import END_ID, SPECIAL_PIECES
from glassformer.text.vocabulary import CharacterTokenizer

_NEVER = -1e6  # the score of a piece that only the other side of a translator has


def as_pipeline(
    tokenizer: PipelineTokenizer | SubwordTokenizer | CharacterTokenizer | RenumberedTokenizer,
) -> Any:
    if isinstance(tokenizer, PipelineTokenizer):
        return tokenizer.pipeline
    if isinstance(tokenizer, RenumberedTokenizer):
        return _unigram(tokenizer)
    ids = {tokenizer.piece(index): index for index in range(len(tokenizer))}
    unknown, _, end = SPECIAL_PIECES
    ends = tokenizer.encode("") == [END_ID]
    if isinstance(tokenizer, SubwordTokenizer):
        pipeline = _byte_pairs(ids, opens_with_space=ends)
    else:
        pipeline = tokenizers.Tokenizer(models.BPE(ids, [], unk_token=unknown))
        pipeline.decoder = decoders.Fuse()
    if ends:
        pipeline.post_processor = processors.TemplateProcessing(
            single=f"$A {end}", pair=f"$A {end} $B {end}", special_tokens=[(end, END_ID)]
        )
    pipeline.add_special_tokens(list(SPECIAL_PIECES))
    return pipeline


def _byte_pairs(ids: dict[str, int], opens_with_space: bool) -> Any:
    """SentencePiece joins the two neighbours that make the earliest piece of its list."""
    merges = [
        (piece[:cut], piece[cut:])
        for piece in ids
        for cut in range(1, len(piece))
        if piece[:cut] in ids and piece[cut:] in ids
    ]
    model = models.BPE(ids, merges, unk_token=SPECIAL_PIECES[0], byte_fallback=True)
    pipeline = tokenizers.Tokenizer(model)
    going_in: list[Any] = [normalizers.Replace(" ", "▁")]
    coming_out = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    if opens_with_space:
        going_in.append(normalizers.Prepend("▁"))
        coming_out.append(decoders.Strip(" ", 1, 0))
    pipeline.normalizer = normalizers.Sequence(going_in)
    pipeline.decoder = decoders.Sequence(coming_out)
    return pipeline


def _unigram(tokenizer: RenumberedTokenizer) -> Any:
    """Without the marker that ends a text."""
    schema = import_module("sentencepiece.sentencepiece_model_pb2")  # which loads protobuf
    proto = schema.ModelProto.FromString(tokenizer.proto)
    if proto.trainer_spec.model_type != schema.TrainerSpec.UNIGRAM:
        raise ModelError("Of SentencePiece's models, only a unigram model can be converted.")
    scores = {one.piece: one.score for one in proto.pieces}
    pieces = [(one, scores.get(one, _NEVER)) for one in tokenizer.pieces]
    pipeline = tokenizers.Tokenizer(models.Unigram(pieces, tokenizer.id_of(UNKNOWN)))
    characters = proto.normalizer_spec.precompiled_charsmap
    spaces = normalizers.Replace(tokenizers.Regex(" +"), " ")
    steps = [normalizers.Precompiled(characters)] if characters else []
    pipeline.normalizer = normalizers.Sequence([*steps, normalizers.Strip(), spaces])
    pipeline.pre_tokenizer, pipeline.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    pipeline.add_tokens(sorted(language_tags(tokenizer)))
    return pipeline
