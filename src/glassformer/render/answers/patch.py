"""The answer of `patch`."""

from glassformer.render.answers.blocks import (
    Explanation,
    GridBlock,
    Legend,
    Section,
    table,
)
from glassformer.render.answers.wording import (
    MOST_ROWS,
    Data,
    input_facts,
    layer_names,
    logit_name,
    word_label,
)
from glassformer.steps.table import StepTable
from glassformer.text.visible import token_label

_TAKEN = {"token": "the stream that enters a layer, at one token", "head": "one head's output"}
_LEAST_SHOWN = 3


def explain(answer: Data, steps: StepTable) -> Explanation:
    word, instead = (word_label(answer[key]) for key in ("word", "instead"))
    sections = [
        Section(
            f"The gap goes from {answer['gap']:+.2f} to {answer['versus_gap']:+.2f}",
            f"It is {logit_name(answer)}. The second text is run with one value from the first: "
            f"{_TAKEN[answer['by']]}. Each cell is the share of the difference that comes back: 1 "
            "is all of it, and below 0 the gap moves further away.",
            _grids(answer, steps),
        )
    ]
    if answer["by"] == "head":
        sections.append(_ranking(answer, steps))
    return Explanation(
        "Which part carries the difference between the two texts?",
        f"This is activation patching. The gap is how far the logit of '{word}' is above that of "
        f"'{instead}', and the two texts give different gaps. A part that brings the first text's "
        "gap back when it is copied into the second carries that difference. ▁ stands for a space.",
        input_facts(answer, ("Versus", answer["versus"]), ("Output", answer["versus_output"])),
        sections,
    )


def _grids(answer: Data, steps: StepTable) -> list[GridBlock]:
    """One for each stack."""
    shares = [one for row in answer["restored"] for one in row]
    legend = Legend.signed("share restored", shares, "moves further away", "comes back")
    by_step, grids = dict(zip(answer["steps"], answer["restored"], strict=True)), []
    for stack, tokens in answer["tokens"].items():
        own = [steps[name] for name in by_step if steps[name].stack == stack]
        values = [by_step[step.name] for step in own]
        if answer["by"] == "head":
            columns = [str(head) for head in range(len(values[0]))]
        else:
            pairs = zip(tokens, answer["versus_tokens"][stack], strict=True)
            columns = [token_label(a if a == b else f"{a}/{b}") for a, b in pairs]
        title = stack.capitalize() if len(answer["tokens"]) > 1 else ""
        rows, axes = layer_names([steps.sublayers[x.owner] for x in own]), ("layer", answer["by"])
        grids.append(GridBlock(title, axes, rows, columns, values, legend, name="restored"))
    return grids


def _ranking(answer: Data, steps: StepTable) -> Section:
    layers = layer_names([steps.sublayers[steps[name].owner] for name in answer["steps"]])
    rows = zip(layers, answer["restored"], strict=True)
    heads = [(share, f"{layer}.{head}") for layer, row in rows for head, share in enumerate(row)]
    ranked = [[name, f"{share:+z.3f}"] for share, name in sorted(heads, reverse=True)]
    if len(ranked) > MOST_ROWS + _LEAST_SHOWN:
        ranked[MOST_ROWS:-_LEAST_SHOWN] = [["…", ""]]
    return Section(
        "The heads that restore most, and least", "", [table(["<head", "restored"], ranked)]
    )
