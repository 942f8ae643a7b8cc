"""Prints 50 pairs of prompts in which someone gives something to the other of two people.

python docs/tutorial/prompts.py > docs/tutorial/names.tsv
"""

import random

# Each is one token to GPT-2.
NAMES = "Mary John Tom Anna James Sarah Paul Laura David Emma Mark Alice Peter Kate Daniel Lucy"
PLACES = "store park school station office garden beach market"
THINGS = "drink book ring ball letter key snack ticket"
TEMPLATES = (
    "When {} and {} went to the {place}, {giver} gave a {thing} to",
    "After {} and {} arrived at the {place}, {giver} handed a {thing} to",
    "While {} and {} were waiting at the {place}, {giver} passed a {thing} to",
    "Then {} and {} left the {place}, and {giver} offered a {thing} to",
)


def pairs(count: int = 50) -> list[tuple[str, str, str, str]]:
    """The second text has the other giver, and so the other answer."""
    rng, rows = random.Random(0), []
    for index in range(count):
        names, template = rng.sample(NAMES.split(), 2), rng.choice(TEMPLATES)
        setting = {"place": rng.choice(PLACES.split()), "thing": rng.choice(THINGS.split())}
        giver, taker = names if index % 2 else names[::-1]
        text, versus = (template.format(*names, giver=one, **setting) for one in (giver, taker))
        rows.append((text, versus, taker, giver))
    return rows


if __name__ == "__main__":
    for row in [("text", "versus", "word", "instead"), *pairs()]:
        print(*row, sep="\t")
