"""Gettext catalogues. Empty translations are filled and marked fuzzy; all else stays."""

import codecs
import gettext
import re
from collections.abc import Iterator

from glassformer.documents.formats.icu import translate_string
from glassformer.documents.passages import Passages
from glassformer.documents.source import Source

ENCODING_DECLARATION = re.compile(r'"Content-Type:[^"\n]*charset=(?P<name>[\w-]+)')

_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_STRINGS = rf"(?:\s*+{_STRING})++"
_COMMENTS = re.compile(r"(?:\s*+#.*+)*+\s*+")
_ENTRY = re.compile(
    rf"(?:msgctxt{_STRINGS}\s*+)?(?P<key>msgid)(?P<singular>{_STRINGS})\s*+"
    rf"(?:msgid_plural(?P<plural>{_STRINGS})\s*+)?"
    rf"(?P<forms>(?(plural)(?:\s*+msgstr\[\d\d?\]{_STRINGS})++|msgstr{_STRINGS}))"
)
_FORM = re.compile(rf"msgstr(?:\[(\d+)\])?({_STRINGS})")
_OWN_COMMENT = "# glassformer: "
_LETTERS = dict(zip('abfnrtv"\\', '\a\b\f\n\r\t\v"\\', strict=True))
_ESCAPES = {code: f"\\{code:03o}" for code in [*range(32), 127]} | {
    ord(character): f"\\{letter}" for letter, character in _LETTERS.items()
}
_BYTE = r"\\(?:([0-7]{1,3})|x([0-9a-fA-F]+))"
_ESCAPE = re.compile(rf"(?:{_BYTE})++|\\.")
_UNNAMED_DIRECTIVE = re.compile(r"%[^\sA-Za-z%(]*[A-Za-z]")


def rewrite(text: str, passages: Passages) -> str:
    source = Source(_in_utf8(text))
    counts = None
    for comments, entry in _entries(source, passages):
        forms = {int(n or 0): form for n, form in _FORM.findall(entry["forms"])}
        filled = {n: form for n, form in forms.items() if _joined(form)}
        if not _joined(entry["singular"]):
            counts = counts or _counts(entry, source, passages)
        elif not entry["plural"]:
            _fill(source, comments, entry, filled, [[1]], passages)
        else:
            # With no rule, gettext counts as English does.
            english = [[1], *[[0, 2]] * max(1, len(forms) - 1)]
            _fill(source, comments, entry, filled, counts or english, passages)
    return source.edited()


def _in_utf8(text: str) -> str:
    """Escaped bytes are in the declared encoding too."""
    declared = ENCODING_DECLARATION.search(text)
    if not declared or declared["name"].upper() == "UTF-8":
        return text

    def recoded(escape: re.Match[str]) -> str:
        try:
            characters = _bytes(escape[0]).decode(codecs.lookup(declared["name"]).name)
        except (LookupError, ValueError):
            return escape[0]
        return escape[0] if characters.isascii() else characters.translate(_ESCAPES)

    text = text[: declared.start("name")] + "UTF-8" + text[declared.end("name") :]
    return _ESCAPE.sub(recoded, text)


def _entries(source: Source, passages: Passages) -> Iterator[tuple[int, re.Match[str]]]:
    """Each with the start of its comments."""
    text, done = source.text, 0
    while (comments := _COMMENTS.match(text, done)) and comments.end() < len(text):
        if not (entry := _ENTRY.match(text, comments.end())):
            raise _malformed(source, comments.end(), passages)
        # Those up to an obsolete entry belong to that.
        others = re.match(r"(?s:.*#~[^\n]*+)?\s*", comments[0])
        yield done + len(others[0] if others else ""), entry
        done = entry.end()


def _malformed(source: Source, offset: int, passages: Passages) -> Exception:
    first = source.line_at(offset)
    lines = source.text[offset:].partition("\n\n")[0].split("\n")
    for number, line in enumerate(lines, first):
        if not re.fullmatch(rf"\s*+(?:#.*|(?:msg[\w\[\]]+)?(?:\s*{_STRING})*\s*)", line):
            cause = "it is not a comment, a keyword or a text in quotes"
            return passages.malformed(
                number, "PO", "its quotes do not pair" if '"' in line else cause
            )
    cause = "an entry needs a msgid and a msgstr, or a msgid, a msgid_plural and a msgstr[0]"
    return passages.malformed(first, "PO", cause)


def _counts(header: re.Match[str], source: Source, passages: Passages) -> list[list[int]] | None:
    """The numbers that each plural form is for."""
    fields = _joined(header["forms"])
    size = re.search(r"nplurals\s*=\s*(\d\d?)\b", fields)
    if not size:
        return None
    counts: list[list[int]] = [[] for _ in range(int(size[1]))]
    rule = re.search(r"\bplural\s*=([^;\\]*)", fields)
    try:
        form_of = gettext.c2py(rule[1] if rule else "n != 1")
        for count in range(200):
            counts[form_of(count)].append(count)
    except (ValueError, ArithmeticError, IndexError) as error:
        cause = f"its Plural-Forms has no rule that chooses among {size[1]} forms"
        raise passages.malformed(source.line_at(header.start()), "PO", cause) from error
    return counts


def _fill(
    source: Source,
    start: int,
    entry: re.Match[str],
    filled: dict[int, str],
    counts: list[list[int]],
    passages: Passages,
) -> None:
    """Translate what is missing, all of it or nothing, and note the warnings in comments."""
    missing = [n for n in range(len(counts)) if n not in filled]
    if not missing:
        return
    place, before = f"Line {source.line_at(entry.start())}", len(passages.flags)
    comments = source.text[start : entry.start()]
    kinds = re.findall(r"[\w-]+", " ".join(re.findall(r"(?m)^\s*#,(.*)", comments)))
    try:
        singular, plural = _read(entry["singular"]), _read(entry["plural"] or entry["singular"])
    except (KeyError, ValueError):
        passages.leave(place, "it has an escape that stands for no character")
    else:
        fits = [_singular_fits(singular, plural, each, kinds) for each in counts]
        originals = {n: singular if fits[n] else plural for n in missing}
        new = {
            text: translate_string(text, passages, place, is_java="java-format" in kinds)
            for text in dict.fromkeys(originals.values())
        }
        filled = filled | {n: _written(new[text]) for n, text in originals.items()}
        if len(counts) > 1 and fits.count(False) > 1 and plural in new:
            passages.flag(place, f"{fits.count(False)} of its forms get one plural. Check them")
    flags = passages.flags[before:]
    comments = re.sub(rf"(?m)^{_OWN_COMMENT}.*\n", "", comments)
    if not passages.left_any(since=before):
        keyword = "msgstr[{}]" if entry["plural"] else "msgstr"
        lines = (keyword.format(n) + filled[n] for n in sorted(filled))
        source.replace(*entry.span("forms"), "\n".join(lines))
        comments = comments if "fuzzy" in kinds else _with_fuzzy(comments)
    notes = dict.fromkeys(f"{_OWN_COMMENT}{flag.message}.\n" for flag in flags)
    context = source.text[entry.start() : entry.start("key")]
    marks = "".join(flag.mark for flag in flags)
    source.replace(start, entry.start("key"), "".join(notes) + comments + context + marks)


def _singular_fits(singular: str, plural: str, counts: list[int], kinds: list[str]) -> bool:
    """ "One file" will not do for a form that is also for 21, as "%d file" would."""
    if 1 not in counts or 2 in counts:
        return False
    # All forms are given the same arguments, and only the last of them may go unused.
    ours, all = (_UNNAMED_DIRECTIVE.findall(text.replace("%%", "")) for text in (singular, plural))
    if any(kind.endswith("-format") for kind in kinds) and (
        ours != (all if "python-format" in kinds else all[: len(ours)])
    ):
        return False
    return counts == [1] or re.findall("[%{$]", singular) == re.findall("[%{$]", plural)


def _with_fuzzy(comments: str) -> str:
    if flags := re.search(r"(?m)^[ \t]*#,(?=[ \t]*\S)", comments):
        return f"{comments[: flags.end()]} fuzzy,{comments[flags.end() :]}"
    return re.sub(r"(?m)^(?=[ \t]*#\|)|\Z", "#, fuzzy\n", comments, count=1)


def _joined(strings: str) -> str:
    return "".join(string[1:-1] for string in re.findall(_STRING, strings))


def _read(strings: str) -> str:
    # Each string alone, since an escape ends with it; but a character's bytes may go on.
    parts = (
        re.split(r"(\\(?:[0-7]{1,3}|x[0-9a-fA-F]+|.))", s[1:-1])
        for s in re.findall(_STRING, strings)
    )
    return b"".join(
        _bytes(part) if n % 2 else part.encode() for each in parts for n, part in enumerate(each)
    ).decode()


def _bytes(escapes: str) -> bytes:
    codes = [int(octal, 8) if octal else int(hex, 16) for octal, hex in re.findall(_BYTE, escapes)]
    return bytes(codes) or _LETTERS[escapes[1]].encode()


def _written(text: str) -> str:
    """Broken after each line end, as gettext writes it."""
    parts = re.findall(r"[^\n]*\n|[^\n]+", text)
    parts = parts if len(parts) == 1 else ["", *parts]
    return " " + "\n".join(f'"{part.translate(_ESCAPES)}"' for part in parts)
