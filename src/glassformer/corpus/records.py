"""Which kind of records a file holds, if any. A model must not learn their syntax as prose."""

import re
from collections.abc import Iterator
from pathlib import Path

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
# Each format's extensions and how its files start. The first that fits decides.
_FORMATS = {
    "XLIFF": (".xlf .xliff .sdlxliff .mqxliff .mxliff", r"(?s)(?=<).*?<(\w+:)?xliff[\s>]"),
    "TMX": (".tmx", r"<\?xml|<tmx|<!DOCTYPE tmx"),
    "PO": (".po .pot", r'(?:#[^\r\n]*+\s++)*+msg(?:id|ctxt) +"'),
    "JSON": (".json .jsonl .ndjson", r'(?!.*\t)(?:(\[\s*)?\{\s*"|\[\s*\[\s*")'),
}
_TABLES = {".csv": "CSV", ".tsv": "TSV"}


def detect_format(file: InputFile, start: str = "") -> str | None:
    """By the extension, and by `start`, the first piece of the file's text."""
    by_content = file.suffix not in (*_TABLES, ".tmx")
    for name, (suffixes, signature) in _FORMATS.items():
        if file.suffix in suffixes.split() or (by_content and re.match(signature, start)):
            return name
    return _TABLES.get(file.suffix)


def holds_turns(file: InputFile, start: str) -> bool:
    return (detect_format(file) == "JSON" or _is_json(start)) and bool(_TURNS.search(start))


def refuse_chats(file: InputFile, start: str) -> None:
    if holds_turns(file, start):
        raise InputError(
            f"{file} holds chats, which are for --task chat and a decoder-only model. For a "
            'translation model, save each exchange as a pair, such as {"prompt": "Hi.", "answer": '
            '"Hello."}, or name two keys with --columns. For --task lm, save the text alone.'
        )


def plain_blocks(path: Path, encoding: str | None) -> Iterator[str]:
    """The text of a language model, as `read_blocks` gives it. Records are refused."""
    blocks, file = read_blocks(path, encoding), InputFile(path)
    first = next(blocks, "")
    if start := first.lstrip():
        refuse_chats(file, start)
        if name := _kind_of_records(file, start):
            raise InputError(
                f"{file} holds {name} records, but a language model reads plain text, and would "
                "take their keys and separators for words. Save the text alone in a .txt file. "
                "If they are pairs, use a translation model: train without --task lm."
            )
    yield first
    yield from blocks


def _kind_of_records(file: InputFile, start: str) -> str | None:
    """Prose may start with a brace, so JSON needs more evidence here than in a corpus."""
    if (name := detect_format(file, start)) in ("XLIFF", "TMX", "PO"):
        return "XML" if name == "TMX" else name
    return "JSON" if _is_json(start) else detect_format(file)


def _is_json(start: str) -> bool:
    """From its beginning, or in most lines, as below a comment."""
    lines = [line for line in start.split("\n") if line.strip()]
    return bool(_JSON.match(start)) or 2 * sum(bool(_JSON.match(x)) for x in lines) > len(lines)
