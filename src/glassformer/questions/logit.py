"""From a user's words to the logit that they mean: its row, and its column or two."""

from dataclasses import replace
from typing import Any

from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.inputs import require_fit
from glassformer.checkpoints.outputs import output_text
from glassformer.core.tap import NO_TAP
from glassformer.errors import InputError, warn
from glassformer.questions.candidates import WordOrId
from glassformer.questions.choice import lead_of_mask, one_token, place_of_mask
from glassformer.questions.label_choice import labelled_word
from glassformer.questions.labels import Labels
from glassformer.questions.place import placed, speller_of
from glassformer.questions.prompt import Prompt
from glassformer.questions.words import checked_word
from glassformer.tracing.recorder import Logit


def find_logit(
    prompt: Prompt, word: WordOrId, instead: WordOrId | None = None, position: int | None = None
) -> tuple[Prompt, Logit]:
    """Use it in `measuring`. A word of several tokens goes by the first that tells it apart.

    The prompt that is returned also reads those before, such as the space before a digit.
    """
    checkpoint = prompt.checkpoint
    asked = [
        _checked(checkpoint, one, flag)
        for one, flag in ((word, "--word"), (instead, "--instead"))
        if one is not None
    ]
    row = None if position is None else _checked_row(prompt, position)
    if checkpoint.config.num_labels:
        logit = _label(prompt, asked, row)
    elif checkpoint.writes_text:
        prompt, logit = _written(prompt, asked, row)
    else:
        logit = _masked(prompt, asked, row)
    if logit.word == logit.instead:
        raise InputError(
            f"'{word}' and '{instead}' both go by the logit of "
            f"'{name_of(checkpoint, logit.word)}'. Give another one to --instead."
        )
    return prompt, logit


def name_of(checkpoint: Checkpoint, column: int) -> str:
    """A token as the vocabulary spells it, or a label."""
    if not checkpoint.config.num_labels:
        return checkpoint.target_tokenizer.any_piece(column)
    return checkpoint.label_names[column] if checkpoint.label_names else f"LABEL_{column}"


def described(checkpoint: Checkpoint, logit: Logit) -> dict[str, Any]:
    word, instead = (None if one is None else name_of(checkpoint, one) for one in logit[1:])
    return {"word": word, "instead": instead, "position": logit.row}


def logits_at(checkpoint: Checkpoint, states: Tensor, row: int) -> Tensor:  # (B, T, D) → (B, V)
    states = states[:, row : row + 1] if checkpoint.config.pooling == "none" else states
    logits: Tensor = checkpoint.transformer.output_head(states, NO_TAP)
    return logits[:, 0].float().cpu()


def _checked(checkpoint: Checkpoint, word: WordOrId, flag: str) -> WordOrId:
    if isinstance(word, str):
        return checked_word(word, flag)
    count = checkpoint.config.num_labels or checkpoint.config.vocab_size
    if not (hasattr(word, "__index__") and 0 <= word < count):
        raise InputError(f"Name a word, or an id from 0 to {count - 1:,}, not {word!r}.")
    return int(word)


def _checked_row(prompt: Prompt, position: int) -> int:
    *_, ids = prompt.reading.ids.values()
    rows = len(ids) if prompt.checkpoint.config.pooling == "none" else 1
    if not -rows <= position < rows:
        raise InputError(f"position must be from 0 to {rows - 1}, not {position}.")
    return position % rows


def _label(prompt: Prompt, asked: list[WordOrId], row: int | None) -> Logit:
    labels, asked = Labels(prompt), [one.strip() if isinstance(one, str) else one for one in asked]
    if row is None and prompt.checkpoint.config.pooling == "none":
        name = asked[0] if isinstance(asked[0], str) else labels.names[asked[0]]
        subject, label = labelled_word(labels, prompt.words(), name)
        row = subject.positions[0]
        asked = [labels.ranked(row)[0] if label is None else label, *asked[1:]]
    return Logit(row or 0, *(labels.find(one) if isinstance(one, str) else one for one in asked))


def _masked(prompt: Prompt, asked: list[WordOrId], row: int | None) -> Logit:
    tokenizer, lead = prompt.checkpoint.source_tokenizer, " "
    if row is None:
        row = place_of_mask(prompt.checkpoint, prompt.ids)
        lead = lead_of_mask(prompt, row)
    return Logit(row, *(one_token(tokenizer, lead, x) if isinstance(x, str) else x for x in asked))


def _written(prompt: Prompt, asked: list[WordOrId], row: int | None) -> tuple[Prompt, Logit]:
    speller, read = speller_of(prompt), prompt.reading.ids["decoder"]
    words = placed(prompt, speller, asked, row)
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
        prompt = _reading(prompt, first[:at])
    return prompt, Logit(at - 1, *(one.ids[at] for one in words))


def _reading(prompt: Prompt, ids: list[int]) -> Prompt:
    """The same question, with a decoder that reads `ids`."""
    checkpoint, reading = prompt.checkpoint, prompt.reading
    require_fit(checkpoint, ids, "With the start of the word, the text")
    reading = replace(reading, ids=reading.ids | {"decoder": ids})
    if reading.labels is not None:
        labels = [*ids[1:], *checkpoint.decoding.end_ids[:1]]
        output = output_text(checkpoint, labels)
        reading = replace(reading, labels=labels, output=output, own_output=False)
    return replace(prompt, given=reading)
