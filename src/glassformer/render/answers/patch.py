"""The answer of `patch`."""

from glassformer.render.answers import paths
from glassformer.render.answers.blocks import Explanation, GridBlock, Legend, Section, table
from glassformer.render.answers.wording import (
    MOST_ROWS,
    Data,
    counted,
    facts,
    input_facts,
    layer_names,
    logit_name,
    sentences,
    word_label,
)
from glassformer.steps.table import StepTable
from glassformer.text.visible import token_label

_TAKEN = {
    "token": "the stream that enters a layer, at one token",
    "head": "one head's output",
    "feed_forward": "what one layer's feed-forward network adds, at one token",
    "path": "what one part sends along one edge. An edge leads from the input, a head or a "
    "feed-forward network to one later reader: a head's Q, K or V, a network, or the logits. "
    "Every other reader gets the second text's own value",
}
_LEAST_SHOWN = 3


def explain(answer: Data, steps: StepTable) -> Explanation:
    by, pairs = answer["by"], answer["pairs"]
    is_one = len(pairs) == 1
    word, instead = (f"'{word_label(answer[key])}'" for key in ("word", "instead"))
    gap = logit_name(answer)
    if len({(one["word"], one["instead"]) for one in pairs}) > 1:
        word, instead = "each pair's word", "its rival"
        gap = f"each pair's own, such as {gap}"
    sections = [
        Section(
            f"The {'gap' if is_one else 'mean gap'} goes from {answer['gap']:+.2f} to "
            f"{answer['versus_gap']:+.2f}",
            sentences(
                f"It is {gap}. The second text is run with one value from the first: {_TAKEN[by]}.",
                "Restored" if by == "path" else "Each cell",
                "is the share of the difference that comes back: 1 is all of it, and below 0 the "
                "gap moves further away.",
                None if is_one else _averaging(answer),
            ),
            [] if by == "path" else _grids(answer, steps, "restored"),
        )
    ]
    if by == "path":
        sections += paths.sections(answer, steps)
    elif by == "head":
        sections.append(_ranking(answer, steps))
    if by != "path" and not is_one:
        note = "Where the spread is as large as the mean, the pairs do not agree."
        grids = _grids(answer, steps, "spread")
        sections.append(Section("The spread over the pairs", note, grids))
    if answer["left_out"]:
        sections.append(_left_out(answer))
    known = input_facts(answer, ("Versus", answer["versus"]), ("Output", answer["versus_output"]))
    count = None if is_one else f"{len(pairs):,}, of which the first is:"
    return Explanation(
        "Which part carries the difference between the two texts?",
        f"This is {'path' if by == 'path' else 'activation'} patching. The gap is how far the "
        f"logit of {word} is above that of {instead}, and the two texts give different gaps. A "
        "part that brings the first text's gap back when it is copied into the second carries that "
        "difference. ▁ stands for a space.",
        facts(known.facts[0], ("Pairs", count), *known.facts[1:]),
        sections,
    )


def _averaging(answer: Data) -> str:
    pairs, sign = answer["pairs"], answer["gap"] - answer["versus_gap"]
    contrary = sum(sign * (one["gap"] - one["versus_gap"]) < 0 for one in pairs)
    varies = answer["by"] not in ("head", "path") and any(map(any, answer["varies"].values()))
    return sentences(
        f"It is the mean over {len(pairs):,} pairs, and the spread is their standard deviation.",
        f"In {counted(contrary, 'pair')} the gap goes the other way." if contrary else None,
        "The texts are lined up at their ends. The columns are named after the longest pair, "
        "with * where other pairs have other tokens."
        if varies
        else None,
    )


def _left_out(answer: Data) -> Section:
    found = answer["left_out"]
    rows = [[one["place"], one["reason"].partition(". ")[0]] for one in found[:MOST_ROWS]]
    cut = f"The first {MOST_ROWS}" if len(found) > MOST_ROWS else ""
    title = f"Left out: {counted(len(found), 'pair')}"
    return Section(title, "", [table(["<where", "<why"], rows, cut)])


def _grids(answer: Data, steps: StepTable, key: str) -> list[GridBlock]:
    """One for each stack."""
    shares = [one for row in answer[key] for one in row]
    legend = Legend.signed("share restored", shares, "moves further away", "comes back")
    if key == "spread":
        legend = Legend("standard deviation of the share", legend.largest)
    by_step, grids = dict(zip(answer["steps"], answer[key], strict=True)), []
    across = "head" if answer["by"] == "head" else "token"
    for stack, tokens in answer["tokens"].items():
        own = [steps[name] for name in by_step if steps[name].stack == stack]
        values = [by_step[step.name] for step in own]
        if answer["by"] == "head":
            columns = [str(head) for head in range(len(values[0]))]
        else:
            pairs = zip(
                tokens, answer["versus_tokens"][stack], answer["varies"][stack], strict=True
            )
            columns = [
                token_label(a if a == b else f"{a}/{b}") + ("*" if varies else "")
                for a, b, varies in pairs
            ]
        title = stack.capitalize() if len(answer["tokens"]) > 1 else ""
        rows, axes = layer_names([steps.sublayers[x.owner] for x in own]), ("layer", across)
        grids.append(GridBlock(title, axes, rows, columns, values, legend, name=key))
    return grids


def _ranking(answer: Data, steps: StepTable) -> Section:
    layers = layer_names([steps.sublayers[steps[name].owner] for name in answer["steps"]])
    heads = [
        (share, f"{layer}.{head}", row, head)
        for row, layer in enumerate(layers)
        for head, share in enumerate(answer["restored"][row])
    ]
    headings, spread = ["<head", "restored"], answer["spread"]
    ranked = [
        [name, f"{share:+z.3f}", *([f"{spread[row][head]:.3f}"] if spread else [])]
        for share, name, row, head in sorted(heads, reverse=True)
    ]
    headings += ["spread"] if spread else []
    if len(ranked) > MOST_ROWS + _LEAST_SHOWN:
        ranked[MOST_ROWS:-_LEAST_SHOWN] = [["…", *[""] * (len(headings) - 1)]]
    return Section("The heads that restore most, and least", "", [table(headings, ranked)])
