"""Markdown. The parser finds each block's text, which is then replaced in the source."""

import re

from markdown_it.token import Token

from glassformer.documents.formats.html import HtmlTranslator
from glassformer.documents.formats.html_tree import HtmlTree
from glassformer.documents.formats.markdown_inline import InlineTranslator
from glassformer.documents.formats.markdown_parser import MAX_NESTING, PARSER
from glassformer.documents.formats.templates import find_templates
from glassformer.documents.passages import WORTH_TRANSLATING, Passages
from glassformer.text.rewrite import EditableText, Range

# Between two rules of dashes, only fields make front matter.
_FIELD = r"[\w\"'.$-][^\n:]*+:(?: .*+)?\n"
_NO_FIELD = r"(?!---)(?:[\t #\]}-].*+)?\n"
_FRONT_MATTER = re.compile(
    rf"---[ ]*\n(?:{_NO_FIELD})*+{_FIELD}(?:{_NO_FIELD}|{_FIELD})*+(?:---|\.\.\.)[ ]*$"
    r"|---\n\{(?s:.*?)\n---$|\+\+\+\n(?s:.*?)\n\+\+\+$",
    re.MULTILINE,
)
_TEXT_FIELD = re.compile(
    r"^(title|subtitle|description|summary|[\w-]++(?=.*?[a-z] [a-z]+ [a-z]))\s*[:=]", re.MULTILINE
)
_TAB = re.compile(r'^([ >]*+)===[+!]* (?=")', re.MULTILINE)  # MkDocs', laid out as an admonition
_SENTENCE = re.compile(r"[^\W\d_a-z][\w,'’-]*(?:\s++[\w,'’*`-]++){2,}+[.!?](?:\s|$)")
_GRID = re.compile(r"\+[-=:]{2}|(?s:.*?)^-{3,} +-{3}", re.MULTILINE)  # Pandoc's tables


def rewrite(text: str, passages: Passages) -> str:
    source = EditableText(text.replace("\r", "\n"))
    front_matter = match[0] if (match := _FRONT_MATTER.match(source.text)) else ""
    if field := _TEXT_FIELD.search(front_matter):
        message = f"the front matter is left as it is, with its {field[1]}"
        source.replace(field.start(), field.start(), passages.flag("Line 1", message))
    body = "\n" * front_matter.count("\n") + source.text.removeprefix(front_matter)
    body = _TAB.sub(r"\1!!! tab ", body)
    environment: dict[str, object] = {"templates": find_templates(body)}
    tokens = PARSER.parse(body, environment)
    done = 0
    for index, token in enumerate(tokens):
        if not token.map:
            continue
        line, before = token.map[0] + 1, tokens[index - 1]
        start = source.start_of(line)
        inline = InlineTranslator(passages, environment, line)
        if reason := _reason_to_skip(token):
            source.replace(start, start, passages.leave(f"Line {line}", reason))
        elif token.type == "definition" and token.meta["title"]:
            end = source.start_of(token.map[1] + 1)
            source.replace(start, end, inline.with_title(source.text[start:end]))
        elif token.type in ("inline", "html_block") and WORTH_TRANSLATING.search(token.content):
            if before.type == "admonition_title_open" and '"' not in _line(source, line):
                continue  # the title is the admonition's keyword
            is_cell = before.type in ("th_open", "td_open") and token.type == "inline"
            bar, old = "\\|" if is_cell else "|", token.content.strip()
            span = _find(source, token, old.replace("|", bar), done if is_cell else None)
            if not span:
                mark = passages.leave(f"Line {line}", "its layout could not be kept")
                source.replace(start, start, mark)
                continue
            if token.type == "inline":
                is_paragraph = before.type == "paragraph_open" or before.markup in ("=", "-")
                new = inline.translate(old, starts_line=is_paragraph)
                if before.markup.startswith("#"):  # these would close the heading
                    new = re.sub(r"(?<= )#+$", r"\\\g<0>", new)
            else:
                new = HtmlTranslator(old, passages, line).content(HtmlTree(old).root)
            if new != old:
                new = new.replace("|", bar).replace("\n", "\n" + _margin(source, token))
                source.replace(*span, new)
            done = span.end
    return source.edited()


def _reason_to_skip(token: Token) -> str:
    """For a block that is not translated, though it may have prose."""
    if token.level >= MAX_NESTING - 1:
        return "it is nested too deeply"
    if token.type == "kept" and (token.meta["has_text"] or WORTH_TRANSLATING.search(token.content)):
        return "what a template tag holds may be code"
    if token.type == "code_block" and _SENTENCE.match(token.content.lstrip()):
        return "its indentation makes it code"
    if token.type == "html_block" and "```" in token.content:
        return "it has code in HTML. Put blank lines around the code"
    return (
        "it is a table of Pandoc's" if token.type == "inline" and _GRID.match(token.content) else ""
    )


def _line(source: EditableText, number: int) -> str:
    return source.text[source.start_of(number) : source.start_of(number + 1)]


def _find(source: EditableText, token: Token, text: str, after: int | None) -> Range | None:
    """Where a block's text is. It ends its lines, unless it is a cell `after` other cells."""
    assert token.map
    first, lines = token.map[0] + 1, text.split("\n")
    if after is not None:
        start = source.text.find(
            text, max(after, source.start_of(first)), source.start_of(first + 1)
        )
        return Range(start, start + len(text)) if start >= 0 else None

    def find(part: str, line: int) -> int:
        return source.text.rfind(part, source.start_of(line), source.start_of(line + 1))

    last = lines[-1].lstrip()
    start, last_start = find(lines[0], first), find(last, first + len(lines) - 1)
    return Range(start, last_start + len(last)) if min(start, last_start) >= 0 else None


def _margin(source: EditableText, token: Token) -> str:
    """What lists and quotations put before a block's later lines."""
    assert token.map
    for number, text in enumerate(token.content.split("\n")[1:], token.map[0] + 2):
        if text.strip():
            line = _line(source, number)
            return line[: line.rfind(text if text in line else text.lstrip())]
    return ""
