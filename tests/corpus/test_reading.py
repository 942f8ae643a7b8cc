"""Corpora as people save them, and the same pairs written in every format."""

import csv
import gzip
import io
import json
import os
import random
import threading
from xml.sax.saxutils import escape

import openpyxl
import pytest

from glassformer.corpus.reading import Pair, open_corpus
from glassformer.errors import InputError

PAIRS = [
    ("The ferry leaves early.", "Die Fähre geht früh."),
    ('"Stop," he called.', "„Halt“, rief er."),
    ("It weighs 1.25 kilos; lift it.", "Es wiegt 1,25 Kilo; heb es an."),
    ("NaN", "null"),
    ("Salt & bread > 2 €", "Salz & Brot > 2 €"),
    ("0042", "0042"),
]


def as_table(rows, delimiter=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **options).writerows(rows)
    return text.getvalue()


def as_tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def as_jsonl(records, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records)


def as_tmx(pairs):
    units = []
    for number, (source, target) in enumerate(pairs):
        bold = f'<bpt i="1">&lt;b&gt;</bpt>{escape(source[:2])}<ept i="1">&lt;/b&gt;</ept>'
        sides = [
            f'<tuv lang="EN-US"><seg>{bold}<hi>{escape(source[2:])}</hi></seg></tuv>',
            f'<tuv lang="de-AT"><note>checked</note><seg>{escape(target)}</seg></tuv>',
        ]
        units.append(f"<tu>{''.join(sides if number % 2 else reversed(sides))}</tu>\n")
    return (
        '<?xml version="1.0"?>\n<!DOCTYPE tmx SYSTEM "tmx11.dtd">\n'
        f'<tmx version="1.1"><header srclang="en-us"/><body>\n{"".join(units)}</body></tmx>\n'
    )


def as_xlsx(rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(content)
    return content.getvalue()


def side(index, pairs=PAIRS, ending="\n"):
    return ending.join(pair[index] for pair in pairs)


def texts(corpus):
    return [pair[:2] for pair in corpus if not pair.has_empty_side]


@pytest.fixture
def opened(tmp_path):
    def open_files(files, **options):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return open_corpus(*(tmp_path / name for name in files), **options)

    return open_files


NUMBERED = [[str(number), *pair] for number, pair in enumerate(PAIRS, 1)]
TITLED = [["Harbour signs, draft", "", ""], [""] * 3, ["Id", "EN", "DE"], *NUMBERED[:2], [""] * 3]
SAVED = {
    "a bare quote starts a cell": {"a.tsv": as_tsv(PAIRS)},
    "German Excel": {"a.csv": as_table([("Englisch", "Deutsch"), *PAIRS], ";").encode("cp1252")},
    "Unicode text": {"a.txt": as_table([("SOURCE", "target"), *PAIRS], "\t").encode("utf-16")},
    "title, ids and gaps": {"a.CSV": as_table(TITLED + NUMBERED[2:]).encode("utf-8-sig")},
    "flashcards": {"a.txt": as_tsv((*pair, f"Deck 3, card #{n}") for n, pair in enumerate(PAIRS))},
    "nested JSON": {
        "a.jsonl": as_jsonl({"id": n, "translation": {"en": s, "de": t}} for n, s, t in NUMBERED)
    },
    "TMX 1.1": {"a.tmx": as_tmx(PAIRS)},
    "workbook": {"a.xlsx": as_xlsx(TITLED + NUMBERED[2:])},
    "Windows text": {
        "a.en": side(0, ending="\r\n").encode("utf-8-sig"),
        "a.de": side(1, ending="\r\n") + "\r\n\r\n",
    },
    "two encodings": {"a.en": side(0).encode("utf-16"), "a.de": side(1).encode("cp1252")},
}


@pytest.mark.parametrize("kind", SAVED)
def test_the_same_pairs_however_saved(opened, kind):
    corpus = opened(SAVED[kind])
    assert texts(corpus) == PAIRS
    assert list(corpus) == list(corpus)


def test_choices_and_line_numbers(opened):
    corpus = opened(SAVED["title, ids and gaps"])
    assert corpus.choices == [
        "Format: comma-separated, cells in quotes",
        "Encoding: utf-8",
        "Title: skipped 1 row (line 1)",
        "Header: line 3",
        "Columns: source 2 'EN', target 3 'DE'; not used: 1 'Id' (change with --columns)",
    ]
    assert [pair.line for pair in corpus] == list(range(4, 11))
    assert list(corpus)[2] == Pair("", "", 6)
    assert "cp1252 (a guess" in opened(SAVED["German Excel"]).choices[1]


def test_odd_breaks_and_tabs_inside_aligned_lines_are_text(opened):
    pairs = [("Up\rhere.", "Hier\toben."), ("Down\u2028there.", "Da."), ("In\x85or\x0cout.", "So.")]
    assert texts(opened({"a.en": side(0, pairs), "a.de": side(1, pairs)})) == pairs


@pytest.mark.parametrize("padding", ["", "\n", "\n\n\n\n"])
def test_files_that_do_not_line_up_are_refused_with_names_and_counts(opened, padding):
    with pytest.raises(InputError, match=r"a\.en has 6 lines and .*a\.de has 5\."):
        opened({"a.en": side(0), "a.de": side(1, PAIRS[1:]) + padding})


def test_rows_with_an_empty_side_are_given_down_to_the_last_text(opened):
    expected = [Pair("a", "x", 1), Pair("", "", 2), Pair("", "y", 3), Pair("d", "", 4)]
    assert list(opened({"a.en": "a\n\n\nd\n\n", "a.de": "x\n \ny\n\n\n"})) == expected
    assert list(opened({"a.tsv": "a\tx\n\n\ty\nd\n\t\n"})) == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.tsv": ""}, "is empty"),
        ({"a.jsonl": "\ufeff \n\n"}, "is empty"),
        ({"a.csv": "source,target\n"}, "no pair with text on both sides"),
        ({"a.en": "", "a.de": ""}, "no pair with text on both sides"),
        ({"a.en": side(0)}, "only one column"),
        ({"a.csv": side(1)}, "only one column"),
        ({"a.en": "Yes, please.\nNo, thanks.\n"}, "only one column"),
    ],
)
def test_a_corpus_without_pairs_is_refused(opened, files, message):
    with pytest.raises(InputError, match=message):
        opened(files)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
@pytest.mark.parametrize("kind", ["Unicode text", "nested JSON", "TMX 1.1", "workbook"])
def test_a_pipe_is_known_by_its_content_and_can_be_read_twice(tmp_path, kind):
    (content,) = SAVED[kind].values()
    content = content.encode() if isinstance(content, str) else content
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[content], daemon=True).start()
    corpus = open_corpus(pipe)
    assert texts(corpus) == texts(corpus) == PAIRS


WORDS = ["Fähre", "früh", "größer", "the", "soup", "007", "None", "1,5", "a;b", "&", "<b>", "€"]
WORDS += ['"', '"so"', "it's", "\\n", "#", "{", "„Tür“"]


def random_pairs(rng, extra_words):
    def text():
        middle = rng.choices(WORDS + extra_words, k=rng.randrange(4))
        return " ".join([rng.choice(WORDS), *middle, rng.choice(WORDS)])

    return [PAIRS[0]] + [(text(), text()) for _ in range(rng.randrange(3, 25))]


def random_rows(rng, pairs):
    header = rng.choice([None, ["source", "TARGET"], ["English", "German"], ["en_GB", "De"]])
    rows = [list(pair) for pair in pairs]
    if rng.random() < 0.4:
        rows = [[*row, f"seen {n} times"] for n, row in enumerate(rows)]
        header = header and [*header, "Remark"]
    if rng.random() < 0.4:
        rows = [[str(n), *row] for n, row in enumerate(rows)]
        header = header and ["ID", *header]
    blank = [""] * len(rows[0])
    rows.insert(rng.randrange(1, len(rows) + 1), blank)
    title = rng.choice([[], [["My list", *blank[1:]], blank]])
    return title + ([header] if header else []) + rows


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("kind", ["aligned", "tsv", "quoted tsv", "csv", "jsonl", "tmx", "xlsx"])
def test_random_pairs_read_back(opened, kind, seed):
    rng = random.Random(f"{kind} {seed}")
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    ending = rng.choice(["\n", "\r\n", "\r"])
    extra = [] if encoding == "cp1252" else ["語", "🙂", "\u2028", "\x85"]
    extra += {"aligned": ["\t"], "tsv": []}.get(kind, ["\t", "\n"])
    pairs = random_pairs(rng, extra)
    rows = random_rows(rng, pairs)
    quoting = {"lineterminator": "\n", "quoting": rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])}
    files = {
        "aligned": lambda: {"a.en": side(0, pairs), "a.de": side(1, pairs) + "\n"},
        "tsv": lambda: {"a.tsv": as_tsv(rows)},
        "quoted tsv": lambda: {"a.txt": as_table(rows, "\t", **quoting)},
        "csv": lambda: {"a.csv": as_table(rows, rng.choice(",;\t"), **quoting)},
        "jsonl": lambda: {
            "a.jsonl": as_jsonl(({"tgt": t, "src": s} for s, t in pairs), ensure_ascii=seed % 2)
        },
        "tmx": lambda: {"a.tmx": as_tmx(pairs)},
        "xlsx": lambda: {"a.xlsx": as_xlsx(rows)},
    }[kind]()
    saved = {}
    for name, text in files.items():
        content = text if kind == "xlsx" else text.replace("\n", ending).encode(encoding)
        if rng.random() < 0.3:
            name, content = f"{name}.gz", gzip.compress(content)
        saved[rng.choice([name, name.upper()])] = content
    # Such a jumble is no language, from which a code page could be guessed.
    assert texts(opened(saved, encoding="cp1252")) == pairs


@pytest.mark.parametrize("kind", SAVED)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(opened, kind):
    rng = random.Random(kind)
    outcomes = set()
    for _ in range(40):
        damaged = {}
        for name, content in SAVED[kind].items():
            content = content.encode() if isinstance(content, str) else content
            at = rng.randrange(len(content))
            insert = rng.choice([b"", b'"', b"\t", b"\n", b"\r", b"<", b"\0", b"\xff"])
            damaged[name] = content[:at] + insert + content[at + rng.choice([0, 1, 9, 9999]) :]
        try:
            corpus = opened(damaged)
        except InputError:
            outcomes.add("refused")
        else:
            assert texts(corpus)  # what opens must read to its end
    assert "refused" in outcomes
