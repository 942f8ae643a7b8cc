"""The answer that a model with a span head gives in a trace."""

import re
from typing import NamedTuple

from glassformer.inference.answering import best_span
from glassformer.text.imported import PipelineTokenizer
from glassformer.tracing.recording import Recording


class TracedAnswer(NamedTuple):
    text: str  # as the context spells it; not yet safe to print
    tokens: range  # the rows of the answer
    context: range  # and those among which it was sought
    logits: tuple[float, float]  # for its start and for its end


def traced_answer(recording: Recording) -> TracedAnswer | None:
    """None unless such a model read a question and its context, and its logits were recorded."""
    tokenizer, logits = recording.tokenizers.get("encoder"), recording.values.get("logits")
    finds_spans = recording.config.output_function == "span"
    if not finds_spans or logits is None or not isinstance(tokenizer, PipelineTokenizer):
        return None
    for bar in re.finditer(r"(?= \| )", recording.text):  # a pair's text is "first | second"
        question, context = recording.text[: bar.start()], recording.text[bar.start() + 3 :]
        read = tokenizer.encode_located(question, context)
        if read.ids == recording.token_ids("encoder") and read.text_tokens:
            span = best_span(logits, read.text_tokens)
            text = context[read.offsets[span[0]][0] : read.offsets[span[-1]][1]].lstrip()
            scores = logits[span[0], 0].item(), logits[span[-1], 1].item()
            return TracedAnswer(text, span, read.text_tokens, scores)
    return None
