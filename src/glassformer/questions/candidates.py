"""Whole words that a decoder could write at one place: their tokens, and their probability."""

import math
from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import regex
import torch
from torch import Tensor

from glassformer.errors import InputError
from glassformer.questions.interventions import (
    Experiment,
    log_probabilities,
    token_log_probabilities,
)
from glassformer.questions.prompt import Prompt
from glassformer.questions.words import LETTER, split_lead
from glassformer.text.tokenizer import Tokenizer

_BEAM = 8
_LONGEST_WORD = 24  # tokens
_CLEAR_ODDS = math.log(10)  # at which the model's spacing overrules the usual one
_SETTLED_ODDS = math.log(100)
_INERT = "☃"  # no vocabulary joins it to what follows
_CLOSES = regex.compile(r"[.,;:!?\p{Pe}]+")
_OPENS = regex.compile(r"(?:[\s\p{Ps}\p{Pi}'’/-]|(?:^|\s)\")\Z")

WordOrId = str | int


class Candidate(NamedTuple):
    text: str
    ids: list[int]  # all that the decoder has read and written, up to the word's end
    start: int  # where in `ids` the word begins


def word_tokens(tokenizer: Tokenizer, text: str) -> list[int]:
    return [one for one in tokenizer.encode(text) if one not in tokenizer.special_ids]


def takes_space(before: str, word: str) -> bool:
    """As prose is usually written."""
    return bool(before and LETTER.match(word) and not _OPENS.search(before))


def _tokens_after(tokenizer: Tokenizer, before: str, text: str) -> list[int] | None:
    """None if the tokenizer cuts `before` in another way once `text` follows."""
    first, whole = word_tokens(tokenizer, before), word_tokens(tokenizer, before + text)
    return whole[len(first) :] if whole[: len(first)] == first else None


class Speller:
    """Spells words for the prompt's decoder. Any encoder goes on reading the prompt."""

    def __init__(self, prompt: Prompt) -> None:
        self._prompt = prompt
        self.checkpoint = checkpoint = prompt.checkpoint
        self.tokenizer = checkpoint.target_tokenizer
        self._known = range(min(len(self.tokenizer), checkpoint.config.vocab_size))
        self.writable = torch.zeros(checkpoint.config.vocab_size, dtype=torch.bool)
        self.writable[: len(self._known)] = True
        self.writable[list(checkpoint.decoding.banned_ids)] = False
        self._after = cache(lambda context: self._following([(0.0, list(context))])[0])

    @cached_property
    def goes_on(self) -> Tensor:
        """Whether a token goes on with a word shows in what it adds after a letter."""
        decode, known = self.tokenizer.decode, self._known
        letter = next(([one] for one in known if self._ends_in_letter([one])), [])
        before = len(decode(letter))
        found = [bool(LETTER.match(decode([*letter, one]), pos=before)) for one in known]
        return torch.tensor(found + [False] * (len(self.writable) - len(known)))

    def continuation(
        self, context: list[int], named: WordOrId, lead: str | None = None
    ) -> Candidate:
        """The word as what follows `context`. An id is that very token.

        The user's own mark says whether a space comes first, or else `lead`, or else the model:
        "17" goes on with "45", and "is" with " 45".
        """
        if not isinstance(named, str):
            return Candidate(self.tokenizer.any_piece(named), [*context, named], len(context))
        marked, word = split_lead(named)
        before = self.tokenizer.decode(context)
        if (lead := lead if marked is None else marked) is not None:
            return self.spell(context, "" if marked and before.endswith(" ") else lead, word)
        spaced = takes_space(before, word)
        usual = self.spell(context, " " if spaced else "", word)
        if not before or before[-1].isspace() or _CLOSES.fullmatch(word):
            return usual
        other = self._spelled(context, "" if spaced else " ", word)
        if other is None or not usual.start == other.start == len(context):
            return usual
        in_prose = spaced and (LETTER.match(before[-1]) or _CLOSES.match(before[-1]))
        return other if self._odds(other, usual) > (_CLEAR_ODDS if in_prose else 0) else usual

    def _odds(self, first: Candidate, second: Candidate) -> float:
        """ln P(first) − ln P(second). Mostly their first tokens settle it, in one shared pass."""
        start, longest = first.start, max(len(first.ids), len(second.ids))
        scores = self._after(tuple(first.ids[:start]))
        odds = float(scores[first.ids[start]] - scores[second.ids[start]])
        is_settled = abs(odds) > _SETTLED_ODDS and not any(
            self.is_space(one.ids[start]) for one in (first, second)
        )
        if is_settled or longest > self.checkpoint.config.max_length:
            return odds
        return (
            self.experiment(first, start).untouched() - self.experiment(second, start).untouched()
        )

    def is_space(self, token: int) -> bool:
        return not self.tokenizer.any_piece(token).strip("▁ ")

    def spell(self, context: list[int], lead: str, word: str) -> Candidate:
        """The word as the tokenizer cuts it after `context` and `lead`, such as a space."""
        if (found := self._spelled(context, lead, word)) is None:
            raise InputError(
                f"{self.checkpoint.name} cannot write '{word}' there: its vocabulary lacks it. "
                "Name another word."
            )
        return found

    def _spelled(self, context: list[int], lead: str, word: str) -> Candidate | None:
        tokenizer, start = self.tokenizer, len(context)
        for end in self.checkpoint.decoding.end_ids:
            if word == tokenizer.piece(end):
                return Candidate(word, [*context, end], start)
        if start > 1 and tokenizer.any_piece(context[-1]) in ("▁", " "):
            start, lead = start - 1, " " + lead  # a last space may belong to the word's own token
        ids = _tokens_after(tokenizer, tokenizer.decode(context[:start]), lead + word)
        if ids is None:  # it would merge with tokens that the model has read already
            ids = _tokens_after(tokenizer, _INERT, lead + word)
        if not ids or tokenizer.unknown_id in ids or ids == context[start:]:
            return None
        ids = [*context[:start], *ids]
        return Candidate(word, ids, len(context) if ids[: len(context)] == context else start)

    def experiment(self, candidate: Candidate, start: int) -> Experiment:
        """Scores log P(the tokens from `start` on, and then no more letters)."""
        transformer, ids = self.checkpoint.transformer, candidate.ids
        may_go_on = self._ends_in_letter(ids, candidate.start)

        def score(states: Tensor) -> Tensor:
            rows = states[:, start - 1 : len(ids) - 1]
            total = token_log_probabilities(transformer, rows, ids[start:]).sum(dim=-1).cpu()
            if may_go_on:
                total += self._ending(log_probabilities(transformer, states[:, -1]).cpu())
            return total

        return Experiment(self._prompt.with_decoder(ids if may_go_on else ids[:-1]), score)

    def runner_up(self, chosen: Candidate) -> Candidate:
        """The likeliest other word in the same place, by a beam search that stops at word ends."""
        context = chosen.ids[: chosen.start]
        taken = self._added(chosen.ids, chosen.start).strip()
        in_word = self.goes_on[chosen.ids[chosen.start]]
        best, best_score = None, -torch.inf
        beam = [(0.0, context)]
        for _ in range(min(_LONGEST_WORD, self.checkpoint.config.max_length - len(context)) + 1):
            longer = []
            for (score, ids), following in zip(beam, self._following(beam), strict=True):
                text = self._added(ids, len(context)).strip()
                allowed = self.writable
                if len(ids) == len(context) and self._ends_in_letter(ids):
                    allowed = allowed & (self.goes_on == in_word)  # both end that word, or neither
                elif text and not text.endswith("\ufffd"):
                    may_go_on = bool(LETTER.match(text[-1])) and ids[-1] not in self._markers
                    allowed = allowed & self.goes_on & may_go_on
                    whole = score + (float(self._ending(following)) if may_go_on else 0)
                    if text != taken and whole > best_score:
                        best, best_score = Candidate(text, ids, len(context)), whole
                top = following.masked_fill(~allowed, -torch.inf).topk(min(_BEAM, len(allowed)))
                steps = zip(top.values.tolist(), top.indices.tolist(), strict=True)
                longer += [(score + value, [*ids, token]) for value, token in steps]
            beam = sorted((one for one in longer if one[0] > best_score), reverse=True)[:_BEAM]
            if not beam:
                break
        if best is None:
            raise InputError(
                f"Found no other word for the place of '{chosen.text}'. Give --instead."
            )
        return best

    @property
    def _markers(self) -> frozenset[int | None]:
        return self.tokenizer.special_ids | {self.tokenizer.unknown_id}

    def _following(self, beam: Sequence[tuple[float, list[int]]]) -> Tensor:  # (B, V)
        states = self._prompt.states(decoder=[ids for _, ids in beam])
        return log_probabilities(self.checkpoint.transformer, states[:, -1]).cpu()

    def _ending(self, following: Tensor) -> Tensor:
        return following.masked_fill(self.goes_on, -torch.inf).logsumexp(dim=-1)

    def _added(self, ids: list[int], start: int) -> str:
        if len(ids) > start and ids[-1] in self._markers:
            return self.tokenizer.piece(ids[-1])
        return "".join(self.tokenizer.stream(ids[start:], ids[:start]))

    def _ends_in_letter(self, ids: list[int], start: int = 0) -> bool:
        return ids[-1] not in self._markers and bool(LETTER.match(self._added(ids, start)[-1:]))
