"""The view of the search."""

from collections.abc import Iterator
from itertools import zip_longest

from glassformer.render.answers.blocks import (
    Chip,
    Explanation,
    Look,
    Section,
    Strip,
    StripsBlock,
    TreeBlock,
    table,
)
from glassformer.render.answers.wording import Data, counted, input_facts, reading_note, sentences
from glassformer.steps.table import StepTable
from glassformer.text.visible import token_label

_LOOKS: dict[str, Look] = {"kept": "plain", "ended": "boxed", "cut": "boxed"}
_KEY = [
    Chip("winner", "strong"),
    Chip("kept"),
    Chip("ended", "boxed"),
    Chip("pruned, or open at the end", "faint"),
]
_LONGEST = 48  # characters of an output in the table


def explain(answer: Data, _: StepTable) -> Explanation:
    winner, greedy, beam = answer["winner"], answer["greedy"], answer["beam"]
    levels = [[Chip(token_label(answer["start"]), "strong")]]
    for candidates, won in zip_longest(answer["steps"], winner["path"]):
        levels.append([_node(one, at == won) for at, one in enumerate(candidates)])
    outputs = [(str(place), one) for place, one in enumerate(answer["outputs"], 1)]
    rows = [[name, *_row(one)] for name, one in (*outputs, ("greedy", greedy))]
    more = answer["ended"] - len(outputs)
    ranking = table(
        ["<", "<output", "n", "log P", "divisor", "score"],
        rows,
        f"The best {len(outputs)} of {answer['ended']} that ended" if more else "",
    )
    beside = [_strip("Beam", winner, greedy), _strip("Greedy", greedy, winner)]
    return Explanation(
        "How does the search choose the output?",
        "The model only gives probabilities for the next token. Greedy search always takes the "
        "likeliest, and may regret it later. Beam search keeps several beginnings, tries every "
        "token after each, and keeps the best of those again. ▁ stands for a space.",
        input_facts(answer, ("Winner", winner["text"])),
        [
            Section(
                f"A beam of {beam} took {counted(len(answer['steps']), 'step')}",
                sentences(
                    "Each token has the log P of its whole path: the sum of its tokens' log "
                    f"probabilities, so nearer to 0 is likelier. Each step keeps the best {beam} "
                    "that go on. The runners-up are shown as pruned, and the rest are left out.",
                    reading_note(answer),
                ),
                [TreeBlock(levels, _KEY)],
            ),
            Section(
                "Why the winner won", sentences(*_reasons(answer)), [ranking, StripsBlock(beside)]
            ),
        ],
    )


def _node(candidate: Data, wins: bool) -> Chip:
    look = "strong" if wins else _LOOKS.get(candidate["fate"], "faint")
    label, score = token_label(candidate["token"]), f"{candidate['log_p']:z.2f}"
    return Chip(label, look, score, candidate["parent"])


def _row(output: Data) -> list[str]:
    text = output["text"]
    short = text if len(text) <= _LONGEST else f"…{text[1 - _LONGEST :]}"
    numbers = (f"{output[key]:z.3f}" for key in ("log_p", "divisor", "score"))
    return [short, str(output["length"]), *numbers]


def _strip(label: str, output: Data, other: Data) -> Strip:
    """From where the two part, its tokens stand out."""
    pairs = enumerate(zip_longest(output["ids"], other["ids"]))
    fork = next((at for at, (own, its) in pairs if own != its), len(output["ids"]))
    chips = [
        Chip(token_label(token), "strong" if at == fork else "plain", f"{total:z.2f}")
        for at, (token, total) in enumerate(zip(output["tokens"], output["log_ps"], strict=True))
    ]
    return Strip(label, chips)


def _reasons(answer: Data) -> Iterator[str]:
    winner, greedy, stop = answer["winner"], answer["greedy"], answer["stop"]
    base = "((5 + n) / 6)" if answer["length_form"] == "paper" else "n"
    yield (
        "Each token lowers log P, so an output of n tokens scores its log P divided by "
        f"{base}^{answer['length_penalty']:g}, the length penalty. The highest score wins."
    )
    if any(one["log_p"] > winner["log_p"] for one in answer["outputs"]):
        yield "Here that decided it: another output has a higher log P."
    if stop["reason"] == "limit":
        yield f"The search stopped at its limit of {counted(answer['limit'], 'token')}."
    elif stop["reason"] == "full":
        yield f"The search stopped once {counted(answer['ended'], 'output')} had ended."
    else:
        rule = {
            "exact": "at any length",
            "near": f"within {answer['near']} more tokens",
            "no_gain": "by ending now",
        }[answer["stopping"]]
        rival = f"any of the best {answer['beam']}" if answer["stopping"] == "no_gain" else "it"
        yield (
            f"The search stopped when no path could beat {rival}: the best that was still open "
            f"had a log P of {stop['log_p']:.2f}, and could score at most "
            f"{stop['best_possible']:.3f} {rule}."
        )
    if greedy["ids"] == winner["ids"]:
        yield "Greedy search finds the same output."
    else:
        better = (
            "better, on a path that the beam lost" if greedy["score"] > winner["score"] else "worse"
        )
        yield f"Greedy search parts from it at the marked token, and scores {better}."
    if answer["own_beam"] == 1 < answer["beam"]:
        yield "By default this model uses no beam."
