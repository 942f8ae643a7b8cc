"""The view of tokens."""

from collections.abc import Iterator

from glassformer.render.answers.blocks import (
    Chip,
    Explanation,
    FactsBlock,
    Look,
    Section,
    Strip,
    StripsBlock,
)
from glassformer.render.answers.wording import Data, counted, input_facts, reading_note, sentences
from glassformer.steps.table import StepTable
from glassformer.text.visible import token_label

_METHODS = {
    "bpe": (
        "Merge by merge",
        "This is byte-pair encoding (BPE). A word starts as single characters or bytes. The "
        "tokenizer has a list of merges, learned by joining the commonest pair of neighbours "
        "again and again. Of the merges that fit, the earliest in the list is made, until none "
        "fits.",
    ),
    "wordpiece": (
        "Piece by piece",
        "This is WordPiece. From the start of a word it takes the longest piece that the "
        "vocabulary has, and goes on from there. ## marks a piece that continues a word.",
    ),
    "unigram": (
        "Piece by piece",
        "This is Unigram. Each piece has a score, the logarithm of its probability. Of all the "
        "ways to cut a word, it takes the one whose scores have the highest sum.",
    ),
}
_LOOKED_UP = {
    "word": "Each word or sign is one token, and its id is its place in the vocabulary.",
    "character": "Each character is one token, and its id is its place in the vocabulary.",
    "given": "Each word is one token, and its id is its place in the vocabulary, counted from 0. "
    "Real models cut rare words into smaller pieces.",
}
_LOOKS: dict[str, Look] = {"word": "plain", "added": "boxed", "marker": "faint"}
_KEY = {"added": "typed, and kept whole", "marker": "added as a marker"}
_AROUND = 24  # characters on each side of a step


def explain(answer: Data, _: StepTable) -> Explanation:
    both = [answer, answer["versus"]] if "versus" in answer else [answer]
    sections = [section for one in both for section in _sections(one, len(both) > 1)]
    if len(both) > 1:
        strips = [Strip(x["model"], _ids(x), counted(len(x["ids"]), "token")) for x in both]
        note = (
            "An id means something only to its own model. Fewer tokens are less work, and leave "
            "room for a longer text."
        )
        sections.insert(0, Section("One text, two tokenizers", note, [StripsBlock(strips)]))
    return Explanation(
        "How does the text become numbers?",
        "A model reads no letters. A tokenizer cuts the text into pieces from a fixed vocabulary, "
        "and each piece's number, its id, picks a row of the embedding table. ▁ stands for a "
        "space, and <0xC3> for one byte of a character.",
        input_facts(answer, ("Versus", both[1]["model"] if both[1:] else None)),
        sections,
    )


def _sections(answer: Data, is_named: bool) -> Iterator[Section]:
    words, method = answer["words"], answer["method"]
    lead = f"{answer['model']}: " if is_named else ""
    characters = sum(map(len, answer["texts"]))
    title = (
        f"{lead}From {counted(characters, 'character')} to {counted(len(answer['ids']), 'token')}"
    )
    size = f"The vocabulary has {counted(answer['vocabulary_size'], 'token')}."
    texts = [("Text", one) for one in answer["texts"]]
    ids = Strip("Ids", _ids(answer))
    if words is None:
        note = "Our replay of this tokenizer does not end in its own ids, so only those are shown."
        yield Section(title, sentences(size, note), [FactsBlock(texts), StripsBlock([ids])])
        return
    cut = [one for one in words if one["kind"] != "marker"]
    if answer["normalised"] != answer["texts"]:
        texts += [("Normalised", one) for one in answer["normalised"]]
    split = Strip("Split", [Chip(token_label(x["text"]), _LOOKS[x["kind"]]) for x in cut])
    strips = [split, ids]
    if listed := answer.get("vocabulary"):
        chips = [Chip(token_label(one), "plain", str(at)) for at, one in enumerate(listed)]
        strips.insert(1, Strip("Vocabulary", chips))
    key = [
        Chip(x, _LOOKS[kind]) for kind, x in _KEY.items() if any(kind == y["kind"] for y in words)
    ]
    note = _LOOKED_UP.get(method) or (
        "The normaliser, if there is one, tidies the text. The pre-tokenizer splits it into words, "
        "and no token reaches across a split."
    )
    yield Section(
        title,
        sentences(note, size, reading_note(answer)),
        [FactsBlock(texts), StripsBlock(strips, key)],
    )
    distinct = {one["text"]: one for one in words if "steps" in one}
    if frames := [strip for one in distinct.values() for strip in _frames(one, method)]:
        title, note = _METHODS[method]
        yield Section(lead + title, note, [StripsBlock(frames, stepped=True)])


def _ids(answer: Data) -> list[Chip]:
    return [
        Chip(token_label(token), _LOOKS[word.get("kind", "word")], str(number))
        for word in answer["words"] or [answer]
        for token, number in zip(word["tokens"], word["ids"], strict=True)
    ]


def _frames(word: Data, method: str) -> Iterator[Strip]:
    """A long word is shown only around each step, or the frames would grow with its square."""
    standing = list(map(token_label, word["units"]))  # each piece at its first character

    def chips(start: int, stop: int) -> list[Chip]:
        first, last = max(0, start - _AROUND), stop + _AROUND
        shown = [
            Chip(piece, "strong" if start <= at < stop else "plain")
            for at, piece in enumerate(standing[first:last], first)
            if piece
        ]
        if first:
            shown.insert(0, Chip("…", "faint"))
        return [*shown, Chip("…", "faint")] if last < len(standing) else shown

    dropped = " ".join(word.get("dropped", ()))
    name = token_label(word["text"])
    name = name if len(name) <= _AROUND else f"{name[: _AROUND - 1]}…"
    yield Strip(name, chips(0, 0), dropped and f"{dropped} has no token, and is dropped")
    for step in word["steps"]:
        start, stop, piece = step["start"], step["stop"], token_label(step["piece"])
        note = "the longest piece that fits" if method == "wordpiece" else "a whole word"
        if "rank" in step:
            note = f"{' + '.join(filter(None, standing[start:stop]))} is merge {step['rank'] + 1:,}"
        elif "score" in step:
            note = f"scores {step['score']:.2f}"
        standing[start:stop] = [piece, *[""] * (stop - start - 1)]
        yield Strip("", chips(start, stop), note)
    notes = []
    if other := word.get("runner_up"):
        total, pieces = sum(one["score"] for one in word["steps"]), other["tokens"]
        rival = " ".join(map(token_label, pieces)) if len(pieces) < _AROUND else "the next best"
        notes.append(f"the sum is {total:.2f}, and {rival} has {other['score']:.2f}")
    if list(map(token_label, word["tokens"])) != list(filter(None, standing)):
        notes.append("what the vocabulary lacks goes in as bytes, or as unknown")
    yield Strip("", _ids({"words": [word]}), "; ".join(notes) or "done: look up the ids")
