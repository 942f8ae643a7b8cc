"""JSON Lines, or one JSON array: an object for each pair, flat or nested under `translation`."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from glassformer.corpus.formats.columns import Columns
from glassformer.corpus.formats.file import CorpusFile
from glassformer.corpus.formats.pairs import Pair, PairReader
from glassformer.corpus.formats.table import MAX_COLUMNS, sample_of
from glassformer.errors import InputError
from glassformer.text.xml import MAX_NESTING

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str, strict=False)
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?')
_ARRAY = re.compile(r"\ufeff?\s*\[\s*[\[{]")
_TURN_FIRST = re.compile(
    r'\ufeff?\s*\[ *\{ *"(?:role|content|from|value)".*\]\r?\n\s*\['
)  # a chat a line
_TOKEN = re.compile(rf"{_STRING.pattern}|\S")
_SURROGATE = re.compile("[\ud800-\udfff]")
_HINT = 'JSON Lines has one object on each line, such as {"source": "Hi.", "target": "Hallo."}.'

_Record = dict[str, object]


def values(file: CorpusFile) -> Iterator[tuple[int, object]]:
    """Each line's value, or each item of one array, with its line. Numbers stay text."""
    texts = (
        _items(file, "".join(file.texts()).removeprefix("\ufeff"))
        if _is_array(file)
        else enumerate(file.lines(), 1)
    )
    return ((n, _parse(text, f"Line {n} of {file}")) for n, text in texts if text.strip())


def _is_array(file: CorpusFile) -> bool:
    start = next(filter(None, file.texts()), "")
    return bool(_ARRAY.match(start)) and not _TURN_FIRST.match(start)


def open_file(file: CorpusFile) -> PairReader:
    def records() -> Iterator[tuple[int, _Record]]:
        return ((n, _record(value, f"Line {n} of {file}")) for n, value in values(file))

    sample = [record for _, record in sample_of(records(), lambda item: len(str(item[1])))]
    # The order of the keys gives the direction, so a record that lacks one must not set it.
    usual = Counter(map(len, sample)).most_common(1)[0][0]
    sample.sort(key=lambda record: len(record) != usual)
    keys = list({key: None for record in sample for key, v in record.items() if _is_text(v)})
    if len(keys) > MAX_COLUMNS:
        raise InputError(f"{file} has more than {MAX_COLUMNS:,} different keys. {_HINT}")
    file.report_format("a JSON array" if _is_array(file) else "JSON Lines")
    rows = [[_text(record.get(key)) for key in keys] for record in sample]
    source, target, second = Columns(file, keys, rows).choose()

    def side(record: _Record, column: int | None, number: int) -> str:
        if column is None:
            return ""
        value = record.get(key := keys[column])
        if not _is_text(value) or _SURROGATE.search(text := _text(value)):
            raise InputError(
                f"On line {number} of {file}, {key!r} is not a text: it is a list, an object or "
                "half of an escaped character. Mend it, or choose other --columns."
            )
        return text

    def read() -> Iterator[Pair]:
        for number, record in records():
            texts = [side(record, column, number) for column in (source, target, second)]
            yield Pair(texts[0], texts[1], number, texts[2])

    for _ in read():
        pass
    return read


def _items(file: CorpusFile, text: str) -> Iterator[tuple[int, str]]:
    """The line and the text of each item of an array."""
    depth, line, start = 0, 1, 0
    for token in _TOKEN.finditer(text):
        if depth == 1 and token[0] in ",]":
            item = text[start : token.start()]
            yield line + item[: len(item) - len(item.lstrip())].count("\n"), item
            line, start = line + item.count("\n"), token.end()
        elif not depth:
            line += text.count("\n", start, token.start())
            if token[0] != "[":
                raise InputError(f"Line {line} of {file} goes on after the end of its array.")
            start = token.end()
        depth += (token[0] in "[{") - (token[0] in "]}")
    if depth:
        raise InputError(f"{file} ends within its array, from line {line} on. It may be cut short.")


def _parse(line: str, place: str) -> object:
    if line.count("{") + line.count("[") > MAX_NESTING:
        brackets = re.sub(r"[^][{}]+", "", _STRING.sub("", line))
        if any(d > MAX_NESTING for d in accumulate(1 if b in "[{" else -1 for b in brackets)):
            raise InputError(f"{place} nests more than {MAX_NESTING} levels deep. {_HINT}")
    try:
        return _DECODER.decode(line)
    except json.JSONDecodeError as error:
        if line.lstrip().startswith("["):
            raise InputError(f"{place} starts an array, not an object. {_HINT}") from error
        raise InputError(
            f"{place} is not a whole JSON object ({error.msg}: column {error.colno}). {_HINT}"
        ) from error


def _record(value: object, place: str) -> _Record:
    if isinstance(value, list) and all(map(_is_text, value)):
        return {str(number): item for number, item in enumerate(value, 1)}
    if not isinstance(value, dict):
        kind = "an array" if isinstance(value, list) else "a single value"
        raise InputError(f"{place} is {kind}, not an object. {_HINT}")
    for key, inner in value.items():
        if isinstance(inner, dict) and key.lower() == "translation":
            return inner
    return value


def _is_text(value: object) -> bool:
    return not isinstance(value, list | dict)


def _text(value: object) -> str:
    """Numbers are already the text that was written. Null is an empty side."""
    return json.dumps(value) if isinstance(value, bool) else value if isinstance(value, str) else ""
