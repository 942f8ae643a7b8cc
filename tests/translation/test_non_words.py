"""Generated non-words, of shapes that no code names, through every format and real parsers."""

import html
import json
import random
import re
import warnings
from xml.etree import ElementTree

import docx
import html5lib
import polib
import pytest
from markdown_it import MarkdownIt

import glassformer as gf
from glassformer.inference.beam import Hypothesis
from tests.translation.scripted import replace_search

FRAMES = [
    "I gave ¤ to ¤ yesterday.",
    "There are many books about ¤ in ¤.",
    "¤ is not here",
    "Tom likes ¤, but Mary wants ¤ and ¤.",
    "Can you see ¤?",
    "She opened the door (¤) for ¤ today.",
]
SIGNS = "%$#@^&~=+|\\*_§¶†÷¬∂→♠"


def non_word(rng):
    def name():
        return rng.choice(["x", "dog", "the", "Name", "7", "a2", "zu", "is.it"])

    def signs():
        return "".join(rng.choices(SIGNS, k=rng.randint(1, 2)))

    opening, closing = rng.choice(["{}", "[]", "<>", "()", "⟦⟧"])
    mark = signs()
    made = rng.choice(
        [
            mark + name(),
            name() + mark + name(),
            mark + name() + mark[::-1],
            mark + opening + name() + closing,
            opening + mark + name() + mark[::-1] + closing,
            name() + mark,
        ]
    )
    is_markup = re.fullmatch(r"(\*+)\w+\1|[&_][A-Za-z]+", made)  # emphasis, or a menu mark
    return non_word(rng) if is_markup else made


def cases(seed, count):
    rng = random.Random(seed)
    for frame in rng.choices(FRAMES, k=count):
        parts = frame.split("¤")
        kept = [non_word(rng) for _ in parts[1:]]
        yield "".join(a + b for a, b in zip(parts, [*kept, ""], strict=True)), kept


def in_html(text):
    return ["".join(one.itertext()) for one in html5lib.parse(text).iterfind(".//{*}p")]


def in_xliff(text):
    return [
        "".join((unit.find("{*}source") if (x := unit.find("{*}target")) is None else x).itertext())
        for unit in ElementTree.fromstring(text).iterfind(".//{*}trans-unit")
    ]


def xliff(texts):
    units = (
        f'<trans-unit id="{n}"><source>{html.escape(x)}</source></trans-unit>'
        for n, x in enumerate(texts)
    )
    return (
        '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">'
        '<file original="a" source-language="en" datatype="plaintext"><body>\n'
        + "\n".join(units)
        + "</body></file></xliff>"
    )


def po(texts):
    entries = (polib.POEntry(msgctxt=str(n), msgid=one) for n, one in enumerate(texts))
    return "\n".join(one.__unicode__(0) for one in entries)


def srt(texts):
    return "".join(
        f"{n}\n00:{n:02}:00,000 --> 00:{n:02}:05,000\n{x}\n\n" for n, x in enumerate(texts, 1)
    )


# How each format is written, and how another program reads it
FORMATS = {
    "lines": ("\n".join, str.splitlines),
    "paragraphs": ("\n\n".join, lambda text: text.strip("\n").split("\n\n")),
    "markdown": (
        lambda texts: "\n\n".join(re.sub(r"[!#-'*+<-@\[-`{-~]", r"\\\g<0>", x) for x in texts),
        lambda text: in_html(MarkdownIt().render(text)),
    ),
    "html": (lambda texts: "\n".join(f"<p>{html.escape(x)}</p>" for x in texts), in_html),
    "srt": (srt, lambda text: [one.split("\n")[2] for one in text.strip().split("\n\n")]),
    "po": (po, lambda text: [one.msgstr or one.msgid for one in polib.pofile(text)]),
    "xliff": (xliff, in_xliff),
    "json": (lambda texts: json.dumps(texts, indent=0), json.loads),
}


def through(format, text, cli, tmp_path):
    """The translation of a document of one passage, and whether there was a warning."""
    if format == "docx":
        document = docx.Document()
        document.add_paragraph(text)
        document.save(tmp_path / "a.docx")
        result = cli("translate", "-i", tmp_path / "a.docx", "-o", tmp_path / "b.docx", "--strict")
        return docx.Document(tmp_path / "b.docx").paragraphs[0].text, result.code == 1
    write, read = FORMATS[format]
    with warnings.catch_warnings(record=True, action="always") as caught:
        (document,) = STARTER.translate(write([text]), format=format)
    (output,) = read(document)
    return output, bool(caught)


def is_whole(output, kept):
    """Each is there. Those that a program could take by their place are in order."""
    fixed = [re.escape(one) for one in kept if re.match(r"[%~^|\\]", one)]
    return all(one in output for one in kept) and re.search(".*".join(fixed), output)


STARTER = gf.load()


@pytest.mark.parametrize("format", [*FORMATS, "docx"])
def test_each_comes_back_whole_and_most_without_a_warning(format, cli, tmp_path):
    translated, count = 0, 6 if format == "docx" else 40
    for text, kept in cases(format, count):
        output, warned = through(format, text, cli, tmp_path)
        assert is_whole(output, kept) or warned, (text, output)
        translated += output != text and not warned
    assert translated >= 0.6 * count


@pytest.mark.parametrize("format", FORMATS)
def test_even_a_model_that_shuffles_and_drops_words_breaks_nothing(format, monkeypatch):
    tokenizer, rng = STARTER._checkpoint.source_tokenizer, random.Random(0)

    def careless(ids, _):
        words = [one for one in tokenizer.decode(ids).split() if rng.random() > 0.1]
        words += rng.choice([[], [], ["%"], ["N1"], ["{"]])
        return [Hypothesis(tokenizer.encode(" ".join(rng.sample(words, len(words)))), -1)]

    replace_search(monkeypatch, careless)
    for text, kept in cases(f"careless {format}", 40):
        output, warned = through(format, text, None, None)
        if format == "lines":
            assert is_whole(output, kept) or warned, (text, output)
        else:  # a document gets no broken passage, with a warning or without
            assert is_whole(output, kept), (text, output)
            assert output.count("{") == text.count("{"), (text, output)


@pytest.mark.parametrize(
    ("frame", "typed", "written"),
    [
        ("Delete the files {} before you start.", "part{}.txt", "part{}.txt"),
        ("The winners are {} and Tom.", "{}7", "{}7"),
        ("The prices are {} today.", "{}.5", "{},5"),
        ("The values are {}.", "{{v{}}}", "{{v{}}}"),
    ],
)
@pytest.mark.parametrize("count", [6, 14, 40])
def test_a_long_list_comes_through_whole(frame, typed, written, count):
    source, wanted = (", ".join(map(x.format, range(1, count + 1))) for x in (typed, written))
    with warnings.catch_warnings(action="error"):
        (output,) = gf.load("starter").translate(frame.format(source))
    assert wanted in output and len(output) < len(wanted) + 2 * len(frame)
