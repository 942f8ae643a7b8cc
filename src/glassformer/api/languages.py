"""Naming a language, and telling a text's, for `/detect` and for a source of `auto`."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, NamedTuple

from glassformer.checkpoints.codes import closest, language_name

_SAMPLE = 2000  # characters, from which a language is told
# A word or two could be any language, so what the client is likely to have sent decides.
_SOURCE_ODDS, _TARGET_ODDS, _NEIGHBOURS_ODDS = 50, 5, 10
_CHINESE = ("zh", "yue", "wuu")


def describe_language(code: str) -> dict[str, Any]:
    return {"code": code, "name": language_name(code)}


class Guess(NamedTuple):
    language: str
    confidence: int  # from 0 to 100


class Detector:
    """A language that is served goes by its served code."""

    def __init__(self, sources: Collection[str], targets: Collection[str]) -> None:
        self._odds = dict.fromkeys(targets, _TARGET_ODDS) | dict.fromkeys(sources, _SOURCE_ODDS)
        self._usual = "en" if "en" in sources else next(iter(sources), "en")
        labels = _identifier().labels
        served = {x: closest(x, self._odds) for x in [*labels, "zh-Hant"] if x != "zxx"}
        served |= {x: served[x] or served["zh"] for x in [*_CHINESE, "zh-Hant"] if x in served}
        # A source that the identifier cannot name, such as a group, stands for all the others.
        unnamed = [code for code in sources if code not in served.values()]
        other = unnamed[0] if len(unnamed) == 1 else None
        self._codes = {label: code or other or label for label, code in served.items()}

    def ranked(self, text: str, neighbours: str | None = None) -> list[Guess]:
        """Best first. `neighbours` is the language of the texts that it came with."""
        sample, odds = text[:_SAMPLE], dict[str, float]()
        if not any(map(str.isalpha, sample)):
            return [Guess(neighbours or self._usual, 0)]
        for label, chance in _identifier().rank(sample):
            if code := self._codes.get(_chinese(sample) if label == "zh" else label):
                weight = self._odds.get(code, 1) * (_NEIGHBOURS_ODDS if code == neighbours else 1)
                odds[code] = max(odds.get(code, 0), weight * chance)
        total, best = sum(odds.values()) or 1, sorted(odds, key=odds.__getitem__, reverse=True)
        return [Guess(code, round(100 * odds[code] / total)) for code in best]

    def among_served(self, texts: Sequence[str]) -> Guess:
        ranked = self.ranked(" ".join(texts))
        return next((one for one in ranked if one.language in self._odds), ranked[0])

    def each(self, texts: Sequence[str]) -> tuple[Guess, list[Guess]]:
        """Of the texts together, and of each. One differs from the rest only if it clearly does."""
        whole = self.ranked(" ".join(texts))[0]
        if len(texts) == 1:
            return whole, [whole]
        own = {text: self.ranked(text, whole.language)[0] for text in set(texts)}
        return whole, [whole if own[x].language == whole.language else own[x] for x in texts]


def _chinese(text: str) -> str:
    """The identifier does not tell the two scripts apart, but their old encodings do."""
    simplified, traditional = (len(text.encode(one, "ignore")) for one in ("gb2312", "big5"))
    return "zh-Hant" if traditional > simplified else "zh"


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
