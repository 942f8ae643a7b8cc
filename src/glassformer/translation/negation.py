"""Whether a translation has lost a "not"."""

import regex

from glassformer.text.numbers import Languages

# For each language, the words that negate a clause, and others that can carry a negation over.
_WORDS = {
    "en": (
        r"not|never|no(?![.,!]| (?:doubt|matter|longer than))|none|nobody|nothing|nowhere|neither"
        r"|cannot|without|\w+n['’]t",
        r"no|nor|hardly|barely|only|lack\w*|fail\w*|except|(?:un|in|im|dis|non)\w{4,}|\w+less|\w+-free",
    ),
    "de": (
        r"nicht|nichts|nie|niemals|niemand\w*|kein(?:e[mnrs]?|erlei)?|nirgend\w+|weder|ohne",
        r"nein|nicht\w+|kein\w+|kaum|erst|nur|außer|verbot\w+|fehl\w+|\w+(?:los|frei)e?[mnrs]?"
        r"|un(?!ser|ter[^b]|ten\b|iv)\w{3,}|egal|weniger|falsch\w*|statt|anstatt",
    ),
    "fr": (r"ne|n(?=['’])|jamais|aucune?|rien|sans", r"pas|non|ni|nul\w*|guère|(?:in|im|dé)\w{4,}"),
    "es": (r"no|nunca|jamás|nadie|nada|ning[uú]n\w*|tampoco|sin", r"ni|(?:in|im|des)\w{4,}"),
    "it": (r"non|mai|nessun\w*|niente|nulla|senza", r"no|né|(?:in|im|dis)\w{4,}"),
    "pt": (r"não|nunca|jamais|ninguém|nada|nenhum\w*|sem", r"nem|(?:in|im|des)\w{4,}"),
    "nl": (r"niets?|nooit|niemand|geen|nergens|zonder", r"nee|noch|pas|on\w{4,}|\w+lo(?:os|ze)"),
    "ro": (r"nu|n(?=-)|niciodată|nimeni|nimic|fără", r"nici\w*|(?:ne|in|im)\w{4,}"),
    "ru": (r"не|нет|никогда|никто|ничего|без", r"н[еи]\w*|бе[зс]\w+"),
}  # fmt: skip
_NEGATES = {name: regex.compile(rf"(?i)\b(?:{words})\b") for name, (words, _) in _WORDS.items()}
_MAY_NEGATE = {name: regex.compile(rf"(?i)\b(?:{a}|{b})\b") for name, (a, b) in _WORDS.items()}
_BETWEEN_CLAUSES = regex.compile(r"[,;:]| (?:and|but|because|if|that) ")
# English that denies nothing: isn't it? Why don't we go?
_IDIOM = regex.compile(r"(?i), [\w'’]+ \w+(?: not)?\?\W*$|why don['’]t|n['’]t help but|or not\b")


def lost_negation(source: str, output: str, languages: Languages) -> str | None:
    """The source's word for it. Nothing can be said of a language that is not listed."""
    ours, theirs = ((one or "").partition("-")[0] for one in languages)
    if ours not in _WORDS or theirs not in _WORDS or not _NEGATES[ours].search(source):
        return None
    # One to a clause, since some languages negate twice where others do so once
    clauses = _BETWEEN_CLAUSES.split(_IDIOM.sub("", source))
    found = [word[0] for clause in clauses if (word := _NEGATES[ours].search(clause))]
    return found[-1] if found and len(found) > len(_MAY_NEGATE[theirs].findall(output)) else None
