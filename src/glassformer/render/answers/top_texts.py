"""The texts that most excite a neuron or a direction."""

from glassformer.render.answers.blocks import (
    Chip,
    Explanation,
    Section,
    Strip,
    StripsBlock,
    table,
)
from glassformer.render.answers.wording import (
    Data,
    counted,
    decimals_for,
    facts,
    sentences,
    word_label,
)
from glassformer.steps.table import StepTable

_BEFORE, _AFTER = 14, 5  # the tokens that are shown around a peak
_PERCENTILES = {"0": "lowest", "50": "median", "100": "highest"}


def explain(answer: Data, steps: StepTable) -> Explanation:
    texts, neuron, step = answer["texts"], answer["neuron"], steps[answer["step"]]
    what = "this direction" if neuron is None else f"neuron {neuron}"
    value = (
        "how far its vector in that step reaches along the direction"
        if neuron is None
        else f"column {neuron} of its vector in that step"
    )
    decimals = decimals_for(max(map(abs, answer["percentiles"].values())) or 1)
    strips = [_strip(one, answer["start"], decimals) for one in texts]
    key = [Chip("the peak", "strong"), Chip("over half of it", "boxed"), Chip("less")]
    key += [Chip("not counted", "faint")] if answer["start"] else []
    at_first = 2 * sum(one["position"] == 0 and len(one["values"]) > 1 for one in texts) > len(
        texts
    )
    is_flat = answer["count"] > 1 and len(set(answer["percentiles"].values())) == 1
    note = sentences(
        f"A long text is cut to the {_BEFORE} tokens before its peak and the {_AFTER} after."
        if any(chip.text == "…" for one in strips for chip in one.chips)
        else None,
        "Most peaks are at the first token, where many models hold huge numbers whatever stands "
        "there. --start 1 leaves it out."
        if at_first and not is_flat
        else None,
        "Every text has the same peak, so their order means nothing." if is_flat else None,
    )
    rows = [
        [_PERCENTILES.get(share, f"{share}% are below"), f"{peak:z.{decimals}f}"]
        for share, peak in answer["percentiles"].items()
    ]
    short = answer["too_short"]
    spread = Section(
        "The peaks of all the texts",
        "The top texts show only the strongest response. These figures say how rare it is.",
        [table(["<", "peak"], rows)],
    )
    return Explanation(
        f"Which texts most excite {what}?",
        f"The model read each text, and a token's value is {value}. A text is ranked by its "
        "peak, the highest value of its tokens. ▁ stands for a space.",
        facts(
            ("Model", answer["model"]),
            ("Step", f"{step.name} ({step.title})"),
            ("Neuron", None if neuron is None else str(neuron)),
            ("Texts", f"{answer['count']:,}"),
            ("Left out", f"{counted(short, 'text')} with too few tokens" if short else None),
        ),
        [
            Section(f"The top {len(texts):,}, by their peak", note, [StripsBlock(strips, key)]),
            spread,
        ],
    )


def _strip(text: Data, start: int, decimals: int) -> Strip:
    peak, values = text["position"], text["values"]

    def chip(at: int) -> Chip:
        label, number = word_label(text["tokens"][at]), f"{values[at]:z.{decimals}f}"
        if at == peak:
            return Chip(label, "strong", number)
        if at < start:
            return Chip(label, "faint")
        return Chip(label, "boxed", number) if 0 < values[peak] < 2 * values[at] else Chip(label)

    shown = range(max(0, peak - _BEFORE), min(len(values), peak + _AFTER + 1))
    before, after = ([Chip("…")] if cut else [] for cut in (shown.start, len(values) - shown.stop))
    return Strip(text["place"], [*before, *map(chip, shown), *after])
