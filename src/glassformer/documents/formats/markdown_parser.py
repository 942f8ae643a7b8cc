"""CommonMark and its usual extensions, parsed so that inline markup knows its place."""

from bisect import bisect_left

import regex
from markdown_it import MarkdownIt, rules_inline
from markdown_it.parser_inline import RuleFuncInlineType
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin

MAX_NESTING = 100

# Syntax of GitHub and of site generators, which is no text and needs no parsing. Its group's name
# is its kind of tag.
_EXTENSION = regex.compile(
    r"""(?P<END> \A\[[ xX]\](?=\s) | ^:(?=[ ]) | ^--8<--.*            # tasks, definitions, snippets
      | \A\[!\w[\w|-]*\][+-]?(?![(\[]) | ^\*\[[^][\n]+\]:             # alerts, abbreviations
      | ^:::+[ ]*(?:\{.*|[^\s\[]*\[?) | \]$(?<=^:::.*) | ^///+[ ]*\S*(?:[ ]\|)? )  # containers
    | (?P<OPEN> \[(?=[^][\n]*\]\{[^{}\n]*\}) ) | (?P<CLOSE> \]\{[^{}\n]*\} )      # spans
    | (?P<MARK> \{[ ]?(?:[#.:]|[\w-]+=)[^{}\n]*\} | (?<=[ ])\^[\w-]+$  # attributes, a block's id
      | \[\^[^][\s]+\] | (?<!\w)%%(?:(?!%%).)++%% )                   # footnotes, comments
    | (?P<WORD> (?:!?\[\[[^][\n]+\]\] | \[TOC\] | \[-?@[^][]+\])(?![(\[])  # wiki links, citations
      | (?<!\w):[a-z][a-z0-9_+-]*:(?!\w)                              # emoji
      | (?!\\.(?=[\w ,.;:!?'’-]*?\p{L}{3})[\w ,.;:!?'’-]++\\[])])     # not words in brackets,
        (?s:\\\((?:(?!\\[()]).)++\\\) | \\\[(?:(?!\\[][]).)++\\\]) )  # but formulas
    """,
    regex.VERBOSE | regex.MULTILINE,
)
# MDX's JavaScript, with what is indented under it, and its tags; a display of math; a comment
_CODE_BLOCK = regex.compile(
    r"""(?: import\s+(?:["'{*]|[\w$]+(?:\s*,\s*[{*]|\s+from\s+["']))
          | export\s+(?:[{*]|(?:const|let|var|default|function|class|async)\s)
        ) .* (?:\n+(?=[ \t})\]]).* | \n.+)*+
      | <[A-Z][\w.]*\s (?=[^<>]{0,2000}=\{) (?:=>|[^<>]){0,2000}+ >(?=[ ]*(?:\n|\Z))
      | \\\[[ \t]*\n (?:(?!\\[][])(?s:.))*+ \\\] | %%[ \t]*\n (?:(?!%%)(?s:.))*+ %%
    """,
    regex.VERBOSE,
)


def _extension(state: StateInline, silent: bool) -> bool:
    if silent:  # a link's label is being measured
        return False
    start, meta = state.pos, dict[str, object]()
    if template := state.env["templates"].get(start + (state.src[start] == "\\")):
        end, meta["template"] = template.end, template._replace(start=start)
    elif match := _EXTENSION.match(state.src, start, state.posMax):
        end, meta["kind"] = match.end(), match.lastgroup
    else:
        return False
    state.push("extension", "", 0).meta = meta
    state.pos = end
    return True


def _kept_block(state: StateBlock, line: int, last_line: int, silent: bool) -> bool:
    """Code over several lines, which may have blank ones and may look like Markdown."""
    start = state.bMarks[line] + state.tShift[line]
    template = state.env["templates"].get(start)
    match = None if template else _CODE_BLOCK.match(state.src, start)
    end = template.end if template else match.end() if match else start
    # Within a paragraph, which is when the parser is silent, "export" is a word.
    if (silent and state.src[start].isalpha()) if match else end <= state.eMarks[line]:
        return False
    if not silent:
        state.line = min(bisect_left(state.eMarks, end) + 1, last_line)
        token = state.push("kept", "", 0)
        token.map, token.content = [line, state.line], state.src[end : state.eMarks[state.line - 1]]
        token.meta["has_text"] = bool(template and template.has_text)
    return True


def _with_span(rule: RuleFuncInlineType) -> RuleFuncInlineType:
    """Note on a rule's last token what it read, and for a link or image where its label ends."""

    def noting(state: StateInline, silent: bool) -> bool:
        start, count = state.pos, len(state.tokens)
        matched = rule(state, silent)
        if matched and len(state.tokens) > count:
            token = state.tokens[-1]
            token.meta["span"] = (start, state.pos)
            if rule in (rules_inline.link, rules_inline.image):
                bracket = start + (rule is rules_inline.image)
                token.meta["label"] = (bracket + 1, state.md.helpers.parseLinkLabel(state, bracket))
        return matched

    return noting


def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"inline_definitions": True, "maxNesting": MAX_NESTING})
    parser.enable(["table", "strikethrough"]).use(admon_plugin)
    parser.use(footnote_plugin, inline=False, move_to_end=False).disable("footnote_ref")
    parser.use(dollarmath_plugin, allow_space=False, allow_digits=False, double_inline=True)
    parser.core.ruler.enableOnly(["normalize", "block"])  # inline text is parsed when it is needed
    parser.block.ruler.before("table", "kept", _kept_block, {"alt": ["paragraph"]})
    rules = parser.inline.ruler
    rules.before("text", "extension", _extension)
    for name, rule in zip(rules.get_active_rules(), rules.getRules(""), strict=True):
        if name != "text":
            rules.at(name, _with_span(rule))
    return parser


PARSER = _parser()
