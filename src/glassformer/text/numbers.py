"""Numbers, amounts and times of day, as another language writes the same value."""

from decimal import Decimal
from functools import cache

import regex
from babel import Locale, UnknownLocaleError
from babel.numbers import format_compact_decimal, get_decimal_symbol, get_group_symbol

from glassformer.text.rewrite import Change

Languages = tuple[str | None, str | None]  # the source's and the target's, where known

_NUMERAL = r"""(?:
    \d{1,3}(?:\ \d{3})+\b(?:[.,]\d+)? | (?:\.(?=\d))?\d++(?:[.,'’\u00a0\u202f\u2009]\d++)*+
)"""
_CLOCK = r"(?:1[0-2]|0?[1-9])(?:[:.][0-5]\d){0,2}"
_NEW_SENTENCE = r"\ *$|\ +(?!\w+day\b)\p{Lu}\p{Ll}*\b"  # with which p.m. shares its full stop
_HALF_OF_DAY = rf"[\ \u202f]?(?P<half>[apAP])(?:\.\ ?[mM]\b(?:\.(?!{_NEW_SENTENCE}))?|[mM]\b)"
# A unit is a sign, or letters that cannot be a word, or one of the few that could.
_UNIT = r"""(?:
    [°µμ]\p{L}{0,3} | [\p{Sc}%‰Ω](?![\w%]) | \p{L}{1,4}(?=\p{No}|/\p{L}{1,4}\b)
  | (?:[b-df-hj-np-tv-xzB-DF-HJ-NP-TV-XZ]{2,4} | [ghlmstABCFJKLNVW] | [kMGT]iB | [kmMG]?(?:Ah|Pa|eV)
    | [mn]?mol | k?cal | (?:fl\.?\ )?oz | psi | [dp]pi | min | sec | mi | yds? | ha | [mk]A | IU
    ) \b(?!['’])
)\p{No}*+(?:/\p{L}{1,4}\p{No}*+)*+"""
_NUMBER = rf"""
    ENGLISH (?P<clock>{_CLOCK})
    (?:{_HALF_OF_DAY}
      | (?=(?:\ ?[-–]\ ?|\ (?:to|and|or|until|till)\ )(?P<until>{_CLOCK}){_HALF_OF_DAY}))
  | (?P<time>[012]?\d(?::[0-5]\d){{1,2}})(?![:.]?\d|-)
  | (?P<phone>(?:\+\d|0\d|\(\d)[\d()]*+(?:[\ -](?:\d{{2,}}|\(\d+\)))+)
  | (?P<sign>[-−+±~≈<>≤≥]?) (?P<currency>(?:[A-Z]{{0,3}}\p{{Sc}}\ ?)?)
    (?P<digits>-?{_NUMERAL}(?:%?[-–/×x:^]\p{{Sc}}?{_NUMERAL})*+(?:\p{{No}}+|\ [¼-¾⅐-⅞])?|\p{{No}}+)
    (?:[\ -]?(?P<scale>(?i:SCALES))\b | (?P<short>bn|tn|(?<=\p{{Sc}}\ ?[\d.,–-]+)(?i:k|mn?|bn?))\b)?
    (?P<unit>(?!(?:st|nd|rd|th|s)\b)(?:[\ -]?{_UNIT}|\p{{Latin}}{{1,5}}))?
"""
_SHORT_SCALE = {"k": 3, "m": 6, "mn": 6, "b": 9, "bn": 9, "tn": 12}  # after an English amount
# "Python 3.11", "section 2.5" and "at 10.30" name something, where "Add 2.5 cups" measures.
_NO_NAME = (
    "About|Around|Almost|Nearly|Only|Just|Over|Some|The|An?|In|At|Of|For|From|With"
    "|Add|Take|Use|Mix|Cut|Pour|Drink|Eat|Buy|Pay|Give|Wait|Walk|Rated|Costs"
)
_BEFORE_LABEL = regex.compile(
    rf"(?r)(?:(?:\b(?!(?:{_NO_NAME}) )\p{{L}}*\p{{Lu}}\p{{L}}*|§) (?:[\d.]+,? (?:and |or |to )?)?"
    r"|(?i:\b(?:version|release|section|chapter|fig(?:ure|\.)|table|step|clause|article|paragraph"
    r"|item|rule|exercise|equation)s?) (?:\d.*)?)$"
)
_MEASURE = regex.compile(
    r" (?:per\w*|of|out|times|\w*(?:gram|met(?:re|er)|lit(?:re|er)|second|watt|byte|spoon)s?|feet"
    r"|(?:minute|hour|day|week|month|year|mile|inche|pound|ounce|ton|tonne|kilo|cup|degree|point"
    r"|dollar|euro|cent|star|unit|tablet|gallon|volt)s)\b"
)

_TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
_ONES = "one|two|three|four|five|six|seven|eight|nine"
_BELOW_100 = (
    rf"(?:(?:{_TENS})(?:[- ](?:{_ONES}))?|(?:thir|four|fif|six|seven|eigh|nine)teen"
    rf"|ten|eleven|twelve|{_ONES})"
)
_BELOW_1000 = rf"(?:(?:{_ONES}) hundred(?: (?:and )?{_BELOW_100})?|{_BELOW_100})"
_IN_WORDS = regex.compile(
    rf"(?i)(?<![\w-]|point )(?P<count>{_BELOW_1000}(?: thousand(?: (?:and )?{_BELOW_1000})?)?)"
    r"(?: (?P<scale>[mb]illion|trillion))?\b(?![- ](?:first|second\b|third|\w+th)s?\b)"
)
_MAY_BE_IN_WORDS = regex.compile(rf"(?i)(?:ty|dred|sand)[- ](?:and|{_BELOW_100})|[br]illion")


@cache
def locale_of(language: str | None) -> Locale | None:
    try:
        return Locale.parse(language.replace("-", "_")) if language else None
    except (UnknownLocaleError, ValueError):
        return None


class NumberFormat:
    """Without both languages, a number is found and kept as it is typed."""

    def __init__(self, languages: Languages) -> None:
        source, target = map(locale_of, languages)
        self._target = target if source else None
        self._english = source is None or source.language == "en"
        self._powers = _words_for_powers(source) if source and target else {}
        group, point = _separators(source or Locale("en"))
        self._quantity = regex.compile(
            rf"(?P<whole>0?|[1-9]\d*|[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}})"
            rf"(?:[{point}](?P<part>\d+))?"
        )
        scales = "|".join(map(regex.escape, self._powers)) or "(*FAIL)"
        english = "" if self._english else "(*FAIL)"  # "am" is a German word too
        pattern = _NUMBER.replace("ENGLISH", english)
        self.pattern = regex.compile(pattern.replace("SCALES", scales), regex.VERBOSE)

    def localise(self, number: regex.Match[str]) -> str:
        """A match of `pattern`, for the target language."""
        if self._target is None or number["time"] or number["phone"] or self._is_label(number):
            return number[0]
        if number["clock"]:
            return number[0] if self._target.language == "en" else _on_24_hour_clock(number)
        power = self._powers.get((number["scale"] or "").lower(), 0)
        if number["short"] and self._english:
            power = _SHORT_SCALE[number["short"].lower()]
        digits, unit = self._scaled(number["digits"], power), number["unit"] or ""
        if power and number["currency"]:  # "$2 Milliarden" would read as two dollars
            return f"{number['sign']}{digits} {number['currency'].strip()}{unit}"
        suffix = "" if power else number["short"] or ""
        return number["sign"] + number["currency"] + digits + suffix + unit

    def in_words(self, text: str) -> list[Change]:
        """English numbers that models get wrong: forty-seven and two billion, but not forty."""
        if not (self._english and _MAY_BE_IN_WORDS.search(text)):
            return []
        from text_to_num import text2num

        found = []
        for words in _IN_WORDS.finditer(text):
            value = text2num(words["count"].lower(), "en")
            power = self._powers.get((words["scale"] or "").lower(), 0)
            if (power > 6 and self._target) or (value > 20 and len(str(value).rstrip("0")) > 1):
                end = words.end() if self._target else words.end("count")
                found.append((words.start(), end, self._scaled(str(value), power)))
        return found

    def with_separators(self, text: str, power: int = 0) -> str:
        """Each numeral times 10^power. One that is no quantity, such as 1.2.3, stays."""

        def rewritten(numeral: regex.Match[str]) -> str:
            quantity = self._quantity.fullmatch(numeral[0])
            if self._target is None or quantity is None or len(numeral[0]) > 24:
                return numeral[0]
            whole = regex.sub(r"\D", "", quantity["whole"])
            value = Decimal(f"{whole or 0}.{quantity['part'] or ''}").scaleb(power)
            grouped = power or whole != quantity["whole"]
            group, point = _separators(self._target)
            return format(value, ",f" if grouped else "f").translate({44: group[0], 46: point})

        return regex.sub(rf"(?V1x){_NUMERAL}", rewritten, text)

    def _scaled(self, digits: str, power: int) -> str:
        if not (power and self._target):
            return self.with_separators(digits)
        like = 1 if digits == "1" else 2  # for the singular or the plural
        name = format_compact_decimal(like * 10**power, format_type="long", locale=self._target)
        if not regex.fullmatch(rf"{like}\s\D+", name):  # Japanese and Hindi count by other powers
            return self.with_separators(digits, power)
        return self.with_separators(digits) + name[1:]

    def _is_label(self, number: regex.Match[str]) -> bool:
        if not (self._english and regex.fullmatch(r"\d+\.\d\d?", number[0])):
            return False
        text, (start, end) = number.string, number.span()
        before = text[max(0, start - 40) : start]
        is_heading = not before.strip("# ") and text[end : end + 2].strip().isupper()
        is_time = before.endswith(" at ") and regex.fullmatch(r"[12]?\d\.[0-5][05]", number[0])
        names = is_heading or is_time or _BEFORE_LABEL.search(before)
        return bool(names) and not _MEASURE.match(text, end)


@cache
def number_format(languages: Languages) -> NumberFormat:
    return NumberFormat(languages)


def _separators(locale: Locale) -> tuple[str, str]:
    """What may stand between groups of digits, the usual one first, and the decimal point."""
    group = get_group_symbol(locale)
    others = "'’\u00a0\u202f\u2009" + (" " if group.isspace() else "")
    return group + others, get_decimal_symbol(locale)


def _words_for_powers(locale: Locale) -> dict[str, int]:
    """Such as billion: 9. The longest come first."""
    powers = {
        words[1].lower(): len(size) - 1
        for by_size in locale.compact_decimal_formats["long"].values()
        for size, pattern in by_size.items()
        if (words := regex.fullmatch(r"0\s(\p{L}[\p{L} ]+)", pattern.pattern))
    }
    return dict(sorted(powers.items(), key=lambda item: -len(item[0])))


def _on_24_hour_clock(time: regex.Match[str]) -> str:
    hour, *rest = regex.split("[:.]", time["clock"])
    afternoon = time["half"].lower() == "p"
    if time["until"] and int(hour) % 12 > int(regex.split("[:.]", time["until"])[0]) % 12:
        afternoon = not afternoon  # from 9 to 5 p.m.
    return ":".join([str(int(hour) % 12 + 12 * afternoon), *(rest or ["00"])])
