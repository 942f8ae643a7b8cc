"""What can be seen to be wrong with a translation, without knowing either language."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

import regex

from glassformer.checkpoints.outputs import UNKNOWN_MARK
from glassformer.text.spans import STAND_INS, UNSPACED

ProblemKind = Literal[
    "lost", "repeated", "loop", "omission", "addition", "untranslated", "unknown", "script", "cut",
    "split", "respelt", "invented", "negation", "order", "number", "broken",
]  # fmt: skip

_MIN_RATIO, _MAX_RATIO = 0.58, 2.2  # an output's length, as a share of its source's
_REPEATED_SYLLABLE = regex.compile(r"(\p{L}{2,8}?)\1{2,}")
_WORDS = regex.compile(rf"[{UNSPACED}]|\w+")
_STAND_IN = regex.compile(rf"{STAND_INS[0][0]}\d+")  # or what a model has made of one
_LONG_WORD = regex.compile(r"\p{L}{3,}")
_NAME = regex.compile(r"(?<=[\w,] )\p{Lu}\p{Ll}{3,}\b")
_DIGITS = regex.compile(r"(?<!N)[0-9]+")
_NUMBER_WORD = regex.compile(
    r"(?i)\b(?:one|two|three|thir|four|fort[yi]|fi[vf]|six|seven|eight|nin[et]|ten(?:th)?\b|eleven"
    r"|twe|hundred|thousand|\w+illion|first|second|half|quarter|dozen|noon|midn|decade|o'clock)"
)
_WIDE = regex.compile(r"[\p{Han}\p{Hangul}]")


class Problem(NamedTuple):
    kind: ProblemKind
    message: str


def has_problem(problems: Iterable[Problem], *kinds: ProblemKind) -> bool:
    return any(one.kind in kinds for one in problems)


def problems_of(source: str, output: str, is_word: Callable[[str], bool]) -> list[Problem]:
    found, (ours, theirs) = [], (_WORDS.findall(text.casefold()) for text in (source, output))
    given, written = _length(source), _length(output)
    (asked, _), (repeats, part) = _most_repeated(ours), _most_repeated(theirs)
    is_label = len(ours) == 1 and source[-1].isalpha()
    syllable = _REPEATED_SYLLABLE.search(output)
    if repeats > max(2, asked):
        found.append(Problem("loop", f'it repeats "{part}" {repeats} times'))
    elif syllable and not _REPEATED_SYLLABLE.search(source) and len(syllable[0]) > 6:
        found.append(Problem("loop", f'it repeats "{syllable[1]}" within a word'))
    elif asked > max(2, repeats) and len(set(ours)) <= 2:
        found.append(Problem("omission", f"it repeats {repeats} times what the source has {asked}"))
    elif not theirs or written + 5 < _MIN_RATIO * given:
        found.append(Problem("omission", "it is much shorter than its source, so part may be lost"))
    elif written - 12 > _MAX_RATIO * given or (is_label and len(output.split()) > len(ours) + 1):
        found.append(
            Problem("addition", "it is much longer than its source, so part may be made up")
        )
    if (written_stand_ins := _stand_ins(output)) and (
        stray := written_stand_ins - _stand_ins(source)
    ):
        found.append(Problem("addition", f'the model made up "{min(stray)}"'))
    if ours == theirs and sum(x.islower() or is_word(x) for x in _LONG_WORD.findall(source)) > 1:
        found.append(Problem("untranslated", "it is a copy of its source"))
    if output.count(UNKNOWN_MARK) > source.count(UNKNOWN_MARK):
        word = next(word for word in output.split() if UNKNOWN_MARK in word)
        found.append(Problem("unknown", f'the model cannot spell "{word}"'))
    return found


def respelt_names(source: str, output: str, is_rare: Callable[[str], bool]) -> Iterator[Problem]:
    """Only a near miss counts, since a name may rightly be translated or transliterated."""
    for name in _NAME.findall(source):
        if name not in output and is_rare(name):
            written = (word for word in _WORDS.findall(output) if word not in source)
            if near := next(filter(regex.compile(f"(?:{name}){{e<=1}}").fullmatch, written), None):
                yield Problem("respelt", f'the model wrote "{near}" for "{name}"')


def invented_number(english: str, output: str) -> str | None:
    """Digits that the source has neither as digits nor, as far as can be seen, as words."""
    given = _DIGITS.findall(english)
    extra = (one for one in _DIGITS.findall(output) if one.strip("0") and one not in given)
    found = next(extra, None)
    return None if found and _NUMBER_WORD.search(english) else found


def _stand_ins(text: str) -> set[str]:
    return set(_STAND_IN.findall(text))


def _length(text: str) -> int:
    """A Chinese character or a Korean syllable says as much as three letters."""
    return len(text) + (0 if text.isascii() else 2 * len(_WIDE.findall(text)))


def _most_repeated(words: list[str]) -> tuple[int, str]:
    """How often words follow themselves, or four of them come back, and which."""
    most = 1, ""
    if len(set(words)) == len(words):
        return most
    for size in range(1, 4):
        run = 0
        for at in range(size, len(words)):
            run = run + 1 if words[at] == words[at - size] else 0
            if run // size + 1 > most[0]:
                most = run // size + 1, " ".join(words[at - size + 1 : at + 1])
    phrases = Counter(zip(*(words[at:] for at in range(4)), strict=False)).most_common(1)
    return max([most, *((count, " ".join(phrase)) for phrase, count in phrases)])
