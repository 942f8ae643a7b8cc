"""Warnings for input that is read as lines, but is not one text to a line."""

import csv
import re
from itertools import pairwise
from pathlib import Path

from glassformer.documents.names import format_of
from glassformer.errors import warn
from glassformer.text.streams import InputFile

_WRAPPED_SHARE = 0.25  # of line ends; German reaches less than English, for its capital nouns
_SAMPLE_CHARACTERS = 2000  # of a line

_OTHER_EXTENSIONS = re.compile(
    r"\.(adoc|arb|ass|ftl|ini|ipynb|jsonl|mdx|properties|resx|rst|rtf|sdlxliff|ssa|strings|svg"
    r"|tex|tmx|toml|ts|vtt|xml|ya?ml)"
)
# In order: the first that matches decides.
_SIGNATURES = {
    "xliff": r"<xliff[\s>]",
    "html": r"(?i)\A\s*(<\?xml.*\s*)?<(!doctype html|html|head|body|div|p|h[1-6]|ul|table)[\s>]",
    "XML": r"\A\s*<\?xml\s",
    "WebVTT": r"\AWEBVTT",
    "srt": r"^\d+:\d\d:\d\d[,.]\d+ *--> *\d",
    "po": r'^msgid ".*\n(".*\n)*(msgstr|msgid_plural)',
    "JSON Lines": r'\A(\{".*\} *\n){2}',
    "json": r'\A\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\A\s*\[ *\n\s*"|\A\["[^"\n]*" *,',
    "LaTeX": r"^\\(documentclass|begin\{|section\{)",
    "RTF": r"\A\{\\rtf",
    "markdown": r"^```|^\|? *:?-{3,}:? *\||^#{1,6} \w.*\n\n|\[[^][\n]+\]\((https?:|\.*/)\S+\)",
}
_ENDS_SENTENCE = re.compile(r"[.!?:…][\"'”’“»«)\]]*$")


def warn_about_lines(path: Path | None, first_lines: list[str]) -> None:
    file = InputFile(path)
    name = "Standard input" if path is None else str(file)
    lines = [line[:_SAMPLE_CHARACTERS].rstrip() for line in first_lines]
    structure = _structure(file, lines)
    if structure in _SIGNATURES and structure.islower():
        warn(
            f"{name} looks like {structure}, whose markup is lost when it is translated as lines. "
            f"Give --format {structure}."
        )
    elif structure:
        warn(
            f"{name} looks like {structure}, whose structure cannot be kept: each line is "
            "translated whole. Take the text out first, one sentence or paragraph to a line."
        )
    elif number := first_wrapped_line(lines):
        warn(
            f"{name} looks hard-wrapped: the sentence on line {number} runs on to the next, and "
            "each line is translated alone. Give --format paragraphs."
        )


def _structure(file: InputFile, lines: list[str]) -> str:
    """The name of one of our formats, or a description of another, or nothing."""
    if (known := format_of(file.path, None)) in _SIGNATURES:
        return known
    text = "\n".join(lines) + "\n"
    signs = (name for name, sign in _SIGNATURES.items() if re.search(sign, text, re.MULTILINE))
    sign = next(signs, "")
    if sign != "xliff" and _OTHER_EXTENSIONS.fullmatch(file.suffix):
        return f"a {file.suffix} file"
    is_table = _has_columns(lines, named_so=file.suffix in (".csv", ".tsv"))
    return sign or ("a table of several columns" if is_table else "")


def _has_columns(lines: list[str], named_so: bool) -> bool:
    lines = [line.strip().replace("\r", " ") for line in lines if line.strip()]
    for separator in "\t;,":
        # In a sentence a space follows a comma, or digits surround it.
        unspaced = re.compile(rf"(?<!\d){separator}\S|{separator}[^\s\d]")
        widths = [
            len(next(csv.reader([line], delimiter=separator)))
            for line in lines
            if separator == "\t" or named_so or unspaced.search(line)
        ]
        rows = max((widths.count(width) for width in set(widths) - {1}), default=0)
        if rows > len(lines) * (0.5 if named_so else 0.8) and (named_so or rows > 1):
            return True
    return False


def first_wrapped_line(lines: list[str]) -> int | None:
    """Looks for sentences that start with a capital on one line and stop on a later one."""
    wrapped: list[int] = []
    start = 0
    for end, line in enumerate(lines):
        # The sample may end inside a paragraph.
        is_cut = end == len(lines) - 1 and any(". " in each for each in lines[start:])
        if not line:
            start = end + 1
        elif is_cut or _ENDS_SENTENCE.search(line):
            run = lines[start : end + 1]
            width = max(map(len, run))
            if next(filter(str.isalpha, run[0]), "").isupper():
                pairs = enumerate(pairwise(run), start + 1)
                wrapped += [number for number, pair in pairs if _runs_on(*pair, width)]
            start = end + 1
    line_ends = sum(bool(line and following) for line, following in pairwise(lines))
    return wrapped[0] if wrapped and len(wrapped) >= _WRAPPED_SHARE * line_ends else None


def _runs_on(line: str, following: str, width: int) -> bool:
    word = following.split()[0]
    return word[0].islower() and word.islower() and len(f"{line} {word}") > 0.75 * width
