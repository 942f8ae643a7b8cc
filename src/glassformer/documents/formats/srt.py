"""SubRip subtitles. A sentence that runs over lines or cues is translated whole, then divided."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from datetime import timedelta
from itertools import accumulate, pairwise
from typing import NamedTuple

import regex
import srt

from glassformer.documents.passages import MARK, Passages
from glassformer.documents.tags import Kind, Piece, Tag, split_texts
from glassformer.documents.wrapping import CJK
from glassformer.text.rewrite import EditableText

MAX_JOINED_CUES = 4
MAX_PAUSE = timedelta(seconds=1.5)

_MARKUP = re.compile(r"<(?P<slash>/?)(?P<name>[a-zA-Z]+)(?:\s[^<>\n]*)?>|\{\\[^{}\n]*\}")
_LEAD = rf"(?:{_MARKUP.pattern})*"
_SPEAKER = re.compile(rf"{_LEAD}[-–—♪]")
_DASH = re.compile(r"[-–—♪](?!\d) *")
_BROKEN_TIMES = re.compile(r"^[ \t]*\d+:\d+\S* *-+ *>|^.*--> *\d+:\d|(?<=\n\n)\d+\n\d+:\d", re.M)
_CUT = regex.compile(rf" |(?<={CJK})(?={CJK})(?!\p{{P}})")


class _Cue(NamedTuple):
    offset: int
    text: str
    start: timedelta
    end: timedelta


def rewrite(text: str, passages: Passages) -> str:
    source = EditableText(text)
    for cues in _sentences(_cues(source, passages)):
        place = f"Line {source.line_at(cues[0].offset)}"
        if len(cues) == 1:
            turns = _turns(cues[0].text)
            new = ["\n".join(_wrap(_translate(turn, passages, place), turn) for turn in turns)]
        else:
            whole = _translate("\n".join(cue.text for cue in cues), passages, place)
            shares = _divide(whole, [cue.text for cue in cues])
            shares += shares[-1:] * (len(cues) - len(shares))  # too few words: they stay on screen
            new = [_wrap(share, cue.text) for share, cue in zip(shares, cues, strict=True)]
        for cue, content in zip(cues, new, strict=True):
            source.replace(cue.offset, cue.offset + len(cue.text), content)
    return source.edited()


def _cues(source: EditableText, passages: Passages) -> Iterator[_Cue]:
    def malformed(offset: int) -> Exception:
        cause = "a cue needs a number, then times such as 00:00:01,000 --> 00:00:02,500"
        return passages.malformed("SRT", source.line_at(offset), cause)

    text = source.text
    done = len(text) - len(text.lstrip())
    while done < len(text):
        # One cue at a time, because srt.parse does not tell where a cue's text is.
        if not (match := srt.SRT_REGEX.match(text, done)):
            raise malformed(done)
        content, offset, done = match[5], match.start(5), match.end()
        if broken := _BROKEN_TIMES.search(content):  # srt takes such a cue for the last one's text
            raise malformed(offset + broken.start())
        try:
            start, end = map(srt.srt_timestamp_to_timedelta, match.group(2, 3))
        except (ValueError, OverflowError) as error:
            raise malformed(match.start(2)) from error
        if content.strip():
            yield _Cue(offset + content.index(content.strip()), content.strip(), start, end)


def _sentences(cues: Iterator[_Cue]) -> Iterator[list[_Cue]]:
    group: list[_Cue] = []
    for cue in cues:
        if group and (len(group) == MAX_JOINED_CUES or not _runs_on(group[-1], cue)):
            yield group
            group = []
        group.append(cue)
    if group:
        yield group


def _runs_on(cue: _Cue, following: _Cue) -> bool:
    both = f"{cue.text}\n{following.text}"
    return (
        (cue.text[-1].isalnum() or cue.text[-1] == ",")
        and (following.text[0].islower() or following.text.startswith(("I ", "I'")))
        and following.start - cue.end <= MAX_PAUSE
        and not _MARKUP.search(both)
        and not any(map(_SPEAKER.match, both.split("\n")))
    )


def _turns(text: str) -> list[str]:
    """A cue's lines, in one group for each speaker."""
    turns: list[str] = []
    for line in text.split("\n"):
        if turns and turns[-1] and line and not _SPEAKER.match(line):
            turns[-1] += "\n" + line
        else:
            turns.append(line)
    return turns


def _translate(text: str, passages: Passages, place: str) -> str:
    text = re.sub(r"</([biu])>\n<\1>", "\n", text)  # italics that go on over a line
    pieces = list(split_texts([text], _MARKUP, _tag))
    first = next((n for n, piece in enumerate(pieces) if piece and isinstance(piece, str)), 0)
    lead: list[Piece] = []
    if dash := _DASH.match(str(pieces[first])):
        lead, pieces = [*pieces[:first], dash[0]], [dash.string[dash.end() :], *pieces[first + 1 :]]
    pieces = lead + passages.translate(pieces, place, reflow=True)
    return "".join(_escape(piece) if isinstance(piece, str) else piece.markup for piece in pieces)


def _tag(markup: re.Match[str]) -> Tag:
    if not markup["name"]:
        return Tag(Kind.MARK, markup[0])
    return Tag(Kind.CLOSE if markup["slash"] else Kind.OPEN, markup[0], markup["name"].lower())


def _escape(words: str) -> str:
    """SRT has no escapes, so what would be read as markup gets look-alikes."""
    look_alikes = str.maketrans("<>{}", "‹›()")
    return _MARKUP.sub(lambda match: match[0].translate(look_alikes), words).replace("-->", "→")


def _wrap(text: str, original: str) -> str:
    """On as many lines as the original."""
    return text if "\n" in text else "\n".join(_divide(text, original.split("\n")))


def _divide(text: str, originals: list[str]) -> list[str]:
    """Cut between words, into parts as long in proportion as the originals. Fewer if need be."""
    text = text.replace("\n", " ") if len(originals) > 1 else text
    masked = _MARKUP.sub(lambda match: "_" * len(match[0]), text)
    cuts = [match.start() for match in _CUT.finditer(masked)]
    ends = list(accumulate(len(original) + 1 for original in originals))
    marks = len(text) - len(MARK.sub("", text))  # at its start; they must not move a cut
    chosen, first = [0], 0
    for index, end in enumerate(ends[:-1][: len(cuts)]):
        last = max(first, len(cuts) - len(ends) + 1 + index)  # each later part needs a cut too
        ideal = marks + end / ends[-1] * (len(text) - marks + 1) - 1
        at = bisect_left(cuts, ideal, first, last)
        at -= at > first and ideal - cuts[at - 1] <= cuts[at] - ideal
        chosen.append(cuts[at])
        first = at + 1
    parts = [text[start:end].strip(" ") for start, end in pairwise([*chosen, len(text)])]
    return [part for part in parts if part]
