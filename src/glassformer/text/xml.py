"""XML, whole or streamed. A file's own entities are refused, and no DTD is read."""

import re
from collections.abc import Callable, Container, Iterable, Iterator
from typing import TYPE_CHECKING, Any, AnyStr

from glassformer.errors import InputError
from glassformer.text.lines import MAX_LINE_CHARACTERS
from glassformer.text.streams import InputFile

if TYPE_CHECKING:
    from lxml import etree

    Element = etree._Element
else:  # lxml takes 4 MB, and most programs read no XML
    Element = Any

MAX_NESTING = 100
XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
XML_ENCODING = re.compile(r"""(?i)\A\s*<\?xml\s[^<>]*?encoding\s*=\s*["'](?P<name>[\w-]+)""")


def parse_xml(
    content: bytes, malformed: Callable[[int, str], Exception], encoding: str | None = None
) -> Element:
    """`malformed` makes the error for a line and a cause."""
    from lxml import etree

    parser = etree.XMLParser(encoding=encoding, resolve_entities=False, strip_cdata=False)
    try:
        root = etree.fromstring(content, parser)
    except etree.XMLSyntaxError as error:
        cause = re.sub(r", line \d+, column \d+$", "", error.msg or "it is empty").strip(" .\n")
        raise malformed(error.lineno or 1, cause) from error
    first_use = next(root.iter(etree.Entity), root)
    if first_use is not root or _declares_entities(root):
        cause = "it has entities of its own, which are not expanded; write them out"
        raise malformed(first_use.sourceline or 1, cause)
    return root


def stream_xml(
    file: InputFile, chunks: Iterable[AnyStr], wanted: Container[str] = (), root: str = ""
) -> Iterator[tuple[int, Element]]:
    """Each wanted element and its line, one at a time, so that the file need not fit in memory.

    Tags are in lower case, without their namespace. With no `root`, only the limits are checked.
    """
    from lxml import etree

    # Told not to resolve entities, this parser would start afresh after an unknown one.
    parser = etree.XMLPullParser(
        ("start", "end"), resolve_entities="internal", remove_comments=True, remove_pis=True
    )
    line, depth, held = 1, 0, 0
    current: tuple[int, Element] | None = None
    # Lines are counted here, since libxml2's own numbers are exact only up to 65,535.
    for piece in (piece for chunk in chunks for piece in chunk.splitlines(keepends=True)):
        if (held := held + len(piece)) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"An element near line {line} of {file} is longer than "
                f"{MAX_LINE_CHARACTERS:,} characters. Break it into shorter ones."
            )
        for event, element in _events(file, parser, piece):
            depth += 1 if event == "start" else -1
            if event == "start":
                _start(file, element, line, depth, root)
                if not current and element.tag in wanted:
                    current = line, element
            elif not current or element is current[1]:
                if current:
                    yield current
                current, held = None, 0
                _discard(element)
        line += piece[-1:] in ("\n", b"\n")
    if root:
        list(_events(file, parser, None))


def _events(
    file: InputFile, parser: "etree.XMLPullParser", piece: str | bytes | None
) -> Iterator[tuple[str, Any]]:
    """None ends the input. The events before a fault come first: they may name its cause."""
    try:
        parser.close() if piece is None else parser.feed(piece)
    except SyntaxError as error:  # lxml's is one
        yield from parser.read_events()
        raise InputError(
            f"{file} is not well-formed XML ({error.msg}). Mend it, or export it again."
        ) from error
    yield from parser.read_events()


def _start(file: InputFile, element: Element, line: int, depth: int, root: str) -> None:
    name = name_of(element).lower()
    if depth == 1 and _declares_entities(element):
        raise InputError(
            f"{file} declares XML entities of its own, which can expand without bound. "
            "Write the entities out, and remove the [...] part of its DOCTYPE."
        )
    if depth == 1 and root and name != root:
        raise InputError(
            f"{file} is XML but not {root.upper()}. Export it as TMX or XLIFF, or as a table."
        )
    if depth > MAX_NESTING:
        raise InputError(
            f"Line {line} of {file} nests more than {MAX_NESTING} levels deep. "
            "Export it again, without inline markup."
        )
    if name != element.tag and ":" not in name:  # an undeclared prefix is refused at the end
        element.tag = name


def _discard(element: Element) -> None:
    """Free its content and the siblings before it. The parser still needs the element itself."""
    element.clear(keep_tail=True)
    while element.getprevious() is not None and (parent := element.getparent()) is not None:
        del parent[0]


def _declares_entities(root: Element) -> bool:
    rules = root.getroottree().docinfo.internalDTD
    return rules is not None and bool(rules.entities())


def name_of(element: Element) -> str:
    """Without its namespace. A comment has none."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def namespace_of(element: Element) -> str:
    """In braces, to be put before a name."""
    return str(element.tag).removesuffix(name_of(element))


def inherited_attributes(element: Element) -> dict[str, str]:
    """Its own and its ancestors'. The innermost wins."""
    outermost_first = reversed([element, *element.iterancestors()])
    return {name: value for each in outermost_first for name, value in each.items()}


def empty_copy(element: Element) -> Element:
    return element.makeelement(element.tag, dict(element.attrib))
