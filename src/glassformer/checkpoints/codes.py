"""Language codes, from the many spellings of models and clients to one: en, pt-BR, zh-Hant."""

from collections.abc import Collection
from functools import cache, lru_cache
from typing import NamedTuple

from babel.core import Locale, get_global

# Where LibreTranslate or OPUS-MT differs from CLDR
_ALIASES = {"zt": "zh_Hant", "pb": "pt_BR", "pob": "pt_BR", "tl": "tl", "tgl": "tl", "fil": "tl"}
_NO_ONE_LANGUAGE = ("mul", "und", "mis", "zxx")
_LONGEST = 40  # characters of a code


class _Parts(NamedTuple):
    language: str
    script: str
    region: str

    @property
    def written_in(self) -> str:
        """The script that is named, or else the usual one."""
        likely = get_global("likely_subtags")
        usual = likely.get(f"{self.language}_{self.region}") or likely.get(self.language)
        return self.script or (_split(str(usual)).script if usual else "")

    def __str__(self) -> str:
        return "-".join(filter(None, self))


def short_code(code: str) -> str:
    """deu is de, pb is pt-BR, and eng_Latn is en, since that script goes without saying."""
    parts = _parts(code)
    if parts.language == "zh":  # which has no script that goes without saying
        return str(parts._replace(script=parts.written_in))
    plain = parts._replace(script="")
    return str(plain if plain.written_in in (parts.script, "") else parts)


@cache
def short_codes(codes: tuple[str, ...]) -> dict[str, str]:
    """For each of one model's codes. Where two would be the same, the later keeps its own."""
    found: dict[str, str] = {}
    for code in sorted(codes):
        own = str(_split(code))
        found[code] = own if (short := short_code(code)) in found.values() else short
    return found


def closest(asked: str, known: Collection[str]) -> str | None:
    """The one of these that serves for `asked`: en for en-US, but not zh-Hans for zh-TW."""
    if len(asked) > _LONGEST:
        return None
    if (typed := str(_split(asked))) in known:
        return typed
    wanted = _parts(asked)
    languages = ("nb", "no") if wanted.language in ("nb", "no") else (wanted.language,)
    fitting = [
        (parts.region != wanted.region, parts.language != wanted.language, len(code), code)
        for code in known
        if (parts := _parts(code)).language in languages
        and parts.written_in in (wanted.written_in, "")
        and (not (parts.region and wanted.region) or parts.region == wanted.region)
    ]
    return min(fitting)[-1] if fitting else None


def find_language(asked: str, codes: Collection[str]) -> str | None:
    """The one of a model's codes for a language's name or code, in whatever script or region."""
    if asked in codes or len(asked) > _LONGEST:
        return asked if asked in codes else None
    wanted = code_of_name(asked) or asked
    own = {_parts(code).language: code for code in codes}
    return own.get(closest(_parts(wanted).language, own) or "")


def is_language(code: str) -> bool:
    """False for a group, such as roa, and for what CLDR does not know."""
    language = _split(code).language
    return language in _names() and language not in _NO_ONE_LANGUAGE


def language_name(code: str) -> str:
    return _names().get(code.replace("-", "_"), code)


def code_of_name(name: str) -> str | None:
    """From a language's name in English."""
    named = (code for code, text in _names().items() if text.lower() == name.strip().lower())
    return next(map(short_code, named), None)


@cache
def _names() -> dict[str, str]:
    return dict(Locale("en").languages)


def _split(code: str) -> _Parts:
    language, *more = code.strip().strip("<>").replace("-", "_").split("_")
    script = "-".join(one.title() for one in more if len(one) == 4)
    return _Parts(language.lower(), script, "-".join(one.upper() for one in more if len(one) != 4))


@lru_cache(maxsize=2048)
def _parts(code: str) -> _Parts:
    """An alias may say more than the language: prs is fa-AF, and must not pass for fa."""
    given = _split(code)
    alias = _ALIASES.get(given.language) or get_global("language_aliases").get(given.language)
    usual = _split(str(alias or given.language))
    return _Parts(usual.language, given.script or usual.script, given.region or usual.region)
