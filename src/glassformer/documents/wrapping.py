"""Undoing line breaks that are only there for width."""

import regex

CJK = r"[\p{Han}\p{Hiragana}\p{Katakana}\u3000-\u303f\u30fc\uff00-\uff60]"

_CJK_BREAK = regex.compile(rf"(?<={CJK})[ \t]*+\n[ \t]*+(?={CJK})")


def unwrap(text: str) -> str:
    """On one line, with single spaces. Chinese and Japanese lines are joined without one."""
    return regex.sub(r"[ \t\n\r\f]+", " ", _CJK_BREAK.sub("", text))
