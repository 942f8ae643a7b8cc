"""A translation memory: the user's own pairs, looked up by their source."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import regex

from glassformer.corpus.filtering import LeftOut
from glassformer.corpus.formats.pairs import LineTally, Pair
from glassformer.corpus.lookup import Lookup, on_one_line
from glassformer.errors import warn
from glassformer.translation.retagging import markup_variants, retagged, without_markup

MIN_SIMILARITY = 0.7  # where translators' tools commonly stop offering a match

_MAX_CANDIDATES = 20  # of entries that differ only in their markup


class Memory(Lookup):
    """Of entries with one source and different targets the last is used, as the newest."""

    def __init__(self, pairs: Iterable[Pair], name: str = "the memory") -> None:
        super().__init__(pairs, name)
        self._entries: dict[str, Pair] = {}
        left_out, conflicts = LeftOut(), LineTally()
        for pair in pairs:
            if pair.has_empty_side:
                left_out.add("empty", pair.line)
                continue
            source = _key(pair.source)
            earlier = self._entries.get(source)
            if earlier and _key(earlier.target) != _key(pair.target):
                conflicts.add(pair.line)
            self._entries[source] = pair
        self._sources = list(self._entries)
        self.notes += left_out.summary()
        if conflicts.count:
            warn(
                f"{name} gives an earlier source another translation in "
                f"{conflicts.describe('pair')}. The last translation of each source is used.",
                counts=False,
            )

    def exact(self, text: str) -> str | None:
        """The target, whatever the text's Unicode form and spacing, in the text's own tags."""
        key = _key(text)
        if entry := self._entries.get(key):
            target: str | None = on_one_line(entry.target)
        else:
            alike = self._marked_up.get(without_markup(key), [])[-_MAX_CANDIDATES:]
            target = next(filter(None, (retagged(key, *one) for one in reversed(alike))), None)
        self._record(text, target is not None)
        return target

    @cached_property
    def _marked_up(self) -> dict[str, list[tuple[str, str]]]:
        by_words = defaultdict(list)
        for entry in self._entries.values():
            for source, target in markup_variants(entry.source, entry.target):
                by_words[without_markup(_key(source))].append((_key(source), on_one_line(target)))
        return by_words

    def _would_match(self, pairs: Iterable[Pair], texts: list[str]) -> bool:
        keys = set(map(_key, texts))
        return any(_key(pair.source) in keys for pair in pairs)

    def near(self, text: str, count: int = 3) -> list[dict[str, Any]]:
        """Similar entries, best first. `similarity` is the share of characters in common."""
        found = self._search(text, count, MIN_SIMILARITY)
        self._matched |= bool(found)
        return found

    def nearest(self, text: str) -> str:
        """The target of the most similar entry, however unlike the text that is."""
        return self.exact(text) or self._search(text, 1, 0)[0]["target"]

    def _search(self, text: str, count: int, floor: float) -> list[dict[str, Any]]:
        from rapidfuzz import fuzz, process

        found = process.extract(
            _key(text), self._sources, scorer=fuzz.ratio, limit=count, score_cutoff=100 * floor
        )
        entries = [(self._entries[source], score / 100) for source, score, _ in found]
        return [
            {"source": entry.source, "target": entry.target, "similarity": round(similarity, 4)}
            for entry, similarity in entries
        ]


def _key(text: str) -> str:
    """A tab within a line parts two cells, and is no mere space."""
    return regex.sub(r"[^\S\t]+", " ", unicodedata.normalize("NFC", on_one_line(text)))
