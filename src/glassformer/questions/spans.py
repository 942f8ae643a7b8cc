"""A model that answers with a span of its context: finding spans by name, and measuring them."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from glassformer.core.tap import NO_TAP
from glassformer.errors import InputError
from glassformer.inference.answering import best_span
from glassformer.questions.candidates import WordOrId
from glassformer.questions.interventions import Experiment, require_finite
from glassformer.questions.prompt import Prompt
from glassformer.questions.words import Words, count_characters
from glassformer.text.imported import LocatedIds, PipelineTokenizer


def finds_spans(prompt: Prompt) -> bool:
    return prompt.checkpoint.config.output_function == "span"


@dataclass(frozen=True)
class Spans:
    """The question is the prompt's text, and the context its pair. Use it in `measuring`."""

    prompt: Prompt

    @cached_property
    def _located(self) -> LocatedIds:
        prompt, tokenizer = self.prompt, self.prompt.checkpoint.source_tokenizer
        if prompt.pair is None or not isinstance(tokenizer, PipelineTokenizer):
            raise InputError(
                f"{prompt.checkpoint.name} finds the answer to a question in a second text. "
                "Give that with --pair."
            )
        question = prompt.typed if prompt.prefix is None else prompt.reading.prefix + prompt.typed
        located = tokenizer.encode_located(question, prompt.pair)
        if not located.text_tokens:
            raise InputError("The context has nothing that the model can read.")
        return located

    def by_end(self, logits: Tensor) -> Tensor:
        """(…, T, 2) → (…, 2, T). As in `model.answer`, the context and the first token compete."""
        outside = torch.ones(logits.size(-2), dtype=torch.bool)
        outside[[0, *self._located.text_tokens]] = False
        return logits.mT.masked_fill(outside, -torch.inf)

    def find(self, name: WordOrId | None) -> range:
        """A run of the context's words; by default the model's answer."""
        context, ids = self._located.text_tokens, self.prompt.ids
        if name is None:
            return best_span(self._untouched, context)
        if not isinstance(name, str):
            raise InputError("Name an answer by its words, or give position= with the id.")
        tokenizer = self.prompt.checkpoint.source_tokenizer
        question = range(count_characters(tokenizer, ids[: context.start]))
        rows = Words(tokenizer, ids, "the context", hidden=question).find(name).positions
        if rows[0] not in context or rows[-1] not in context:
            raise InputError(f"'{name}' is no part of the context, so it cannot be the answer.")
        first = next((row for row in rows if self.text_of(range(row, row + 1))), rows[0])
        return range(first, rows[-1] + 1)  # without a token that is only the space before it

    def rivals(self, word: WordOrId | None, instead: WordOrId | None) -> tuple[range, range]:
        """Without `instead`, the other is the best span that shares no token with the first."""
        chosen, context, logits = self.find(word), self._located.text_tokens, self._untouched
        sides = range(context.start, chosen.start), range(chosen.stop, context.stop)
        others = [best_span(logits, side) for side in sides if side]
        others = others if instead is None else [self.find(instead)]
        if others in ([], [chosen]):
            raise InputError(f"Give --instead an answer other than '{self.text_of(chosen)}'.")
        return chosen, max(others, key=lambda one: float(logits[one[0], 0] + logits[one[-1], 1]))

    def text_of(self, span: range) -> str:
        offsets = self._located.offsets
        return (self.prompt.pair or "")[offsets[span[0]][0] : offsets[span[-1]][1]].strip()

    def experiment(self, span: range, instead: range | None = None) -> Experiment:
        """Scores ln P(it starts there) + ln P(it ends there), less the same for `instead`."""

        def score(states: Tensor) -> Tensor:
            starts, ends = self.by_end(self._logits(states)).log_softmax(dim=-1).unbind(dim=1)
            total = starts[:, span[0]] + ends[:, span[-1]]
            return total - (starts[:, instead[0]] + ends[:, instead[-1]] if instead else 0)

        return Experiment(self.prompt, score)

    @cached_property
    def _untouched(self) -> Tensor:
        return require_finite(self.prompt.checkpoint, self._logits(self.prompt.states())[0])

    def _logits(self, states: Tensor) -> Tensor:
        logits: Tensor = self.prompt.checkpoint.transformer.output_head(states, NO_TAP)
        return logits.cpu().double()
