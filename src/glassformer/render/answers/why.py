"""The answer of `why`. Every number that it shows is above 0 where it speaks for the word."""

from glassformer.render.answers.blocks import (
    BarsBlock,
    Explanation,
    Legend,
    Section,
    table,
)
from glassformer.render.answers.media import over_picture, over_sound, plain_picture, share_legend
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
from glassformer.tracing.axis import Frames, Media, Patches

_LONGEST_CONTEXT = 50
_MOST_BARS = 30


def explain(answer: Data, steps: StepTable, media: Media | None = None) -> Explanation:
    word, other = answer["word"]["word"], answer["instead"]
    if isinstance(media, Patches):
        summary = (
            f"The picture is cut into {media.across} × {media.across} patches. Gradients are "
            "followed back from the label to those patches, and to each head of attention."
        )
        of_input = _patches(answer, media)
    else:
        summary = (
            "The model is run again and again, each time without one "
            f"{'stretch of the sound' if media else 'word of the input'} or one head of "
            f"attention. A part speaks for '{word}' if that does worse without it."
        )
        of_input = _stretches(answer, media) if media else _source_words(answer)
    return Explanation(
        f"Why '{word}' and not '{other['word']}'?" if other else f"Why '{word}'?",
        summary,
        input_facts(answer, ("After", _context(answer["before"]))),
        [_contest(answer), of_input, _heads(answer, steps, media)],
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


def _patches(answer: Data, patches: Patches) -> Section:
    grids = {key: grid for key in ("word", "instead") if (grid := answer["relevance"][key])}
    legend = share_legend("share of the relevance", *grids.values())
    overlays = [
        over_picture(f"Behind '{answer[key]['word']}'", patches, grid, legend)
        for key, grid in grids.items()
    ]
    return Section(
        "Patches",
        "A patch's relevance to a label is the attention that reaches it, through all layers, by "
        "the weights that raise that label's logit (gradient-weighted rollout). It is an estimate, "
        "and the shares of all patches add up to 1. Lone patches of background may light up too, "
        "as a model can store other things there.",
        overlays,
        [plain_picture(patches)],
    )


def _stretches(answer: Data, sound: Frames) -> Section:
    stretches, value = answer["stretches"], _value_name(answer)
    effects = [-one["change"] for one in stretches]
    rows = [
        [f"{one['start']:.2f}s to {one['end']:.2f}s", *_outcome(answer, one["change"])]
        for one in sorted(stretches, key=lambda one: -abs(one["change"]))[:MOST_ROWS]
    ]
    headings = ["<stretch", "effect", f"{value} without", "<"]
    title, legend = "The effect of each stretch", _legend(answer, effects)
    return Section(
        "Stretches of the sound",
        f"Each stretch is made silent in turn, and its effect is how far the {value} then falls. "
        f"One above 0 spoke for '{answer['word']['word']}'.",
        [table(headings, rows, excerpt(stretches, "stretches"))],
        [over_sound(title, sound, stretches, [""], [effects], legend)],
    )


def _heads(answer: Data, steps: StepTable, media: Media | None) -> Section:
    heads, typical, value = answer["heads"], answer["typical_head_change"], _value_name(answer)
    method = (
        f"Each head's output is set to zero in turn, and its effect is again how far the {value} "
        "falls."
    )
    outcomes = ["effect", f"{value} without", "<"]
    if isinstance(media, Patches):
        method = (
            f"A head's effect is how far the {value} would fall if its output were set to zero, "
            f"as estimated from the gradient. One above 0 speaks for '{answer['word']['word']}'."
        )
        outcomes = ["effect"]
    elif media:
        method += " The encoder's heads are not tried."
    which = head_columns(heads)
    rows = [
        [
            *(str(one[key]) for key in ("sublayer", *which.values())),
            times(one["change"], typical),
            *_outcome(answer, one["change"])[: len(outcomes)],
        ]
        for one in heads[:MOST_ROWS]
    ]
    legend = _legend(answer, [one["change"] for one in heads])
    size = f"{typical:.{decimals_for(typical)}f}"
    median = f"The typical (median) size of an effect is {size}, the unit of × typical."
    return Section(
        "Heads",
        sentences(method, median, grouping_note(heads)),
        [table(["<sublayer", *which, "× typical", *outcomes], rows, excerpt(heads, "heads"))],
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
    before = before.strip(" ")
    if len(before) > _LONGEST_CONTEXT:
        before = "… " + before[-_LONGEST_CONTEXT:].split(" ", 1)[-1]
    return before or "(the start)"
