"""The last check: a finished line against its source, on everything that is not words.

It shares no pattern with the protection, so that one mistake cannot pass both.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from string import ascii_letters

import regex
from babel import Locale
from babel.numbers import NumberFormatError, parse_decimal

from glassformer.text.numbers import Languages, locale_of
from glassformer.translation.problems import Problem

# Languages differ in all of these. Any other punctuation is a sign, like every symbol.
_PUNCTUATION = set(".,;:!?'\"()/-…·¿¡。、，；：！？（）・،؛؟۔।॥։።‚„「」『』《》〈〉⁇")
_COMMON = _PUNCTUATION | set(ascii_letters + " ")
_WORDLIKE = ("L", "M", "Nd", "Z", "Pd", "Pi", "Pf", "Cf")
# A sign and what clings to it: %5.1f, {name, $user, \n, #tag
_TOKEN = regex.compile(
    r"(?<!\d)%(?:\(\w+\))?[-+#\d$.*]*[A-Za-z]+|[{$#@^=][A-Za-z\d]+|\\\w|(?<=\w)_[A-Za-z\d]+"
)
_BESIDE_NUMBER = regex.compile(r"(?<=\d\s?)[%°\p{Sc}]|[§\p{Sc}](?=\s?\d)")
_POSITIONAL = regex.compile(
    r"%%|(?<!\d)%[-+#\d.*]*[hlzjtL]*[A-Za-z]|\{(?:[:!][^{}]*)?\}|~[a-zA-Z]\b"
)
_EMPTY_PAIR = regex.compile(r"<(\w++)[^<>]*+>\s*</\1>|\[\s*\]\(")
_PAIR_IN_WORD = regex.compile(r"\w(?:<[^<>]*>)+\w")
_DIGITS = regex.compile(r"(?:(?<![\w.])\.)?\d+(?:[.,'’\u00a0\u202f\u2009]\d+)*")
_CLOCK = regex.compile(r"(?i)(?<![\d.,:])(\d\d?)(?:[:.](\d\d))?(?::\d\d)?\s?([ap])\.? ?m\b")
_TIME_OR_PRICE = regex.compile(r"(?<= at )[12]?\d\.\d\d\b(?!\s?[ap]\.?m)")
_SUFFIXES = {"k": 3, "m": 6, "mn": 6, "b": 9, "bn": 9, "tn": 12}

Readings = set[Decimal | str]


def differences(source: str, output: str, languages: Languages) -> Iterator[Problem]:
    """`broken` is what could break a program or a page, and `number` a value that has changed."""
    ours, theirs = _signs(source), _signs(output)
    for sign in _BESIDE_NUMBER.findall(output) if theirs else ():
        if sign not in ours:  # "5 percent" may become "5 %"
            del theirs[sign]
    if ours or theirs:
        yield from _broken(source, output, ours, theirs)
    if any(map(str.isdigit, source)) or "illion" in source:
        yield from _changed_numbers(source, output, *map(locale_of, languages))


def _signs(text: str) -> Counter[str]:
    others = {one for one in set(text) - _COMMON if not _is_wordlike(one)}
    return Counter(one for one in text if one in others) if others else Counter()


@cache
def _is_wordlike(character: str) -> bool:
    return character.isspace() or unicodedata.category(character).startswith(_WORDLIKE)


def _broken(
    source: str, output: str, ours: Counter[str], theirs: Counter[str]
) -> Iterator[Problem]:
    tokens = [
        Counter(x for x in _TOKEN.findall(text) if not _is_sum(x)) for text in (source, output)
    ]
    positional = [_POSITIONAL.findall(text) for text in (source, output)]
    empty = [len(_EMPTY_PAIR.findall(text)) for text in (source, output)]
    if lost := (ours - theirs) or (tokens[0] - tokens[1]):
        yield Problem("broken", f'the translation lacks "{next(iter(lost))}"')
    elif added := theirs - ours:
        yield Problem("broken", f'the translation adds "{next(iter(added))}"')
    elif positional[0] != positional[1]:
        yield Problem("broken", f'the translation changes the order of "{" ".join(positional[0])}"')
    elif empty[1] > empty[0] + len(_PAIR_IN_WORD.findall(source)):
        yield Problem("broken", "a link or a tag has lost its words")


def _is_sum(token: str) -> bool:
    return token[0] == "$" and token[1].isdigit()


def _changed_numbers(
    source: str, output: str, ours: Locale | None, theirs: Locale | None
) -> Iterator[Problem]:
    if not (ours and theirs):
        if unsure := regex.search(r"(?<![\d.,])[1-9]\d{0,2}[.,]\d{3}(?![.,]?\d)", source):
            yield Problem(
                "number",
                f'"{unsure[0]}" is left as typed, since the model does not name its languages. '
                "Give --source-language and --target-language",
            )
        ours = theirs = None
    if (unsure := _TIME_OR_PRICE.search(source)) and unsure[0] in output:
        yield Problem("number", f'"{unsure[0]}" is taken for a time of day, and left as typed')
    written: dict[Decimal | str, list[int]] = {}
    for at, (_, readings) in enumerate(_numbers(output, theirs)):
        for reading in readings:
            written.setdefault(reading, []).append(at)
    used = set[int]()
    for typed, readings in sorted(_numbers(source, ours), key=lambda number: len(number[1])):
        for places in (written.get(reading, []) for reading in readings):
            while places and places[-1] in used:
                places.pop()
            if places:
                used.add(places.pop())
                break
        else:
            yield Problem("number", f'the translation does not have the value of "{typed}"')
            return
    if ours and theirs:
        for word, power in _powers(ours).items():
            names = [one for one, other in _powers(theirs).items() if other == power]
            is_there = names and power > 6 and regex.search(rf"(?i)\b{word}", source)
            if is_there and not any(name[:-1] in output.lower() for name in names):
                yield Problem("number", f'the translation does not have the value of "{word}"')
                return


def _numbers(text: str, locale: Locale | None) -> Iterator[tuple[str, Readings]]:
    """Each as typed, and the values that it may have."""
    text = regex.sub(r"<(?:br\d+/|wbr)>", "", text)
    has_clock = (locale is None or locale.language == "en") and bool(_CLOCK.search(text))
    if has_clock:
        text = _CLOCK.sub(
            lambda at: f"{int(at[1]) % 12 + 12 * (at[3] in 'pP')}:{at[2] or ''}", text
        )
    text = text.replace(":00", " ")
    powers = _powers(locale) if locale else {}
    for number in _DIGITS.finditer(text):
        readings = _values(number[0], locale)
        values = [one for one in readings if isinstance(one, Decimal)]
        # What follows the number, or the range that it opens
        after = regex.match(r"([-–]\S??[\d.,]+)?[\s-]?(\p{L}+)", text, pos=number.end())
        word = after[2].lower() if after else ""
        if power := powers.get(word):
            readings = {one.scaleb(power) for one in values} or readings
        elif power := _SUFFIXES.get(word):
            readings |= {one.scaleb(power) for one in values}
        if has_clock and not power:  # from 7 to 9 p.m.
            readings |= {(one + 12) % 24 for one in values if one <= 12}
        yield (f"{number[0]} {word}" if word in powers else number[0]), readings


def _values(digits: str, locale: Locale | None) -> Readings:
    """As typed too, unless another language would read that as another value."""
    is_ambiguous = regex.fullmatch(r"\d{1,3}[.,]\d{3}", digits) and digits[0] != "0"
    readings: Readings = set() if is_ambiguous and locale else {digits}
    if locale and len(digits) < 25:
        group = locale.number_symbols["latn"]["group"]
        spelt = regex.sub(r"['’\s]", group, digits)
        if not regex.search(
            rf"{regex.escape(group)}(?!(?:\d\d{regex.escape(group)})*\d{{3}}(?!\d))", spelt
        ):
            try:
                readings.add(parse_decimal(spelt, locale))
            except NumberFormatError:
                readings.add(digits)
    return readings or {digits}


@cache
def _powers(locale: Locale) -> dict[str, int]:
    """The words for thousands, millions and so on, and their short forms of three letters."""
    return {
        word: len(size) - 1
        for by_plural in locale.compact_decimal_formats.values()
        for by_size in by_plural.values()
        for size, form in by_size.items()
        if form.pattern.count("0") == 1
        and len(word := form.pattern.strip("0\u00a0 '.").lower()) > 2
    }
