"""A text with and without a change to the model."""

from itertools import takewhile

from glassformer.render.answers.blocks import (
    Explanation,
    Section,
    TextBlock,
)
from glassformer.render.answers.wording import (
    Data,
    attention_name,
    facts,
)
from glassformer.steps.table import StepTable


def explain(answer: Data, steps: StepTable) -> Explanation:
    prompt, original, output = answer["prompt"], answer["original"], answer["output"]
    prompt = prompt if isinstance(prompt, str) else prompt[-1]["content"]
    shared = sum(1 for _ in takewhile(bool, map(str.__eq__, original, output)))
    before, after = (TextBlock(text[:shared], text[shared:]) for text in (original, output))
    verdict = "The change made no difference to this text." if original == output else ""
    return Explanation(
        "What does the change do to the text?",
        "The model writes twice, with the same random numbers. The start that both share is faint.",
        facts(("Model", answer["model"]), ("Prompt", prompt)),
        [
            Section("With no change", "", [before]),
            Section(_change(answer, steps), verdict, [after]),
        ],
    )


def _change(answer: Data, steps: StepTable) -> str:
    """What was done to the model as it wrote."""
    parts, names = [], []
    for one in answer["silenced"]:
        kind, place = (
            attention_name(steps.sublayers[one["sublayer"]]),
            f"{one['layer']}.{one['head']}",
        )
        names.append(place if kind == "decoder" else f"{kind}.{place}")
    if names:
        parts.append(f"{'heads' if len(names) > 1 else 'head'} {', '.join(names)} silenced")
    if steering := answer["steering"]:
        parts.append(
            f"{steering['strength']:g} × ('{steering['text']}' − '{steering['against']}') "
            f"added at layer {steering['layer']}"
        )
    return "With " + ", and ".join(parts)
