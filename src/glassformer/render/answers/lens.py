"""The answer of `lens`."""

from glassformer.render.answers.blocks import (
    BarsBlock,
    Block,
    Explanation,
    GridBlock,
    Legend,
    Section,
    table,
)
from glassformer.render.answers.wording import (
    MOST_ROWS,
    Data,
    excerpt,
    head_grid,
    head_names,
    input_facts,
    logit_name,
    probability_text,
    sentences,
    word_label,
)
from glassformer.steps.table import StepTable
from glassformer.text.visible import token_label

_SHIFT = "A part may shift all logits alike, which changes nothing. With --instead that cancels."
TITLE = "What would the model say if it stopped after each layer?"
SUMMARY = (
    "This is the logit lens. The last row is the model's real prediction, and the rows above "
    "show how it takes shape. Early layers were not trained to be read so, and may "
    "just repeat their input, or say nonsense. ▁ stands for a space."
)
LIKELIEST = "The likeliest after each layer"
NOTE = "Each layer's output is read through the final norm and the output head."
_signed = "{:+z.2f}".format


def explain(answer: Data, steps: StepTable) -> Explanation:
    tokens, chances = [list(map(word_label, x)) for x in answer["tokens"]], answer["probabilities"]
    note = NOTE
    likeliest: Block = _by_layer(answer, "", chances, tokens, "likeliest")
    if _is_pooled(steps):
        rows = [
            [str(layer), label, _shown(answer, chance), chance]
            for layer, ((label,), (chance,)) in enumerate(zip(tokens, chances, strict=True))
        ]
        likeliest = table(["layer", "<label", answer["measure"], "<"], rows)
    elif answer["span"]:
        note += " A cell has the token at which the answer would then start, or end."
    else:
        note += " A column is named for the token that it reads."
    sections = [Section(LIKELIEST, note, [likeliest])]
    if word := answer["word"]:
        sections += [_layers(answer, word, steps), _heads(word, steps)]
    return Explanation(TITLE, SUMMARY, input_facts(answer), sections)


def _by_layer(
    answer: Data, title: str, values: list[list[float]], texts: list[list[str]], name: str
) -> GridBlock:
    legend = Legend("probability")
    if answer["measure"] == "score":
        legend = Legend.signed("score", (x for row in values for x in row), "low", "high")
    layers = [str(layer) for layer in range(len(values))]
    inputs = list(map(token_label, answer["inputs"]))
    marked = answer["word"]["position"] if answer["word"] else None
    if marked is None and answer["stack"] == "decoder" and answer["output"] is None:
        marked = len(inputs) - 1  # where the model goes on
    axes = "layer", "end of the answer" if answer["span"] else "token read"
    return GridBlock(title, axes, layers, inputs, values, legend, texts, marked=marked, name=name)


def _layers(answer: Data, word: Data, steps: StepTable) -> Section:
    at, name, measure = word["position"], word_label(word["word"]), answer["measure"]
    rows = []
    for layer, feed_forward in enumerate(word["feed_forward"]):
        chance = word["probabilities"][layer][at]
        heads = sum(one["contribution"] for one in word["heads"] if one["layer"] == layer)
        shown = _shown(answer, chance)
        added = _signed(heads), _signed(feed_forward["contribution"])
        rows.append([str(layer), f"{word['ranks'][layer][at]:,}", shown, chance, *added])
    ranks = [[f"{rank:,}" for rank in row] for row in word["ranks"]]
    others = {"embedding": word["embedding"]}
    others |= {f"feed-forward {one['layer']}": one["contribution"] for one in word["feed_forward"]}
    others["biases"] = word["biases"]
    legend = _legend(word, list(others.values()))
    charts: list[BarsBlock | GridBlock] = [
        BarsBlock("What all but the heads add", list(others), list(others.values()), legend)
    ]
    title = f"'{name}'"
    if answer["span"]:
        title += " as the answer's start"
    elif not _is_pooled(steps):
        title += f" at position {at} ({token_label(answer['inputs'][at])})"
        heading = f"The rank of '{name}' at every position; 1 is the likeliest"
        charts.append(_by_layer(answer, heading, word["probabilities"], ranks, "ranks"))
    return Section(
        title,
        sentences(
            f"Its rank and {measure} after each layer, and what that layer adds to "
            f"{logit_name(word)} = {_signed(word['logit'])}. The embedding adds "
            f"{_signed(word['embedding'])}, and all biases {_signed(word['biases'])}.",
            _SHIFT if word["instead"] is None and _has_softmax(steps) else None,
            word["note"],
        ),
        [table(["layer", "rank", measure, "<", "heads", "feed-forward"], rows)],
        charts,
    )


def _is_pooled(steps: StepTable) -> bool:
    return bool(steps.find("pooled"))


def _has_softmax(steps: StepTable) -> bool:
    return any(one.operation == "softmax" for one in steps.find("probabilities"))


def _shown(answer: Data, value: float) -> str:
    return _signed(value) if answer["measure"] == "score" else probability_text(value)


def _heads(word: Data, steps: StepTable) -> Section:
    heads = word["heads"]
    named = zip(head_names(steps, heads), (one["contribution"] for one in heads), strict=True)
    ranked = sorted(named, key=lambda one: -abs(one[1]))[:MOST_ROWS]
    legend = _legend(word, [one["contribution"] for one in heads])
    return Section(
        "What single heads add",
        "A head is named layer.head. Only its direct way to the logit counts, and not what later "
        "layers make of it.",
        [table(["<head", "adds"], [[x, _signed(y)] for x, y in ranked], excerpt(heads, "heads"))],
        [head_grid("What each head adds", steps, heads, lambda one: one["contribution"], legend)],
    )


def _legend(word: Data, values: list[float]) -> Legend:
    name, other = word_label(word["word"]), word["instead"]
    against = f"speaks against '{name}'" if other is None else f"speaks for '{word_label(other)}'"
    return Legend.signed(
        f"contribution to {logit_name(word)}", values, against, f"speaks for '{name}'"
    )
