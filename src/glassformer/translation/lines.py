"""One line, taken apart into sentences and put together again from their translations."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import regex

from glassformer.text.menus import find_mnemonic, insert_mnemonic
from glassformer.text.normalising import normalising_changes
from glassformer.text.numbers import Languages
from glassformer.text.rewrite import Range, Rewrite
from glassformer.text.spans import UNSPACED, WORD
from glassformer.text.tags import reinsert_tags, strip_tags, walk_tags
from glassformer.translation.alignment import AlignedWord, locate
from glassformer.translation.comparison import differences
from glassformer.translation.problems import Problem
from glassformer.translation.sentences import Output

_UNSPACED = regex.compile(rf"[[{UNSPACED}\u3000-\u303f\uff00-\uffef]--\p{{Thai}}]", regex.V1)


class TranslatedPart(NamedTuple):
    place: Range  # in the plain text
    output: Output
    translated: bool


class TranslatedLine(NamedTuple):
    text: str
    links: list[AlignedWord]  # to the line as typed
    places: list[Range]  # of the parts
    problems: list[Problem]  # of the last check


class Line:
    """`text` is the line without its markup and odd characters.

    `is_word` says what the model knows as a word. Without it the line is no prose, and stays.
    """

    def __init__(self, typed: str, is_word: Callable[[str], bool] | None = None) -> None:
        self._typed, self._prose = typed, is_word is not None
        self._tags, self._untagged = strip_tags(typed, is_word) if is_word else ([], Rewrite(typed))
        untagged = self._untagged.text
        changes = normalising_changes(untagged) if is_word else []
        at = find_mnemonic(untagged, is_word) if is_word else None
        self._menu = "" if at is None else untagged[at : at + 2]
        self._plain = Rewrite(untagged, changes if at is None else [*changes, (at, at + 1, "")])
        self._edges = sorted(
            x.start for tag in walk_tags(self._tags) for x in (tag.opening, tag.closing)
        )
        self.text = self._plain.text

    def has_tags_within(self, sentence: Range) -> bool:
        start, end = self._as_typed(sentence)
        return bisect_right(self._edges, start) < bisect_left(self._edges, end)

    def _as_typed(self, plain: Range) -> Range:
        return self._untagged.back(self._plain.back(plain))

    def joined(
        self, parts: Sequence[TranslatedPart], aligned: bool, languages: Languages
    ) -> TranslatedLine:
        """Its links are complete only if `aligned`."""
        text, links, places = "", list[list[AlignedWord]](), list[Range]()
        needs_links = aligned or bool(self._tags)
        as_typed = cache(self._as_typed) if needs_links else self._as_typed
        for part, written in zip(parts, _spaced(parts), strict=True):
            at = len(text) + len(written) - len(part.output.text)
            text += written
            places.append(Range(at, len(text)))
            links.append([])
            for target, shares in _links(part) if needs_links else ():
                typed = [(as_typed(one.moved(part.place.start)), x) for one, x in shares]
                links[-1].append(AlignedWord(target.moved(at), typed))
        starts = [as_typed(part.place).start for part in parts] if self._tags else []

        def nearby(wanted: Range, bounds: Range) -> Range:
            """Only the sentences around a tag are searched, or time would grow with the square."""
            first, last = bisect_right(starts, wanted.start), bisect_right(starts, wanted.end)
            near = links[max(0, first - 3) : last + 2]
            return locate([link for of_part in near for link in of_part], wanted, bounds)

        tagged = reinsert_tags(self._typed, self._tags, text, nearby)
        problems = self._check(parts, tagged.text, languages) if self._prose else []
        marked = insert_mnemonic(tagged.text, self._menu)

        def moved(place: Range) -> Range:
            return marked.forward(tagged.forward(place))

        every_link = [
            AlignedWord(moved(x), shares) for one in links if aligned for x, shares in one
        ]
        return TranslatedLine(marked.text, every_link, list(map(moved, places)), problems)

    def _check(
        self, parts: Sequence[TranslatedPart], output: str, languages: Languages
    ) -> list[Problem]:
        """What comes from the user's glossary or memory is not compared."""
        source = self._typed.replace(self._menu, self._menu[1:], 1)
        source = Rewrite(source, normalising_changes(source)).text
        for typed, stored in (pair for part in parts for pair in part.output.overrides):
            source, output = source.replace(typed, " ", 1), output.replace(stored, " ", 1)
        return [] if source == output else list(differences(source, output, languages))


def _links(part: TranslatedPart) -> list[AlignedWord]:
    text = part.output.text
    if not part.translated and len(text) == part.place.end - part.place.start:
        words = (Range(*word.span()) for word in WORD.finditer(text))
        return [AlignedWord.exact(word, word) for word in words]
    if part.output.links or not text:
        return part.output.links
    return [AlignedWord.exact(Range(0, len(text)), Range(0, part.place.end - part.place.start))]


def _spaced(parts: Sequence[TranslatedPart]) -> list[str]:
    """Each part's text. Chinese and Japanese sentences have no space between them; others do."""
    texts = [part.output.text for part in parts]
    sentences = [at for at, part in enumerate(parts) if part.translated and texts[at]]
    for first, second in pairwise(sentences):
        gap, last = "".join(texts[first + 1 : second]), texts[first][-1]
        unspaced = [_UNSPACED.match(one) for one in (last, texts[second][0])]
        if gap == " " and all(unspaced):
            texts[first + 1 : second] = [""] * (second - first - 1)
        elif not gap and not any(unspaced) and not last.isalnum():
            texts[second] = " " + texts[second]
    return texts
