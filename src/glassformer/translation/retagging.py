"""Finding a stored pair whose markup a document has turned into numbered tags."""

import html
from collections import defaultdict
from collections.abc import Iterator

import regex

from glassformer.documents.tags import NUMBERED_TAG
from glassformer.text.rewrite import Rewrite
from glassformer.text.tags import find_tags, walk_tags

# A link is known by its address, so that two may change places.
_MARKUP = regex.compile(
    r"""(?P<ticks>`++).{1,300}?(?P=ticks) | <(?P<code>code|kbd|samp|var|tt)\b.{1,300}?</(?P=code)>
      | <[^\s<>][^<>]{0,2000}+> | \*\*? | ~~ | \b__? | __?\b
      | (?:!\[[^][]{0,300}+)?\](?&link) | \[(?=[^][]{1,300}+\](?P<address>(?&link)))
      | \{\{[^{}]{0,99}+\}\} | \$?\{[^{}]{0,99}+\}
      | %(?:\d+\$|\(\w+\))?[\d.']*+[hljzt]*[a-zA-Z@] | %\d+
      (?(DEFINE)(?P<link>\([^()]{0,2000}+\) | \[[^][]{0,99}+\]))""",
    regex.VERBOSE,
)
_ESCAPE = regex.compile(r"&\#?\w{1,32};|\\(?P<sign>[][\\`*_<>#!|~])")
_BLOCK_MARK = regex.compile(r"(?:\#{1,6}|[-+*>]|\d{1,9}\.) +")


def markup_variants(source: str, target: str) -> Iterator[tuple[str, str]]:
    """The forms in which a document may hand over a pair with markup. The closest comes last."""
    sides = source, target
    marked_up = _MARKUP.search(source) or _ESCAPE.search(source) or _BLOCK_MARK.match(source)
    if not (marked_up or "\n" in source):
        return
    source, target = (_ESCAPE.sub(lambda at: at["sign"] or html.unescape(at[0]), x) for x in sides)
    if (first := _BLOCK_MARK.match(source)) and (second := _BLOCK_MARK.match(target)):
        source, target = source[first.end() :], target[second.end() :]
    yield _untagged(source), _untagged(target)
    while (inner := _unwrapped(source)) and (inner_target := _unwrapped(target)):
        yield source, target
        source, target = inner, inner_target
    if "\n" in source:
        yield source.replace("\n", "<br/>"), target.replace("\n", "<br/>")
    yield source, target


def without_markup(text: str) -> str:
    """With one sign for any piece of markup, and for the spaces around it."""
    return regex.sub(" ?\0 ?", "\0", _MARKUP.sub("\0", text))


def retagged(text: str, source: str, target: str) -> str | None:
    """`target` with the tags of `text`, which has the words of `source`. None if they differ."""
    tags: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    for own, stored in zip(_MARKUP.finditer(text), _MARKUP.finditer(source), strict=False):
        if own[0] != stored[0] and not regex.fullmatch(NUMBERED_TAG, own[0]):
            return None
        tags[stored[0], stored["address"]].append(own[0])
    changes, opened = [], []
    for stored in _MARKUP.finditer(target):
        if not (left := tags[stored[0], stored["address"]]):
            return None
        tag = left.pop(0)
        if regex.fullmatch(r"<g\d+>", tag):
            opened.append(tag)
        elif regex.fullmatch(r"</g\d+>", tag):  # every </a> looks alike
            if not opened:
                return None
            tag = opened.pop().replace("<", "</")
        changes.append((*stored.span(), tag))
    return None if any(tags.values()) else Rewrite(target, changes).text


def _untagged(text: str) -> str:
    pairs = (tag for tag in walk_tags(find_tags(text)) if tag.closing.start < tag.closing.end)
    return Rewrite(text, ((*edge, "") for x in pairs for edge in (x.opening, x.closing))).text


def _unwrapped(text: str) -> str:
    """What a pair of tags around the whole text holds."""
    whole = [x for x in find_tags(text) if x.opening.start == 0 and x.closing.end == len(text)]
    return text[whole[0].opening.end : whole[0].closing.start].strip() if whole else ""
