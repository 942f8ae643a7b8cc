"""A message's way out, for Explore and Write. They have boxes where a command has flags."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from glassformer.errors import GlassformerError

# Whole phrases, so that a flag which a message quotes from the user's own text stays as it is.
_PHRASES = {
    # The text
    r'Choose one with --prefix(, such as "[^"]*")?, or none with --prefix ""': (
        r"To give another, start the text with it\1"
    ),
    r"Open the line or --prefix with a tag": "Start the text with a tag",
    r" Give that with --pair\.": "",
    r"Give it some words, or drop --pair": "Give it some words",
    r"Shorten the text, or keep fewer steps with --step .*": "Shorten the text.",
    r" Keep fewer steps with --step .*": "",
    r"Use explain to find the first": "In Steps you can find the first",
    # Lens and Patch
    r"Change a word in --versus": "Change a word in the second text",
    r"Give another one to --instead": "Put another in “Instead of”",
    r"Give --instead an answer": "Put in “Instead of” an answer",
    r"^--word (is empty|holds bytes)": r"The box for the word \1",
    r"^--instead (is empty|holds bytes)": r"“Instead of” \1",
    r"Name a word with --word:": "Name one of these words:",
    r"Use lens without --word, or model\.trace .*": "Leave the box for the label empty.",
    r" With --instead that cancels\.": "",
}


def reworded(message: str) -> str:
    for phrase, instead in _PHRASES.items():
        message = re.sub(phrase, instead, message)
    return message


@contextmanager
def rewording() -> Iterator[None]:
    try:
        yield
    except GlassformerError as error:
        error.args = (reworded(str(error)),)
        raise
