"""Showing a user's text without letting it steer the terminal."""

import regex

# Control codes, line separators, lone surrogates and the marks that reverse the text after them
_CONTROL = regex.compile(r"[\p{Cc}\p{Zl}\p{Zp}\p{Cs}\u202a-\u202e\u2066-\u2069]")


def visible(text: str, keep: str = "") -> str:
    """Spell out control characters (`\\n`, `\\x1b`), except those in `keep`."""
    return _CONTROL.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def token_label(piece: str) -> str:
    """A token's name on an axis, where a space at its edge would not be seen."""
    return visible(piece).replace(" ", "▁")
