"""Which columns hold the source and the target, from their names and their content."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from glassformer.corpus.formats.file import CorpusFile, Holds
from glassformer.corpus.formats.labelled import choose_columns
from glassformer.corpus.formats.languages import language_code, script_of, sides_for_model
from glassformer.errors import ConfigError, InputError

_ROLES = {
    "source": "source src original quelle quelltext ausgangstext origen",
    "target": "target tgt trg translation translated reference ziel zieltext übersetzung "
    "traduction cible traducción destino",
    "input": "input inputs question prompt front term text sentence word phrase eingabe frage "
    "vorderseite",
    "output": "output outputs answer response completion back definition meaning ausgabe antwort "
    "rückseite",
}
_ROLE_OF = {word: role for role, words in _ROLES.items() for word in words.split()}
_GENERIC_WORDS = {"text", "texts", "sentence", "sentences", "segment", "word", "words", "phrase"}
_ID_NAMES = {"", "#", "id", "idx", "index", "key", "no", "no.", "nr", "nr.", "row", "line"}
_REMARK_NAMES = re.compile(r"(notes?|comments?|tags?|score|date|author|url|notiz|kommentar)")
_EXPLANATIONS = re.compile(r"(?i)definition|meaning|description|context|example|bedeutung")
_FORMS: dict[Holds, list[tuple[str, ...]]] = {
    "pairs": [("source", "target")],
    "labels": [("text", "label"), ("text", "pair", "label")],
    "texts": [("text",), ("text", "pair")],
    "chats": [("prompt", "answer"), ("instruction", "input", "output")],
}
_NAME_LENGTH = 40
_NAMES_SHOWN = 12
_ROWS_SHOWN = 4


class ColumnLabel(NamedTuple):
    """What a column's name says."""

    role: str | None
    language: str | None


def label_of(name: str) -> ColumnLabel | None:
    """The meaning of a name such as `Source`, `de-AT`, `English (US)` or `target_text`."""
    if len(name) > _NAME_LENGTH:
        return None
    if language := language_code(name):
        return ColumnLabel(None, language)
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    main, _, bracketed = name.partition("(")
    words = re.split(r"[ _.-]+(?=\w)", main.strip())
    words = [word for word in words if word not in _GENERIC_WORDS] or words[:1]
    roles = [_ROLE_OF[word] for word in words if word in _ROLE_OF]
    others = [word for word in words if word not in _ROLE_OF]
    language = language_code("-".join(others) or bracketed.rstrip(") "))
    if len(roles) > 1 or (others and not language):
        return None
    return ColumnLabel(roles[0] if roles else None, language)


def is_id_column(name: str, cells: Sequence[str]) -> bool:
    """Whether a column is called an id, and looks it: `id` is Indonesian too."""
    return name.lower() in _ID_NAMES and _are_codes(cells)


def parse_columns(columns: str, holds: Holds = "pairs") -> list[str]:
    wanted = [part.strip() for part in columns.split(",")]
    forms = _FORMS[holds]
    if len(wanted) not in map(len, forms) or not all(wanted):
        kinds = "names, numbers or language codes, such as en,de or 2,3"
        kinds = kinds if holds == "pairs" else "names or numbers"
        raise ConfigError(f"--columns takes {_spelt(forms)} as {kinds}; not '{columns}'.")
    return wanted


def _spelt(forms: Sequence[Sequence[str]]) -> str:
    return " or ".join(",".join(form).upper() for form in forms)


def columns_named(wanted: str, names: Sequence[str]) -> list[int]:
    """The columns of that name, or failing that in that language and in no other script."""
    exact = [i for i, name in enumerate(names) if name == wanted]
    any_case = [i for i, name in enumerate(names) if name.casefold() == wanted.casefold()]
    if any_case or not (language := language_code(wanted)):
        return exact or any_case
    labels = map(label_of, names)
    found = [i for i, label in enumerate(labels) if label and label.language == language]
    script = script_of(wanted)
    return [i for i in found if not script or script_of(names[i]) in (script, None)]


class Columns:
    """A table's column names, empty where it has none, and the cells of its first rows."""

    def __init__(self, file: CorpusFile, names: list[str], rows: Sequence[Sequence[str]]) -> None:
        self._file = file
        self._names = names
        self._cells: list[list[str]] = [[] for _ in names]
        for row in rows:
            for cells, cell in zip(self._cells, row, strict=False):
                if cell.strip():
                    cells.append(cell.strip())
        self._used = [i for i, name in enumerate(names) if name or self._cells[i]]
        file.outline.names, file.outline.rows = names, list(map(list, rows[:_ROWS_SHOWN]))

    def choose(self) -> tuple[int, int, int | None]:
        """The columns of a `Pair`'s source, target and second text."""
        file, forms = self._file, _FORMS[self._file.holds]
        if file.columns is not None:
            found = [self._find(name) for name in parse_columns(file.columns, file.holds)]
        elif file.languages is not None:
            found = self._for_model(file.languages)
        elif file.is_for_classifier:
            found = self._for_classifier()
        elif not (file.holds == "chats" and (found := self._of_instructions())):
            found = self._by_name(self._texts()) if any(self._names) else self._by_content()
        if (form := next((one for one in forms if len(one) == len(found)), None)) is None:
            raise InputError(
                f"Cannot tell which columns of {file} are the {' and the '.join(forms[0])}. "
                f"It has {self._list(self._used)}. Choose them with --columns {_spelt(forms)}."
            )
        file.outline.chosen = [*found]
        unused = [i for i in self._used if i not in found]
        file.choices.append(
            "Columns: "
            + ", ".join(f"{name} {self._list([i])}" for name, i in zip(form, found, strict=True))
            + (f"; not used: {self._list(unused)}" if unused else "")
            + ("" if file.columns else " (change with --columns)")
        )
        if file.holds == "texts":
            found.append(found[0])  # in place of a label
        return found[0], found[-1], found[1] if len(found) == 3 else None

    def _for_classifier(self) -> list[int]:
        # Labels may be numbers too, but they recur.
        unique = [i for i in self._used if len(set(self._cells[i])) == len(self._cells[i]) > 1]
        usable = [i for i in self._used if i in self._texts() or i not in unique]
        texts, labels = choose_columns(self._names, self._cells, usable)
        return texts if self._file.holds == "texts" else texts + labels if texts and labels else []

    def _of_instructions(self) -> list[int]:
        names = [name.lower() for name in self._names]
        parts = ["instruction"], ["input", "context"], ["output", "response", "answer"]
        found = [[i for i, name in enumerate(names) if name in part][:1] for part in parts]
        return [i for part in found for i in part] if found[0] and found[2] else []

    def _find(self, wanted: str) -> int:
        if re.fullmatch(r"[0-9]{1,9}", wanted) and 1 <= int(wanted) <= len(self._names):
            return int(wanted) - 1
        found = columns_named(wanted, self._names)
        if len(found) != 1:
            raise InputError(
                f"{self._file} has {'more than one' if found else 'no'} column '{wanted}'. "
                f"It has {self._list(self._used)}. Give --columns these names or numbers."
            )
        return found[0]

    def _for_model(self, languages: Sequence[str | None]) -> list[int]:
        """The sides of a glossary or a memory, which must never be a term's explanation."""
        if not any(self._names):
            found = self._by_content()
            words = [len(" ".join(self._cells[i]).split()) for i in found]
            return [] if len(self._used) > 2 and words and words[1] > 2 * words[0] else found
        texts = [i for i in self._texts() if not _EXPLANATIONS.search(self._names[i])]
        texts = [i for i in texts if not _REMARK_NAMES.fullmatch(self._names[i].lower())]
        names = [self._names[i] for i in texts]
        labels = [label_of(name) or ColumnLabel(None, None) for name in names]
        codes = [label.language for label in labels]
        if not (any(codes) and any(languages)) or len(texts) < 2 or len(set(languages)) < 2:
            return self._by_name(texts)
        sides = sides_for_model(self._file, names, codes, languages)
        found = []
        for side, roles in zip(sides, [("source", "input"), ("target", "output")], strict=True):
            best = [at for at in side if labels[at].role in roles]
            best = best or [at for at in side if codes[at]]
            if not best and len(texts) == 2:  # among more, it might hold anything
                best = side
            if len(best) != 1:
                return []
            found.append(texts[best[0]])
        return found if found[0] != found[1] else []

    def _texts(self) -> list[int]:
        texts = [i for i in self._used if not is_id_column(self._names[i], self._cells[i])]
        if len(texts) > 2:
            texts = [i for i in texts if self._names[i].lower() not in _ID_NAMES - {""}]
        return texts

    def _by_name(self, texts: list[int]) -> list[int]:
        labels = {i: label for i in texts if (label := label_of(self._names[i]))}

        def having(*roles: str) -> list[int]:
            return [i for i, label in labels.items() if label.role in roles]

        languages = [i for i, label in labels.items() if label.language]
        if len(having("source")) == len(having("target")) == 1:
            return having("source") + having("target")
        if len(languages) >= 2:
            return languages
        if len(having("input")) == len(having("target", "output")) == 1:
            return having("input") + having("target", "output")
        if len(texts) > 2:
            texts = [i for i in texts if not _REMARK_NAMES.fullmatch(self._names[i].lower())]
        targets = having("target", "output")
        return sorted(texts, key=lambda i: (i in targets) - (i in having("source")))

    def _by_content(self) -> list[int]:
        """The first two, after any that number or tag the rows. Two columns are always the pair."""
        used = self._used if len(self._used) > 1 else list(range(len(self._names)))
        while len(used) > 2 and _is_serial_or_constant(self._cells[used[0]]):
            used = used[1:]
        if len(used) > 2:
            first, second = (self._cells[i] for i in used[:2])
            if _are_codes(first) or _are_codes(second):  # ids and scores, or dates and sums
                return []
        return used[:2]

    def _list(self, indices: Sequence[int]) -> str:
        shown = [
            f"{i + 1} {self._names[i][:_NAME_LENGTH]!r}" if self._names[i] else str(i + 1)
            for i in indices[:_NAMES_SHOWN]
        ]
        return ", ".join([*shown, "..."] if len(indices) > _NAMES_SHOWN else shown) or "none"


def _are_codes(cells: Sequence[str]) -> bool:
    return bool(cells) and all(" " not in cell and any(map(str.isdigit, cell)) for cell in cells)


def _is_serial_or_constant(cells: Sequence[str]) -> bool:
    if len(cells) > 2 and len(set(cells)) == 1:
        return True
    numbered = all(re.fullmatch(r"[0-9]{1,18}", cell) for cell in cells)
    return numbered and all(a < b for a, b in pairwise(map(int, cells)))
