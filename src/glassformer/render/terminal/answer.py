"""The answer to a question, in the terminal."""

from collections.abc import Iterator

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from glassformer.render.answers.blocks import (
    Block,
    Chip,
    Explanation,
    FactsBlock,
    GridBlock,
    Legend,
    OverlayBlock,
    StripsBlock,
    TableBlock,
    TextBlock,
    TreeBlock,
)
from glassformer.render.grid import bar
from glassformer.render.terminal.shaded_table import ShadedTable

# The brackets tell the looks apart where there is no colour.
_LOOKS = {
    "plain": ("{}", ""),
    "strong": ("[{}]", "bold magenta"),
    "faint": ("({})", "dim"),
    "boxed": ("|{}|", "bold"),
}


def show(explanation: Explanation) -> None:
    console, explanation = Console(highlight=False), explanation.printable()
    console.print(_facts(explanation.facts, "bold"))
    for section in explanation.sections:
        console.print(Text(f"\n{section.title}", "bold"))
        if note := " ".join(filter(None, [section.note, *map(_hint, section.blocks)])):
            console.print(Text(note, "dim"))
        for block in section.blocks:
            for part in _parts(block):
                console.print(part)


def _hint(block: Block) -> str | None:
    """What the terminal leaves out, or draws in its own way."""
    if isinstance(block, TableBlock) and block.excerpt:
        return f"{block.excerpt}; --json has all."
    if isinstance(block, GridBlock) and block.texts:
        return f"Blue is a high {block.legend.measure}; --json has the numbers."
    if isinstance(block, TreeBlock):
        return "Read downwards: ├─ starts a branch from the entry above it."
    return None


def _parts(block: Block) -> Iterator[RenderableType]:
    match block:
        case FactsBlock():
            yield _facts(block, "")
        case TextBlock():
            yield Text.assemble((block.faint, "dim"), block.text)
        case TableBlock():
            yield _table(block)
        case GridBlock():
            if block.title:
                yield Text(f"\n{block.title}")
            yield _cells(block)
        case StripsBlock() | TreeBlock():
            yield _strips(block) if isinstance(block, StripsBlock) else _tree(block)
            if block.key:
                yield Text.assemble(("Key: ", "dim"), Text("  ").join(map(_chip, block.key)))
        case OverlayBlock(legend=Legend() as legend):
            most = f"{legend.largest:.2g}{' or more' if legend.clipped else ''}"
            scale = f"The {legend.measure}, from · ({legend.least:.2g}) to 9 ({most})."
            yield Text.assemble("\n", block.title and f"{block.title}  ", (scale, "dim"))
            shares = [list(map(legend.share, row)) for row in block.values]
            texts = [[str(round(9 * one) or "·") for one in row] for row in shares]
            yield ShadedTable("", block.rows, block.columns, texts, shares)


def _facts(block: FactsBlock, style: str) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(style=style, overflow="fold")
    for name, fact in block.facts:
        table.add_row(Text(name), Text(fact))
    return table


def _table(block: TableBlock) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading, left in zip(block.headings, block.flush_left, strict=True):
        table.add_column(Text(heading), justify="left" if left else "right", overflow="fold")
    for row in block.rows:
        table.add_row(*(Text(cell if isinstance(cell, str) else bar(cell)) for cell in row))
    return table


def _chip(chip: Chip, between: str = ":") -> Text:
    form, style = _LOOKS[chip.look]
    small = chip.small and between + chip.small
    return Text.assemble((form.format(chip.text), style), (small, "dim"))


def _strips(block: StripsBlock) -> Table:
    table = Table.grid(padding=(0, 2, 0, 0))
    table.add_column(style="cyan", overflow="fold", max_width=24)
    table.add_column(overflow="fold")
    table.add_column(style="dim", overflow="fold")
    for one in block.strips:
        table.add_row(Text(one.label), Text(" ").join(map(_chip, one.chips)), Text(one.note))
    return table


def _tree(block: TreeBlock) -> Text:
    """As git draws branches: a node's main child stands below it, so a deep tree stays narrow."""
    levels = block.levels
    children: dict[tuple[int, int], list[tuple[int, int]]] = {}
    sizes: dict[tuple[int, int], int] = {}
    for depth in range(len(levels) - 1, 0, -1):
        for at, chip in enumerate(levels[depth]):
            sizes[depth, at] = 1 + sum(sizes[one] for one in children.get((depth, at), ()))
            children.setdefault((depth - 1, chip.parent), []).append((depth, at))

    def lines(node: tuple[int, int] | None, lead: str, indent: str) -> Iterator[Text]:
        while node:
            yield Text.assemble((lead, "dim"), _chip(levels[node[0]][node[1]], " "))
            own = children.get(node, [])
            main = max(
                own, key=lambda x: (levels[x[0]][x[1]].look == "strong", sizes[x]), default=None
            )
            for side in own:
                if side != main:
                    yield from lines(side, f"{indent}├─ ", f"{indent}│  ")
            node, lead = main, indent

    return Text("\n").join(lines((0, 0), "", ""))


def _cells(block: GridBlock) -> ShadedTable:
    def number(value: float) -> str:
        return f"{value:.{block.decimals}f}" if round(value, block.decimals) else "·"

    texts = block.texts or [list(map(number, row)) for row in block.values]
    shares = [list(map(block.legend.share, row)) for row in block.values]
    return ShadedTable(block.axes[0], block.rows, block.columns, texts, shares)
