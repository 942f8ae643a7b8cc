"""Which columns hold a text, or a pair of texts, and its label."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from statistics import mean

# The first rank that a table has wins, so a label's name goes before its number.
_LABELS = (
    "labeltext labelname",
    "label labels goldlabel",
    "category categoryname class classname intent sentiment emotion topic polarity target "
    "kategorie klasse catégorie classe categoría etiqueta",
    "tag type rating stars y output answer",
)
_TEXTS = (
    "text texts",
    "sentence review message utterance query question tweet comment content body document "
    "input prompt description satz texte texto",
    "title headline",
)
_PAIRS = (
    "premise hypothesis",
    "sentence1 sentence2",
    "sentencea sentenceb",
    "text1 text2",
    "texta textb",
    "text textpair",
    "text pair",
    "question1 question2",
    "question sentence",
    "question passage",
    "query passage",
)


def loosely(label: str) -> str:
    """The same for two labels that a person would take for one."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().rstrip(".").split())


def _plain(name: str) -> str:
    return re.sub(r"[ _.-]", "", name.lower())


def _named(ranks: Sequence[str], names: Sequence[str], among: Sequence[int]) -> list[int]:
    found = ([i for i in among if _plain(names[i]) in rank.split()] for rank in ranks)
    return next(filter(None, found), [])


def is_header(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Its cells are short and never recur, and are known names or stand over cells that do."""
    columns = [[one[i].strip() for one in below if i < len(one)] for i in range(len(row))]
    named = [i for i, name in enumerate(row) if name.strip()]
    if any(row[i].strip() in columns[i] or len(row[i]) > 40 for i in named):
        return False
    if _named((*_LABELS, *_TEXTS, *_PAIRS), [name.strip() for name in row], named):
        return True
    # Else the first row could be a short text with a rare label.
    short = all(len(row[i].split()) <= 2 for i in named)
    return short and any(min(Counter(columns[i]).values(), default=0) > 1 for i in named)


def choose_columns(
    names: Sequence[str], cells: Sequence[Sequence[str]], usable: Sequence[int]
) -> tuple[list[int], list[int]]:
    """The columns of the texts, and that of the label. Either is empty where it is unclear."""
    labels = _named(_LABELS, names, usable)
    others = [i for i in usable if i not in labels]
    places = {_plain(names[i]): i for i in others}
    pairs = (one.split() for one in _PAIRS if places.keys() >= set(one.split()))
    texts = [places[name] for name in next(pairs, ())] or _named(_TEXTS, names, others)[:1]
    others = [i for i in others if i not in texts]
    if not texts:
        with_words = [i for i in others if 2 * sum(" " in x for x in cells[i]) > len(cells[i])]
        if len(others) == 2 and not labels:  # labels recur, and are shorter
            texts = [max(others, key=lambda i: (len({*cells[i]}), mean(map(len, cells[i] or " "))))]
        else:
            texts = others if len(others) == 1 else with_words if len(with_words) == 1 else []
        others = [i for i in others if i not in texts]
    labels = labels or others
    return texts, labels if len(labels) == 1 else []
