"""Tables of texts and labels, as people save them."""

import csv
import io
import json

import pytest

from glassformer.corpus.reading import open_corpus
from glassformer.errors import ConfigError, InputError

ROWS = [
    ('It was "fine", really', "pos"),
    ("Bad", "neg"),
    ("Schön; sehr gut", "pos"),
    ("Never again, thank you", "neg"),
    ("I would go there again", "pos"),
    ("What a waste of time", "neg"),
]


def table(header, rows, delimiter=","):
    csv.writer(out := io.StringIO(), delimiter=delimiter).writerows(
        [*filter(None, [header]), *rows]
    )
    return out.getvalue()


def read(tmp_path, name, content, holds="labels", **options):
    (path := tmp_path / name).write_text(content, newline="")
    return list(open_corpus(path, holds=holds, **options))


TURNED = [row[::-1] for row in ROWS]
NUMBERED = [(n, text, label) for n, (text, label) in enumerate(ROWS)]
FILES = {
    "plain.csv": table(["text", "label"], ROWS),
    "excel.csv": "\ufeff" + table(["Review", "Sentiment"], ROWS, ";"),
    "label first.tsv": table(["label", "text"], TURNED, "\t"),
    "no header.csv": table(None, ROWS),
    "no header, label first.txt": "".join(f"{label}\t{text}\n" for text, label in ROWS),
    "unknown names.csv": table(["v1", "v2"], TURNED),
    "one known name.csv": table(["Kundenmeinung", "Klasse"], ROWS),
    "pandas.csv": table(["", "sentence", "label"], NUMBERED),
    "no header, ids.csv": table(None, NUMBERED),
    "title.csv": "Survey of May\n\n" + table(["text", "label"], ROWS),
    "more columns.csv": table(["id", "body", "intent", "split"], [(*x, "train") for x in NUMBERED]),
    "lines.jsonl": "".join(json.dumps({"label": y, "text": x}) + "\n" for x, y in ROWS),
    "named and numbered.json": json.dumps(
        [{"text": x, "label": int(y == "pos"), "label_text": y} for x, y in ROWS], indent=1
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_each_file_gives_the_same_rows(tmp_path, name):
    assert [row[:2] for row in read(tmp_path, name, FILES[name])] == ROWS
    assert [row.source for row in read(tmp_path, name, FILES[name], "texts")] == [
        x for x, _ in ROWS
    ]


def test_a_first_row_with_a_rare_label_is_no_header(tmp_path):
    rows = [("Where is my new card", "lost"), *ROWS]
    assert [row[:2] for row in read(tmp_path, "a.csv", table(None, rows))] == rows


def test_a_first_text_that_is_a_columns_name_is_no_header(tmp_path):
    rows = [("review", "pos"), *ROWS]
    assert [row[:2] for row in read(tmp_path, "a.csv", table(None, rows))] == rows


def test_numbers_are_labels_too(tmp_path):
    rows = [(text, str(n % 2)) for n, (text, _) in enumerate(ROWS)]
    for header in (None, ["text", "y"]):
        assert [row[:2] for row in read(tmp_path, "a.csv", table(header, rows))] == rows


@pytest.mark.parametrize("names", [("premise", "hypothesis"), ("sentence1", "sentence_2")])
def test_pairs_of_texts_go_by_their_names(tmp_path, names):
    rows = [(label, text.upper(), text) for text, label in ROWS]
    found = read(tmp_path, "a.csv", table(["label", *names[::-1]], rows))
    assert [(x.source, x.second, x.target) for x in found] == [row[::-1] for row in rows]


def test_unclear_columns_are_asked_for(tmp_path):
    content = table(["left", "right", "same"], [(text, text + " !", y) for text, y in ROWS])
    with pytest.raises(InputError, match="--columns TEXT,LABEL or TEXT,PAIR,LABEL"):
        read(tmp_path, "a.csv", content)
    assert read(tmp_path, "a.csv", content, columns="right,1,same")[1] == ("Bad !", "neg", 3, "Bad")
    with pytest.raises(ConfigError, match="TEXT,LABEL"):
        read(tmp_path, "a.csv", content, columns="left")


@pytest.mark.parametrize("header", [None, ["text"]])
def test_one_column_of_texts(tmp_path, header):
    texts = [text for text, _ in ROWS]
    found = read(tmp_path, "a.csv", table(header, [[text] for text in texts]), "texts")
    assert [row.source for row in found] == texts
