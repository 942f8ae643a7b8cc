"""The survey of a model's heads."""

from operator import itemgetter

from glassformer.render.answers.blocks import (
    Explanation,
    Legend,
    Section,
    table,
)
from glassformer.render.answers.wording import (
    Data,
    facts,
    head_grid,
    head_names,
)
from glassformer.steps.table import StepTable

_SHOWN = 6
_HEAD_KINDS = {
    "previous_token": ("Previous-token heads", "the token just before"),
    "induction": ("Induction heads", "the token that followed this one last time"),
    "duplicate_token": ("Duplicate-token heads", "the earlier copy of this token"),
    "first_token": ("First-token heads", "the first token"),
}


def explain(answer: Data, steps: StepTable) -> Explanation:
    heads, sections = answer["heads"], []
    named = list(zip(head_names(steps, heads), heads, strict=True))
    for kind, (title, key) in _HEAD_KINDS.items():
        ranked = sorted(named, key=lambda one: -one[1][kind])[:_SHOWN]
        rows = [[name, f"{one[kind]:.3f}", one[kind]] for name, one in ranked]
        cut = f"The top {_SHOWN} of {len(heads):,}" if len(heads) > _SHOWN else ""
        best = table(["<head", "score", "<"], rows, cut)
        grid = head_grid("", steps, heads, itemgetter(kind), Legend("mean weight"))
        sections.append(Section(title, f"The mean weight on {key}.", [best], [grid]))
    probes = f"{answer['probes']} rows of {answer['length']} random tokens, each said twice"
    probes = probes if answer["text"] is None else f"{answer['text']} (said twice)"
    count = f"{len(heads):,} in self-attention"
    return Explanation(
        "What does each head look at, whatever the text means?",
        "The model reads probes that say everything twice. A head's score is the share of its "
        "attention that goes to one kind of place, from 0 to 1. A head is named layer.head.",
        facts(("Model", answer["model"]), ("Probes", probes), ("Heads", count)),
        sections,
    )
