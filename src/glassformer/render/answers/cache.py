"""The view of the cache."""

from collections.abc import Iterator

from glassformer.render.answers.blocks import (
    Chip,
    Explanation,
    FactsBlock,
    Look,
    Section,
    Strip,
    StripsBlock,
)
from glassformer.render.answers.wording import Data, amount, counted, input_facts
from glassformer.steps.table import StepTable
from glassformer.text.visible import token_label

_LATEST = 10  # rows that a step names


def explain(answer: Data, _: StepTable) -> Explanation:
    key = [Chip("new", "strong"), Chip("reused")]
    if answer["window"]:
        key.append(Chip("stored, but beyond the window", "faint"))
    frames = [_frame(answer, number, one) for number, one in enumerate(answer["steps"], 1)]
    saved = 1 - answer["flops"] / answer["flops_without_cache"]
    return Explanation(
        "What does the cache of keys and values save?",
        "A decoder writes one token at a time, and each token attends to all before it. The mask "
        "hides later tokens from earlier ones, so a token's rows of K and V never change. The "
        "cache keeps them, and each step computes only the new token's. It spends memory to save "
        "work.",
        input_facts(answer),
        [
            Section(
                "Step by step",
                "Each token stands for its row of K and its row of V, in every layer. Beside them "
                "are the bytes in the cache, and the step's FLOPs (multiplications and additions) "
                "with the cache and without it.",
                [StripsBlock(frames, key, stepped=True)],
            ),
            Section(
                f"{amount(answer['bytes'], 'B')} of cache save {saved:.0%} of the decoder's work",
                "This is for one output, in float32.",
                [FactsBlock(list(_facts(answer)))],
            ),
        ],
    )


def _frame(answer: Data, number: int, step: Data) -> Strip:
    rows, window = step["reused"] + step["new"], answer["window"]

    def look(at: int) -> Look:
        if at >= step["reused"]:
            return "strong"
        return "faint" if window and at < rows - window else "plain"

    first = rows - _LATEST if rows > _LATEST + 1 else 0
    chips = [Chip(token_label(answer["tokens"][at]), look(at)) for at in range(first, rows)]
    if first:
        chips.insert(0, Chip(f"{first:,} earlier", look(first - 1)))
    if source := answer["source_rows"]:
        chips.insert(0, Chip(f"{source:,} of the source", "plain" if step["reused"] else "strong"))
    work = amount(step["flops"], "FLOPs")
    if step["reused"]:
        work += f", or {amount(step['flops_without_cache'])} without"
    return Strip(f"Step {number}", chips, f"{amount(step['bytes'], 'B')}; {work}")


def _facts(answer: Data) -> Iterator[tuple[str, str]]:
    row, heads, groups = answer["bytes_per_row"], answer["heads"], answer["kv_heads"]
    sizes = f"{counted(answer['layers'], 'layer')} × {counted(groups, 'head')}"
    yield (
        "A token",
        f"2 (K and V) × {sizes} × {answer['d_head']} numbers × 4 bytes = {amount(row, 'B')}",
    )
    yield (
        "The work",
        f"{amount(answer['flops'], 'FLOPs')}. With no cache each step would read all its tokens "
        f"again, for {amount(answer['flops_without_cache'], 'FLOPs')}.",
    )
    if source := answer["source_rows"]:
        yield (
            "The source",
            f"Cross-attention's K and V come from the encoder, so its {counted(source, 'row')} "
            f"({amount(row * source, 'B')}) are computed once, in the first step.",
        )
    if groups < heads:
        yield (
            "Grouped heads",
            f"{heads} heads share {groups} sets of keys and values. With one for each, the cache "
            f"would take {amount(answer['bytes'] * heads // groups, 'B')}.",
        )
    if window := answer["window"]:
        spare = answer["steps"][-1]["bytes_beyond_window"]
        yield (
            "The window",
            f"In {counted(answer['window_layers'], 'layer')} a token sees only the last "
            f"{window:,}. Dropping older rows would save {amount(spare, 'B')} here, and such a "
            "layer's cache would stop growing. Ours keeps them, and the mask hides them.",
        )
