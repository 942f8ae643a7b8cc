"""Gettext catalogues. Empty translations are filled and marked fuzzy; all else stays."""

import gettext
import re
from functools import partial

from glassformer.documents.formats.icu import translate_string
from glassformer.documents.passages import Passages
from glassformer.text.charset import declare_utf8
from glassformer.text.po import PO_ENCODING, Entry, quote, read_entries, recode_escapes, unquote
from glassformer.text.rewrite import EditableText

ENCODING_DECLARATION = PO_ENCODING

_OWN_COMMENT = "# glassformer: "
_UNNAMED_DIRECTIVE = re.compile(r"%[^\sA-Za-z%(]*[A-Za-z]")


def rewrite(text: str, passages: Passages) -> str:
    if (declared := PO_ENCODING.search(text)) and declared["name"].upper() != "UTF-8":
        text = recode_escapes(declare_utf8(text, PO_ENCODING), declared["name"])
    source = EditableText(text)
    counts = None
    for entry in read_entries(source, partial(passages.malformed, "PO")):
        if _is_empty(entry.match["singular"]):
            counts = counts or _counts(entry, source, passages)
        elif not entry.match["plural"]:
            _fill(source, entry, [[1]], passages)
        else:
            # With no rule, gettext counts as English does.
            english = [[1], *[[0, 2]] * max(1, len(entry.forms) - 1)]
            _fill(source, entry, counts or english, passages)
    return source.edited()


def _counts(header: Entry, source: EditableText, passages: Passages) -> list[list[int]] | None:
    """The numbers that each plural form is for."""
    fields = unquote(header.forms.get(0, ""), strict=False)
    size = re.search(r"nplurals\s*=\s*(\d\d?)\b", fields)
    if not size:
        return None
    counts: list[list[int]] = [[] for _ in range(int(size[1]))]
    rule = re.search(r"\bplural\s*=([^;\n]*)", fields)
    try:
        form_of = gettext.c2py(rule[1] if rule else "n != 1")
        for count in range(200):
            counts[form_of(count)].append(count)
    except (ValueError, ArithmeticError, IndexError) as error:
        cause = f"its Plural-Forms has no rule that chooses among {size[1]} forms"
        raise passages.malformed("PO", source.line_at(header.match.start()), cause) from error
    return counts


def _fill(source: EditableText, entry: Entry, counts: list[list[int]], passages: Passages) -> None:
    """Translate what is missing, all of it or nothing, and note the warnings in comments."""
    filled = {n: form for n, form in entry.forms.items() if not _is_empty(form)}
    missing = [n for n in range(len(counts)) if n not in filled]
    if not missing:
        return
    match, kinds = entry.match, entry.flags
    place, before = f"Line {source.line_at(match.start())}", len(passages.flags)
    try:
        singular, plural = unquote(match["singular"]), unquote(match["plural"] or match["singular"])
    except ValueError:
        passages.leave(place, "it has an escape that stands for no character")
    else:
        fits = [_singular_fits(singular, plural, each, kinds) for each in counts]
        originals = {n: singular if fits[n] else plural for n in missing}
        new = {
            text: translate_string(text, passages, place, is_java="java-format" in kinds)
            for text in dict.fromkeys(originals.values())
        }
        filled = filled | {n: quote(new[text]) for n, text in originals.items()}
        if len(counts) > 1 and fits.count(False) > 1 and plural in new:
            passages.flag(place, f"{fits.count(False)} of its forms get one plural. Check them")
    flags = passages.flags[before:]
    comments = re.sub(rf"(?m)^{_OWN_COMMENT}.*\n", "", entry.comments)
    if not passages.left_any(since=before):
        keyword = "msgstr[{}]" if match["plural"] else "msgstr"
        lines = (keyword.format(n) + filled[n] for n in sorted(filled))
        source.replace(*match.span("forms"), "\n".join(lines))
        comments = comments if "fuzzy" in kinds else _with_fuzzy(comments)
    notes = dict.fromkeys(f"{_OWN_COMMENT}{flag.message}.\n" for flag in flags)
    context = source.text[match.start() : match.start("key")]
    marks = "".join(flag.mark for flag in flags)
    source.replace(entry.start, match.start("key"), "".join(notes) + comments + context + marks)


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


def _is_empty(strings: str) -> bool:
    return not unquote(strings, strict=False)
