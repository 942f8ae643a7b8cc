"""The answer that a model with a span head gives in a trace."""

from typing import NamedTuple

from glassformer.inference.answering import best_span
from glassformer.text.imported import PipelineTokenizer
from glassformer.tracing.recording import Recording


class TracedAnswer(NamedTuple):
    text: str  # as the context spells it; not yet safe to print
    around: tuple[str, str]  # the context before it, and after it
    tokens: range  # the rows of the answer
    context: range  # and those among which it was sought
    logits: tuple[float, float]  # for its start and for its end


def traced_answer(recording: Recording) -> TracedAnswer | None:
    """None unless such a model read a question and its context, and its logits were recorded."""
    tokenizer, logits = recording.tokenizers.get("encoder"), recording.values.get("logits")
    finds_spans = recording.config.output_function == "span"
    if not finds_spans or logits is None or not isinstance(tokenizer, PipelineTokenizer):
        return None
    if recording.pair is None:
        return None
    read, context = tokenizer.encode_located(*recording.pair), recording.pair[1]
    if read.ids != recording.token_ids("encoder") or not read.text_tokens:
        return None
    span = best_span(logits, read.text_tokens)
    end = read.offsets[span[-1]][1]
    text = context[read.offsets[span[0]][0] : end].lstrip()
    scores = logits[span[0], 0].item(), logits[span[-1], 1].item()
    around = context[: end - len(text)], context[end:]
    return TracedAnswer(text, around, span, read.text_tokens, scores)
