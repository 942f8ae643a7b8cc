"""Two words for one place, and a way to measure the gap between their log-probabilities."""

from dataclasses import dataclass
from math import exp
from typing import Any

from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.errors import InputError
from glassformer.questions.candidates import word_tokens
from glassformer.questions.interventions import Experiment, final_states, log_probabilities
from glassformer.questions.place import placed, speller_of, written_words
from glassformer.questions.prompt import Prompt
from glassformer.questions.words import LETTER, Word, split_lead
from glassformer.text.tokenizer import Tokenizer

_MASKS = ("[MASK]", "<mask>")


@dataclass(frozen=True)
class Choice:
    output: str | None
    before: str | None  # the text that leads up to the place; a label has none
    words: tuple[dict[str, Any], dict[str, Any] | None]  # the word, and the other if there is one
    gap: list[tuple[int, Experiment]]  # the gap is the sum of these scores, each with its sign
    source: list[tuple[str, Word]]
    measure: str = "log-probability"
    subject: dict[str, Any] | None = None  # the word whose label it is


def written_choice(prompt: Prompt, word: str, instead: str | None) -> Choice:
    """A word of the output or the target. Without either, the word after the prompt."""
    labels, target, speller = prompt.reading.labels, prompt.target, speller_of(prompt)
    tokenizer = speller.tokenizer
    if (words := written_words(prompt)) is not None:
        words.find(split_lead(word)[1])  # or it says which words there are
    chosen, *others = placed(prompt, speller, [word] if instead is None else [word, instead])
    other = others[0] if others else speller.runner_up(chosen)
    require_two(chosen.ids, other.ids, chosen.text)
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


def masked_choice(prompt: Prompt, word: str, instead: str | None) -> Choice:
    """The word for an encoder's one mask token."""
    checkpoint, row, segments = prompt.checkpoint, prompt.ids, prompt.reading.segments
    transformer, tokenizer = checkpoint.transformer, checkpoint.source_tokenizer
    place = place_of_mask(checkpoint, row)
    states = final_states(transformer, {"encoder": [row]}, segments=segments)
    scores = log_probabilities(transformer, states[0, place])
    lead = lead_of_mask(prompt, place)
    chosen = one_token(tokenizer, lead, word)
    if instead is None:
        likeliest = scores[: len(tokenizer)].topk(2).indices.tolist()
        other = next(one for one in likeliest if one != chosen)
        instead = _name_of(tokenizer, lead, other)
    else:
        other = one_token(tokenizer, lead, instead)
    require_two([chosen], [other], word)

    def gap(states: Tensor) -> Tensor:
        changed = log_probabilities(transformer, states[:, place])
        return changed[:, chosen] - changed[:, other]

    return Choice(
        output=None,
        before=tokenizer.decode(row[:place]),
        words=(
            _described(tokenizer, word, [chosen], float(scores[chosen])),
            _described(tokenizer, instead, [other], float(scores[other])),
        ),
        gap=[(1, Experiment(checkpoint, prompt.reading.ids, gap, segments))],
        source=[one for one in prompt.source_words() if place not in one[1].positions],
    )


def masks_of(tokenizer: Tokenizer) -> list[str]:
    return [one for one in _MASKS if one in map(tokenizer.piece, tokenizer.encode(one))]


def place_of_mask(checkpoint: Checkpoint, row: list[int]) -> int:
    tokenizer = checkpoint.source_tokenizer
    masks = masks_of(tokenizer)
    checkpoint.require(masks, "ask about a word")
    places = [at for at, one in enumerate(row) if tokenizer.piece(one) in masks]
    if len(places) != 1:
        raise InputError(
            f"{checkpoint.name} writes no text, but it can fill in one blank. Put exactly one "
            f"{masks[0]} in the text, in the place of the word."
        )
    return places[0]


def lead_of_mask(prompt: Prompt, place: int) -> str:
    """A mask may swallow the space before it. Then the word's token has to bring it along.

    One that is typed against a letter stands for the rest of that word, which "##" marks.
    """
    tokenizer, row = prompt.checkpoint.source_tokenizer, prompt.ids
    mask, texts = (
        tokenizer.piece(row[place]),
        (prompt.reading.prefix + prompt.text, prompt.pair or ""),
    )
    before = next((text.partition(mask)[0] for text in texts if mask in text), "")
    if LETTER.match(before[-1:]):
        return "##"
    swallowed = not tokenizer.decode(row[:place]).endswith(" ")
    return " " if swallowed and before.endswith(" ") else ""


def _name_of(tokenizer: Tokenizer, lead: str, token: int) -> str:
    """The word that --instead would take for this token, or else its piece."""
    word = tokenizer.decode([token]).strip()
    spells_it = word and _mask_tokens(tokenizer, lead, word) == [token]
    return word if spells_it else tokenizer.piece(token)


def _mask_tokens(tokenizer: Tokenizer, lead: str, asked: str) -> list[int]:
    marked, word = split_lead(asked)
    if marked == "" or (marked is None and lead == "##" and LETTER.match(word)):
        # No text gives such a token by itself, so it is looked up. Only WordPiece writes the ##.
        ids = {tokenizer.piece(one): one for one in range(len(tokenizer))}
        is_marked = sum(piece.startswith("##") for piece in ids) > sum("▁" in x for x in ids)
        piece = f"##{word}" if is_marked else word
        return [ids[piece]] if piece in ids else []
    return word_tokens(tokenizer, (marked or lead.strip("#")) + word)


def one_token(tokenizer: Tokenizer, lead: str, word: str) -> int:
    tokens = _mask_tokens(tokenizer, lead, word)
    if len(tokens) != 1 or tokens[0] == tokenizer.unknown_id:
        raise InputError(
            f"A mask stands for one known token, and '{word}' is read as "
            f"{' '.join(map(tokenizer.piece, tokens)) or 'nothing'}. Name another word."
        )
    return tokens[0]


def require_two(first: list[int], second: list[int], word: str) -> None:
    if first == second:
        raise InputError(f"The model reads both words as '{word}'. Give another one to --instead.")


def _described(tokenizer: Tokenizer, word: str, ids: list[int], score: float) -> dict[str, Any]:
    return {"word": word, "tokens": list(map(tokenizer.piece, ids)), "probability": exp(score)}
