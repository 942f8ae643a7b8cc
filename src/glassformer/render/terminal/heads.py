"""The answer of `heads` in the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table

from glassformer.questions.patterns import LEAST_SHARE
from glassformer.render.answer_text import Answer
from glassformer.render.grid import bar
from glassformer.render.terminal.answers import (
    GROUPED,
    MOST_ROWS,
    decimals_for,
    fact_table,
    first_of,
    head_columns,
    is_grouped,
    opening_facts,
    section,
    spelled,
    table_of,
    times,
)

_ATTENTIONS = {
    "encoder": "the encoder's self-attention",
    "cross": "cross-attention, as the query is being predicted",
    "decoder": "the decoder's self-attention",
}
_SWING = (
    "The rival is the word that moved most the other way, "
    "and the swing is the geometric mean of the two moves. "
)


def view(answer: Answer) -> Iterator[RenderableType]:
    heads, versus, metric = answer["heads"], answer["versus"], answer["metric"]
    facts = opening_facts(answer)
    if versus:
        facts += [("Versus", versus["text"]), ("Output", versus["output"])]
    yield fact_table(facts)
    link = f"from {spelled(answer['query'])} to {spelled(answer['key'])}"
    # A classifier's decoder writes nothing.
    where = _ATTENTIONS[answer["attention"]]
    where = where if answer["output"] is not None else where.partition(",")[0]
    yield section(
        f"{'Change in the weight' if versus else 'Weight'} {link}",
        f"In {where}. {_SWING * bool(versus)}{GROUPED * is_grouped(heads)}"
        + first_of(heads, "heads"),
    )
    yield _changes(answer) if versus else _weights(answer)

    decimals = decimals_for(metric["typical_change"])
    strongest = max(heads, key=lambda one: abs(one["silenced"]))
    second = versus and versus["metric"]
    yield section(
        "Silenced",
        f"The change in the {metric['name']} when that head's output is set to zero. "
        f"With all heads it is {metric['value']:.{decimals}f}, and the typical head "
        f"(the median) moves it by {metric['typical_change']:.{decimals}f}"
        + (f"; in the second text, {_baseline(second, metric, decimals)}" if second else "")
        + f". {'In the first text, layer' if second else 'Layer'} {strongest['layer']}, "
        f"head {strongest['head']} moves it most, by "
        f"{strongest['silenced']:+.{decimals}f}, and has a weight of {strongest['weight']:.3f}.",
    )
    yield from _patterns(heads)


def _baseline(metric: Answer, first: Answer, decimals: int) -> str:
    other = f" (of the {metric['name']})" * (metric["name"] != first["name"])
    return f"{metric['value']:.{decimals}f} and {metric['typical_change']:.{decimals}f}{other}"


def _weights(answer: Answer) -> Table:
    typical, which = answer["metric"]["typical_change"], head_columns(answer["heads"])
    rows = [
        [
            *(str(one[key]) for key in ("layer", *which.values())),
            *(f"{one['weight']:.3f}", bar(one["weight"])),
            f"{one['silenced']:+z.{decimals_for(typical)}f}",
            times(one["silenced"], typical),
            one["pattern"] or "",
        ]
        for one in answer["heads"][:MOST_ROWS]
    ]
    return table_of(["layer", *which, "weight", "<", "silenced", "× typical", "<pattern"], rows)


def _changes(answer: Answer) -> Table:
    decimals = decimals_for(answer["metric"]["typical_change"])
    rows, which = [], head_columns(answer["heads"])
    for one in answer["heads"][:MOST_ROWS]:
        versus, rival = one["versus"], one["versus"]["rival"]
        rows.append(
            [
                *(str(one[key]) for key in ("layer", *which.values())),
                f"{one['weight']:.3f} → {versus['weight']:.3f}",
                rival["word"] if rival else "",
                f"{rival['weight']:.3f} → {rival['versus_weight']:.3f}" if rival else "",
                f"{versus['swing']:.2f}",
                f"{one['silenced']:+z.{decimals}f} → {versus['silenced']:+z.{decimals}f}",
            ]
        )
    key = f"'{answer['key']['word']}'"
    return table_of(["layer", *which, key, "rival", "<", "swing", "silenced"], rows)


def _patterns(heads: Sequence[Answer]) -> Iterator[RenderableType]:
    found: dict[str, list[str]] = {}
    for one in sorted(heads, key=lambda one: (one["layer"], one["head"])):
        if one["pattern"]:
            found.setdefault(one["pattern"], []).append(f"{one['layer']}.{one['head']}")
    rule = f"over {LEAST_SHARE:.0%} of their weight on one kind of place in this text"
    if not found:
        yield section("Simple patterns", f"No heads put {rule}.")
        return
    yield section("Simple patterns", f"These heads (layer.head) put {rule}.")
    ranked = sorted(found.items(), key=lambda item: len(item[1]))
    yield fact_table([(pattern, " ".join(names)) for pattern, names in ranked], "")
