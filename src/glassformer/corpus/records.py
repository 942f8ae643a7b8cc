"""Telling chats and other records from plain text, lest a model learn their syntax as prose."""

import re
from collections.abc import Iterator
from pathlib import Path

from glassformer.corpus.formats import po, tmx, xliff
from glassformer.errors import InputError
from glassformer.text.lines import read_blocks
from glassformer.text.streams import InputFile

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_JSON = re.compile(
    rf"\ufeff?\s*+(?:(?:\[\s*+)*+\{{\s*+{_STRING}\s*+:|(?:\[\s*+)++{_STRING}\s*+[,\]])"
)
# Quotes within a JSON string are escaped, so a text about chats does not match.
_TURNS = re.compile(
    r"""(?ix) "(?:role|from|speaker)" \s*+:\s*+ "(?:system|user|assistant|human|gpt|model|bot)"
      | "(?:messages|conversations?|chat|dialog(?:ue)?|turns)" \s*+:\s*+ \["""
)
_FORMATS = {".json": "JSON", ".jsonl": "JSON", ".ndjson": "JSON", ".csv": "CSV", ".tsv": "TSV"}


def refuse_chats(file: InputFile, start: str) -> None:
    """`start` is the first piece of the file's text."""
    if (_FORMATS.get(file.suffix) == "JSON" or _is_json(start)) and _TURNS.search(start):
        raise InputError(
            f"{file} holds chats, which glassformer cannot train on or score yet. For a "
            'translation model, save each exchange as a pair, such as {"prompt": "Hi.", "answer": '
            '"Hello."}, or name two keys with --columns. For --task lm, save the text alone.'
        )


def plain_blocks(path: Path, encoding: str | None) -> Iterator[str]:
    """The text of a language model, as `read_blocks` gives it. Records are refused."""
    blocks, file = read_blocks(path, encoding), InputFile(path)
    first = next(blocks, "")
    if start := first.lstrip():
        refuse_chats(file, start)
        if name := _format_of(file, start):
            raise InputError(
                f"{file} holds {name} records, but a language model reads plain text, and would "
                "take their keys and separators for words. Save the text alone in a .txt file. "
                "If they are pairs, use a translation model: train without --task lm."
            )
    yield first
    yield from blocks


def _format_of(file: InputFile, start: str) -> str | None:
    for name, module in {"XLIFF": xliff, "XML": tmx, "PO": po}.items():
        if module.recognises(file, start):
            return name
    return "JSON" if _is_json(start) else _FORMATS.get(file.suffix)


def _is_json(start: str) -> bool:
    """From its beginning, or in most lines, as below a comment."""
    lines = [line for line in start.split("\n") if line.strip()]
    return bool(_JSON.match(start)) or 2 * sum(bool(_JSON.match(x)) for x in lines) > len(lines)
