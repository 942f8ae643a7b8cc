"""XLIFF 1.2 and 2.0, as a corpus of their finished translations."""

import re
from collections.abc import Iterator

from glassformer.corpus.formats.file import CorpusFile
from glassformer.corpus.formats.inline import Segment, read_segment
from glassformer.corpus.formats.units import TranslationUnit, bilingual_tags
from glassformer.text.xml import Element, inherited_attributes

_UNTRANSLATED = ("new", "needs-translation")
_UNREVIEWED = re.compile(r"needs-|fuzzy|^initial")

_Segments = Iterator[tuple[Segment, Segment, str]]  # source, target and state


def read_units(file: CorpusFile) -> Iterator[TranslationUnit]:
    for line, unit in file.elements("xliff", {"trans-unit", "unit"}):
        attributes = inherited_attributes(unit)
        tags = bilingual_tags(
            attributes.get("source-language") or attributes.get("srcLang", ""),
            attributes.get("target-language") or attributes.get("trgLang", ""),
        )
        for source, target, state in _version_2(unit) if unit.tag == "unit" else _version_1(unit):
            reason = _reason_to_leave_out(attributes, target, state)
            yield TranslationUnit(line, {tags[0]: [source], tags[1]: [target]}, tags[0], reason)


def _reason_to_leave_out(attributes: dict[str, str], target: Segment, state: str) -> str:
    if attributes.get("translate") == "no" or "domain-header" in attributes.get("restype", ""):
        return "not to be translated"
    if not target.unformatted.strip():
        return "untranslated"
    if attributes.get("approved") == "yes":
        return ""
    if state in _UNTRANSLATED:  # tools fill such a target with a copy of the source
        return "untranslated"
    return "needing review" if _UNREVIEWED.search(state) else ""


def _version_1(unit: Element) -> _Segments:
    target = unit.find("target")
    state = "" if target is None else target.get("state", "")
    sources, targets = _sentences(unit.find("seg-source")), _sentences(target)
    if sources and targets:  # some sentences may be translated, and others not yet
        for key in sources | targets:
            yield read_segment(sources.get(key)), read_segment(targets.get(key)), state
    else:
        yield read_segment(unit.find("source")), read_segment(target), state


def _sentences(parent: Element | None) -> dict[str | None, Element]:
    marks = [] if parent is None else parent.findall(".//mrk[@mtype='seg']")
    return {mark.get("mid"): mark for mark in marks}


def _version_2(unit: Element) -> _Segments:
    data = {one.get("id", ""): read_segment(one).text for one in unit.findall("originaldata/data")}
    for segment in unit.findall("segment"):
        source, target = (read_segment(segment.find(side), data) for side in ("source", "target"))
        yield source, target, f"{segment.get('state', '')} {segment.get('subState', '')}"
