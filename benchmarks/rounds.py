"""Comparing engines: a peer's fastest settings, and then paired rounds."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from statistics import median
from typing import Any

from engines import Engine, Job

Results = list[dict[str, Any]]


def fastest(job: Job, choices: Mapping[str, Sequence[Any]], inputs: list[str]) -> Job:
    """It starts from each setting's first choice, and tries the others one setting at a time."""

    def seconds(settings: Job) -> float:
        with Engine(job | settings, inputs[:2]) as engine:
            first = engine.run(inputs)["seconds"]
            again = (engine.run(inputs)["seconds"] for _ in range(2 if first < 1 else 0))
            return median([first, *again])

    best = {name: values[0] for name, values in choices.items()}
    least = seconds(best)
    for name, values in choices.items():
        for value in values[1:]:
            if (found := seconds(best | {name: value})) < least:
                best, least = best | {name: value}, found
    return best


def in_turns(jobs: Mapping[str, Job], rounds: Sequence[list[str]]) -> dict[str, Results]:
    """Each engine does each round's inputs. Who goes first changes from round to round."""
    results: dict[str, Results] = {name: [] for name in jobs}
    with ExitStack() as stack:
        warm_up = rounds[-1][:2]
        engines = [(name, stack.enter_context(Engine(job, warm_up))) for name, job in jobs.items()]
        for turn, inputs in enumerate(rounds):
            for name, engine in engines[:: -1 if turn % 2 else 1]:
                results[name].append(engine.run(inputs))
    return results


def times_as_long(slow: Results, quick: Results) -> str:
    ratios = [a["seconds"] / b["seconds"] for a, b in zip(slow, quick, strict=True)]
    return f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def rate(results: Results) -> float:
    """Inputs a second."""
    return median(len(one["outputs"]) / one["seconds"] for one in results)
