"""Two words, labels or answers for one place, and a way to measure the gap between them."""

from collections.abc import Callable
from dataclasses import dataclass
from math import exp
from typing import Any

import torch
from torch import Tensor

from glassformer.errors import InputError
from glassformer.questions.candidates import Speller
from glassformer.questions.interventions import Experiment, logits_at, require_finite
from glassformer.questions.labels import Labels
from glassformer.questions.logit import checked_words
from glassformer.questions.masks import mask_logit, word_for
from glassformer.questions.place import placed, written_words
from glassformer.questions.prompt import Prompt
from glassformer.questions.spans import Spans, finds_spans
from glassformer.questions.words import Word, split_lead
from glassformer.text.tokenizer import Tokenizer
from glassformer.tracing.recorder import Logit


@dataclass(frozen=True)
class Choice:
    output: str | None
    before: str | None  # the text that leads up to the place; a label has none
    words: tuple[dict[str, Any], dict[str, Any] | None]  # the word, and the other if there is one
    gap: list[tuple[int, Experiment]]  # the gap is the sum of these scores, each with its sign
    source: list[tuple[str, Word]]
    measure: str = "log-probability"
    subject: dict[str, Any] | None = None  # the word whose label it is
    logit: Logit | None = None  # of a label

    def gap_of(self, scores: Callable[[Experiment], Tensor]) -> Tensor:
        return torch.stack([sign * scores(one) for sign, one in self.gap]).sum(dim=0)


def find_choice(prompt: Prompt, word: str | None, instead: str | None) -> Choice:
    """Use it in `measuring`."""
    checkpoint = prompt.checkpoint
    word, instead = checked_words(prompt, word, instead)
    if finds_spans(prompt):
        return _span_choice(prompt, word, instead)
    if checkpoint.config.num_labels:
        return _label_choice(prompt, word, instead)
    if word is None:
        raise InputError(
            f"Name the word to explain with --word. {checkpoint.name} has no labels to choose from."
        )
    return (written_choice if checkpoint.writes_text else _masked_choice)(prompt, word, instead)


def written_choice(prompt: Prompt, word: str, instead: str | None) -> Choice:
    """A word of the output or the target. Without either, the word after the prompt."""
    labels, target, speller = prompt.reading.labels, prompt.typed_target, Speller(prompt)
    tokenizer = speller.tokenizer
    if (words := written_words(prompt)) is not None:
        words.find(split_lead(word)[1])  # or it says which words there are
    chosen, *others = placed(prompt, speller, [word] if instead is None else [word, instead])
    other = others[0] if others else speller.runner_up(chosen)
    _require_two(chosen.ids, other.ids, chosen.text)
    start = min(chosen.start, other.start)
    experiments = [speller.experiment(one, start) for one in (chosen, other)]
    first, second = (
        _described(tokenizer, one.text, one.ids[start:], experiment.untouched())
        for one, experiment in zip((chosen, other), experiments, strict=True)
    )
    return Choice(
        output=target if labels is None else prompt.output,
        before=tokenizer.decode(chosen.ids[: chosen.start]),
        words=(first, second),
        gap=list(zip((1, -1), experiments, strict=True)),
        source=prompt.source_words(chosen.ids[:start] if labels is None else None),
    )


def _masked_choice(prompt: Prompt, word: str, instead: str | None) -> Choice:
    """The word for an encoder's one mask token."""
    checkpoint, tokenizer = prompt.checkpoint, prompt.checkpoint.source_tokenizer
    row, chosen, other = mask_logit(prompt, [word] if instead is None else [word, instead])

    def measured(states: Tensor) -> Tensor:
        return logits_at(checkpoint, states, row).log_softmax(dim=-1)

    scores = require_finite(checkpoint, measured(prompt.states())[0])
    if other is None:
        likeliest = scores[: len(tokenizer)].topk(2).indices.tolist()
        other = next(one for one in likeliest if one != chosen)
    _require_two([chosen], [other], word)
    instead = instead or word_for(prompt, row, other)
    return Choice(
        output=None,
        before=tokenizer.decode(prompt.ids[:row]),
        words=(
            _described(tokenizer, word, [chosen], float(scores[chosen])),
            _described(tokenizer, instead, [other], float(scores[other])),
        ),
        gap=[(1, Experiment(prompt, lambda x: Logit(row, chosen, other).of(measured(x))))],
        source=[one for one in prompt.source_words() if row not in one[1].positions],
    )


def _label_choice(prompt: Prompt, word: str | None, instead: str | None) -> Choice:
    """Without `instead`, a softmax has a runner-up, a sigmoid "not", and a score nothing."""
    labels = Labels(prompt)
    (row, chosen, other), subject = labels.logit(word, instead)
    if other == chosen:
        raise InputError(
            f"Both labels are '{labels.names[chosen]}'. Give another one to --instead."
        )
    if other is None and labels.function == "softmax":
        other = next(one for one in labels.ranked(row) if one != chosen)

    def gap(logits: Tensor) -> Tensor:
        # Alone, a sigmoid's logit is already ln P(label) − ln P(not label).
        return Logit(row, chosen, other).of(logits if other is None else labels.measured(logits))

    def described(name: str, logits: Tensor, index: int) -> dict[str, Any]:
        chance = None if labels.function == "none" else exp(labels.measured(logits)[index])
        return {"word": name, "tokens": [], "probability": chance, "logit": float(logits[index])}

    second, logits = None, labels.logits[row]
    if other is not None:
        second = described(labels.names[other], logits, other)
    elif labels.function == "sigmoid":
        second = described(f"not {labels.names[chosen]}", -logits, chosen)
    return Choice(
        output=None,
        before=None,
        words=(described(labels.names[chosen], logits, chosen), second),
        gap=[(1, labels.experiment(row, gap))],
        source=prompt.source_words(),
        measure=labels.measure,
        subject=None if subject is None else prompt.words().described(subject),
        logit=Logit(row, chosen, other),
    )


def _span_choice(prompt: Prompt, word: str | None, instead: str | None) -> Choice:
    spans, tokenizer = Spans(prompt), prompt.checkpoint.source_tokenizer
    chosen, other = spans.rivals(word, instead)

    def described(span: range) -> dict[str, Any]:
        ids, score = prompt.ids[span.start : span.stop], spans.experiment(span).untouched()
        return _described(tokenizer, spans.text_of(span), ids, score)

    return Choice(
        output=None,
        before=None,
        words=(described(chosen), described(other)),
        gap=[(1, spans.experiment(chosen, other))],
        source=prompt.source_words(),
    )


def _require_two(first: list[int], second: list[int], word: str) -> None:
    if first == second:
        raise InputError(f"The model reads both words as '{word}'. Give another one to --instead.")


def _described(tokenizer: Tokenizer, word: str, ids: list[int], score: float) -> dict[str, Any]:
    return {"word": word, "tokens": list(map(tokenizer.piece, ids)), "probability": exp(score)}
