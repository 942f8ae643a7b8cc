"""What a model can read, as far as its tokenizer and its training tell."""

import unicodedata
from collections import Counter
from collections.abc import Container
from functools import cache, cached_property, lru_cache

import regex

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.text.imported import encode_literally

_MIN_PIECES, _MIN_SHARE = 100, 0.02  # of a vocabulary, for a script to count as seen
_MIN_PART = 4
_MOST_CACHED = 20_000  # words
_ENDINGS = "e", "n", "s", "en", "er", "es"
_SOURCE_WORD = regex.compile(r"(?:\b\p{Ll}|(?<=^\W*)\p{Lu})\p{Ll}{2,}\b")
_TARGET_WORD = regex.compile(r"\b[\p{Lu}\p{Ll}]\p{Ll}{2,}\b")


class Vocabulary:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._tokenizer = checkpoint.source_tokenizer
        self.known_words, self._target_words = checkpoint.known_words, checkpoint.target_words
        self.keeps_unknown_words = checkpoint.keeps_unknown_words
        self.can_spell = cache(self._can_spell)
        self.is_plain = lru_cache(_MOST_CACHED)(self._is_plain)
        self._may_write = lru_cache(_MOST_CACHED)(self._could_write)
        self._has_script = cache(self._has_seen)

    def _pieces(self, text: str) -> list[str]:
        tokenizer = self._tokenizer
        ids = encode_literally(tokenizer, text, False)
        pieces = (tokenizer.piece(one) for one in ids if one not in tokenizer.special_ids)
        return [piece for piece in pieces if piece != "▁"]

    def _can_spell(self, character: str) -> bool:
        """Whether it has tokens of its own: not the unknown one, its bytes, or a look-alike's."""
        if self._tokenizer.kind == "word":  # which knows words, and no letters
            return True
        written = "".join(self._pieces(character)).replace("▁", "")
        alike = unicodedata.normalize("NFKC", character)  # as … is to ...
        return written == character or (written == alike and not character.isalnum())

    def _is_plain(self, word: str) -> bool:
        """Whether it reads the word as it is, wherever it stands."""
        return not word.isupper() and all(map(self.can_spell, word)) and not self.is_kept(word)

    def is_rare(self, word: str) -> bool:
        """For a model with no list of known words: whether it must spell it in small pieces."""
        return not self.known_words and len(self._pieces(word)) >= max(3, len(word) / 2.5)

    def is_word(self, text: str) -> bool:
        """Whether it has met these letters as one word."""
        if self.known_words:
            return text.casefold() in self.known_words
        return len(self._pieces(text.lower())) <= 1 + len(text) // 8

    def is_kept(self, word: str) -> bool:
        """A name that it does not know or, for some models, any such word."""
        may_be = word[0].isupper() or (self.keeps_unknown_words and word.isalpha())
        return may_be and len(word) > 1 and self._is_unknown(word)

    def unknown_words(self, text: str) -> list[str]:
        """But for names within a sentence."""
        return list(filter(self._is_unknown, _SOURCE_WORD.findall(text)))

    def _is_unknown(self, word: str) -> bool:
        return bool(self.known_words) and word.casefold() not in self.known_words

    def invented_words(self, source: str, output: str) -> list[str]:
        """If it has a list of its targets' words: those that are not on it, or in the source."""
        words = _TARGET_WORD.findall(output) if self._target_words else []
        return [x for x in words if not self._may_write(x.casefold()) and x not in source]

    def _could_write(self, word: str) -> bool:
        """A word that it has seen, perhaps with an ending, or a compound such as Hundefutter."""
        stems = {word.removesuffix(one) for one in _ENDINGS if len(word) > _MIN_PART}
        seen = self._target_words
        return word in seen or not seen.isdisjoint(stems) or is_compound(word, seen)

    def is_common_word(self, all_caps: str) -> bool:
        """Whether a word in capitals is a common word, and no abbreviation."""
        return len(self._pieces(all_caps.lower())) == 1 < len(self._pieces(all_caps))

    def unseen_script(self, text: str) -> str | None:
        """The name of the script of most letters, if the model has next to none of it."""
        if text.isascii() and self.can_spell("e"):
            return None
        scripts = Counter(map(_script, filter(str.isalpha, text)))
        unseen = Counter({one: n for one, n in scripts.items() if not self._has_script(one)})
        return unseen.most_common(1)[0][0] if 2 * unseen.total() > scripts.total() else None

    def _has_seen(self, script: str) -> bool:
        if script == "Latin" and self.can_spell("e"):
            return True
        return self._scripts[script] >= min(_MIN_PIECES, _MIN_SHARE * self._scripts.total())

    @cached_property
    def _scripts(self) -> Counter[str]:
        pieces = map(self._tokenizer.piece, range(len(self._tokenizer)))
        return Counter(_script(one[-1]) for one in pieces if one[-1:].isalpha())


def is_compound(word: str, words: Container[str]) -> bool:
    """Of two words, with at most a letter between them."""
    cuts = range(_MIN_PART, len(word) - _MIN_PART + 1)
    return any(
        word[at:] in words and (word[:at] in words or word[: at - 1] in words) for at in cuts
    )


@cache
def _script(letter: str) -> str:
    name = unicodedata.name(letter, "unknown").replace("-", " ").split()[0].capitalize()
    return "Chinese or Japanese" if name in ("Cjk", "Hiragana", "Katakana") else name
