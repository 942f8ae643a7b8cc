"""The answer of `why`. Every number that it shows is above 0 where it speaks for the word."""

from glassformer.render.answers.blocks import (
    BarsBlock,
    Explanation,
    Legend,
    Section,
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
    probability_text,
    sentences,
    spelled,
    times,
)
from glassformer.steps.table import StepTable
from glassformer.text.visible import token_label

_LONGEST_CONTEXT = 50
_MOST_BARS = 30


def explain(answer: Data, steps: StepTable) -> Explanation:
    word, other = answer["word"]["word"], answer["instead"]
    return Explanation(
        f"Why '{word}' and not '{other['word']}'?" if other else f"Why '{word}'?",
        "The model is run again and again, each time without one word of the input or one head "
        f"of attention. A part speaks for '{word}' if that does worse without it.",
        input_facts(answer, ("After", _context(answer["before"]))),
        [_contest(answer), _source_words(answer), _heads(answer, steps)],
    )


def _contest(answer: Data) -> Section:
    """The two words or labels, with nothing changed."""
    word, other, gap = answer["word"], answer["instead"], answer["gap"]
    whose = f" for {spelled(answer['subject'])}" if answer["subject"] else ""
    if other is None:
        return Section(f"'{word['word']}'{whose}", f"Its score is {gap:+.2f}.")
    if answer["measure"] == "score":
        of, meaning = "score", "It"
        shown = table(
            ["<label", "score"], [[x["word"], f"{x['logit']:+z.2f}"] for x in (word, other)]
        )
    else:
        of, meaning = "ln P", "P is the probability that the model gives each, so the gap"
        chances = [
            [
                *(one["word"], probability_text(one["probability"]), one["probability"]),
                " ".join(map(token_label, one["tokens"])),
            ]
            for one in (word, other)
        ]
        name, tokens = ("<word", "<tokens") if word["tokens"] else ("<label", "<")
        shown = table([name, "probability", "<", tokens], chances)
    return Section(
        f"'{word['word']}' against '{other['word']}'{whose}",
        f"The gap is {of}({word['word']}) − {of}({other['word']}) = {gap:+.2f}. "
        f"{meaning} is above 0 when '{word['word']}' leads, "
        f"and below 0 when '{other['word']}' does.",
        [shown],
    )


def _source_words(answer: Data) -> Section:
    words, value = answer["source_words"], _value_name(answer)
    rows = [
        [one["word"], f"{one['integrated']:+z.2f}", *_outcome(answer, one["change"])]
        for one in words[:MOST_ROWS]
    ]
    drawn = sorted(words[:_MOST_BARS], key=lambda one: one["positions"])
    labels = [one["word"] for one in drawn]
    effects, shares = [-one["change"] for one in drawn], [one["integrated"] for one in drawn]
    legend = _legend(answer, effects + shares)
    each = (
        "each word" if len(drawn) == len(words) else f"the top {len(drawn)} of {len(words):,} words"
    )
    return Section(
        "Source words",
        f"Each word's embedding is set to zero in turn, and its effect is how far the {value} then "
        f"falls. {_integrated(answer)} In both, a word above 0 spoke for "
        f"'{answer['word']['word']}'.",
        [
            table(
                ["<word", "integrated", "effect", f"{value} without", "<"],
                rows,
                excerpt(words, "words"),
            )
        ],
        [
            BarsBlock(f"The effect of {each}", labels, effects, legend),
            BarsBlock(f"The integrated share of {each}", labels, shares, legend),
        ],
    )


def _heads(answer: Data, steps: StepTable) -> Section:
    heads, typical, value = answer["heads"], answer["typical_head_change"], _value_name(answer)
    which = head_columns(heads)
    rows = [
        [
            *(str(one[key]) for key in ("sublayer", *which.values())),
            *(times(one["change"], typical), *_outcome(answer, one["change"])),
        ]
        for one in heads[:MOST_ROWS]
    ]
    headings = ["<sublayer", *which, "× typical", "effect", f"{value} without", "<"]
    legend = _legend(answer, [one["change"] for one in heads])
    return Section(
        "Heads",
        sentences(
            "Each head's output is set to zero in turn, and its effect is again how far the "
            f"{value} falls. The typical head (the median) moves it by "
            f"{typical:.{decimals_for(typical)}f}.",
            grouping_note(heads),
        ),
        [table(headings, rows, excerpt(heads, "heads"))],
        [head_grid("The effect of each head", steps, heads, lambda one: -one["change"], legend)],
    )


def _value_name(answer: Data) -> str:
    return "score" if answer["instead"] is None else "gap"


def _legend(answer: Data, values: list[float]) -> Legend:
    word, other = answer["word"]["word"], answer["instead"]
    against = f"speaks for '{other['word']}'" if other else f"speaks against '{word}'"
    return Legend.signed(
        f"effect on the {_value_name(answer)}", values, against, f"speaks for '{word}'"
    )


def _outcome(answer: Data, change: float) -> list[str]:
    """The effect, the gap without the part, and whether the choice turns."""
    gap, without, turn = answer["gap"], answer["gap"] + change, ""
    if answer["instead"] and (without > 0) != (gap > 0):
        turn = f"now '{answer['word' if without > 0 else 'instead']['word']}' leads"
    return [f"{-change:+z.2f}", f"{without:+z.2f}", turn]


def _integrated(answer: Data) -> str:
    shares = [one["integrated"] for one in answer["source_words"]]
    whole = answer["gap"] - answer["blank_gap"]
    text = (
        f"Integrated gradients fade all words in together, and share out the {whole:+z.2f} that "
        f"they add to the {_value_name(answer)}."
    )
    if abs(sum(shares) - whole) > 0.05 * sum(map(abs, shares)):
        return f"{text} The shares add up to {sum(shares):+z.2f} here, so they are rough."
    return text


def _context(before: str | None) -> str | None:
    if before is None:
        return None
    before = before.rstrip(" ")
    if len(before) > _LONGEST_CONTEXT:
        before = "… " + before[-_LONGEST_CONTEXT:].split(" ", 1)[-1]
    return before or "(the start)"
