"""The text of one HTML paragraph or attribute: its references read, and written as they were."""

import html
import re

from glassformer.documents.passages import Passages
from glassformer.documents.tags import Kind, Piece, Tag, are_same, joined, split_texts, words_of

_REFERENCE = re.compile(r"(&#?\w++;?)")
_SYNTAX = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "{": "&#123;"}


def translate_text(
    typed: list[Piece], passages: Passages, place: str, reflow: bool = False, quote: str = ""
) -> list[Piece]:
    """A character that is typed as a reference stays one, and a bare one stays bare.

    So &#123;&#123; does not become a template, and a > in unknown syntax stays a part of it.
    """
    typed = joined(typed)
    bare = set(_REFERENCE.sub(lambda x: "" if _is_reference(x[0]) else x[0], words_of(typed)))
    spellings = {ord(mark): name for mark, name in _SYNTAX.items() if mark not in bare}

    def read(reference: re.Match[str]) -> Piece:
        spelling, character = reference[0], html.unescape(reference[0])
        if not _is_reference(spelling):
            return spelling
        if len(character) != 1 or (character in bare and re.match(r"[!#-&(-~]", character)):
            return Tag(Kind.WORD, spelling)  # unknown, or it differs in meaning from the bare one
        if character not in bare:
            spellings[ord(character)] = spelling.removesuffix(";") + ";"
        return character

    def written(words: str) -> str:
        words = _REFERENCE.sub(lambda x: "\0" + x[0][1:] if _is_reference(x[0]) else x[0], words)
        words = words.translate(spellings).replace("\0", "&amp;")
        if quote:
            return words.replace(quote, html.escape(quote))
        return re.sub("<(?=[A-Za-z/!?%])", "&lt;", words)

    old = joined(split_texts(typed, _REFERENCE, read))
    new = passages.translate(old, place, reflow)
    if are_same(old, new):
        return typed
    return [written(piece) if isinstance(piece, str) else piece for piece in new]


def _is_reference(text: str) -> bool:
    return text.endswith(";") or html.unescape(text) != text
