"""XLIFF 1.2 and 2.0. Missing targets are added and marked for review; all else stays."""

import re
from collections.abc import Iterator
from copy import deepcopy
from functools import partial

from lxml import etree

from glassformer.documents.formats.icu import translate_message
from glassformer.documents.passages import Flag, Passages
from glassformer.documents.tags import Kind, Piece, Tag
from glassformer.text import xml
from glassformer.text.charset import declare_utf8
from glassformer.text.spans import find_spans, is_count, is_movable
from glassformer.text.xml import XML_SPACE, Element, inherited_attributes, name_of, namespace_of

ENCODING_DECLARATION = xml.XML_ENCODING

_UNTRANSLATED_STATES = ("new", "needs-translation", "initial")
_TEXTS = ("source", "seg-source", "target")
_STARTS, _ENDS = ("bpt", "bx", "sc", "sm"), ("ept", "ex", "ec", "em")
_ANGULAR_TAG = re.compile(r"(START|CLOSE)_(\w+?)(?:_\d+)?")  # a pair, written as two placeholders


def rewrite(text: str, passages: Passages) -> str:
    root = xml.parse_xml(text.encode(errors="replace"), partial(passages.malformed, "XML"), "utf-8")
    if name_of(root) != "xliff":
        cause = f"its root is <{name_of(root)}>, not <xliff>"
        raise passages.malformed("XLIFF", root.sourceline or 1, cause)
    namespace = namespace_of(root)
    filled = False
    for unit in list(root.iter(f"{namespace}trans-unit", f"{namespace}unit")):
        for number, part in enumerate(unit.findall(f"{namespace}segment") or [unit], 1):
            if _needs_target(part, namespace, passages):
                before = len(passages.flags)
                filled |= _fill(part, namespace, passages)
                _write_notes(part, number, passages.flags[before:])
    if filled and root.get("version", "").startswith("2") and not root.get("trgLang"):
        passages.flag("The <xliff> element", "it has no trgLang, which targets need. Add it")
    declaration = re.match(r"<\?xml\s.*?\?>\s*", text, re.DOTALL)
    head = declare_utf8(declaration[0], ENCODING_DECLARATION) if declaration else ""
    body = etree.tostring(root.getroottree(), encoding="unicode")
    return head + body + text[len(text.rstrip()) :]


def _needs_target(unit: Element, namespace: str, passages: Passages) -> bool:
    """Here and below, a unit is that of version 1.2, or a segment of 2.0."""
    source, target = unit.find(f"{namespace}source"), unit.find(f"{namespace}target")
    if source is None:
        raise passages.malformed("XLIFF", unit.sourceline or 1, "a unit has no <source>")
    if inherited_attributes(unit).get("translate") == "no" or not _has_content(source):
        return False
    if target is None or not _has_content(target):
        return True
    is_copy = list(target.itertext()) == list(source.itertext())  # as some tools start a target
    return is_copy and target.get("state", unit.get("state")) in _UNTRANSLATED_STATES


def _fill(unit: Element, namespace: str, passages: Passages) -> bool:
    """Write the target, unless a part of it could not be translated."""
    source = (unit.findall(f"{namespace}seg-source") or unit.findall(f"{namespace}source"))[0]
    place, before = f"Line {source.sourceline}", len(passages.flags)
    if source.find(f".//{namespace}sub") is not None:
        passages.flag(place, "it has text in a <sub> of an inline code, which is left as it is")
    # Line ends that are followed by indentation come from the XML's layout, not from the message.
    keeps_spaces = inherited_attributes(source).get(XML_SPACE) == "preserve"
    reflow = not keeps_spaces and "\n  " in "".join(source.itertext())
    pieces = translate_message(list(_pieces(source)), passages, place, reflow)
    if marks := "".join(flag.mark for flag in passages.flags[before:]):
        source.set("marks", marks)
    if passages.left_any(since=before):
        return False
    if (target := unit.find(f"{namespace}target")) is None:
        target = source.makeelement(f"{namespace}target")
        _insert_after(source, target)
    if space := source.get(XML_SPACE):
        target.set(XML_SPACE, space)
    _write(target, pieces)
    if name_of(unit) == "segment":
        unit.attrib.update({"state": "translated", "subState": "glassformer:needs-review"})
    else:
        target.set("state", "needs-review-translation")
        target.set("state-qualifier", "mt-suggestion")
    return True


def _write_notes(unit: Element, number: int, flags: list[Flag]) -> None:
    """In the place of those that an earlier run wrote. In 2.0, segments share one list."""
    namespace, owner = namespace_of(unit), unit.getparent()
    label = "glassformer" if number == 1 else f"glassformer:{number}"
    if name_of(unit) == "segment" and owner is not None:
        key, notes = "category", owner.find(f"{namespace}notes")
        if notes is None:
            if not flags:
                return
            notes = owner.makeelement(f"{namespace}notes")
            next(owner.iterchildren(f"{namespace}*")).addprevious(notes)
            notes.tail = owner.text
    else:
        key, notes = "from", unit
    for old in notes.findall(f"{namespace}note[@{key}='{label}']"):
        _remove(old)
    if flags:
        note = notes.makeelement(f"{namespace}note", {key: label})
        note.text = "; ".join(dict.fromkeys(flag.message for flag in flags)) + "."
        if notes is unit:
            _insert_after([each for each in unit if name_of(each) in _TEXTS][-1], note)
        else:
            notes.append(note)
    elif next(iter(notes), None) is None:
        _remove(notes)


def _insert_after(element: Element, new: Element) -> None:
    """Indented alike."""
    indentation = element.xpath("string(preceding-sibling::node()[1][self::text()])")
    element.addnext(new)
    new.tail, element.tail = element.tail, indentation


def _remove(element: Element) -> None:
    parent, before = element.getparent(), element.getprevious()
    assert parent is not None
    if before is not None:
        before.tail = element.tail
    parent.remove(element)


def _has_content(element: Element) -> bool:
    has_code = any(name_of(each) not in ("", "mrk") for each in element.iterdescendants())
    return has_code or bool("".join(element.itertext()).strip())


def _pieces(parent: Element) -> Iterator[Piece]:
    """A tag's markup is an element, and whether it starts (1), ends (-1) or is whole (0)."""
    yield parent.text or ""
    protected: list[Element] = []  # 2.0 can also protect what lies between two empty markers
    for child in parent:
        name = name_of(child)
        pair = child.get("startRef") or child.get("rid") or child.get("id")
        is_kept = child.get("translate") == "no" or child.get("mtype") == "protected"
        if name == "sm" and is_kept:
            protected.append(child)
        elif name == "em" and protected and protected[-1].get("id") == pair:
            protected.pop()
        if name in ("g", "pc", "mrk") and not is_kept and not protected:
            is_segment = child.get("mtype") == "seg"
            yield Tag(Kind.END if is_segment else Kind.OPEN, (child, 1), child)
            yield from _pieces(child)
            yield Tag(Kind.END if is_segment else Kind.CLOSE, (child, -1), child)
        else:
            yield _code(child, pair)
        tail = child.tail or ""
        yield Tag(Kind.WORD, tail, is_text=True) if protected and tail else tail


def _code(code: Element, pair: str | None) -> Tag:
    name = name_of(code)
    kind = {"it": Kind.END, "": Kind.MARK}.get(name, Kind.WORD)
    if name in _STARTS or name in _ENDS:
        kind = Kind.OPEN if name in _STARTS else Kind.CLOSE
    elif code.get("ctype") == "lb" or code.get("subType") == "xlf:lb":
        kind = Kind.BREAK
    elif angular := _ANGULAR_TAG.fullmatch(code.get("id") or ""):
        kind, pair = Kind.OPEN if angular[1] == "START" else Kind.CLOSE, angular[2]
    elif kind is Kind.WORD:
        native = code.get("equiv-text") or code.get("disp") or code.get("equiv") or code.text or ""
        is_fixed = not all(map(is_movable, find_spans(native)))
        return Tag(Kind.COUNT if is_count(native) else kind, (code, 0), pair, is_fixed=is_fixed)
    return Tag(kind, (code, 0), pair)


def _write(target: Element, pieces: list[Piece]) -> None:
    target.text, target[:] = None, []
    parents = [target]
    for piece in pieces:
        parent = parents[-1]
        if isinstance(piece, str):
            if (last := next(reversed(parent), None)) is not None:
                last.tail = piece
            else:
                parent.text = piece
            continue
        element, nesting = piece.markup
        if nesting < 0:
            parents.pop()
            continue
        copy = xml.empty_copy(element) if nesting else deepcopy(element)
        copy.tail = None
        parent.append(copy)
        if nesting:
            parents.append(copy)
