"""Translating lines and documents, with a glossary and a memory."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.languages import translated_languages
from glassformer.documents import format_of, translate_document, translate_text, warn_about_lines
from glassformer.text.chunks import chunks_of_lines
from glassformer.translation.glossary import Glossary
from glassformer.translation.memory import Memory
from glassformer.translation.translator import Translator


class TranslationJob:
    """It takes the options of `Model.translate`. `encoding` is also that of the input's files."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        *,
        glossary: str | PathLike[str] | None,
        memory: str | PathLike[str] | None,
        columns: str | None,
        encoding: str | None,
        prefix: str | None,
        **search: Any,
    ) -> None:
        reading = columns, encoding, translated_languages(checkpoint, prefix)
        terms = None if glossary is None else Glossary.open(glossary, *reading)
        self._memory = None if memory is None else Memory.open(memory, *reading)
        self._lookups = [one for one in (terms, self._memory) if one is not None]
        self._encoding = encoding
        self._translator = Translator(
            checkpoint, prefix=prefix, glossary=terms, memory=self._memory, **search
        )
        self.summaries = [one.summary for one in self._lookups]

    def texts(self, texts: list[str], file_format: str) -> list[str]:
        if format_of(None, file_format) == "lines":
            return self._translator.best(texts)
        return [translate_text(one, file_format, self._translator.passages) for one in texts]

    def document(self, path: Path | None, file_format: str) -> bytes:
        """Without a path, of standard input."""
        return translate_document(path, file_format, self._encoding, self._translator.passages)

    def read_lines(self, path: Path | None) -> Iterator[list[str]]:
        """In chunks, as they arrive."""
        for index, lines in enumerate(chunks_of_lines(path, self._encoding)):
            if not index and self._translator.checkpoint.prose:
                warn_about_lines(path, lines)
            yield lines

    def lines(self, lines: list[str], matches: bool) -> Iterator[dict[str, Any]]:
        """As `--json` prints them. With `matches`, also the nearest entries of any memory."""
        for line, result in zip(lines, self._translator.translate(lines), strict=True):
            yield {
                "source": line,
                "translations": [
                    {key: value for key, value in one._asdict().items() if key != "parts"}
                    for one in result.translations
                ],
                "warnings": [one._asdict() for one in result.problems],
                **(
                    {"matches": self._memory.near(line)}
                    if matches and self._memory is not None
                    else {}
                ),
            }

    def warn_if_unused(self) -> None:
        for lookup in self._lookups:
            lookup.warn_if_unused()
