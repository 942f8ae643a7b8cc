"""gettext's PO catalogues, as a corpus of their finished translations."""

import gettext
import io
import re
from collections.abc import Iterator
from functools import partial
from heapq import merge

from glassformer.corpus.formats.file import CorpusFile
from glassformer.corpus.formats.inline import Segment
from glassformer.corpus.formats.units import TranslationUnit, bilingual_tags
from glassformer.errors import InputError
from glassformer.text.po import Entry, read_entries, unquote
from glassformer.text.rewrite import EditableText

MAX_CATALOGUE_CHARACTERS = 100_000_000  # it is held in memory

# A run of comments, and the obsolete entry that it may lead to
_COMMENTS = re.compile(
    r'(?m)^(?=#)(?:#(?!~ *msgid\b).*\n)*+(?P<obsolete>#~.*\n(?:#~ *(?:"|msgstr|msgid_).*\n)*+)?'
)


def read_units(file: CorpusFile) -> Iterator[TranslationUnit]:
    def malformed(line: int, cause: str) -> InputError:
        return InputError(f"Line {line} of {file} is not valid PO: {cause}.")

    source = EditableText(_read_whole(file))
    # Escaped bytes are in the file's encoding, unless that is UTF-16 or UTF-32.
    read = partial(unquote, encoding=re.sub("^utf.*", "utf-8", file.encoding.name), strict=False)
    headers = (one for one in read_entries(source, malformed) if not read(one.match["singular"]))
    header = next(headers, None)
    metadata = read(header.forms.get(0, "")) if header else ""
    fields = dict(re.findall(r"(?m)^([\w-]+):(.*)", metadata))
    tags = bilingual_tags(fields.get("X-Source-Language", ""), fields.get("Language", ""))
    singular = _singular_form(fields.get("Plural-Forms", ""))

    def unit(start: int, pairs: list[tuple[str, str]], reason: str) -> TranslationUnit:
        texts = {tag: [Segment.plain(p[side]) for p in pairs] for side, tag in enumerate(tags)}
        return TranslationUnit(source.line_at(start), texts, tags[0], reason)

    def current(entry: Entry) -> TranslationUnit:
        pairs = [(read(msgid), read(msgstr)) for msgid, msgstr in _pairs(entry, singular)]
        if not any(target.strip() for _, target in pairs):
            return unit(entry.start, pairs, "untranslated")
        return unit(entry.start, pairs, "fuzzy" if "fuzzy" in entry.flags else "")

    entries = (x for x in read_entries(source, malformed) if not header or x.start != header.start)
    obsolete = (x.start() for x in _COMMENTS.finditer(source.text) if x["obsolete"])
    return merge(
        map(current, entries), (unit(x, [], "obsolete") for x in obsolete), key=lambda x: x.line
    )


def _read_whole(file: CorpusFile) -> str:
    text = io.StringIO()
    for line in file.lines():
        text.write(line + "\n")
        if text.tell() > MAX_CATALOGUE_CHARACTERS:
            raise InputError(
                f"{file} has more than {MAX_CATALOGUE_CHARACTERS:,} characters. "
                "Export it as TMX, or as a table."
            )
    return text.getvalue()


def _pairs(entry: Entry, singular: int) -> list[tuple[str, str]]:
    msgid, plural, forms = entry.match["singular"], entry.match["plural"], entry.forms
    if not plural:
        return [(msgid, forms[0])]
    others = [text for form, text in sorted(forms.items()) if form != singular]
    return [(msgid, forms.get(singular, "")), *((plural, x) for x in others or forms.values())]


def _singular_form(plural_forms: str) -> int:
    """Which msgstr is for one thing. Arabic's first, for example, is for none."""
    try:
        return int(gettext.c2py(plural_forms.partition("plural=")[2].partition(";")[0])(1))
    except (ValueError, ArithmeticError):  # no rule, or a template's: gettext's default holds
        return 0
