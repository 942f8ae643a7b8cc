"""Teaching a model to carry what a translation must not change, by stand-ins in its pairs."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence

import regex

from glassformer.text.rewrite import Rewrite
from glassformer.text.spans import (
    STAND_INS,
    WORD,
    Span,
    find_spans,
    merge_spans,
    stand_in_for,
)

_FEWEST_NAMES = 300  # copied in the corpus, below which a model would not learn to carry them
_KNOWN, _COMMON = 3, 100  # times that a word must come to be learnt; or a name, which is copied
_SHARE = 0.25  # of the pairs in which all that is copied gets a stand-in, for practice
_NAME = regex.compile(r"\p{Lu}\p{L}+")


def known_words(
    sources: Sequence[str], targets: Sequence[str], before: frozenset[str] | None = None
) -> frozenset[str]:
    """The words that a model will learn to translate, or none if it should attempt all.

    `before` are those of the model that is fine-tuned.
    """
    seen, copied, inner = Counter[str](), Counter[str](), set[str]()
    for source, target in zip(sources, targets, strict=True):
        words, written = WORD.findall(source), set(WORD.findall(target))
        seen.update(word.casefold() for word in words if len(word) > 1 and word.isalpha())
        copied.update(word.casefold() for word in words if word in written and _NAME.match(word))
        inner.update(word.casefold() for word in words[1:] if _NAME.match(word))
    known = (x for x, n in seen.items() if n >= (_COMMON if copied[x] > 0.8 * n else _KNOWN))
    if before is not None:
        return before.union(known)
    # In German, a rare word with a capital is a noun, which a model does better to attempt.
    rare = [word for word in inner if seen[word] < _KNOWN]
    copies_names = 2 * sum(word in copied for word in rare) > len(rare)
    return frozenset(known if copies_names and copied.total() >= _FEWEST_NAMES else ())


def target_words(targets: Iterable[str]) -> frozenset[str]:
    return frozenset(x for one in targets for x in WORD.findall(one.casefold()) if x.isalpha())


def language_pair(sources: Sequence[str], targets: Sequence[str]) -> tuple[str, str] | None:
    """The languages, if most sentences of a sample agree on them."""
    from py3langid import classify

    def language(texts: Sequence[str]) -> str | None:
        groups = [" ".join(texts[at : at + 5]) for at in range(0, min(len(texts), 200), 5)]
        votes = Counter(str(classify(one[:2000])[0]) for one in groups)
        return next((x for x, count in votes.items() if count >= max(4, 0.8 * len(groups))), None)

    source, target = language(sources), language(targets)
    return (source, target) if source and target else None


def with_stand_ins(source: str, target: str, known: frozenset[str], practice: bool) -> list[str]:
    """What both sides hold once gets the same stand-in in both. A pair always gives the same."""
    rng = random.Random(source)
    everything = practice and rng.random() < _SHARE
    names = _names(source, frozenset() if everything else known) if known else []
    ours = merge_spans(find_spans(source), names)
    ours = [span for span in ours if everything or span.kind not in ("number", "time")]
    if not ours or any(one in source or one in target for one in STAND_INS):
        return [source, target]
    theirs = merge_spans(find_spans(target), _names(target, frozenset()))
    keys = [[_key(span) for span in side] for side in (ours, theirs)]
    shared = [key for key in keys[0] if keys[0].count(key) == keys[1].count(key) == 1]
    numbered = rng.sample(STAND_INS, len(STAND_INS)) if everything else STAND_INS
    chosen = dict(zip(shared, numbered, strict=False))

    def replaced(text: str, spans: list[Span]) -> str:
        changes = (stand_in_for(x, chosen[_key(x)], text) for x in spans if _key(x) in chosen)
        return Rewrite(text, changes).text

    return [replaced(source, ours), replaced(target, theirs)]


def _names(text: str, known: frozenset[str]) -> list[Span]:
    words = (word for word in WORD.finditer(text) if _NAME.fullmatch(word[0]))
    return [Span(*x.span(), "word", x[0]) for x in words if x[0].casefold() not in known]


def _key(span: Span) -> str:
    """The same for 2.5 kg and 2,5 kg."""
    return regex.sub(r"(?<=\d)[.,\s]", "", span.kept)
