"""The names and codes under which languages head a column."""

import re
from collections.abc import Sequence

from glassformer.errors import InputError
from glassformer.text.streams import InputFile

# Two-letter code, three-letter codes, then names: in English, its own, and some in common use.
_TABLE = """
af afr afrikaans
am amh amharic አማርኛ
ar ara arb arabic العربية arabisch arabe árabe
az aze azerbaijani azərbaycanca
be bel belarusian беларуская
bg bul bulgarian български bulgarisch
bn ben bengali bangla বাংলা
bs bos bosnian bosanski
ca cat catalan català catalán
cs ces cze czech čeština česky tschechisch
cy cym welsh cymraeg
da dan danish dansk dänisch
de deu ger german deutsch allemand alemán alemão tedesco duits tyska niemiecki немецкий 德语
el ell gre greek ελληνικά griechisch
en eng english englisch anglais inglés inglês inglese engels engelsk engelska angielski
en angličtina английский англійська ingilizce 英语 英文 英語 영어
eo epo esperanto
es spa spanish español espanol castellano spanisch espagnol espanhol spagnolo испанский
et est estonian eesti
eu eus basque euskara
fa fas pes persian farsi فارسی persisch
fi fin finnish suomi finnisch
fr fra fre french français francais französisch francés francês francese frans французский
ga gle irish gaeilge
gl glg galician galego
gu guj gujarati ગુજરાતી
ha hau hausa
he heb hebrew עברית hebräisch
hi hin hindi हिन्दी हिंदी
hr hrv croatian hrvatski kroatisch
hu hun hungarian magyar ungarisch
hy hye armenian հայերեն
id ind indonesian
is isl icelandic íslenska
it ita italian italiano italienisch italien
ja jp jpn japanese 日本語 japanisch japonais japonés
ka kat georgian ქართული
kk kaz kazakh қазақша
km khm khmer
kn kan kannada ಕನ್ನಡ
ko kor korean 한국어 koreanisch
la lat latin latina latein
lt lit lithuanian lietuvių
lv lav latvian latviešu
mk mkd macedonian македонски
ml mal malayalam മലയാളം
mn mon mongolian монгол
mr mar marathi मराठी
ms msa malay melayu
mt mlt maltese malti
ne nep nepali नेपाली
nl nld dut dutch nederlands niederländisch néerlandais
no nb nor nob norwegian norsk bokmål norwegisch
pa pan punjabi ਪੰਜਾਬੀ
pl pol polish polski polnisch
pt por portuguese português portugues portugiesisch portugais portugués
ro ron rum romanian română rumänisch
ru rus russian русский russisch russe ruso
si sin sinhala සිංහල
sk slk slovak slovenčina
sl slv slovenian slovene slovenščina
sq sqi albanian shqip
sr srp serbian српски srpski
sv swe swedish svenska schwedisch
sw swa swh swahili kiswahili
ta tam tamil தமிழ்
te tel telugu తెలుగు
th tha thai ไทย
tl tgl fil tagalog filipino
tr tur turkish türkçe türkisch
uk ukr ukrainian українська ukrainisch
ur urd urdu اردو
uz uzb uzbek
vi vie vietnamese
xh xho xhosa isixhosa
yo yor yoruba yorùbá
zh cn zho chi cmn chinese mandarin 中文 汉语 chinesisch chinois chino
zu zul zulu isizulu
"""
_CODES = {name: row[0] for row in map(str.split, _TABLE.splitlines()) for name in row}
_TAG = re.compile(r"([a-z]{2,3})(?:[-_](?:[a-z]{2}|\d{3}|latn|cyrl|arab|deva|han[stg]|jpan))+")
_SCRIPT = re.compile(r"\b(han[st]|latn|cyrl|arab|deva)\b")
_IMPLIED_SCRIPTS = {
    "hans": r"chs|simplified|zh-(cn|sg)",
    "hant": r"cht|traditional|zh-(tw|hk|mo)",
}


def language_code(name: str) -> str | None:
    """`de` for `DE`, `de-AT`, `deu`, `German` or `Deutsch`; None for what is not a language."""
    name = name.strip().lower()
    tag = _TAG.fullmatch(name)
    return _CODES.get(tag[1] if tag else name)


def script_of(name: str) -> str | None:
    """`hant` for `zh-Hant`, `zh_TW` or `Chinese (Traditional)`; None where a name does not say."""
    name = name.strip().lower().replace("_", "-")
    if stated := _SCRIPT.search(name):
        return stated[1]
    implied = (key for key, signs in _IMPLIED_SCRIPTS.items() if re.search(rf"\b({signs})\b", name))
    return next(implied, None)


def sides_for_model(
    file: InputFile,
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
