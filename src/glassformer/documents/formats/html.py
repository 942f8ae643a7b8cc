"""HTML pages and fragments. Tags, comments, scripts and code keep their spelling."""

import html
import re
from collections.abc import Iterator
from itertools import groupby, pairwise

from glassformer.documents.formats.html_text import translate_text
from glassformer.documents.formats.html_tree import BLOCK, INLINE, OTHER, TEXT, HtmlTree, Node
from glassformer.documents.formats.templates import find_templates, masked, outermost
from glassformer.documents.passages import WORTH_TRANSLATING, Passages
from glassformer.documents.tags import Kind, Piece, Tag
from glassformer.text.charset import declare_utf8
from glassformer.text.rewrite import Rewrite

ENCODING_DECLARATION = re.compile(
    r"""<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding)\s*=\s*["']?(?P<name>[\w-]+)""", re.I
)

_CODE = re.compile(
    r"(.*[:-]|cf)?(script(let)?|style|code|math)|(code|math)-.*|pre|kbd|samp|var|tt|xmp|rp|rtc?"
)
_EMBEDDED = {"svg", "select", "img", "input"}  # one word in their sentence, with passages inside
_HANDLE = re.compile(r"\s*(?:[#@]|\w+://|www\.)\S+\s*")  # a hashtag, a mention or an address
_FRONT_MATTER = re.compile(r"(?s)---\n\w+:.*?\n---\n")
_RUBY, _STRUCK = {"rp", "rt", "rtc"}, {"del", "s", "strike"}
_CONTROLS = {"a", "button", "label"}
_TEXT_ATTRIBUTES = {"alt", "title", "placeholder", "aria-label", "label"}
_TEXT_METAS = re.compile(r"(?i)((og|twitter):)?(description|title)")
_ATTRIBUTE = re.compile(r"""(?<=[\s"'/])([^\s"'/=<>]+)(\s*=\s*)("[^"]*"|'[^']*'|[^\s>]+)""")


def rewrite(text: str, passages: Passages) -> str:
    front_matter = match[0] if (match := _FRONT_MATTER.match(text)) else ""
    blank = "\n" * front_matter.count("\n")
    tree = HtmlTree(blank + text.removeprefix(front_matter))
    if tree.error:
        raise passages.malformed("HTML", *tree.error)
    result = HtmlTranslator(text, passages).content(tree.root)
    if front_matter:
        front_matter = passages.leave("Line 1", "it is front matter") + front_matter
    return front_matter + declare_utf8(result.removeprefix(blank), ENCODING_DECLARATION, "utf-8")


def translates(node: Node, inherited: bool = True) -> bool:
    stated = (node.attributes.get("translate") or "").lower()
    if stated == "no" or "notranslate" in (node.attributes.get("class") or "").split():
        return False
    return not _CODE.fullmatch(node.name) and (inherited or stated == "yes")


def kind_of_whole(node: Node, text: str) -> Kind | None:
    """For an element that is kept as typed."""
    if node.name in ("sup", "sub") and not re.search(r"\w\s+\w|[a-z]{5}", text):
        return Kind.SCRIPT
    if translates(node) and not _HANDLE.fullmatch(text):
        return None
    return Kind.MARK if node.name in _RUBY else Kind.WORD


class HtmlTranslator:
    def __init__(self, text: str, passages: Passages, first_line: int = 1) -> None:
        self._passages = passages
        self._lines_before = first_line - 1
        # A browser must guess the encoding of a page that states none; ASCII cannot go wrong.
        is_page = re.search(r"(?i)<(html|head|body)[\s>]", text)
        self._ascii_only = is_page and text.isascii() and not ENCODING_DECLARATION.search(text)

    def content(self, parent: Node, translating: bool = True) -> str:
        """What stands between an element's tags, translated."""
        parts = []
        for is_inline, group in groupby(parent.children, _is_inline):
            nodes = list(group)
            if is_inline and translating and not _is_menu(nodes):
                parts.append(self._paragraph(nodes, reflow=parent.name != "textarea"))
            else:
                parts += [self._element(node, translating) for node in nodes]
        return "".join(parts)

    def start_tag(self, node: Node) -> str:
        names = set(_TEXT_ATTRIBUTES)
        get = node.attributes.get
        if node.name == "input" and get("type") in ("button", "submit", "reset"):
            names.add("value")
        if node.name == "meta" and _TEXT_METAS.fullmatch(get("name") or get("property") or ""):
            names.add("content")

        def translated(attribute: re.Match[str]) -> str:
            name, equals, value = (node.start[slice(*attribute.span(n))] for n in (1, 2, 3))
            if name.lower() not in names:
                return name + equals + value
            quote = value[0] if value[0] in "\"'" else ""
            line = node.line + node.start.count("\n", 0, attribute.start())
            old, around = value.removeprefix(quote).removesuffix(quote), quote or '"'
            new = self._translate(list(self._text(old, line)), line, quote=around)
            return name + equals + (value if new == old else f"{around}{new}{around}")

        if not names & node.attributes.keys():
            return node.start
        attributes = _ATTRIBUTE.finditer(masked(node.start, find_templates(node.start)))
        return Rewrite(node.start, ((*one.span(), translated(one)) for one in attributes)).text

    def _element(self, node: Node, inherited: bool) -> str:
        translating = translates(node, inherited)
        has_text_attributes = translating or (
            inherited and translates(Node("", 0, node.attributes))
        )
        start = self.start_tag(node) if has_text_attributes else node.start
        return start + self.content(node, translating) + node.end

    def _paragraph(self, nodes: list[Node], reflow: bool) -> str:
        first = next((node for node in nodes if node.start.strip()), nodes[0])
        line = first.line + first.start.removesuffix(first.start.lstrip()).count("\n")
        return self._translate(list(self._pieces(nodes)), line, reflow)

    def _pieces(self, nodes: list[Node]) -> Iterator[Piece]:
        deleted = ""
        for node, following in pairwise([*nodes, Node(OTHER, 0)]):
            is_open = node.children and not node.end  # it would swallow words moved behind it
            if node.name == TEXT:
                yield from self._text(node.start, node.line)
            elif kind := kind_of_whole(node, _text_of(node)):
                markup = deleted + self._element(node, inherited=not translates(node))
                yield Tag(Kind.END if is_open else kind, markup)
                deleted = ""
            elif node.name in _EMBEDDED:
                yield Tag(Kind.WORD, self._element(node, inherited=True))
            elif not node.children:
                kind = Kind.BREAK if node.name == "br" else Kind.MARK
                yield Tag(kind, self._element(node, inherited=True))
            elif node.name not in INLINE and node.attributes.get("translate") != "yes":
                yield Tag(Kind.END if is_open else Kind.WORD, self._unknown(node))
            elif node.name in _STRUCK and following.name == "ins" and following.children:
                deleted = self._element(node, inherited=True)  # the sentence has what replaces it
            else:
                yield from self._pair(node, deleted)
                deleted = ""

    def _pair(self, node: Node, before: str) -> Iterator[Piece]:
        yield Tag(Kind.OPEN, before + self.start_tag(node), id(node), is_link=node.name == "a")
        # A phonetic guide stays behind its word, however that is now spelled.
        yield from self._pieces([each for each in node.children if each.name not in _RUBY])
        guides = (self._element(each, False) for each in node.children if each.name in _RUBY)
        if end := "".join(guides) + node.end:
            yield Tag(Kind.CLOSE if node.end else Kind.END, end, id(node))

    def _unknown(self, node: Node) -> str:
        message = f'the text of <{node.name}> is left as it is. If it is prose, add translate="yes"'
        has_words = any(map(str.isalpha, _text_of(node)))
        mark = self._passages.flag(self._place(node.line), message) if has_words else ""
        return mark + self.start_tag(node) + self.content(node, False) + node.end

    def _text(self, text: str, line: int) -> Iterator[Piece]:
        done = 0
        for template in outermost(find_templates(text)):
            yield text[done : template.start]
            yield template.tag(text, self._passages, self._place(line))
            done = template.end
        yield text[done:]

    def _translate(
        self, pieces: list[Piece], line: int, reflow: bool = False, quote: str = ""
    ) -> str:
        pieces = translate_text(pieces, self._passages, self._place(line), reflow, quote)
        text = "".join(piece if isinstance(piece, str) else piece.markup for piece in pieces)
        return text.encode("ascii", "xmlcharrefreplace").decode() if self._ascii_only else text

    def _place(self, line: int) -> str:
        return f"Line {self._lines_before + line}"


def _text_of(node: Node) -> str:
    return node.start if node.name == TEXT else "".join(map(_text_of, node.children))


def _is_inline(node: Node) -> bool:
    """As in a browser, an unknown element is."""
    if node.name in (TEXT, OTHER) or node.name in _EMBEDDED or node.name == "math":
        return True
    is_stray_end = node.name.startswith("/")
    return not (node.name in BLOCK or is_stray_end) and all(map(_is_inline, node.children))


def _is_menu(nodes: list[Node]) -> bool:
    """Links, buttons or unknown elements side by side, which form no sentence."""
    return all(
        not WORTH_TRANSLATING.search(html.unescape(node.start))
        if node.name == TEXT
        else node.name in _CONTROLS or not (node.children and node.name in INLINE)
        for node in nodes
    )
