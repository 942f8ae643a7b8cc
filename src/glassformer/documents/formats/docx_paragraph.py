"""One paragraph of a Word document: its runs are taken apart, and built again for new words."""

from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from itertools import groupby
from typing import NamedTuple

from glassformer.documents.passages import Passages
from glassformer.documents.tags import Kind, Piece, Tag
from glassformer.text.xml import XML_SPACE, Element, empty_copy, name_of, namespace_of

_CONTAINERS = {"hyperlink", "ins", "moveTo", "smartTag", "customXml", "sdt", "dir", "bdo"}
_LEFT_IN_PLACE = {"pPr", "smartTagPr", "customXmlPr"}
# Word splits runs at these, and works them out again by itself.
_DROPPED = {"proofErr", "lastRenderedPageBreak"}
_UNSEEN_PROPERTIES = {"lang", "noProof"}
_HYPHENS = {"noBreakHyphen": "\u2011", "softHyphen": "\u00ad"}
_KINDS = {
    **dict.fromkeys(["br", "cr"], Kind.BREAK),
    **dict.fromkeys(["tab", "ptab", "footnoteRef", "endnoteRef", "annotationRef"], Kind.END),
    **dict.fromkeys(["drawing", "pict", "object", "AlternateContent", "sym", "ruby"], Kind.WORD),
    **dict.fromkeys(["oMath", "oMathPara", "fldSimple"], Kind.WORD),
}


class _Atom(NamedTuple):
    """A text or an element, and the run that it stood in, if any."""

    content: str | Element
    run: Element | None


class _Scope(NamedTuple):
    """Where new runs go, and the run whose formatting they take."""

    parent: Element
    run: Element | None


def translate_paragraph(paragraph: Element, passages: Passages, place: str) -> None:
    w = namespace_of(paragraph)
    if not any(any(map(str.isalpha, text.text or "")) for text in paragraph.iter(f"{w}t")):
        return
    if paragraph.find(f".//{w}ruby") is not None:
        passages.flag(place, "it has words with a phonetic guide, which are left as they are")
    scope, pieces = _take_apart(paragraph)
    scopes = [scope]
    for piece in passages.translate(pieces, place):
        if isinstance(piece, str):
            _append(scopes[-1].parent, _Atom(piece, scopes[-1].run))
        elif piece.markup is None:
            scopes.pop()
        else:
            atoms, inner = piece.markup
            for atom in atoms:
                _append(scopes[-1].parent, atom)
            if inner is not None:
                scopes.append(inner)


def _take_apart(parent: Element) -> tuple[_Scope, list[Piece]]:
    """Empty `parent`. Its commonest formatting needs no tag.

    A tag's markup is the atoms to write and the scope that it opens, or None to close a scope.
    """
    atoms = list(_atoms(parent))
    parent[:] = [child for child in parent if name_of(child) in _LEFT_IN_PLACE]
    lengths: Counter[str] = Counter()
    for atom in atoms:
        if isinstance(atom.content, str):
            lengths[_formatting(atom.run)] += len(atom.content)
    plain = max(lengths, key=lambda formatting: (lengths[formatting], not formatting), default="")
    texts = (atom for atom in atoms if isinstance(atom.content, str))
    plain_run = next((atom.run for atom in texts if _formatting(atom.run) == plain), None)

    def formatting_of(item: _Atom | Tag) -> str | None:
        if isinstance(item, _Atom) and isinstance(item.content, str):
            return _formatting(item.run)
        return None

    pieces: list[Piece] = []
    for formatting, group in groupby(_with_fields(atoms), formatting_of):
        items = list(group)
        if formatting is None:
            pieces += [piece for item in items for piece in _element_pieces(item)]
            continue
        runs = [item for item in items if isinstance(item, _Atom)]
        words = "".join(str(atom.content) for atom in runs)
        scope = _Scope(parent, runs[0].run)
        pieces += [words] if formatting == plain else _wrapped([], scope, [words])
    return _Scope(parent, plain_run), pieces


def _wrapped(atoms: list[_Atom], scope: _Scope, pieces: list[Piece]) -> list[Piece]:
    pair = object()
    is_link = bool(atoms) and name_of(scope.parent) == "hyperlink"
    opening = Tag(Kind.OPEN, (atoms, scope), pair, is_link=is_link)
    return [opening, *pieces, Tag(Kind.CLOSE, None, pair)]


def _atoms(parent: Element) -> Iterator[_Atom]:
    for child in parent:
        if child.tag != f"{namespace_of(parent)}r":
            if name_of(child) not in _DROPPED | _LEFT_IN_PLACE:
                yield _Atom(child, None)
            continue
        for part in child:
            name = name_of(part)
            if name == "t":
                yield _Atom((part.text or "").replace("\n", " "), child)
            elif name != "rPr" and name not in _DROPPED:
                yield _Atom(_HYPHENS.get(name, part), child)


def _formatting(run: Element | None) -> str:
    """The same for runs that are formatted alike."""
    properties = None if run is None else run.find(f"{namespace_of(run)}rPr")
    return "".join(
        f"{name_of(each)}{sorted(each.attrib.items())}"
        for each in ([] if properties is None else properties.iterdescendants())
        if name_of(each) not in _UNSEEN_PROPERTIES
    )


def _element_pieces(item: _Atom | Tag) -> list[Piece]:
    if isinstance(item, Tag):
        return [item]
    element = item.content
    assert not isinstance(element, str)
    name, w = name_of(element), namespace_of(element)
    if name in _CONTAINERS or (name == "fldSimple" and "HYPERLINK" in element.get(f"{w}instr", "")):
        content = element.find(f"{w}sdtContent") if name == "sdt" else element
        if content is not None and content.find(f".//{w}t") is not None:
            return _wrapped([item], *_take_apart(content))
    kind = _KINDS.get(name, Kind.MARK)
    if name == "br" and element.get(f"{w}type") in ("page", "column"):
        kind = Kind.END
    elif element.find(".//{*}anchor") is not None:  # a picture or text box that floats
        kind = Kind.MARK
    return [Tag(kind, ([item], None))]


def _with_fields(atoms: list[_Atom]) -> Iterator[_Atom | Tag]:
    """A field is a code and its result, between three marks. Word works most results out again."""
    index = 0
    while index < len(atoms):
        atom, mark = atoms[index], _field_mark(atoms[index])
        last = index
        if mark == "begin":
            separator, end = _field_ends(atoms, index)
            code = "".join(
                each.content.text or ""
                for each in atoms[index:separator]
                if not isinstance(each.content, str)
            )
            is_link = code.split()[:1] == ["HYPERLINK"]
            if end is not None and (separator is None or not is_link):
                kind, last = Kind.WORD, end
            else:  # a link, or a field over several paragraphs, such as a table of contents
                kind, last = Kind.OPEN, separator or len(atoms) - 1
            yield Tag(kind, (atoms[index : last + 1], None), "field")
        elif mark:
            yield Tag(Kind.CLOSE if mark == "end" else Kind.END, ([atom], None), "field")
        else:
            yield atom
        index = last + 1


def _field_mark(atom: _Atom) -> str | None:
    if isinstance(atom.content, str) or name_of(atom.content) != "fldChar":
        return None
    return atom.content.get(f"{namespace_of(atom.content)}fldCharType")


def _field_ends(atoms: list[_Atom], begin: int) -> tuple[int | None, int | None]:
    """Where a field's code ends and where its result does, if they do in this paragraph."""
    separator, depth = None, 0
    for index in range(begin, len(atoms)):
        mark = _field_mark(atoms[index])
        depth += (mark == "begin") - (mark == "end")
        if depth == 0:
            return separator, index
        if depth == 1 and mark == "separate":
            separator = index
    return separator, None


def _append(parent: Element, atom: _Atom) -> None:
    w, content = namespace_of(parent), atom.content
    if atom.run is not None or isinstance(content, str):
        run = parent.makeelement(f"{w}r") if atom.run is None else empty_copy(atom.run)
        if atom.run is not None and (properties := atom.run.find(f"{w}rPr")) is not None:
            run.append(deepcopy(properties))
        parent.append(run)
        parent = run
    if isinstance(content, str):
        text, content = content, parent.makeelement(f"{w}t", {XML_SPACE: "preserve"})
        content.text = text
    parent.append(content)
