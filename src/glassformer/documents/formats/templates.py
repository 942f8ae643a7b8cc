"""A template's own syntax, which a program replaces before anyone reads the HTML or Markdown."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from glassformer.documents.passages import Passages
from glassformer.documents.tags import Kind, Tag
from glassformer.text.rewrite import Rewrite

# None runs past the next of its kind, so that openings with no end are quick to turn down.
_TEMPLATE = regex.compile(
    r"""
      <\?(?:php|=|\s) (?:(?!<\?(?:php|=|\s)|\?>).)*+ (?:\?>|\Z)
    | (?<!\{)\{\{++ (?:(?!\{\{|\}\}|</(?:script|style|code|pre)\b).)*+ \}\}++
    | (?:<(%)|\[(%)|\{([%\#*]|!!|/\*)) (?:(?![<\[{][%\#*!/]|[%\#*!/][>\]}]|</(?:script|style)\b).)*+
      (?:(?(1)%>|(?(2)%\]|[%\#*!/]\})))
    | \{(?:[\#:@/][a-z]+\b(?=[ }])(?<=\{(?:.if|.each|.await|.key|:\w+|/\w+|@\w+))
           |(?:if|else|elseif|foreach)\b) [^{}\n]*+\}
    | </?[\#@][a-z][^<>]*+> | \$\{[^{}\n]*+\} | \\(?:begin|end)\{[\w*]+\}
    | (?<=(?:\A|\n)[ \t]{0,80}) @[a-z]+ (?:[ ]?\([^\n]*[){])? (?=[ \t]*(?:\n|\Z))
    """,
    regex.VERBOSE | regex.DOTALL,
)
# It prints a value. All others steer what is printed, so no word may cross them.
_VALUE = regex.compile(
    r"<%[=-]|<\?(?:=|php\s+(?:echo|print)\b)|\$\{|\{!!"
    r"|\{\{++(?![-~<%\s]*+(?:[#/^!]|(?:if|else|end|range|with|define|block)\b))"
)
_NAME = regex.compile(
    r"(?:\{%|\{\{<)[-\s]*+(?P<end>/|end_?)?([\w-]+)|\\(?:begin|(?P<end>end))\{([\w*]+)"
)
# What stands between other pairs of tags may be code.
_AROUND_TEXT = regex.compile(
    r"if\w*|unless|for|case|with|block\w*|capture|macro|filter|trans|note|notice|tip|info|warning"
    r"|caution|alert|hint|callout|admonition|details|expand|tabs?|tabpane|steps?|cards?|\w*quote"
)
_AROUND_CODE = regex.compile(r"highlight|code\w*|comment|math|katex|mermaid|equation\*?|align\*?")
_TEXT_ARGUMENT = regex.compile(r"""\b(?:title|caption|alt|label|summary)=["']\p{L}""")


class Template(NamedTuple):
    start: int
    end: int
    kind: Kind
    has_text: bool  # which its reader may see

    def tag(self, text: str, passages: Passages, place: str) -> Tag:
        message = "it has text in a template tag, which is left as it is"
        mark = passages.flag(place, message) if self.has_text else ""
        return Tag(self.kind, mark + text[self.start : self.end])


def find_templates(text: str) -> dict[int, Template]:
    """By their start. A pair of tags is one template, so one may lie inside another."""
    found: dict[int, Template] = {}
    opened: dict[str, list[int]] = {}
    last_element = done = -1
    for match in _TEMPLATE.finditer(text, overlapped=True):
        start, end = match.span()
        kind = Kind.WORD if _VALUE.match(match[0]) else Kind.END
        found[start] = Template(start, end, kind, bool(_TEXT_ARGUMENT.search(match[0])))
        last_element, done = max(last_element, text.rfind("</", max(done, 0), start)), start
        if not (tag := _NAME.match(match[0])):
            continue
        name = tag[2] or tag[3]
        if not tag["end"]:
            opened.setdefault(name, []).append(start)
        elif opened.get(name):
            first = found[opened[name].pop()]
            is_code = bool(_AROUND_CODE.fullmatch(name))
            if is_code or not (_AROUND_TEXT.fullmatch(name) or last_element > first.start):
                found[first.start] = Template(first.start, end, Kind.WORD, not is_code)
            else:
                found[first.start] = first._replace(kind=Kind.END)
    return found


def outermost(templates: dict[int, Template]) -> Iterator[Template]:
    done = 0
    for template in templates.values():
        if template.start >= done:
            yield template
            done = template.end


def masked(text: str, templates: dict[int, Template], inline: bool = False) -> str:
    """With letters in the place of templates, whose brackets and quotes would mislead a parser.

    Markdown's `inline` parser counts no lines, and needs a brace to stop at.
    """
    masks = []
    for start, end, *_ in outermost(templates):
        mask = "{".ljust(end - start, "x") if inline else regex.sub(".", "x", text[start:end])
        masks.append((start, end, mask))
    return Rewrite(text, masks).text
