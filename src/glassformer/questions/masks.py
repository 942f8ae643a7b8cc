"""The blank that an encoder such as BERT fills in, and the token that a word is there."""

from collections.abc import Sequence

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.errors import InputError
from glassformer.questions.candidates import WordOrId, word_tokens
from glassformer.questions.prompt import Prompt
from glassformer.questions.words import LETTER, split_lead
from glassformer.text.tokenizer import Tokenizer
from glassformer.tracing.recorder import Logit

_MASKS = ("[MASK]", "<mask>")


def mask_logit(prompt: Prompt, words: Sequence[WordOrId], row: int | None = None) -> Logit:
    """At the text's one mask token, or else at `row`."""
    tokenizer, lead = prompt.checkpoint.source_tokenizer, " "
    if row is None:
        row = _place_of_mask(prompt.checkpoint, prompt.ids)
        lead = _lead_of_mask(prompt, row)
    return Logit(row, *(_one_token(tokenizer, lead, x) if isinstance(x, str) else x for x in words))


def word_for(prompt: Prompt, row: int, token: int) -> str:
    """The word that --instead would take for this token at the mask, or else its piece."""
    tokenizer = prompt.checkpoint.source_tokenizer
    word = tokenizer.decode([token]).strip()
    spells_it = word and _mask_tokens(tokenizer, _lead_of_mask(prompt, row), word) == [token]
    return word if spells_it else tokenizer.piece(token)


def masks_of(tokenizer: Tokenizer) -> list[str]:
    return [one for one in _MASKS if one in map(tokenizer.piece, tokenizer.encode(one))]


def _place_of_mask(checkpoint: Checkpoint, row: list[int]) -> int:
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


def _lead_of_mask(prompt: Prompt, place: int) -> str:
    """A mask may swallow the space before it. Then the word's token has to bring it along.

    One that is typed against a letter stands for the rest of that word, which "##" marks.
    """
    tokenizer, row = prompt.checkpoint.source_tokenizer, prompt.ids
    mask, texts = (
        tokenizer.piece(row[place]),
        (prompt.reading.prefix + prompt.typed, prompt.pair or ""),
    )
    before = next((text.partition(mask)[0] for text in texts if mask in text), "")
    if LETTER.match(before[-1:]):
        return "##"
    swallowed = not tokenizer.decode(row[:place]).endswith(" ")
    return " " if swallowed and before.endswith(" ") else ""


def _mask_tokens(tokenizer: Tokenizer, lead: str, asked: str) -> list[int]:
    marked, word = split_lead(asked)
    if marked == "" or (marked is None and lead == "##" and LETTER.match(word)):
        # No text gives such a token by itself, so it is looked up. Only WordPiece writes the ##.
        ids = {tokenizer.piece(one): one for one in range(len(tokenizer))}
        is_marked = sum(piece.startswith("##") for piece in ids) > sum("▁" in x for x in ids)
        piece = f"##{word}" if is_marked else word
        return [ids[piece]] if piece in ids else []
    return word_tokens(tokenizer, (marked or lead.strip("#")) + word)


def _one_token(tokenizer: Tokenizer, lead: str, word: str) -> int:
    tokens = _mask_tokens(tokenizer, lead, word)
    if len(tokens) != 1 or tokens[0] == tokenizer.unknown_id:
        raise InputError(
            f"A mask stands for one known token, and '{word}' is read as "
            f"{' '.join(map(tokenizer.piece, tokens)) or 'nothing'}. Name another word."
        )
    return tokens[0]
