"""The words, numbers and grids that several answers share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from glassformer.render.answers.blocks import FactsBlock, GridBlock, Legend
from glassformer.steps.step import Sublayer
from glassformer.steps.table import StepTable
from glassformer.text.visible import token_label

Data = Mapping[str, Any]  # an answer as `--json` prints it, or a part of one

MOST_ROWS = 8
_QUOTED = 120  # characters
_ATTENTION_ORDER = ("encoder", "decoder", "cross")


def sentences(*parts: str | None) -> str:
    return " ".join(filter(None, parts))


def facts(*named: tuple[str, str | None]) -> FactsBlock:
    return FactsBlock([(name, fact) for name, fact in named if fact is not None])


def input_facts(answer: Data, *more: tuple[str, str | None]) -> FactsBlock:
    names = {"Model": "model", "Input": "text", "Pair": "pair", "Output": "output"}
    return facts(*((name, answer[key]) for name, key in names.items()), *more)


def reading_note(answer: Data) -> str | None:
    """If the tokenizer was not given just what the user typed."""
    if (read := answer["texts"][:1]) and read[0].split() != answer["text"].split():
        start = read[0] if len(read[0]) <= _QUOTED else f"…{read[0][-_QUOTED:]}"
        return f"With any instruction, template or stand-ins, the model reads “{start}”."
    return None


def attention_name(sublayer: Sublayer) -> str:
    """As `--attention` and `--silence` take it."""
    return "cross" if sublayer.kind == "cross_attention" else sublayer.stack


def layer_names(sublayers: Sequence[Sublayer]) -> list[str]:
    """A layer's number, after the kind of its attention if there are several, as in cross.2."""
    if len(set(map(attention_name, sublayers))) == 1:
        return [str(one.layer) for one in sublayers]
    return [f"{attention_name(one)}.{one.layer}" for one in sublayers]


def head_names(steps: StepTable, heads: Sequence[Data]) -> list[str]:
    """As `--silence` takes them."""
    layers = layer_names([steps.sublayers[one["sublayer"]] for one in heads])
    return [f"{layer}.{one['head']}" for layer, one in zip(layers, heads, strict=True)]


def head_grid(
    title: str,
    steps: StepTable,
    heads: Sequence[Data],
    value: Callable[[Data], float],
    legend: Legend,
) -> GridBlock:
    """Every head, with each kind of attention together."""
    by_sublayer: dict[str, list[float]] = {}
    for one in sorted(heads, key=lambda one: one["head"]):
        by_sublayer.setdefault(one["sublayer"], []).append(value(one))
    sublayers = sorted(
        (steps.sublayers[name] for name in by_sublayer),
        key=lambda one: (_ATTENTION_ORDER.index(attention_name(one)), one.layer),
    )
    values = [by_sublayer[one.name] for one in sublayers]
    columns = [str(head) for head in range(len(values[0]))]
    rows, decimals = layer_names(sublayers), decimals_for(legend.largest)
    return GridBlock(title, ("layer", "head"), rows, columns, values, legend, decimals=decimals)


def head_columns(heads: Sequence[Data]) -> dict[str, str]:
    """By heading, the key that fills it."""
    return {"head": "head", "kv": "kv_head"} if grouping_note(heads) else {"head": "head"}


def grouping_note(heads: Sequence[Data]) -> str | None:
    if any(one["kv_head"] != one["head"] for one in heads):
        return "Heads with the same kv head share their keys and values."
    return None


def word_label(name: str) -> str:
    """Of a token, or of a label or an answer, whose spaces stay as they are."""
    return name if " " in name.strip() else token_label(name)


def logit_name(answer: Data) -> str:
    words = (word_label(one) for one in (answer["word"], answer["instead"]) if one is not None)
    return " − ".join(f"logit({word})" for word in words)


def spelled(word: Data) -> str:
    if len(word["tokens"]) > 1:
        return f"'{word['word']}' ({' '.join(map(token_label, word['tokens']))})"
    return f"'{word['word']}'"


def excerpt(entries: Sequence[Data], what: str) -> str:
    return f"The top {MOST_ROWS} of {len(entries):,} {what}" if len(entries) > MOST_ROWS else ""


def decimals_for(typical: float) -> int:
    """Enough for two digits of a typical value."""
    return next((count for count in range(2, 8) if typical >= 10 ** (1 - count)), 8)


def times(change: float, typical: float) -> str:
    return f"{abs(change) / typical:.1f}" if typical else "–"


def amount(count: float, unit: str = "") -> str:
    """As in 840, 12.3 M or 1.50 kB."""
    power = min((len(str(round(float(f"{count:.3g}")))) - 1) // 3, 6)
    digits = f"{count / 1000**power:#.3g}".rstrip(".") if power else str(count)
    return f"{digits} {' kMGTPE'[power].strip()}{unit}".rstrip()


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def probability_text(value: float) -> str:
    return f"{value:.3f}" if value >= 0.001 else f"{value:.1e}"
