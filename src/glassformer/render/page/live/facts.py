"""What a live page knows of its model, beside its graph and weights. See scripts/facts.d.ts."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import asdict, replace
from itertools import takewhile
from typing import Any

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.inputs import Preprocessor
from glassformer.checkpoints.outputs import UNKNOWN_MARK
from glassformer.checkpoints.prefixes import ANY_TASK
from glassformer.examples.example import Example, GivenTokenizer
from glassformer.inference.answering import LONGEST_ANSWER
from glassformer.render.answers import lens
from glassformer.render.page.backward import describe_backward
from glassformer.render.page.description import describe
from glassformer.text.converting import as_pipeline
from glassformer.text.imported import ImportedTokenizer, PipelineTokenizer, is_mask
from glassformer.text.renumbered import RenumberedTokenizer
from glassformer.text.subword import SubwordTokenizer
from glassformer.text.tokenizer import Tokenizer
from glassformer.text.visible import token_label, visible
from glassformer.text.vocabulary import CharacterTokenizer, WordTokenizer
from glassformer.tracing.arithmetic import settings_of
from glassformer.tracing.axis import Tokens
from glassformer.tracing.recorder import record
from glassformer.tracing.recording import Recording
from glassformer.tracing.text import tokenizers_of

_MOST_TOKENS = 256  # in a stack. A browser holds every step of a few passes.
_SAMPLE = "a b"


def model_facts(checkpoint: Checkpoint, model: Mapping[str, Any]) -> dict[str, Any]:
    """`model` is what the playground's server would say of it."""
    config, preprocessor = checkpoint.config, Preprocessor(checkpoint)
    ids = {x: [0] for x in ("encoder", "decoder") if getattr(config, f"{x}_layers")}
    recording = replace(
        record(checkpoint.transformer, ids),
        tokenizers=tokenizers_of(checkpoint),
        label_names=checkpoint.label_names,
        model_name=model["name"],
    )
    with warnings.catch_warnings(action="ignore"):  # they would be about the sample
        reading = _reading(preprocessor)
    own = {"hasLoss": False, "chat": reading["chat"] is not None, "languages": [], "pair": None}
    return _facts(recording, min(config.max_length, _MOST_TOKENS)) | {
        "model": {**model, **own},
        "reading": reading,
        "decoding": asdict(preprocessor.decoding) | {"end_ids": preprocessor.decoding.end_ids},
    }


def example_facts(example: Example, recording: Recording) -> dict[str, Any]:
    """The recording has the backward pass, if the example has labels."""
    texts = {stack: " ".join(tokens) for stack, tokens in recording.tokens.items()}
    first, last = next(iter(texts)), next(reversed(texts))
    facts = _facts(recording, recording.config.max_length)
    facts["about"]["backward"] = describe_backward(recording, facts["about"]["shown"])
    labels = [recording.piece(last, one) for one in example.labels or ()]
    model = {
        "name": visible(example.title),
        "kind": "example",
        "isExample": True,
        "hasLoss": bool(labels),
        "examples": [texts[first]],
        "chat": False,
        "languages": [],
    }
    given = {"target": texts[last].partition(" ")[2] if first != last else None, "labels": labels}
    return facts | {
        "model": model | dict.fromkeys(("context", "seconds", "pair")),
        "example": given | {"ids": example.ids[last]},
    }


def _facts(recording: Recording, most_tokens: int) -> dict[str, Any]:
    config, tokenizers = recording.config, recording.tokenizers
    sizes = {"encoder": config.source_vocab_size or config.vocab_size, "decoder": config.vocab_size}
    stacks = list(recording.rows)
    is_shared = tokenizers[stacks[0]] is tokenizers[stacks[-1]] and not config.source_vocab_size
    longest = replace(recording, rows={x: Tokens([0] * most_tokens) for x in stacks})
    settings = ((one.stack, settings_of(longest, one)) for one in recording.table.values())
    return {
        "about": describe(recording, list(recording.table)),
        "lens": {
            "title": lens.TITLE,
            "summary": lens.SUMMARY,
            "section": {"title": lens.LIKELIEST, "note": lens.NOTE},
        },
        "mostTokens": most_tokens,
        "buckets": {stack: one["buckets"] for stack, one in settings if "buckets" in one},
        "tokenizers": [
            _tokenizer(tokenizers[stack], sizes[stack], config.is_encoder_decoder)
            for stack in stacks[: 1 if is_shared else 2]
        ],
    }


def _tokenizer(tokenizer: Tokenizer, size: int, reads_documents: bool) -> dict[str, Any]:
    facts = {
        "kind": tokenizer.kind,
        "labels": [token_label(tokenizer.any_piece(one)) for one in range(size)],
        "size": min(size, len(tokenizer)),
        "markers": sorted(tokenizer.special_ids),
        "unknown": tokenizer.unknown_id,
        "tidy": isinstance(tokenizer, PipelineTokenizer) and tokenizer.tidy,
    }
    if isinstance(tokenizer, CharacterTokenizer | WordTokenizer | GivenTokenizer):
        return facts | {"pieces": [tokenizer.piece(one) for one in range(len(tokenizer))]}
    assert isinstance(tokenizer, PipelineTokenizer | SubwordTokenizer | RenumberedTokenizer)
    pipeline = json.loads(as_pipeline(tokenizer).to_str()) | {"post_processor": None}
    if not isinstance(tokenizer, ImportedTokenizer):
        pipeline["added_tokens"] = []
    elif reads_documents:
        _read_markers_as_text(pipeline, tokenizer)
    return facts | {"pipeline": pipeline}


def _read_markers_as_text(pipeline: dict[str, Any], tokenizer: Tokenizer) -> None:
    """As `encode_literally` does with masks: a typed </s> is four characters."""
    added, model = pipeline["added_tokens"], pipeline["model"]
    pipeline["added_tokens"] = [x for x in added if not x["special"] or is_mask(x["content"])]
    if model["type"] == "Unigram":  # whose pieces include them. With a space, one matches no word.
        for index, piece in enumerate(model["vocab"]):
            if index in tokenizer.special_ids:
                piece[0] = f"special {index}"
        model["vocab"][model["unk_id"]][0] = UNKNOWN_MARK


def _reading(preprocessor: Preprocessor) -> dict[str, Any]:
    """What stands around a user's text, found by reading a sample."""
    checkpoint = preprocessor.checkpoint
    is_marker = checkpoint.source_tokenizer.special_ids.__contains__
    pair = _SAMPLE if checkpoint.config.output_function == "span" else None
    ids, _, prefix, _ = preprocessor.read(_SAMPLE, pair=pair)
    before, after = (list(takewhile(is_marker, side)) for side in (ids, ids[::-1]))
    return {
        "before": before,
        "between": list(filter(is_marker, ids[len(before) : len(ids) - len(after)])),
        "after": after[::-1],
        "prefix": prefix,
        # A text that opens with one of these needs no other.
        "tasks": sorted({*checkpoint.instructions, *checkpoint.task_prefixes} - {ANY_TASK}),
        "prose": checkpoint.prose and checkpoint.config.is_encoder_decoder,
        "knownWords": sorted(checkpoint.known_words),
        "longestAnswer": LONGEST_ANSWER,
        "chat": _chat(preprocessor),
    }


def _chat(preprocessor: Preprocessor) -> list[str] | None:
    """The template's text before and after a message, if it puts that in as it is."""
    checkpoint = preprocessor.checkpoint
    if checkpoint.chat_template is None or checkpoint.config.encoder_layers:
        return None
    _, _, before, (whole,) = preprocessor.read(_SAMPLE, chat=True)
    start = before + _SAMPLE
    return [before, whole.removeprefix(start)] if whole.startswith(start) else None
