"""JSON: every string that is a value. Keys, numbers and layout stay."""

import json
import re

from glassformer.documents.formats.icu import translate_string
from glassformer.documents.passages import Passages
from glassformer.text.rewrite import EditableText

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"(?P<key>\s*:)?')


def rewrite(text: str, passages: Passages) -> str:
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        cause = error.msg[0].lower() + error.msg[1:].removesuffix(" at")
        raise passages.malformed("JSON", error.lineno, f"{cause} at column {error.colno}") from None
    source = EditableText(text)
    escapes_all = text.isascii() and "\\u" in text
    for string in _STRING.finditer(text):
        if string["key"]:
            continue
        value = json.loads(string[0])
        translation = translate_string(value, passages, f"Line {source.line_at(string.start())}")
        if translation != value:
            written = json.dumps(translation, ensure_ascii=escapes_all)
            # Half of a surrogate pair can be written only as an escape.
            source.replace(*string.span(), written.encode(errors="backslashreplace").decode())
    return source.edited()
