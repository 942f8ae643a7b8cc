"""Finding a user's word among tokens, whatever the tokenizer."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import regex

from glassformer.errors import InputError, did_you_mean
from glassformer.text.tokenizer import Tokenizer

# In scripts without spaces each character counts as a word, and a run of them can be asked for.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー]"
LETTER = regex.compile(rf"(?!{UNSPACED})\w")
_WORD = regex.compile(rf"(?:{LETTER.pattern})+|(?=\S)\X")
_NUMBERED = regex.compile(r"(.+)#([0-9]{1,9})", regex.DOTALL)
_MARKED = regex.compile(r"( +|▁|##(?!#))([^ ].*)", regex.DOTALL)
_MOST_LISTED = 60


@dataclass(frozen=True)
class Word:
    text: str
    positions: tuple[int, ...]  # of its tokens
    lead: str = ""  # what its first token writes before it, such as a space
    marker: bool = False  # a token such as [SEP], which stands for no text


class Words:
    """The words of one row of ids. Those that spell `prefix` are left out.

    So are the characters `hidden`, which are counted as by `count_characters`.
    A stand-in goes by the text that it stands for.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        ids: Sequence[int],
        where: str = "the text",
        prefix: str = "",
        hidden: range = range(0),
        stand_ins: Mapping[str, str] | None = None,
    ) -> None:
        self.tokenizer, self.ids, self.where = tokenizer, list(ids), where
        opening = count_characters(tokenizer, tokenizer.encode(prefix)) if prefix else 0
        words, typed = _split(tokenizer, ids, (range(opening), hidden)), stand_ins or {}
        self.all = [replace(word, text=typed.get(word.text, word.text)) for word in words]

    def find(self, name: str) -> Word:
        """`name` is a word or a run of words, and `name#2` its second occurrence."""
        text, number = self._parsed(name)
        found = self._occurrences(text)
        if not found:
            raise InputError(f"There is no '{text}' in {self.where}.{self.offer(text)}")
        if number is None:
            exact = found if len(found) == 1 else [one for one in found if one.text == text]
            if len(exact) == 1:
                return exact[0]
        elif 1 <= number <= len(found):
            return found[number - 1]
        choices = [f"{text}#{n} (… {self._around(one)} …)" for n, one in enumerate(found, 1)]
        times = "once" if len(found) == 1 else f"{len(found)} times"
        raise InputError(f"'{text}' occurs {times} in {self.where}. Choose: {listed(choices)}.")

    def __contains__(self, name: str) -> bool:
        return bool(self._occurrences(self._parsed(name)[0]))

    def offer(self, name: str) -> str:
        """Sentences, led by a space, that say what can be asked for instead."""
        texts = [word.text for _, word in self.named()]
        offered = listed(texts, " ") or "(none)"
        return f"{did_you_mean(name, texts)} The words of {self.where} are: {offered}"

    def named(self) -> list[tuple[str, Word]]:
        """Each word under a name that `find` takes. Words that share a token count as one."""
        totals = Counter(folded(word.text) for word in self.all)
        seen = Counter[str]()
        names: list[tuple[str, Word]] = []
        for word in self.all:
            key = folded(word.text)
            seen[key] += 1
            if names and names[-1][1].positions[-1] >= word.positions[0]:
                joined = _joined([names.pop()[1], word])
                names.append((joined.text, joined))
            else:
                names.append((f"{word.text}#{seen[key]}" if totals[key] > 1 else word.text, word))
        return names

    def pieces(self, word: Word) -> list[str]:
        return [self.tokenizer.piece(self.ids[position]) for position in word.positions]

    def described(self, word: Word) -> dict[str, Any]:
        return {"word": word.text, "tokens": self.pieces(word), "positions": list(word.positions)}

    def _parsed(self, name: str) -> tuple[str, int | None]:
        numbered = _NUMBERED.fullmatch(name := name.strip())
        if numbered and not self._occurrences(name):  # the text may itself say "no#1"
            return numbered[1], int(numbered[2])
        return name, None

    def _occurrences(self, text: str) -> list[Word]:
        markers = [word for word in self.all if word.marker and word.text == text]
        if markers or not text or regex.search(r"\p{Cs}", text):
            return markers
        # The tokenizer may have changed the spelling, as BERT does when it drops accents.
        spellings, ids = [_WORD.findall(text), [text]], self.tokenizer.encode(text)
        if self.tokenizer.unknown_id not in ids:
            spellings.append([word.text for word in _split(self.tokenizer, ids) if not word.marker])
        have = [folded(word.text) for word in self.all]
        for parts in filter(None, spellings):
            wanted = [folded(part) for part in parts]
            starts = [at for at in range(len(have)) if have[at : at + len(wanted)] == wanted]
            if starts:
                return [_joined(self.all[at : at + len(wanted)]) for at in starts]
        return []

    def _around(self, word: Word) -> str:
        before = [one.text for one in self.all if one.positions[-1] < word.positions[0]]
        after = [one.text for one in self.all if one.positions[0] > word.positions[-1]]
        return " ".join([*before[-1:], word.text, *after[:1]])


def checked_word(word: str, flag: str) -> str:
    """A space before it stays, as it says how the word is joined. A line break can be the word."""
    if not word.strip(" "):
        raise InputError(f"{flag} is empty. Name a word.")
    if regex.search(r"\p{Cs}", word):
        raise InputError(f"{flag} holds bytes that are not valid UTF-8.")
    return word.rstrip() or word.strip(" ")


def split_lead(name: str) -> tuple[str | None, str]:
    """What the user put before the word, if they chose: a space for " a" or ▁a, none for ##a."""
    if not (marked := _MARKED.fullmatch(name)):
        return None, name
    return ("" if marked[1] == "##" else " "), marked[2]


def count_characters(tokenizer: Tokenizer, ids: Sequence[int]) -> int:
    """Without spaces and markers, which a tokenizer may add or drop."""
    return sum(len(one.text) for one in _split(tokenizer, ids) if not one.marker)


def _split(tokenizer: Tokenizer, ids: Sequence[int], hidden: Sequence[range] = ()) -> list[Word]:
    words, text = [], ""
    owners: list[tuple[int, ...]] = []  # for each character of `text`, the tokens that wrote it
    waiting: tuple[int, ...] = ()
    markers = tokenizer.special_ids | {tokenizer.unknown_id}
    for position, (token, added) in enumerate(zip(ids, _texts(tokenizer, ids), strict=True)):
        if token in markers:
            words.append(Word(tokenizer.piece(token), (position,), marker=True))
            text, waiting = text + "\n", ()
            owners.append(())
        elif added in ("", " ") and tokenizer.piece(token) != " ":
            # Part of a character, or a lone ▁: it belongs to what follows.
            waiting += (position,)
            text += added
            owners += [(position,)] * len(added)
        else:
            text += added
            owners += [(*waiting, position)] * len(added)
            waiting = ()
    searched = list(text)
    places = [found.start() for found in regex.finditer(r"\S", text)]
    for span in hidden:
        for place in places[span.start : span.stop]:
            searched[place] = " "
    for match in _WORD.finditer("".join(searched)):
        positions = sorted({one for owner in owners[match.start() : match.end()] for one in owner})
        opens = match.start()
        while opens and positions[0] in owners[opens - 1]:
            opens -= 1
        words.append(Word(match[0], tuple(positions), text[opens : match.start()]))
    return sorted(words, key=lambda word: word.positions[0])


def _texts(tokenizer: Tokenizer, ids: Sequence[int]) -> Iterator[str]:
    """What each token writes. A stream holds text back, which is right only within a character."""
    for position, streamed in zip(range(len(ids)), tokenizer.stream(ids), strict=False):
        token = ids[position : position + 1]
        is_part = "\ufffd" in tokenizer.decode(token)
        yield streamed if is_part else "".join(tokenizer.stream(token, ids[:position]))


def _joined(words: Sequence[Word]) -> Word:
    first, *rest = words
    text = first.text
    for word in rest:
        spaced = word.lead[-1:].isspace() or (LETTER.match(text[-1]) and LETTER.match(word.text))
        text += f" {word.text}" if spaced else word.text
    positions = range(first.positions[0], words[-1].positions[-1] + 1)
    return Word(text, tuple(positions), first.lead, first.marker)


def folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def listed(items: Sequence[str], between: str = ", ") -> str:
    more = len(items) - _MOST_LISTED
    return between.join(items[:_MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")
