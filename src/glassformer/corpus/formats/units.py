"""Units of texts by language, as TMX, XLIFF and PO hold them, to pairs of two languages."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from glassformer.corpus.formats.columns import parse_columns
from glassformer.corpus.formats.file import CorpusFile
from glassformer.corpus.formats.inline import Segment
from glassformer.corpus.formats.languages import language_code, script_of, sides_for_model
from glassformer.corpus.formats.pairs import LeftOut, LineTally, Pair, PairReader
from glassformer.errors import InputError

_MAX_LANGUAGES = 1000
_UNNAMED = ("source", "target")  # in place of languages that a file does not state
_ROLES = {"source": 0, "msgid": 0, "target": 1, "msgstr": 1}


class TranslationUnit(NamedTuple):
    line: int
    texts: dict[str, list[Segment]]  # by `language_tag`; a language may have several
    source_language: str
    left_out: str = ""  # the reason, if it is no finished translation


@lru_cache
def language_tag(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.strip().lower())


def bilingual_tags(source: str, target: str) -> tuple[str, str]:
    source, target = language_tag(source), language_tag(target)
    return _UNNAMED if source == target else (source or _UNNAMED[0], target or _UNNAMED[1])


def open_units(file: CorpusFile, units: Callable[[], Iterator[TranslationUnit]]) -> PairReader:
    columns, choices = file.columns, file.choices
    languages, left_out = _LanguageTags(file), LeftOut()
    formatted = False
    for unit in units():
        languages.add(unit)
        formatted |= any(one.is_formatted for texts in unit.texts.values() for one in texts)
        if unit.left_out:
            left_out.add(unit.left_out, unit.line)
    groups = languages.groups()
    file.outline.names = list(groups)
    sides = languages.named(columns) if columns else languages.for_model(file.languages)
    file.outline.chosen = [n for side in sides for n, x in enumerate(groups.values()) if x == side]
    source, target = ("not stated" if side[0] in _UNNAMED else ", ".join(side) for side in sides)
    hint = "" if columns else " (change with --columns)"
    choices.append(f"Languages: source {source}; target {target}{hint}")
    if not columns and (reversed_units := sum(languages.sources[tag] for tag in sides[1])):
        choices.append(
            f"Turned round, as their own source is {target}: {reversed_units:,} of the units"
        )
    choices += left_out.summary("unit")

    def segments() -> Iterator[tuple[Segment, Segment, int]]:
        absent = [Segment.plain("")]
        for line, texts, _, reason in units():
            both = [next((texts[tag] for tag in side if tag in texts), absent) for side in sides]
            for index in range(0 if reason else max(map(len, both))):
                first, second = (found[min(index, len(found) - 1)] for found in both)
                yield first, second, line

    pairs = segments() if formatted else ()
    one_sided = LineTally(line for a, b, line in pairs if a.is_formatted != b.is_formatted)
    if one_sided.count:
        choices.append(f"Formatting on one side only: dropped from {one_sided.describe('pair')}")

    def read() -> Iterator[Pair]:
        for first, second, line in segments():
            if first.is_formatted and second.is_formatted:
                yield Pair(first.text, second.text, line)
            else:  # tags on one side would teach a model to lose or invent them
                yield Pair(first.unformatted, second.unformatted, line)

    return read


class _LanguageTags:
    """A file's language tags. A side of the pairs is a list of the tags of one language."""

    def __init__(self, file: CorpusFile) -> None:
        self._file = file
        self._tags: dict[str, None] = {}
        self._with_variants: set[str] = set()  # languages of which one unit has several variants
        self.sources: Counter[str] = Counter()

    def add(self, unit: TranslationUnit) -> None:
        self._tags.update(dict.fromkeys(unit.texts))
        if len(self._tags) > _MAX_LANGUAGES:
            raise InputError(
                f"{self._file} has more than {_MAX_LANGUAGES:,} languages. Export two."
            )
        names = [_primary(tag) for tag in unit.texts]
        self._with_variants.update(name for name in names if names.count(name) > 1)
        if unit.source_language in unit.texts:
            self.sources[unit.source_language] += 1
        elif (name := _primary(unit.source_language)) in names:
            self.sources[list(unit.texts)[names.index(name)]] += 1

    def default_sides(self) -> list[list[str]]:
        """One direction for all, that of most units: a model learns only one."""
        groups = self.groups()
        if len(groups) < 2:
            raise InputError(f"{self._file} holds no translations. Export it with both languages.")
        if len(groups) > 2:
            raise InputError(
                f"{self._file} has {len(groups)} languages: {', '.join(groups)}. "
                "Choose two with --columns SOURCE,TARGET."
            )
        return sorted(groups.values(), key=lambda tags: -sum(self.sources[tag] for tag in tags))

    def for_model(self, languages: tuple[str | None, str | None] | None) -> list[list[str]]:
        groups = list(self.groups().values())
        if languages is None or len(set(languages)) < 2 or len(groups) < 2:
            return self.default_sides()
        names = [tags[0] for tags in groups]
        codes = [None if x in _UNNAMED else language_code(x) or _primary(x) for x in names]
        sides = sides_for_model(self._file, names, codes, languages)
        if len(sides[0]) == len(sides[1]) == 1:
            return [groups[side[0]] for side in sides]
        return self.default_sides()

    def named(self, columns: str) -> list[list[str]]:
        names = parse_columns(columns)
        sides = [self._matches(wanted) for wanted in names]
        unnamed = [[tag] for tag in _UNNAMED if tag in self._tags and [[tag]] not in sides]
        for wanted, found in zip(names, sides, strict=True):
            if not found and unnamed and language_code(wanted):
                found.append(unnamed.pop(0))
            if len(found) != 1:
                raise InputError(
                    f"{self._file} has {'more than one' if found else 'no'} language '{wanted}'. "
                    f"It has {', '.join(self._tags) or 'none'}. Give --columns two of these."
                )
        return [found[0] for found in sides]

    def _matches(self, wanted: str) -> list[list[str]]:
        name, groups = language_tag(wanted), self.groups()
        if name in _ROLES:
            return [self.default_sides()[_ROLES[name]]]
        if name in groups:
            return [groups[name]]
        if name in self._tags:
            return [[name]]
        if "-" in name:  # a region is never stood in for; zh-Hans is zh-CN's script
            return [tags for tags in groups.values() if name in map(_with_script, tags)]
        code = language_code(wanted)
        return [
            tags
            for number, tags in enumerate(groups.values(), 1)
            if name in (str(number), _primary(tags[0])) or (code and language_code(tags[0]) == code)
        ]

    def groups(self) -> dict[str, list[str]]:
        """Regions of a language are one, unless a unit has two of them. Scripts never are."""
        written = {_with_script(tag) for tag in self._tags if script_of(tag)}
        scripts = Counter(map(_primary, written))
        groups = defaultdict(list)
        for tag in self._tags:
            name = _primary(tag)
            if name in self._with_variants:
                name = tag
            elif scripts[name] > 1:
                name = _with_script(tag)
            groups[name].append(tag)
        return groups


def _primary(tag: str) -> str:
    return tag.partition("-")[0]


def _with_script(tag: str) -> str:
    return "-".join(filter(None, [_primary(tag), script_of(tag)]))
