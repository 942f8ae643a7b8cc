"""Building the `tokenizers` pipelines that several families share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import (
    AddedToken,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
)

from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.text.imported import PipelineTokenizer
from glassformer.text.tokenizer import Tokenizer

PIPELINE, WORD_PIECES, ADDED_TOKENS = "tokenizer.json", "vocab.txt", "added_tokens.json"
BYTE_PAIRS = ("vocab.json", "merges.txt")


def stored_pipeline(folder: Path) -> Any:
    """None in an older folder, which has the vocabulary alone."""
    path = folder / PIPELINE
    return tokenizers.Tokenizer.from_file(str(path)) if path.is_file() else None


def whole_pipeline(folder: Path, options: JsonFile) -> Any:
    """The stored one, with the tokens that only the other files list."""
    pipeline = stored_pipeline(folder)
    added = _added_tokens(folder, options)
    pipeline.add_tokens([one for one in added if pipeline.token_to_id(one.content) is None])
    return pipeline


def byte_level_pipeline(folder: Path, options: JsonFile, special: Iterable[Any]) -> Any:
    pipeline = stored_pipeline(folder)
    if pipeline is None:
        files = (str(folder / name) for name in BYTE_PAIRS)
        pipeline = tokenizers.Tokenizer(models.BPE.from_file(*files))
        pipeline.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        pipeline.decoder = decoders.ByteLevel()
        add_tokens(pipeline, special, folder, options)
    add_prefix_space(pipeline, options)
    return pipeline


def roberta_pipeline(folder: Path, options: JsonFile) -> Any:
    special = ["<s>", "<pad>", "</s>", "<unk>", AddedToken("<mask>", lstrip=True)]
    pipeline = byte_level_pipeline(folder, options, special)
    mark_as_roberta(pipeline)
    return pipeline


def word_piece_pipeline(folder: Path, options: JsonFile) -> Any:
    if "Japanese" in options.get("tokenizer_class", ""):
        options.refuse("tokenizer_class", "That tokenizer needs a word segmenter of its own")
    pipeline = stored = stored_pipeline(folder)
    if stored is None:
        pipeline = tokenizers.Tokenizer(models.WordPiece.from_file(str(folder / WORD_PIECES)))
        pipeline.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        pipeline.decoder = decoders.WordPiece()
        put_markers(pipeline, "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1")
        add_tokens(pipeline, ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"], folder, options)
    if stored is None or "do_lower_case" in options.values:
        pipeline.normalizer = normalizers.BertNormalizer(
            handle_chinese_chars=options.get("tokenize_chinese_chars", True),
            strip_accents=options.typed("strip_accents", bool),
            lowercase=options.get("do_lower_case", True),
        )
    return pipeline


def add_prefix_space(pipeline: Any, options: JsonFile) -> None:
    if options.get("add_prefix_space", False):
        pipeline.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)


def split_at_spaces(pipeline: Any, prefix_space: bool = True) -> None:
    """Some files keep outer spaces as tokens, which the model never saw in training."""
    marking = pre_tokenizers.Metaspace(prepend_scheme="always" if prefix_space else "never")
    pipeline.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.WhitespaceSplit(), marking])


def add_tokens(pipeline: Any, special: Iterable[Any], folder: Path, options: JsonFile) -> None:
    """The family's special tokens, then those that a fine-tuning added, in order of id."""
    pipeline.add_special_tokens(
        [one for one in special if pipeline.token_to_id(str(one)) is not None]
    )
    pipeline.add_tokens(_added_tokens(folder, options))


def _added_tokens(folder: Path, options: JsonFile) -> list[Any]:
    listed = JsonFile(folder / ADDED_TOKENS).values
    added = {index: AddedToken(content) for content, index in listed.items()}
    for index, token in options.typed(
        "added_tokens_decoder", dict[str, dict[str, Any]], {}
    ).items():
        added[int(index)] = AddedToken(**token)
    return [added[index] for index in sorted(added)]


def put_markers(pipeline: Any, single: str, pair: str) -> None:
    """Templates for one text and for two, $A and $B. `:1` puts a part in the second segment."""
    markers = [(one, pipeline.token_to_id(one)) for one in single.split() if one != "$A"]
    pipeline.post_processor = processors.TemplateProcessing(
        single=single, pair=pair, special_tokens=markers
    )


def mark_as_roberta(pipeline: Any) -> None:
    """Both texts are in segment 0. A vocabulary with other markers keeps its own template."""
    if None not in map(pipeline.token_to_id, ("<s>", "</s>")):
        put_markers(pipeline, "<s> $A </s>", "<s> $A </s> </s> $B </s>")


def for_both_sides(pipeline: Any, options: JsonFile) -> tuple[PipelineTokenizer, PipelineTokenizer]:
    tokenizer = PipelineTokenizer(pipeline, options.get("clean_up_tokenization_spaces", False))
    return tokenizer, tokenizer


def language_tokens(tokenizer: Tokenizer, codes: list[str]) -> dict[str, int]:
    """A pipeline lists its own. A SentencePiece vocabulary was given `codes` as its last pieces."""
    if not isinstance(tokenizer, PipelineTokenizer):
        return {code: index for index, code in enumerate(codes, len(tokenizer) - len(codes))}
    special = {tokenizer.piece(index): index for index in sorted(tokenizer.special_ids)}
    return {code: index for code, index in special.items() if code[0].isalpha()}
