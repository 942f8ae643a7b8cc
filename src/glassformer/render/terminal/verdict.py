"""A verification's report as text, for a terminal or for the message of a failed test."""

import textwrap
from collections import Counter
from collections.abc import Iterator

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from glassformer.checks.report import Check, Report, Survey, Unverified
from glassformer.text.visible import visible

_WIDTH = 100
_MARKS = {
    "passed": ("ok", "green"),
    "partly": ("partly", "yellow"),
    "failed": ("FAILED", "bold red"),
    "not run": ("not run", "yellow"),
}
_TOTALS = {"partly": "partly checked"}
_INDENT = " " * 9


def show(report: Report | Survey) -> None:
    console = Console(highlight=False, soft_wrap=True)
    for line in _lines(report, min(console.width, _WIDTH) if console.is_terminal else _WIDTH):
        console.print(line)


def as_text(report: Report | Survey) -> str:
    return "\n".join(line.plain for line in _lines(report, _WIDTH))


def _survey(survey: Survey, width: int) -> Iterator[Text]:
    """The reports of what did not wholly pass, and then a table of all."""
    rows = []
    for one in survey.reports:
        if isinstance(one, Unverified):
            yield Text(f"Verifying {visible(one.subject)}", "bold")
            yield from (Text(line) for line in visible(one.error, keep="\n").split("\n"))
            status, said = "not run", ""
        else:
            status = "failed" if not one.passed else "partly" if one.not_run else "passed"
            said = ", ".join(one.faults) or ", ".join(f"{x} not run" for x in one.not_run)
            yield from () if status == "passed" else _lines(one, width)
        if status != "passed":
            yield Text()
        rows.append((status, visible(one.subject), one.kind or "", said))
    widths = [max(cell_len(row[column]) for row in rows) + 2 for column in (1, 2)]
    for one, (status, subject, kind, said) in zip(survey.reports, rows, strict=True):
        mark, style = _MARKS[status]
        cells = set_cell_size(subject, widths[0]) + kind.ljust(widths[1]) + visible(said)
        yield Text.assemble((mark.ljust(len(_INDENT)), style), cells.rstrip())
        for check in one.checks if isinstance(one, Report) and one.passed else ():
            if (check.name, check.status) == ("architecture", "passed"):
                yield from _wrapped(f"{_INDENT}  ", check.summary, width)
    if survey.unchecked:
        yield Text()
        listed = f"Found and not checked: {', '.join(survey.unchecked)}."
        yield from _wrapped("note".ljust(len(_INDENT)), listed, width)
    counts = Counter(row[0] for row in rows)
    yield Text()
    yield Text(
        ", ".join(f"{counts[x]} {_TOTALS.get(x, x)}" for x in _MARKS if counts[x]) + ".", "bold"
    )


def _lines(report: Report | Survey, width: int) -> Iterator[Text]:
    if isinstance(report, Survey):
        yield from _survey(report, width)
        return
    yield Text(f"Verifying {visible(report.subject)} as {report.kind}", "bold")
    yield Text()
    for check in report.checks:
        mark, style = _MARKS[check.status]
        first, *rest = _wrapped(mark.ljust(len(_INDENT)), f"{check.name}: {check.summary}", width)
        first.stylize(style, 0, len(mark))
        first.stylize("bold", len(_INDENT), len(_INDENT) + len(check.name))
        yield from (first, *rest, *_details(check, width))
    if report.remarks:
        yield Text()
    for remark in report.remarks:
        yield from _wrapped("note".ljust(len(_INDENT)), remark, width)
    yield Text()
    yield Text(_total(report), "bold")


def _details(check: Check, width: int) -> Iterator[Text]:
    rows = list(check.evidence.items())
    for index, causes in enumerate(check.explanations):
        for place, cause in enumerate(causes):
            label = "and" if place else "or" if index else "cause"
            rows += [(label, f"{cause.description} [{cause.name}]"), ("fix", cause.fix)]
    if len(check.explanations) > 1:
        rows.append(("", "Each of these gives the same numbers, so the numbers cannot tell which."))
    if check.advice:
        rows.append(("", check.advice))
    label_width = max((len(label) for label, _ in rows), default=0) + 2
    for label, text in rows:
        lead = _INDENT + (label.ljust(label_width) if label else "")
        for index, line in enumerate(_wrapped(lead, text, width)):
            if index == 0:
                is_cause = label in ("cause", "and", "or", "fix")
                line.stylize("bold" if is_cause else "dim", 0, len(lead))
            yield line


def _wrapped(lead: str, text: str, width: int) -> list[Text]:
    space = max(width - len(lead), 20)
    lines = [
        line
        for paragraph in visible(text, keep="\n").split("\n")
        for line in textwrap.wrap(paragraph, space, break_on_hyphens=False, break_long_words=False)
    ]
    return [Text((" " * len(lead) if n else lead) + line) for n, line in enumerate(lines)]


def _total(report: Report) -> str:
    counts = Counter[str](check.status for check in report.checks)
    total = ", ".join(f"{counts[status]} {status}" for status in _MARKS if counts[status])
    failed = [check.name for check in report.checks if check.status == "failed"]
    if failed and report.kind == "numbers":
        return f"{total}. The first wrong step is {failed[0]}."
    return f"{total}."
