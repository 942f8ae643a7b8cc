"""From the ids that an encoder–decoder wrote to a user's text."""

from collections.abc import Sequence
from itertools import groupby

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.text.imported import ImportedTokenizer
from glassformer.text.tokenizer import BROKEN

UNKNOWN_MARK = "⁇"  # written for a token or a character that the model could not spell


def output_text(checkpoint: Checkpoint, ids: Sequence[int]) -> str:
    tokenizer = checkpoint.target_tokenizer
    decode = tokenizer.decode_cut if _is_cut(checkpoint, ids) else tokenizer.decode
    opens_with_code = checkpoint.languages and not checkpoint.languages.code_starts
    ids = list(ids[1:] if opens_with_code else ids)
    if tokenizer.unknown_id not in ids or not isinstance(tokenizer, ImportedTokenizer):
        return decode(ids).replace(BROKEN, UNKNOWN_MARK)
    # These tokenizers leave the unknown token out, and with it the spaces around it.
    text = ""
    for unknown, group in groupby(ids, lambda one: one == tokenizer.unknown_id):
        run = list(group)
        first, last = (tokenizer.piece(one) for one in (run[0], run[-1]))
        before, after = " " if first.startswith("▁") else "", " " if last.endswith("▁") else ""
        spaced = before + decode(run).strip(" ") + after
        text += UNKNOWN_MARK if unknown else spaced.replace("  ", " ")
    return text.strip(" ").replace(BROKEN, UNKNOWN_MARK)


def describe_cut(checkpoint: Checkpoint, ids: Sequence[int]) -> str | None:
    """The end of a warning, if the model had not finished."""
    if not _is_cut(checkpoint, ids):
        return None
    return cut_at(len(ids), checkpoint.target_tokenizer.decode(ids).endswith(BROKEN))


def cut_at(limit: int, inside_character: bool) -> str:
    rest = ", inside a character, which is left out" if inside_character else ""
    return f"cut at its limit of {limit} tokens{rest}."


def _is_cut(checkpoint: Checkpoint, ids: Sequence[int]) -> bool:
    return bool(ids) and ids[-1] not in checkpoint.decoding.end_ids
