"""Text as people type it, made into text as a model has seen it."""

import unicodedata

import regex

from glassformer.text.rewrite import Change

# Joiners stay: in Persian, in Indic scripts and in emoji they are part of the spelling.
_INVISIBLE = r"\u00ad\u200b\u200e\u200f\u061c\u202a-\u202e\u2060\u2066-\u2069\ufeff"
_ODD_GAP = rf"[[\p{{Zs}}{_INVISIBLE}]--[ \u3000]]"
_ODD = regex.compile(
    rf"(?P<gap> ?(?:{_ODD_GAP} ?)+)"
    r"|\P{M}\p{M}+|[\u1100-\u11ff]+",
    regex.V1,
)
_GROUPED_DIGITS = regex.compile(r"(?<=\d)[\u00a0\u202f\u2009](?=\d{3})")
_CAPITALS = regex.compile(r"\p{Lu}[\p{Lu}'’]*")


def normalising_changes(text: str) -> list[Change]:
    """Accents are composed, odd spaces become plain ones, and what is invisible goes."""
    changes = []
    for odd in () if text.isascii() else _ODD.finditer(text):
        new = unicodedata.normalize("NFC", odd[0])
        if odd["gap"] and not _GROUPED_DIGITS.match(text, odd.start()):
            new = " " if any(map(str.isspace, odd[0])) else ""
        if new != odd[0]:
            changes.append((*odd.span(), new))
    return changes


def is_all_caps(text: str) -> bool:
    """All in capitals, and more than an abbreviation."""
    words = _CAPITALS.findall(text) if text.isupper() else []
    return sum(len(word) > 1 for word in words) > 1 or any(len(word) > 4 for word in words)


def in_sentence_case(word: str, first: bool) -> str:
    return word.capitalize() if first or word == "I" else word.lower()
