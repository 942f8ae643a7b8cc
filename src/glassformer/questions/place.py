"""The one way from a user's words to the tokens that a decoder would write for them, and where."""

from collections.abc import Sequence
from contextlib import suppress

from glassformer.core.tap import NO_TAP
from glassformer.errors import InputError
from glassformer.questions.candidates import Candidate, Speller, WordOrId
from glassformer.questions.prompt import Prompt
from glassformer.questions.words import LETTER, Words, split_lead


def written_words(prompt: Prompt) -> Words | None:
    """Those of the output or the target, if there is one."""
    if (labels := prompt.reading.labels) is not None:
        return prompt.output_words(labels, "the output" if prompt.target is None else "the target")
    return None if prompt.typed_target is None else prompt.target_words()


def placed(
    prompt: Prompt, speller: Speller, named: Sequence[WordOrId], row: int | None = None
) -> list[Candidate]:
    """The words as rivals for one place: after `row`, or where the output has one of them."""
    reading, read = prompt.reading, prompt.reading.ids["decoder"]
    words = written_words(prompt) if row is None else None
    for word in named:
        if words is not None and (found := _written(prompt, words, word)):
            own, lead = found
            context = own.ids[: own.start]
            return [
                own if one == word else speller.continuation(context, one, _lead(own, lead, one))
                for one in named
            ]
    if row is None:
        follows = reading.labels is None or not reading.own_output
        row = len(read) - 1 if follows else _nearest_row(prompt, speller, named[0])
    return [speller.continuation(read[: row + 1], one) for one in named]


def _written(prompt: Prompt, words: Words, named: WordOrId) -> tuple[Candidate, str | None] | None:
    """The word with its own tokens, and what they write before it."""
    labels, lead = prompt.reading.labels, None
    opening = [] if labels is None else prompt.reading.ids["decoder"][:1]
    if isinstance(named, str):
        marked, word = split_lead(named)
        if word not in words:
            return None
        found = words.find(word)
        text, first, last, lead = found.text, found.positions[0], found.positions[-1], found.lead
        before = words.tokenizer.decode(words.ids[:first]) + lead
        if marked is not None and before.strip() and before.endswith(" ") != bool(marked):
            return None
    elif labels is not None and labels.count(named) == 1:
        text, first = words.tokenizer.any_piece(named), labels.index(named)
        last = first
    else:
        return None
    if not (start := len(opening) + first):
        raise InputError(f"No token comes before '{text}' to predict it. Name a later word.")
    return Candidate(text, opening + words.ids[: last + 1], start), lead


def _lead(own: Candidate, lead: str | None, other: WordOrId) -> str | None:
    """A word in a word's place is joined as that was. In a full stop's place, it need not be."""
    alike = bool(LETTER.match(own.text)) == bool(LETTER.match(str(other)))
    return lead if alike or (lead or "").strip() else None


def _nearest_row(prompt: Prompt, speller: Speller, named: WordOrId) -> int:
    """Where an encoder–decoder comes closest to writing what is no word of its output."""
    transformer, ids = prompt.checkpoint.transformer, prompt.reading.ids
    context = ids["decoder"][:2]
    spellings = [speller.continuation(context, named, " ")]
    with suppress(InputError):  # a vocabulary of whole words has no parts of them
        spellings.append(speller.continuation(context, named, ""))
    firsts = [
        next((token for token in one.ids[one.start :] if not speller.is_space(token)), one.ids[-1])
        for one in spellings
    ]
    chances = transformer.output_head(prompt.states(), NO_TAP)[0].softmax(dim=-1)
    return int(chances[:, firsts].amax(dim=1).argmax())
