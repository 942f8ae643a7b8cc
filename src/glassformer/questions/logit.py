"""From a user's words to the logit that they mean: its row, and its column or two."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from glassformer.checkpoints.inputs import require_fit
from glassformer.checkpoints.outputs import output_text
from glassformer.errors import InputError, ModelError, warn
from glassformer.questions.candidates import Speller, WordOrId
from glassformer.questions.labels import Labels
from glassformer.questions.masks import mask_logit
from glassformer.questions.place import placed
from glassformer.questions.prompt import Prompt
from glassformer.questions.spans import Spans, finds_spans
from glassformer.questions.words import checked_word
from glassformer.steps.step import Step
from glassformer.tracing.recorder import Logit


def find_logit(
    prompt: Prompt, word: WordOrId, instead: WordOrId | None = None, position: int | None = None
) -> tuple[Prompt, Logit]:
    """Use it in `measuring`. A word of several tokens goes by the first that tells it apart.

    The prompt that is returned also reads those before, such as the space before a digit.
    """
    checkpoint = prompt.checkpoint
    word, instead = checked_words(prompt, word, instead)
    words = [word] if instead is None else [word, instead]
    row = None if position is None else _checked_row(prompt, position)
    if finds_spans(prompt) and row is None:
        if instead is not None:
            raise InputError(
                "Two answers start at different tokens, and this follows the logits of one token. "
                "Name one answer, or compare two with why or patch."
            )
        logit = Logit(Spans(prompt).find(word).start, 0)
    elif checkpoint.config.num_labels:
        logit, _ = Labels(prompt).logit(word, instead, row)
    elif checkpoint.writes_text:
        prompt, logit = _written(prompt, words, row)
    else:
        logit = mask_logit(prompt, words, row)
    if logit.word == logit.instead:
        raise InputError(
            f"'{word}' and '{instead}' both go by the logit of "
            f"'{column_names(prompt)(logit.word)}'. Give another one to --instead."
        )
    return prompt, logit


def column_names(prompt: Prompt) -> Callable[[int], str]:
    """Of the logits: a token as the vocabulary spells it, or a label."""
    if prompt.checkpoint.config.num_labels:
        return Labels(prompt).names.__getitem__
    return prompt.checkpoint.target_tokenizer.any_piece


def described(logit: Logit, name_of: Callable[[int], str]) -> dict[str, Any]:
    word, instead = (None if one is None else name_of(one) for one in logit[1:])
    return {"word": word, "instead": instead, "position": logit.row}


def logits_step(prompt: Prompt) -> Step:
    if not (found := prompt.table.find("logits")):
        raise ModelError(
            f"{prompt.checkpoint.name} gives vectors, and has no logits to ask about. "
            "Use explain, heads or model.embed."
        )
    return found[0]


def checked_words(prompt: Prompt, word: Any, instead: Any) -> tuple[Any, Any]:
    """Each is a word, an id or None."""
    logits_step(prompt)
    count = prompt.checkpoint.config.num_labels or prompt.checkpoint.config.vocab_size

    def checked(one: Any, flag: str) -> WordOrId | None:
        if one is None or isinstance(one, str):
            return None if one is None else checked_word(one, flag)
        if not (hasattr(one, "__index__") and not getattr(one, "ndim", 0) and 0 <= one < count):
            raise InputError(f"Name a word, or an id from 0 to {count - 1:,}, not {one!r}.")
        return int(one)

    return checked(word, "--word"), checked(instead, "--instead")


def _checked_row(prompt: Prompt, position: int) -> int:
    rows = prompt.lengths[prompt.last_stack] if prompt.checkpoint.config.pooling == "none" else 1
    if not -rows <= position < rows:
        raise InputError(f"position must be from 0 to {rows - 1}, not {position}.")
    return position % rows


def _written(prompt: Prompt, named: list[WordOrId], row: int | None) -> tuple[Prompt, Logit]:
    speller, read = Speller(prompt), prompt.reading.ids["decoder"]
    words = placed(prompt, speller, named, row)
    at, first, last = min(one.start for one in words), words[0].ids, words[-1].ids
    # Go past the tokens that tell nothing: those that the two share, or a lone space.
    while at + 1 < min(len(first), len(last)) and (
        first[at] == last[at] if len(words) > 1 else speller.is_space(first[at])
    ):
        at += 1
    pieces = speller.tokenizer.any_piece
    for one in words:
        if len(one.ids) > at + 1:
            warn(
                f"'{one.text}' is {len(one.ids) - one.start} tokens "
                f"({' '.join(map(pieces, one.ids[one.start :]))}). "
                f"It goes by the logit of '{pieces(one.ids[at])}'."
            )
    if first[:at] != read[:at]:
        shared = " ".join(map(pieces, first[words[0].start : at]))
        if row is not None:
            raise InputError(
                f"At position {row}, '{words[0].text}' starts with '{shared}', which the model "
                "does not read next. Drop position, or name tokens by their ids."
            )
        if words[0].start < len(read):
            warn(f"The output is cut before '{words[0].text}', and goes on with '{shared}'.")
        prompt = _with_output(prompt, first[:at])
    return prompt, Logit(at - 1, *(one.ids[at] for one in words))


def _with_output(prompt: Prompt, ids: list[int]) -> Prompt:
    """The same question, with a decoder that reads `ids` as its output."""
    checkpoint, reading = prompt.checkpoint, prompt.with_decoder(ids).reading
    require_fit(checkpoint, ids, "With the start of the word, the text")
    if reading.labels is not None:
        labels = [*ids[1:], *checkpoint.decoding.end_ids[:1]]
        output = output_text(checkpoint, labels)
        reading = replace(reading, labels=labels, output=output, own_output=False)
    return replace(prompt, given=reading)
