"""Made-up tasks that a very small model learns within a minute."""

import random
from collections.abc import Callable
from datetime import date, timedelta
from typing import NamedTuple

_PAIRS = 6000
_SPELLINGS = "{0.day} {0:%B} {0.year}", "{0:%B} {0.day}, {0.year}", "{0:%d.%m.%Y}"
_SMALL = {"encoder_layers": 1, "decoder_layers": 2, "d_model": 64, "d_ff": 128, "heads": 2}
SETTINGS = _SMALL | {"tokenizer": "character", "dropout": 0, "batch_tokens": 600, "prose": False}


class Toy(NamedTuple):
    title: str
    draw: Callable[[random.Random], tuple[str, str]]
    example: tuple[str, str]  # is watched, and never trained on
    steps: int

    def table(self) -> str:
        generator = random.Random(0)
        pairs = (self.draw(generator) for _ in range(_PAIRS))
        return "".join(f"{one}\t{other}\n" for one, other in pairs if one != self.example[0])


def _letters(generator: random.Random) -> str:
    return "".join(generator.choices("abcdefghijklmnopqrstuvwxyz", k=generator.randint(3, 9)))


def _reversed(generator: random.Random) -> tuple[str, str]:
    return (word := _letters(generator)), word[::-1]


def _sorted(generator: random.Random) -> tuple[str, str]:
    return (word := _letters(generator)), "".join(sorted(word))


def _date(generator: random.Random) -> tuple[str, str]:
    day = date(1900, 1, 1) + timedelta(generator.randrange(55_000))
    return generator.choice(_SPELLINGS).format(day), str(day)


TOYS = {
    "reverse": Toy("Spell a word backwards", _reversed, ("stressed", "desserts"), 800),
    "sort": Toy("Sort a word's letters", _sorted, ("glass", "aglss"), 600),
    "dates": Toy("Rewrite a date", _date, ("12 June 2017", "2017-06-12"), 800),
}
