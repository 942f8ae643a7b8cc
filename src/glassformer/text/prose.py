"""Which parts of a line of prose are translated, and whether a model's sources are prose."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_SPACED_LETTER = rf"[\w--[{_UNSPACED}]]"

# An address ends at a space, at CJK punctuation, or where unspaced text goes on after it.
_ADDRESS_REST = rf"""(?:
    [^\s<>"“”„«»\u3000-\u303f\uff00-\uff20{_UNSPACED}]++ | (?<=[/=_\#])[{_UNSPACED}]++
)++"""
_ADDRESS = rf"""(?<![{_SPACED_LETTER}.+@-])(?:
    (?i:[a-z][a-z0-9+]{{1,15}}://|www\.|mailto:){_ADDRESS_REST}
  | [{_SPACED_LETTER}.%+'-]{{1,64}}+@(?:[{_SPACED_LETTER}-]{{1,63}}+\.){{1,8}}[A-Za-z]{{2,}}
  | (?:[a-z0-9-]{{1,63}}+\.){{1,8}}(?:com|org|net|edu|gov|io|info|eu|uk|de|fr)(?![a-z0-9-])
    (?:/(?:{_ADDRESS_REST})?)?
)"""
# ©, ® and ™ count as pictographs, but belong to the words around them.
_EMOJI = r"""(?:
    [[\p{Extended_Pictographic}\p{Emoji_Presentation}]--[©®™‼⁉]] | \p{Emoji}(?=[\ufe0f\u20e3])
)[\p{Extended_Pictographic}\ufe0e\ufe0f\u20e3\u200d\U000e0020-\U000e007f]*+"""
_KEPT = regex.compile(rf"{_ADDRESS} | {_EMOJI} | \t", regex.VERBOSE | regex.V1)
_WORDS = regex.compile(
    r"""(?: \s | [.,;:!?)\]>。，、！？）](?![\p{L}\d]) | [。，、！？）] # what ends the part before
          | (?:[-*+>•◦▪‣·]|\#{1,6}|\d{1,3}[.)]|\[[ x]\])(?=\s)       # list and heading marks
        )*+ (.*[^\s(\[<（])""",
    regex.VERBOSE | regex.DOTALL,
)
_SURROGATE = regex.compile(r"[\ud800-\udfff]")
_LETTER = regex.compile(r"\p{L}")

# The splitter needs a language for its abbreviations. English serves for all but these.
_LANGUAGE_SIGNS = {
    language: regex.compile(signs)
    for language, signs in {
        "en": r"(?i)\b(?:the|and|is|are|of|to|you|it|that|he|she|we|with|have|this)\b",
        "de": r"(?i)\b(?:der|das|dem|und|ist|sind|nicht|ich|er|sie|wir|eine?|mit|zu|bzw)\b",
        "es": r"(?i)\b(?:el|los|las|y|están?|una|por|para|pero|muy)\b|[¿¡ñ]",
        "it": r"(?i)\b(?:è|di|che|gli|della|sono|questo|molto)\b",
        "ru": r"\p{Cyrillic}+",
        "el": r"\p{Greek}{2,}",
        "hy": r"\p{Armenian}+",
    }.items()
}


class Segment(NamedTuple):
    text: str
    translate: bool


def split_prose(line: str) -> list[Segment]:
    """Cut a line into sentences and what stands between them. The texts join to the line again."""
    segments, done = [], 0
    for start, end in _sentence_spans(line):
        if start > done:
            segments.append(Segment(line[done:start], False))
        segments.append(Segment(line[start:end], True))
        done = end
    if done < len(line):
        segments.append(Segment(line[done:], False))
    return segments


def _sentence_spans(line: str) -> Iterator[tuple[int, int]]:
    from sentencex import segment

    line = _SURROGATE.sub("\ufffd", line)  # the splitter takes only what UTF-8 can hold
    language = max(_LANGUAGE_SIGNS, key=lambda name: len(_LANGUAGE_SIGNS[name].findall(line)))
    start = 0
    for end, resume in [*(kept.span() for kept in _KEPT.finditer(line)), (len(line), 0)]:
        if _LETTER.search(line, start, end):
            for sentence in segment(language, line[start:end]):
                # Cut by position, so that no text is lost whatever the splitter leaves out.
                found = line.find(sentence, start, end)
                stop = found + len(sentence) if found >= 0 else start
                yield from _worded_span(line, start, stop)
                start = stop
            yield from _worded_span(line, start, end)
        start = resume


def _worded_span(line: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    words = _WORDS.match(line, start, end)
    if words and _LETTER.search(words[1]):
        yield words.span(1)


_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}…][\p{P}\s]{0,4}$")
_NOTATION = regex.compile(
    r"""[=_{}\\|^ˈˌːɪʊʃɹɑɐʌɜɒʁ] | \w[(\[] | \w\ [+*/<>]\ \w | (?<!\S)--?[a-z] | \b[A-Z]{2}[012]\b
      | ^[A-Z]{3,}\ .{0,200}\b[a-z].{0,200}\ [A-Z]{2,}\ """,  # the last is SQL and its like
    regex.VERBOSE,
)
_TOKEN = regex.compile(
    rf"[\p{{Katakana}}ー]+|[[{_UNSPACED}]&&\p{{L}}]\p{{M}}*|[^\s{_UNSPACED}]+", regex.V1
)
_WORD = regex.compile(r"\p{P}*+(\p{L}[\p{L}\p{M}\p{Cf}'’-]*+)\p{P}*+")
_COUNTING_WORD = regex.compile(
    r"""(?:(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|twen|thir|for(?=t)
            |fif|eigh|nin|twelf|first|second|third|hundred|thousand|million|billion)
           (?:teen|ty|tie)?(?:th)?-?)+
      | plus|minus|times|divided|equals|(?:mon|tues|wednes|thurs|fri|satur|sun)day
      | january|february|march|april|may|june|july|august|september|october|november|december
      | [〇零一二三四五六七八九十百千万年月日号星期周曜]""",
    regex.VERBOSE,
)
_UNSPACED_START = regex.compile(f"[{_UNSPACED}]")
_FEW_WORDS = 150


def is_prose(sources: Sequence[str]) -> bool:
    """Whether a sample of a model's training sources is sentences, and not dates, sums or codes."""
    sources = [source.strip()[:1000] for source in sources if source.strip()]
    sentences = [source for source in sources if _is_sentence(source)]
    if 3 * len(sentences) <= len(sources):
        return False
    if 2 * sum(bool(_SENTENCE_END.search(source)) for source in sentences) > len(sentences):
        return True
    # Without full stops, dates and numbers in any language pass for sentences. But they have
    # digits on every line, or go round the same few words.
    if all(any(map(str.isdigit, source)) for source in sentences):
        return False
    words = [word for source in sentences for word in _TOKEN.findall(source.lower())]
    return len(set(words)) > min(_FEW_WORDS, len(words) / 8)


def _is_sentence(source: str) -> bool:
    if _NOTATION.search(source):
        return False
    tokens = [token for token in _TOKEN.findall(source) if any(map(str.isalnum, token))]
    words = [match[1] for token in tokens if (match := _WORD.fullmatch(token))]
    words = [word for word in words if not _COUNTING_WORD.fullmatch(word.lower())]
    if 2 * len(words) <= len(tokens):
        return False
    if _SENTENCE_END.search(source):
        return True
    unspaced = sum(bool(_UNSPACED_START.match(word)) for word in words)
    if 2 * unspaced > len(words):
        return len(words) >= 5  # characters: a word has up to four
    # Phonemes and symbols are a letter or two each. A Hangul character is a whole syllable.
    letters = sum(2.5 if "가" <= letter <= "힣" else 1 for word in words for letter in word)
    return len(words) >= 3 and letters > 2.2 * len(words)
