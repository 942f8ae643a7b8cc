"""Mnemonics: the & or _ with which a menu's label marks the letter of its shortcut."""

from collections.abc import Callable

import regex

from glassformer.text.rewrite import Rewrite, overlapping
from glassformer.text.spans import UNSPACED, find_spans

_MARKED = regex.compile(
    r"""(?<![^\s("'-])(?P<left>\p{L}\p{Ll}*)?(?P<mark>[&_])(?P<right>\p{L}\p{Ll}*|OK)
        (?=[-,:?!)"'’…]|\.(?!\w)|\s|$)""",
    regex.VERBOSE,
)
_MAX_LABEL = 80


def find_mnemonic(text: str, is_word: Callable[[str], bool]) -> int | None:
    """Where it is. Neither R&D nor user_name has one, nor does the _private of a sentence."""
    found = (
        _MARKED.findall(text) if len(text) <= _MAX_LABEL and ("&" in text or "_" in text) else []
    )
    if len(found) != 1 or not (marked := _MARKED.search(text)):
        return None
    left, right = marked["left"] or "", marked["right"]
    word = left + right
    if left:
        is_name = (
            word.islower() and min(len(left), len(right)) > 2 and is_word(left) and is_word(right)
        )
        is_mark = right.islower() and not is_name and (word.istitle() or is_word(word))
    else:
        is_label = text[0].isupper() and len(text.split()) < 6 and not regex.search(r"\w\.$", text)
        is_mark = (
            (is_label or not marked.start()) if word[0].isupper() else is_label and is_word(word)
        )
    return marked.start("mark") if is_mark else None


def insert_mnemonic(translation: str, marked: str) -> Rewrite:
    """Before the same letter if there is one, and else before the first. `marked` is as in &O."""
    if not marked:
        return Rewrite(translation)
    spans = find_spans(translation)
    letters = regex.finditer(rf"(?V1)[\p{{L}}--[{UNSPACED}]]", translation)
    free = [one for one in letters if not overlapping(spans, *one.span())]
    if not free:  # as Chinese and Japanese programs write it
        return Rewrite(translation, [(len(translation), len(translation), f"({marked.upper()})")])
    at = min(
        free, key=lambda one: (one[0].lower() != marked[1].lower(), not one[0].isascii())
    ).start()
    return Rewrite(translation, [(at, at, marked[0])])
