"""Messages in the page's words. Elsewhere they name a command's flags, or a request's keys."""

import re

# Whole phrases, so that a flag which a message quotes from the user's own text stays as it is.
_PHRASES = {
    # Explore and Write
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
    # The page has a menu for each of the two columns.
    r" \(change with --columns\)": "",
    r"(Choose \w+) with --columns [A-Z,]+( or [A-Z,]+)*": r"\1",
    r"choose other --columns": "choose other columns",
    r"Give --columns (these names or numbers|two of these)": "Choose two of these",
    r"If it is the header, give --columns .*": "Say which it is.",
    r"ignore extra cells with --columns\. If this is .*": "choose two columns and ignore the rest.",
    r"name it with --columns TEXT,LABEL": "choose it",
    r", or name a second file that holds the \w+": "",
    r"Name a file that holds pairs": "Choose a file that holds pairs",
    r"holds chats, which are for --task chat .*": (
        "holds chats. This page learns from pairs, such as "
        '{"prompt": "Hi.", "answer": "Hello."}. Chats are for `glassformer train`.'
    ),
    # It has none for an encoding or a format, so the way out is to save the file again.
    r", or (name its encoding with|give) --encoding( utf-16 if that is what it is)?\.": ".",
    r"name it with --encoding;": "save it as UTF-8;",
    r"name another --format": "give its name the ending of its real format",
    r"Use a larger model, such as -m ": "For a larger model, run glassformer serve -m ",
    # Training
    r"raise the limit with --set max_length=N": "split them into shorter pairs",
    r"Train for longer: raise --minutes.*": "Train it again, for longer.",
    r"with `glassformer corpus` and add more.*": "and their columns, and add more pairs.",
    r"Start again with --overwrite.*": "Train it again.",
}
_FIELDS = {
    "text": "The text",
    "versus": "The second text",
    "context": "The context",
    "word": "The word",
    "instead": "The other word",
    "changes": "The list of changes",
    "written": "The written text",
    "temperature": "The temperature",
    "top_p": "Top-p",
    "minutes": "The number of minutes",
    "name": "The file's name",
}
_UNITS = {"str": "characters", "array": "items"}
_BOUNDS = {"<=": "at most", ">=": "at least", "<": "below", ">": "above"}


def for_page(message: str) -> str:
    for phrase, instead in _PHRASES.items():
        message = re.sub(phrase, instead, message)
    return message


def invalid_request(cause: str) -> str:
    """msgspec's complaint, such as "Expected `str` of length <= 2000 - at `$.of.text`"."""
    expected, _, path = cause.partition(" - at `$")
    if not re.search("[a-z]", path):  # no page sends this
        return f"Invalid request: {cause}"
    field = _FIELDS.get(re.findall(r"[a-z_]+", path)[-1], "A setting")
    if most := re.fullmatch(r"Expected `(str|array)` of length <= (\d+)", expected):
        return f"{field} may have at most {most[2]} {_UNITS[most[1]]}."
    if bound := re.fullmatch(r"Expected `(?:int|float)` ([<>]=?) (\S+)", expected):
        return f"{field} must be {_BOUNDS[bound[1]]} {float(bound[2]):g}."
    return f"{field} in the page's address is not valid. Correct it, or open the page anew."
