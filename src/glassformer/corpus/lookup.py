"""What a glossary and a memory share: pairs in the model's direction, looked up by source."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Self

from glassformer.corpus.reading import Pair, open_corpus
from glassformer.errors import warn

_MAX_MISSES = 1000  # enough to see whether the other column would have matched


class Lookup(ABC):
    def __init__(self, pairs: Iterable[Pair], name: str) -> None:
        self.name = name
        self.notes: list[str] = []  # how the file was read and what was left out
        self._pairs = pairs
        self._matched, self._missed = False, list[str]()

    @classmethod
    def open(
        cls,
        path: str | PathLike[str],
        columns: str | None = None,
        encoding: str | None = None,
        languages: tuple[str | None, str | None] = (None, None),
    ) -> Self:
        """Where the file names its languages, the model's `languages` choose the sides."""
        corpus = open_corpus(Path(path), columns=columns, encoding=encoding, languages=languages)
        lookup = cls(corpus, str(path))
        lookup.notes[:0] = corpus.choices
        return lookup

    @property
    def summary(self) -> str:
        return f"{self.name}: {'; '.join(self.notes)}"

    def warn_if_unused(self) -> None:
        """After the whole input."""
        if self._matched or not self._missed:
            return
        cause = "Check that it is the right file, and that its sources are spelt as in the input."
        if self._would_match((x._replace(source=x.target) for x in self._pairs), self._missed):
            cause = (
                "Its other column does. If that one is in the input's language, "
                "give --columns SOURCE,TARGET, such as 2,1."
            )
        warn(f"Nothing in {self.name} matches the input. {cause}")

    def _record(self, text: str, matched: bool) -> None:
        self._matched |= matched
        if not self._matched and len(self._missed) < _MAX_MISSES:
            self._missed.append(text)

    @abstractmethod
    def _would_match(self, pairs: Iterable[Pair], texts: list[str]) -> bool:
        """Whether a source of these pairs matches any of the texts."""


def on_one_line(cell: str) -> str:
    return " ".join(filter(None, map(str.strip, cell.splitlines())))
