"""A file of pairs, with all that decides how it is read."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal

from glassformer.text.charset import Encoding, decode
from glassformer.text.lines import split_lines, with_lf_endings
from glassformer.text.streams import InputFile
from glassformer.text.xml import Element, stream_xml

# "texts" are to be labelled, so they need no label. Chats here are prompts with their answers.
Holds = Literal["pairs", "labels", "texts", "chats"]


@dataclass
class Outline:
    """The columns or languages that a file offers, as far as reading it has got."""

    names: list[str] = field(default_factory=list)  # empty where a column has none
    rows: list[list[str]] = field(default_factory=list)  # the first few
    chosen: list[int] = field(default_factory=list)


@dataclass
class CorpusFile:
    input: InputFile
    encoding: Encoding
    columns: str | None = None  # the user's choice of sides, which outranks all else
    # For a glossary or a memory: the model's source and target language, each where known.
    languages: tuple[str | None, str | None] | None = None
    holds: Holds = "pairs"
    choices: list[str] = field(default_factory=list)  # how it is read, for the user
    outline: Outline = field(default_factory=Outline)

    def __str__(self) -> str:
        return str(self.input)

    @property
    def is_for_classifier(self) -> bool:
        return self.holds in ("labels", "texts")

    def report_format(self, name: str) -> None:
        self.choices += [f"Format: {name}", f"Encoding: {self.encoding}"]

    def texts(self) -> Iterator[str]:
        return decode(self.input, self.encoding)

    def lines(self) -> Iterator[str]:
        return split_lines(self.input, self.texts())

    def elements(self, root: str, wanted: set[str]) -> Iterator[tuple[int, Element]]:
        texts = with_lf_endings(self.texts())
        first = next(texts).lstrip()  # XML allows no space before its declaration, but editors do
        return stream_xml(self.input, chain([first], texts), wanted, root)
