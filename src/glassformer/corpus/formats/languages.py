"""The names and codes under which languages head a column."""

import re
from collections.abc import Sequence
from functools import cache

from babel import Locale
from babel.core import get_global

from glassformer.corpus.formats.file import CorpusFile
from glassformer.errors import InputError

# The languages that may head a column: each one's code, and its names that `_codes` does not get
# from Babel. Babel has the native names too, but loading every locale takes 0.6 s and 80 MB.
_LANGUAGES = """
af, am አማርኛ, ar العربية, az azərbaycanca, be беларуская, bg български, bn বাংলা,
bs bosanski, ca català, cs čeština česky, cy cymraeg, da dansk,
de alemão tedesco duits tyska niemiecki немецкий 德语, el ελληνικά,
en inglês inglese engels engelsk engelska angielski angličtina
  английский англійська ingilizce 英语 英文 英語 영어,
eo, es espanol castellano espanhol spagnolo испанский, et eesti, eu euskara,
fa farsi فارسی, fi suomi, fr francais francês francese frans французский, ga gaeilge,
gl galego, gu ગુજરાતી, ha, he עברית, hi हिन्दी हिंदी, hr hrvatski, hu magyar,
hy հայերեն, id, is íslenska, it, ja jp 日本語, ka ქართული, kk қазақша, km, kn ಕನ್ನಡ,
ko 한국어, la latina, lt lietuvių, lv latviešu, mk македонски, ml മലയാളം, mn монгол,
mr मराठी, ms melayu, mt malti, ne नेपाली, nl nederlands, no nb nob norsk bokmål,
pa ਪੰਜਾਬੀ, pl polski, pt português portugues, ro română, ru русский, si සිංහල,
sk slovenčina, sl slovene slovenščina, sq shqip, sr српски srpski, sv svenska,
sw kiswahili, ta தமிழ், te తెలుగు, th ไทย, tl tgl fil filipino, tr türkçe,
uk українська, ur اردو, uz, vi, xh isixhosa, yo yorùbá, zh cn mandarin 中文 汉语, zu isizulu
"""
_WORDS_NOT_CODES = {"alb", "als", "arm", "geo", "ice", "mac", "may", "mol", "per", "wel"}
_TAG = re.compile(r"([a-z]{2,3})(?:[-_](?:[a-z]{2}|\d{3}|latn|cyrl|arab|deva|han[stg]|jpan))+")
_SCRIPT = re.compile(r"\b(han[st]|latn|cyrl|arab|deva)\b")
_IMPLIED_SCRIPTS = {
    "hans": r"chs|simplified|zh-(cn|sg)",
    "hant": r"cht|traditional|zh-(tw|hk|mo)",
}


@cache
def _codes() -> dict[str, str]:
    """The two-letter code for each name and each three-letter code."""
    codes = {name: row[0] for row in map(str.split, _LANGUAGES.split(",")) for name in row}
    known = set(codes.values())
    for locale in ("en", "de", "fr", "es"):
        codes |= {name.lower(): x for x, name in Locale(locale).languages.items() if x in known}
    for alias, code in get_global("language_aliases").items():
        if len(alias) == 3 and code in known and alias not in _WORDS_NOT_CODES:
            codes[alias] = code
    return codes


def language_code(name: str) -> str | None:
    """`de` for `DE`, `de-AT`, `deu`, `German` or `Deutsch`; None for what is not a language."""
    name = name.strip().lower()
    tag = _TAG.fullmatch(name)
    return _codes().get(tag[1] if tag else name)


def script_of(name: str) -> str | None:
    """`hant` for `zh-Hant`, `zh_TW` or `Chinese (Traditional)`; None where a name does not say."""
    name = name.strip().lower().replace("_", "-")
    if stated := _SCRIPT.search(name):
        return stated[1]
    implied = (key for key, signs in _IMPLIED_SCRIPTS.items() if re.search(rf"\b({signs})\b", name))
    return next(implied, None)


def sides_for_model(
    file: CorpusFile,
    names: Sequence[str],
    codes: Sequence[str | None],
    languages: Sequence[str | None],
) -> list[list[int]]:
    """Which of the names may be the model's source, and which its target.

    `codes` has each name's language. A language that no name has may be in a column that names
    none, and one that is not known in any other.
    """
    named = [_in_language(one, names, codes) if one else [] for one in languages]
    others = [index for index in range(len(names)) if index not in named[0] + named[1]]
    sides = [
        found or [index for index in others if not (language and codes[index])]
        for language, found in zip(languages, named, strict=True)
    ]
    if not all(sides) or len({*sides[0], *sides[1]}) < 2:
        ends = zip(("from", "into"), languages, strict=True)
        direction = " ".join(f"{word} {language}" for word, language in ends if language)
        raise InputError(
            f"The model translates {direction}, but {file} has {', '.join(map(repr, names[:12]))}. "
            "Use a file in the model's languages, or choose two with --columns SOURCE,TARGET."
        )
    return sides


def _in_language(language: str, names: Sequence[str], codes: Sequence[str | None]) -> list[int]:
    """Another region will do, if the model's own is not there. Another script will not."""
    spelled = [name.lower().replace("_", "-") for name in (language, *names)]
    if spelled[0] in spelled[1:]:
        return [index for index, name in enumerate(spelled[1:]) if name == spelled[0]]
    code, script = language_code(language) or spelled[0].partition("-")[0], script_of(language)
    found = (index for index, one in enumerate(codes) if one == code)
    return [index for index in found if not script or script_of(names[index]) in (script, None)]
