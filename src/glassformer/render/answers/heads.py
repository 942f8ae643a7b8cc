"""The answer of `heads` about two words."""

from collections.abc import Sequence

from glassformer.questions.patterns import LEAST_SHARE
from glassformer.render.answers.blocks import (
    Explanation,
    FactsBlock,
    Legend,
    Section,
    TableBlock,
    table,
)
from glassformer.render.answers.wording import (
    MOST_ROWS,
    Data,
    decimals_for,
    excerpt,
    grouping_note,
    head_columns,
    head_grid,
    input_facts,
    sentences,
    spelled,
    times,
)
from glassformer.steps.table import StepTable

_ATTENTIONS = {
    "encoder": "the encoder's self-attention",
    "cross": "cross-attention",
    "decoder": "the decoder's self-attention",
}
_SWING = (
    "The rival is the word that moved most the other way, "
    "and the swing is the geometric mean of the two moves."
)


def explain(answer: Data, steps: StepTable) -> Explanation:
    query, key, versus = answer["query"]["word"], answer["key"]["word"], answer["versus"]
    second = [("Versus", versus["text"]), ("Output", versus["output"])] if versus else []
    return Explanation(
        f"Which heads lead from '{query}' to '{key}'?",
        f"A head's weight is the share of its attention that goes from '{query}' to '{key}', from "
        "0 to 1. A high weight need not matter, so each head is also silenced in turn.",
        input_facts(answer, *second),
        [_weights(answer, steps), _silenced(answer, steps), _patterns(answer["heads"])],
    )


def _weights(answer: Data, steps: StepTable) -> Section:
    heads, versus, where = answer["heads"], answer["versus"], _ATTENTIONS[answer["attention"]]
    if answer["attention"] == "cross" and answer["output"] is not None:
        where += ", as the query is being predicted"
    link, legend = f"from {spelled(answer['query'])} to {spelled(answer['key'])}", Legend("weight")
    charts = [head_grid("The weight in each head", steps, heads, lambda x: x["weight"], legend)]
    if not versus:
        note = sentences(f"In {where}.", grouping_note(heads))
        return Section(f"Weight {link}", note, [_ranking(answer)], charts)
    title = "The same in the second text"
    charts.append(head_grid(title, steps, heads, lambda one: one["versus"]["weight"], legend))
    note = sentences(f"In {where}.", _SWING, grouping_note(heads))
    return Section(f"Change in the weight {link}", note, [_changes(answer)], charts)


def _ranking(answer: Data) -> TableBlock:
    typical, which = answer["metric"]["typical_change"], head_columns(answer["heads"])
    rows = [
        [
            *(str(one[key]) for key in ("layer", *which.values())),
            *(f"{one['weight']:.3f}", one["weight"]),
            f"{one['silenced']:+z.{decimals_for(typical)}f}",
            times(one["silenced"], typical),
            one["pattern"] or "",
        ]
        for one in answer["heads"][:MOST_ROWS]
    ]
    headings = ["layer", *which, "weight", "<", "silenced", "× typical", "<pattern"]
    return table(headings, rows, excerpt(answer["heads"], "heads"), "ranked-heads")


def _changes(answer: Data) -> TableBlock:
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
    headings = ["layer", *which, f"'{answer['key']['word']}'", "rival", "<", "swing", "silenced"]
    return table(headings, rows, excerpt(answer["heads"], "heads"), "ranked-heads")


def _silenced(answer: Data, steps: StepTable) -> Section:
    heads, metric = answer["heads"], answer["metric"]
    decimals = decimals_for(metric["typical_change"])
    baseline = (
        f"With all heads it is {metric['value']:.{decimals}f}, and the typical head "
        f"(the median) moves it by {metric['typical_change']:.{decimals}f}"
    )
    if second := answer["versus"] and answer["versus"]["metric"]:
        baseline += (
            f"; in the second text, {second['value']:.{decimals}f} "
            f"and {second['typical_change']:.{decimals}f}"
        )
        if second["name"] != metric["name"]:
            baseline += f" (of the {second['name']})"
    strongest = max(heads, key=lambda one: abs(one["silenced"]))
    poles = "falls without the head", "rises without it"
    legend = Legend.signed(f"change in the {metric['name']}", [strongest["silenced"]], *poles)
    return Section(
        "Silenced",
        f"The change in the {metric['name']} when that head's output is set to zero. {baseline}. "
        f"{'In the first text, layer' if second else 'Layer'} {strongest['layer']}, "
        f"head {strongest['head']} moves it most, by "
        f"{strongest['silenced']:+.{decimals}f}, and has a weight of {strongest['weight']:.3f}.",
        charts=[head_grid("", steps, heads, lambda one: one["silenced"], legend)],
    )


def _patterns(heads: Sequence[Data]) -> Section:
    found: dict[str, list[str]] = {}
    for one in sorted(heads, key=lambda one: (one["layer"], one["head"])):
        if one["pattern"]:
            found.setdefault(one["pattern"], []).append(f"{one['layer']}.{one['head']}")
    rule = f"over {LEAST_SHARE:.0%} of their weight on one kind of place in this text"
    if not found:
        return Section("Simple patterns", f"No heads put {rule}.")
    ranked = sorted(found.items(), key=lambda item: len(item[1]))
    listed = FactsBlock([(pattern, " ".join(names)) for pattern, names in ranked])
    return Section("Simple patterns", f"These heads (layer.head) put {rule}.", [listed])
