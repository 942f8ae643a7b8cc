"""From what the model wrote to the user's sentence: each span in the place of its stand-in."""

import unicodedata
from collections import Counter
from functools import cache, lru_cache
from typing import NamedTuple

import regex

from glassformer.checkpoints.outputs import UNKNOWN_MARK
from glassformer.text.rewrite import Change, Range, Rewrite, overlapping
from glassformer.text.spans import UNSPACED, WORD, Span
from glassformer.translation.glossary import occurrences
from glassformer.translation.protection import ProtectedSentence

_OTHER_DIGIT = regex.compile(r"[^\D0-9]")
_NO_LAST_MARK = regex.compile(r"[\p{Thai}\p{Lao}]")  # scripts that end no sentence with one
_ORDINAL = regex.compile(r"\d(?:st|nd|rd|th)$")
_LAST_MARK = regex.compile(r"(?r)(?:\s?[.!?:;,…。！？：])*")
# A part of a sentence that starts so gets no capital.
_RUNS_ON = regex.compile(r"(?:\p{Ll}{1,2}|and|are|but|for|from|has|have|into|the|was|were|with) ")
_SPACED_LETTER = regex.compile(rf"[\p{{L}}\d--[{UNSPACED}]]", regex.V1)
# T5 has no Ä or Ö, and writes its unknown token for them. Few German words start with one.
_UMLAUT = regex.compile(
    rf"(?<!\w){UNKNOWN_MARK}(?:(?=(?P<o>ffn|ffent|l(?!te)|ster|stlich|ko|rtlich|fen))"
    r"|(?=nder|pfel|rzt|rger|rmel|hnlich|lte|mter|ußer|ngst|gypt|thiop|qu|sthet|ra\b))"
)


class Restored(NamedTuple):
    rewrite: Rewrite  # from what the model wrote
    placed: list[tuple[Range, Span]]  # in order, each with the place of its stand-in
    lost: list[Span]
    repeated: list[Span]


def restore(source: ProtectedSentence, output: str, is_prose: bool) -> Restored:
    changes: list[Change] = []
    placed: list[tuple[Range, Span]] = []
    lost: list[Span] = []
    repeated: list[Span] = []
    in_ascii = _OTHER_DIGIT.sub(lambda digit: str(unicodedata.digit(digit[0])), output)
    for stand_in in dict.fromkeys(one.stand_in for one in source.hidden):
        spans = [one.span for one in source.hidden if one.stand_in == stand_in]
        places = [Range(*one.span()) for one in _stand_in_pattern(stand_in).finditer(in_ascii)]
        placed += zip(places, spans, strict=False)
        lost += spans[len(places) :]
        remnant = None if stand_in[0].isdigit() else _remnant_pattern(stand_in, bool(places))
        if remnant and not remnant.search(source.text):
            changes += [(*one.span(), "") for one in [remnant.search(output)] if one]
        if stand_in != spans[0].kept:  # a real number may have been a word in the source too
            for start, end in places[len(spans) :]:
                repeated.append(spans[0])
                changes.append((start - output[:start].endswith(" "), end, ""))
    placed.sort()
    for place, span in placed:
        changes.append(_substitution(output, place, span, source.sentence, changes))
    if is_prose:
        if (
            _RUNS_ON.match(source.text)
            and output[:2].istitle()
            and not (placed and placed[0][0].start == 0)
        ):
            changes.append((0, 1, output[0].lower()))
        if output.startswith("-") and "-" not in source.text[:2] and output[1:2].isalpha():
            changes.append((0, 1, ""))  # the start of a compound whose first part came later
        changes += _match_ending(source.text, output, max((x[1] for x in changes), default=0))
    taken = sorted(Range(*change[:2]) for change in changes)
    for word in WORD.finditer(output) if source.all_caps else ():
        is_kept = any(word[0] in one.kept for one in source.shown if one.kind != "term")
        if not (is_kept or overlapping(taken, *word.span())):
            changes.append((*word.span(), word[0].upper()))
    if source.shown:
        rest, seen = Rewrite(output, ((*one, " ") for one in taken)).text, Counter[str]()
        for span in source.shown:
            seen[span.kept] += 1
            if len(occurrences(rest, span.kept)) < seen[span.kept]:
                lost.append(span)
    return Restored(Rewrite(output, changes), placed, lost, repeated[:1])


def with_umlauts(german: str) -> str:
    has_gap = UNKNOWN_MARK in german
    return _UMLAUT.sub(lambda gap: "Ö" if gap["o"] else "Ä", german) if has_gap else german


@cache
def _remnant_pattern(stand_in: str, is_written: bool) -> regex.Pattern[str]:
    """N1's digit, said twice or alone."""
    after = f"(?= {stand_in})" if is_written else r"(?![.,:]?\w)"
    return regex.compile(rf" ?(?<![\w.,:]){stand_in[1:]}{after}")


@lru_cache(maxsize=256)
def _stand_in_pattern(stand_in: str) -> regex.Pattern[str]:
    """A model may group the digits of 1500, and write 16:25 as 16.25."""
    if not stand_in[0].isdigit():
        return regex.compile(rf"{stand_in}(?!\d)")
    digits = regex.sub(r"(?<=^\d)(?=\d{3}$)", r"[.,\\s]?", stand_in).replace(":", r"(?:[:.]| ?h ?)")
    return regex.compile(rf"(?<![\dN]|\d[.,:]){digits}(?![.,:]?\d)")


def _substitution(
    output: str, place: Range, span: Span, sentence: str, done: list[Change]
) -> Change:
    """A span touches a word where it did in the source, and nowhere else."""
    start, end = place
    before, after = output[start - 1 : start], output[end : end + 1]
    touched = sentence[span.start - 1 : span.start], sentence[span.end : span.end + 1]
    kept, is_code = span.kept, span.kind in ("code", "count")
    if not touched[0].isalnum():
        kept = " " + kept if _SPACED_LETTER.match(before) else kept
    elif is_code and before == " " and all(one[1] != start for one in done):
        start -= 1
    if not touched[1].isalnum():
        if is_code and _SPACED_LETTER.match(after) and kept[-1].isalnum():
            kept += "'" if regex.match(r"s\b", output, pos=end) else " "
    elif is_code and after == " " and all(one[0] != end for one in done):
        end += 1
    return start, end, kept


def _match_ending(source: str, output: str, done: int) -> list[Change]:
    """A label gets no full stop, and keeps its colon or its dots."""
    ours, theirs = _LAST_MARK.match(source), _LAST_MARK.match(output, done)
    if not (ours and theirs and theirs.start()) or _NO_LAST_MARK.match(source[-1:]):
        return []
    is_label = ours[0] in (":", "...", "…") or (not ours[0] and source[-1:].isalnum())
    is_same = unicodedata.normalize("NFKC", theirs[0].strip()) == ours[0]
    is_ordinal = theirs[0] == "." and _ORDINAL.search(source)
    return [(*theirs.span(), ours[0])] if is_label and not (is_same or is_ordinal) else []
