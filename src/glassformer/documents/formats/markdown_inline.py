"""The text of one Markdown block: emphasis, links and code out, and in again around new words."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from markdown_it.common.utils import unescapeAll
from markdown_it.token import Token

from glassformer.documents.formats.html import HtmlTranslator, kind_of_whole
from glassformer.documents.formats.html_tree import INLINE, VOID, HtmlTree
from glassformer.documents.formats.markdown_parser import PARSER
from glassformer.documents.formats.templates import find_templates, masked
from glassformer.documents.passages import Passages
from glassformer.documents.tags import Kind, Piece, Tag, are_same, joined, split_texts

_ADDRESS = re.compile(r"((?:https?://|www\.)[^\s<]*[^\s<.,:;!?)\"'])")
_TITLE = re.compile(r"""(?<=\s)("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\((?:[^()\\]|\\.)*\))\s*\Z""")
_INLINE_SYNTAX = re.compile(r"[\\`*\[\]<~$]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|!\Z")
_BLOCK_SYNTAX = re.compile(r"^\d{1,9}(?=[.)](?: |$))|^(?=[-+#>=:|]|!!!|\?\?\?)", re.MULTILINE)
_TEMPLATE_START = re.compile(r"\{(?=[{%#:.])")
_CODE_SPAN = re.compile(r"(?<!`)(`{1,3})(?!`)(?:[^`]|(?!\1)`)++\1")
_HAS_TITLE = re.compile(r"\A\[!\w|:::|///|\*\[")  # a line whose text ends with it


class _Delimiter(NamedTuple):
    """Emphasis. Its HTML is for places where the delimiter does not count, as in a**"b"**c."""

    markdown: str
    html: str


class InlineTranslator:
    def __init__(self, passages: Passages, environment: dict[str, Any], line: int) -> None:
        self._passages = passages
        self._environment = environment  # holds the links' definitions
        self._line = line
        self._place = f"Line {line}"

    def with_title(self, target: str) -> str:
        """A link's address or definition, with the title at its end translated."""
        if not (title := _TITLE.search(target)):
            return target
        opening, closing = title[1][0], title[1][-1]
        new = self._passages.translate_plain(unescapeAll(title[1][1:-1]), self._place, reflow=True)
        new = re.sub(rf"[\\{opening}{closing}]|&(?=#?\w+;)", r"\\\g<0>", new)
        return target[: title.start()] + opening + new + closing + target[title.end(1) :]

    def translate(self, text: str, starts_line: bool = False) -> str:
        tokens = self._parse(text)
        old = joined(split_texts(joined(self._pieces(text, tokens)), _ADDRESS, _address_tag))
        before = len(self._passages.flags)
        new = self._passages.translate(old, self._place, reflow=True)
        if self._passages.left_any(since=before) and are_same(old, new):
            return text
        spellings = {
            token.content: token.markup
            for token in tokens
            if token.type == "text_special" and re.fullmatch(r"[^\w\n .)!#+-]|_", token.content)
        }
        new = _move_spaces_out(new)
        safest = _write(new, spellings, escaped=True, as_html=True, starts_line=starts_line)
        # Escape no more than it takes to be read back as meant.
        for escaped in (False, True):
            result = _write(new, spellings, escaped, as_html=False, starts_line=starts_line)
            if result == text:
                return result
            is_one_block = not starts_line or _is_paragraph(result)
            if is_one_block and self._outline(result) == self._outline(safest):
                return result
        return safest

    def _parse(self, text: str) -> list[Token]:
        templates = find_templates(_CODE_SPAN.sub(lambda code: "x" * len(code[0]), text))
        environment = self._environment | {"templates": templates}
        return PARSER.inline.parse(masked(text, templates, inline=True), PARSER, environment, [])

    def _outline(self, text: str) -> str:
        """What a reader makes of a text, whichever way it is spelled."""
        parts = []
        for token in self._parse(text):
            if token.type in ("text", "text_special"):
                parts.append(token.content)
            elif token.type == "html_inline":
                parts.append("\0" + token.content)
            else:
                parts.append("\0" + (_html_of(token) if token.nesting else token.type))
        return "".join(parts)

    def _pieces(self, text: str, tokens: list[Token]) -> Iterator[Piece]:
        index, ends = 0, _html_ends(tokens)
        while index < len(tokens):
            token = tokens[index]
            if token.type == "link_open" and token.info == "auto":
                index += 2
                piece: Piece = Tag(Kind.WORD, text[slice(*tokens[index].meta["span"])])
            elif token.type == "html_inline":
                piece, index = self._html(text, tokens, index, ends.get(index, index))
            else:
                piece = self._piece(text, token)
            if isinstance(piece, Tag) and token.type in ("link_close", "image", "code_inline"):
                following = tokens[index + 1].meta if index + 1 < len(tokens) else {}
                if following.get("kind") == "MARK":  # such as attributes, which must stay with it
                    piece.markup, index = piece.markup + text[slice(*following["span"])], index + 1
            yield piece
            index += 1

    def _piece(self, text: str, token: Token) -> Piece:
        start, end = token.meta.get("span", (0, 0))
        match token.type:
            case "text" | "text_special":
                return token.content
            case "softbreak":
                has_title = _HAS_TITLE.match(text, text.rfind("\n", 0, start) + 1)
                return Tag(Kind.END, "\n") if has_title else "\n"
            case "hardbreak":
                return Tag(Kind.BREAK, "\\\n" if text[start] == "\\" else "  \n")
            case "link_open":
                return Tag(Kind.OPEN, "[", "link", is_link=True)
            case "link_close":
                return Tag(Kind.CLOSE, self._target(text, token), "link")
            case "image":
                description = self.translate(text[slice(*token.meta["label"])])
                return Tag(Kind.WORD, f"![{description}{self._target(text, token)}")
            case "extension":
                tag = Tag(Kind[token.meta.get("kind", "WORD")], text[start:end], "span")
                if template := token.meta.get("template"):
                    tag = template.tag(text, self._passages, self._place)
                if text[start - 1 : start] in ("", "\n") and text[end : end + 1] in ("", "\n"):
                    tag.kind = Kind.END  # it has a line to itself
                return tag
        if token.nesting:
            kind = Kind.OPEN if token.nesting > 0 else Kind.CLOSE
            return Tag(kind, _Delimiter(token.markup, _html_of(token)), token.tag)
        return Tag(Kind.WORD, text[start:end])

    def _target(self, text: str, token: Token) -> str:
        """A link or image from its closing bracket on."""
        label_start, label_end = token.meta["label"]
        target = text[label_end : token.meta["span"][1]]
        if target in ("]", "][]"):  # the words name the definition, and are about to change
            return f"][{' '.join(text[label_start:label_end].split())}]"
        return self.with_title(target[:-1]) + ")" if target[1] == "(" else target

    def _html(self, text: str, tokens: list[Token], index: int, last: int) -> tuple[Tag, int]:
        """The tag for a piece of HTML that ends at `last`, and the last token that it takes."""
        start, end = tokens[index].meta["span"]
        source = text[start:end]
        node = HtmlTree(source).root.children[0]
        name = node.name.removeprefix("/")
        if node.name != name:
            return Tag(Kind.CLOSE if name in INLINE else Kind.END, source, f"<{name}"), index
        last_start, last_end = tokens[last].meta["span"]
        inner = re.sub(r"<[^<>]*>", "", text[end : min(last_start, end + 1000)])
        if kind := kind_of_whole(node, inner):
            return Tag(kind, text[start:last_end]), last
        source = HtmlTranslator(source, self._passages, self._line).start_tag(node)
        if name.startswith("#") or name in VOID:
            kind = {"br": Kind.BREAK, "img": Kind.WORD}.get(name, Kind.MARK)
        else:
            kind = Kind.OPEN if name in INLINE else Kind.END
        return Tag(kind, source, f"<{name}", is_link=name == "a"), index


def _html_ends(tokens: list[Token]) -> dict[int, int]:
    """The index of each start tag's end tag."""
    ends, opened = {}, dict[str, list[int]]()
    for index, token in enumerate(tokens):
        if token.type == "html_inline" and (tag := re.match(r"<(/?)([\w-]+)", token.content)):
            starts = opened.setdefault(tag[2].lower(), [])
            if not tag[1]:
                starts.append(index)
            elif starts:
                ends[starts.pop()] = index
    return ends


def _is_paragraph(text: str) -> bool:
    return [token.tag for token in PARSER.parse(text, {"templates": {}})] == ["p", "", "p"]


def _html_of(token: Token) -> str:
    return f"</{token.tag}>" if token.nesting < 0 else f"<{token.tag}>"


def _address_tag(address: re.Match[str]) -> Piece:
    """A bare address is a link too, and an escape in it would break it."""
    return address[0] if re.search(r"[\\`*\[]", address[0]) else Tag(Kind.WORD, address[0])


def _move_spaces_out(pieces: list[Piece]) -> list[Piece]:
    """Move spaces out of emphasis, which does not count with a space inside its delimiter."""
    result: list[Piece] = []
    for piece in pieces:
        last = result[-1] if result else None
        if isinstance(piece, str) and piece.startswith(" ") and _is_delimiter(last, Kind.OPEN):
            result[-1:] = [" ", result[-1], piece.lstrip(" ")]
        elif isinstance(last, str) and last.endswith(" ") and _is_delimiter(piece, Kind.CLOSE):
            result[-1:] = [last.rstrip(" "), piece, " "]
        else:
            result.append(piece)
    return joined(result)


def _is_delimiter(piece: Piece | None, kind: Kind) -> bool:
    return isinstance(piece, Tag) and piece.kind is kind and isinstance(piece.markup, _Delimiter)


def _write(
    pieces: list[Piece], spellings: dict[str, str], escaped: bool, as_html: bool, starts_line: bool
) -> str:
    """`spellings` are the source's own entities and escapes."""
    parts: list[str] = []
    for piece in pieces:
        if isinstance(piece, str):
            escapes = {x.start(): f"\\{x[0]}" for x in _INLINE_SYNTAX.finditer(piece)}
            escapes |= {x.start(): "&#123;" for x in _TEMPLATE_START.finditer(piece)}
            if starts_line and (not parts or parts[-1].endswith("\n")):
                escapes |= {x.end(): f"\\{piece[x.end()]}" for x in _BLOCK_SYNTAX.finditer(piece)}
            escapes = escapes if escaped else {}
            written = (spellings.get(x) or escapes.get(n, x) for n, x in enumerate(piece))
            parts.append("".join(written))
        elif isinstance(piece.markup, _Delimiter):
            parts.append(piece.markup.html if as_html else piece.markup.markdown)
        else:
            parts.append(piece.markup)
    return "".join(parts)
