"""HTML as a tree that keeps the source's own spelling of every part."""

from dataclasses import dataclass, field
from html.parser import HTMLParser

from glassformer.documents.formats.templates import find_templates, masked
from glassformer.text.rewrite import EditableText


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


VOID = _names("area base br col embed hr img input link meta param source track wbr")
INLINE = _names(
    "a abbr acronym b bdi bdo big br button cite code data del dfn em font i img input ins kbd "
    "label mark math nobr output picture q rb rp rt rtc ruby s samp select small source span "
    "strike strong sub sup svg time tspan tt u var wbr"
)
BLOCK = VOID - INLINE | _names(
    "address article aside audio blockquote body canvas caption center colgroup datalist dd desc "
    "details dialog div dl dt fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 head header "
    "hgroup html iframe legend li listing main map menu meter nav noscript object ol optgroup "
    "option p pre progress script search section slot style summary table tbody td template text "
    "textarea tfoot th thead title tr ul video xmp"
)
# The start tags that end an element whose end tag is optional.
_ENDED_BY = {
    "p": _names(
        "address article aside blockquote dd details div dl dt fieldset figure footer form h1 h2 "
        "h3 h4 h5 h6 header hr li main menu nav ol p pre section table td th tr ul"
    ),
    "li": _names("li"),
    "dt": _names("dt dd"),
    "dd": _names("dt dd"),
    "td": _names("td th tr tbody tfoot"),
    "th": _names("td th tr tbody tfoot"),
    "tr": _names("tr tbody tfoot"),
    "option": _names("option optgroup"),
    "head": _names("body"),
    **dict.fromkeys(["rb", "rp", "rt"], _names("rb rp rt")),
}
TEXT, OTHER = "#text", "#other"  # the names of what is no element


@dataclass
class Node:
    name: str
    line: int
    attributes: dict[str, str | None] = field(default_factory=dict)
    start: str = ""  # the start tag, or all of what is no element
    end: str = ""
    children: list["Node"] = field(default_factory=list)


class HtmlTree(HTMLParser):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.root = Node("#root", 1)
        self.error: tuple[int, str] | None = None  # a line, and what swallows the rest from there
        self._source = EditableText(text)
        self._open = [self.root]
        self._last = (self.root, "start", 0)  # a part ends only where the next one starts
        try:
            self.feed(parsed := masked(text, find_templates(text)))
            rest = parsed[self._offset() :]
            if self.cdata_elem:
                self.error = (self._open[-1].line, f"its <{self.cdata_elem}> is never closed")
            elif rest.startswith("<") and rest not in ("<", "</") and not rest[1].isspace():
                what = "comment" if rest.startswith("<!--") else "tag or a quote in it"
                self.error = (self.getpos()[0], f"a {what} is never closed")
        except AssertionError:  # how some versions of Python refuse a strange <![
            self.error = (self.getpos()[0], "it has an unknown declaration")
        if self.error:
            self._add(OTHER)
        else:
            self.handle_data("")
        last, part, start = self._last
        setattr(last, part, text[start:])

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        while tag in _ENDED_BY.get(self._open[-1].name, ()):
            self._open.pop()
        node = self._add(tag)
        node.attributes = dict(attrs)
        if tag not in VOID:
            self._open.append(node)

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add(tag).attributes = dict(attrs)

    def handle_endtag(self, tag: str) -> None:
        if not any(node.name == tag for node in self._open[-1000:]):
            self._add(f"/{tag}")
            return
        while (node := self._open.pop()).name != tag:
            pass
        self._begin(node, "end")

    def handle_data(self, data: str) -> None:
        if self._last[0].name != TEXT:  # a bare < comes as a part of its own
            self._add(TEXT)

    def handle_comment(self, data: str) -> None:
        self._add(OTHER)

    handle_pi = unknown_decl = handle_comment

    def handle_decl(self, decl: str) -> None:
        self._add(OTHER)

    def _add(self, name: str) -> Node:
        node = Node(name, self.getpos()[0])
        self._open[-1].children.append(node)
        self._begin(node, "start")
        return node

    def _begin(self, node: Node, part: str) -> None:
        last, last_part, start = self._last
        setattr(last, last_part, self._source.text[start : self._offset()])
        self._last = (node, part, self._offset())

    def _offset(self) -> int:
        line, column = self.getpos()
        return self._source.start_of(line) + column
