"""Answering a question with a span of its context, as models trained on SQuAD do."""

from typing import NamedTuple

import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.inputs import Preprocessor, require_utf8
from glassformer.devices import device_of
from glassformer.errors import ConfigError, InputError
from glassformer.text.imported import LocatedIds, PipelineTokenizer

_WINDOW, _OVERLAP = 384, 128  # tokens, as these models were trained
LONGEST_ANSWER = 30


class AnswerSpan(NamedTuple):
    text: str  # context[start:end]
    start: int
    end: int
    score: float  # P(it starts there) × P(it ends there), within its window
    window: LocatedIds  # the question and the part of the context that the model read
    tokens: range  # where the answer is among the window's ids


@torch.inference_mode()
def answer_question(
    checkpoint: Checkpoint, question: str, context: str, *, max_tokens: int = LONGEST_ANSWER
) -> AnswerSpan:
    """The span whose start and end logits have the largest sum, in any window of the context."""
    tokenizer = checkpoint.source_tokenizer
    finds_spans = checkpoint.config.output_function == "span"
    checkpoint.require(finds_spans and isinstance(tokenizer, PipelineTokenizer), "answer questions")
    assert isinstance(tokenizer, PipelineTokenizer)
    if max_tokens < 1:
        raise ConfigError(f"max_tokens must be 1 or more, not {max_tokens}.")
    for where, text in (("The question", question), ("The context", context)):
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"{where} must be a string with some words.")
        require_utf8(text, where)
    whole = tokenizer.encode_located(question, context)
    if not whole.text_tokens:
        raise InputError("The context has nothing that the model can read.")
    Preprocessor(checkpoint).warn_of_unknown(whole.ids, "The question or its context")

    found = (_best(checkpoint, one, context, max_tokens) for one in _windows(checkpoint, whole))
    return max(found, key=lambda pair: pair[0])[1]


def best_span(logits: Tensor, allowed: range, max_tokens: int = LONGEST_ANSWER) -> range:
    """Of one window's logits (T, 2), among the `allowed` tokens."""
    starts, ends = logits[allowed.start : allowed.stop].float().cpu().unbind(dim=1)
    sums, places = starts[:, None] + ends, torch.arange(len(allowed))
    lengths = places - places[:, None] + 1
    sums[(lengths < 1) | (lengths > min(max_tokens, len(allowed)))] = -torch.inf
    first, last = divmod(int(sums.argmax()), len(allowed))
    return allowed[first : last + 1]


def _windows(checkpoint: Checkpoint, whole: LocatedIds) -> list[LocatedIds]:
    length, inner = min(_WINDOW, checkpoint.config.max_length), whole.text_tokens
    if len(whole.ids) <= length:
        return [whole]
    others = len(whole.ids) - len(inner)
    if (room := length - others) < max(2, length // 4):
        raise InputError(
            f"The question has {others:,} tokens with its markers, which leaves too few of a "
            f"window's {length} for the context. Shorten it."
        )
    overlap = min(_OVERLAP, room // 2)
    starts = range(0, len(inner) - overlap, room - overlap)
    return [whole.with_only(inner[start : start + room]) for start in starts]


def _best(
    checkpoint: Checkpoint, window: LocatedIds, context: str, max_tokens: int
) -> tuple[float, AnswerSpan]:
    transformer, device = checkpoint.transformer, device_of(checkpoint.transformer)
    ids, segments = (torch.tensor([row], device=device) for row in (window.ids, window.segments))
    logits = transformer(ids, segments=segments if checkpoint.config.segments > 1 else None)
    logits = logits[0].float().cpu()
    tokens = best_span(logits, window.text_tokens, max_tokens)
    total = logits[tokens[0], 0] + logits[tokens[-1], 1]
    # The first token competes too: a model points there when its window holds no answer.
    score = (total - logits[[0, *window.text_tokens]].logsumexp(dim=0).sum()).exp()

    start, end = window.offsets[tokens[0]][0], window.offsets[tokens[-1]][1]
    text = context[start:end].lstrip()  # some tokens begin with their space
    return float(total), AnswerSpan(text, end - len(text), end, float(score), window, tokens)
