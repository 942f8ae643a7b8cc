"""Which parts of a line of prose are translated, and which come through unchanged."""

from collections.abc import Sequence
from typing import NamedTuple


class Segment(NamedTuple):
    text: str
    translate: bool


def split_prose(line: str) -> list[Segment]:
    """Cut a line into segments whose texts join to the line again."""
    from sentencex import segment

    segments, start = [], 0
    for sentence in filter(None, map(str.strip, segment("en", line))):
        at = line.index(sentence, start)
        segments += [Segment(line[start:at], False)]
        segments += [Segment(sentence, any(map(str.isalpha, sentence)))]
        start = at + len(sentence)
    return [part for part in [*segments, Segment(line[start:], False)] if part.text]


def is_prose(sources: Sequence[str]) -> bool:
    """Whether a model with these training sources translates sentences."""
    wordy = sum(sum(word.isalpha() for word in source.split()) > 2 for source in sources)
    return wordy * 2 > len(sources)
