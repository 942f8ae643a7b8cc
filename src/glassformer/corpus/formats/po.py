"""gettext's PO catalogues, as a corpus of their finished translations."""

import gettext
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import polib

from glassformer.corpus.formats.inline import Segment
from glassformer.corpus.formats.pairs import Reader, Wanted
from glassformer.corpus.formats.units import Unit, bilingual_tags, open_units
from glassformer.errors import InputError
from glassformer.text.charset import Encoding, decode
from glassformer.text.lines import split_lines
from glassformer.text.streams import InputFile

MAX_CATALOGUE_CHARACTERS = 100_000_000  # polib holds it all in memory

CHARSET = rb'"Content-Type:[^"]*charset=([\w-]+)'
# polib reads none of these. A doubled backslash is matched too, so that it starts none.
_ESCAPED_BYTES = re.compile(r"\\\\|(?:\\[23][0-7]{2}|\\x[89a-fA-F][0-9a-fA-F])+")
_FIRST_ENTRY = re.compile(r'(?:#[^\r\n]*+\s++)*+msg(?:id|ctxt) +"')


def recognises(file: InputFile, start: str) -> bool:
    looks_so = bool(_FIRST_ENTRY.match(start)) and file.suffix not in (".csv", ".tsv")
    return file.suffix in (".po", ".pot") or looks_so


def open_file(file: InputFile, encoding: Encoding, wanted: Wanted, choices: list[str]) -> Reader:
    choices += ["Format: PO", f"Encoding: {encoding}"]
    units = list(_units(_parse(file, encoding)))
    return open_units(file, lambda: iter(units), wanted, choices)


def _parse(file: InputFile, encoding: Encoding) -> polib.POFile:
    # Given a text in place of a file, polib would also end lines at U+2028 and its like.
    with tempfile.TemporaryDirectory() as folder:
        path, size, number = Path(folder, "copy.po"), 0, 0
        with path.open("w", encoding="utf-8") as copy:
            for number, line in enumerate(split_lines(file, decode(file, encoding.name)), 1):
                if (size := size + len(line) + 1) > MAX_CATALOGUE_CHARACTERS:
                    raise InputError(
                        f"{file} has more than {MAX_CATALOGUE_CHARACTERS:,} characters. "
                        "Export it as TMX, or as a table."
                    )
                if re.match(r'\s*(msg|")', line) and not re.fullmatch(r'[^"]*".*"\s*', line):
                    raise _malformed(file, number)  # polib would drop a letter for the quote
                copy.write(_ESCAPED_BYTES.sub(partial(_unescaped, encoding), line) + "\n")
            copy.write('msgid "end"\nmsgstr ""\n')  # polib can lose the last entry to a comment
        try:
            catalogue = polib.pofile(str(path), encoding="utf-8")
        except OSError as error:
            found = re.search(r"\(line (\d+)\)", str(error))
            raise _malformed(file, min(int(found[1]), number) if found else number) from error
    catalogue.pop()
    return catalogue


def _unescaped(encoding: Encoding, escapes: re.Match[str]) -> str:
    with suppress(UnicodeError):
        if escapes[0] != "\\\\":
            return (
                escapes[0].encode().decode("unicode_escape").encode("latin-1").decode(encoding.name)
            )
    return escapes[0]


def _malformed(file: InputFile, line: int) -> InputError:
    return InputError(
        f"Line {line} of {file} is not valid PO. Check its keyword and quotes, and that each "
        "msgid has a msgstr."
    )


def _units(catalogue: polib.POFile) -> Iterator[Unit]:
    header = catalogue.metadata
    tags = bilingual_tags(header.get("X-Source-Language", ""), header.get("Language", ""))
    singular = _singular_form(header.get("Plural-Forms", ""))
    for entry in catalogue:
        pairs = [(entry.msgid, entry.msgstr)]
        if forms := entry.msgstr_plural:
            others = [text for form, text in sorted(forms.items()) if form != singular]
            pairs = [(entry.msgid, forms.get(singular, ""))]
            pairs += ((entry.msgid_plural, text) for text in others or forms.values())
        if entry.obsolete:
            reason = "obsolete"
        elif not any(target.strip() for _, target in pairs):
            reason = "untranslated"
        else:
            reason = "fuzzy" if entry.fuzzy else ""
        texts = {tag: [Segment.plain(p[side]) for p in pairs] for side, tag in enumerate(tags)}
        yield Unit(entry.linenum or 1, texts, tags[0], reason)


def _singular_form(plural_forms: str) -> int:
    """Which msgstr is for one thing. Arabic's first, for example, is for none."""
    try:
        return int(gettext.c2py(plural_forms.partition("plural=")[2].partition(";")[0])(1))
    except (ValueError, ArithmeticError):  # no rule, or a template's: gettext's default holds
        return 0
