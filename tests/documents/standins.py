"""Translators that need no model."""

import re
from pathlib import Path

from glassformer.documents import Translated, translate_document, translate_text

SAMPLES = Path(__file__).parent / "samples"


def copy(passages):
    return [Translated(passage.text) for passage in passages]


def shout(passages):
    """Upper-cases the words and reverses their order. Tags follow their words."""
    return [Translated(_reversed(passage.text)) for passage in passages]


def saying(text):
    return lambda passages: [Translated(text)] * len(passages)


def flagging(word, translate=shout, broken=False):
    """Warns of each passage that has the word."""
    return lambda passages: [
        Translated(one.text, [f"it has {word}"], broken) if word in passage.text else one
        for passage, one in zip(passages, translate(passages), strict=True)
    ]


def sample(name, format, translate):
    return translate_document(SAMPLES / name, format, None, translate).decode()


def passages_of(text, format):
    found = []
    translate_text(text, format, lambda passages: found.extend(passages) or copy(passages))
    return found


def texts_of(text, format):
    return [passage.text for passage in passages_of(text, format)]


def _reversed(text):
    items = re.findall(r"(<g(\d+)>(.*?)</g\2>)|(<\w+/>)|([^ <]+)", text)
    return " ".join(
        f"<g{number}>{_reversed(inner)}</g{number}>" if pair else tag or word.upper()
        for pair, number, inner, tag, word in reversed(items)
    )
