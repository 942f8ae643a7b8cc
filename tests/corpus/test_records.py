import gzip
import json

import pytest

import glassformer as gf
from glassformer.corpus.reading import open_corpus
from glassformer.corpus.records import plain_blocks
from glassformer.errors import InputError

TURNS = [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Hello."}]
SHAREGPT = [{"from": "human", "value": "Hi."}, {"from": "gpt", "value": "Hello."}]
TEXT = "To be, or not to be: that is the question.\n" * 60


def lines(record):
    return (json.dumps(record) + "\n") * 30


CHATS = {
    "messages": lines({"messages": TURNS}),
    "beside texts": lines({"id": "a", "source": "web", "conversations": SHAREGPT}),
    "bare": lines(TURNS),
    "a turn to a line": lines(TURNS[0]),
    "an array": json.dumps([{"conversations": SHAREGPT}] * 30, indent=2),
    "one chat": json.dumps({"title": "x", "log": TURNS}, indent=2),
    "below a comment": "# exported\n" + lines({"dialog": ["Hi.", "Hello."]}),
}


@pytest.mark.parametrize("kind", CHATS)
@pytest.mark.parametrize("name", ["a.jsonl", "a.txt", "a.csv", "a.gz"])
@pytest.mark.parametrize("task", ["lm", "translation", "classify"])
def test_chats_are_refused_for_other_tasks(tmp_path, kind, name, task):
    content = CHATS[kind].encode("utf-16" if name == "a.txt" else "utf-8")
    (path := tmp_path / name).write_bytes(gzip.compress(content) if name == "a.gz" else content)
    with pytest.raises(InputError, match="holds chats"):
        gf.train(path, output=tmp_path / "m", task=task, steps=1)
    assert not (tmp_path / "m").exists()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", lines({"text": "Hi."})),
        ("a.txt", json.dumps(["Hi.", "Hello."], indent=1)),
        ("a.txt", lines(["Hi.", "Hallo."])),
        ("a.csv.gz", "id,text\n1,Hi.\n"),
        ("a.txt", '<?xml version="1.0"?><tmx/>'),
        ("a.txt", 'msgid "Hi."\nmsgstr "Hallo."\n'),
    ],
)
def test_a_language_model_takes_no_records(tmp_path, name, content):
    (path := tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=r"records, but .* \.txt"):
        list(plain_blocks(path, None))


@pytest.mark.parametrize(
    "start", ['"Yes," he said.', "[1] A note.", '["Go," she said]', "{{Infobox}}", "a\tb", ""]
)
def test_prose_is_no_record_even_if_it_quotes_one(tmp_path, start):
    (path := tmp_path / "a.txt").write_text(text := f"{start}\n{TEXT}{json.dumps(TURNS)}\n")
    assert "".join(plain_blocks(path, None)) == text


def test_pairs_stay_pairs_and_columns_may_pick_them_from_beside_a_chat(tmp_path):
    pair = {"prompt": json.dumps({"messages": TURNS}), "answer": "Hello."}
    (path := tmp_path / "a.jsonl").write_text(lines(pair))
    assert next(iter(open_corpus(path)))[:2] == tuple(pair.values())
    path.write_text(lines(pair | {"messages": TURNS}))
    assert next(iter(open_corpus(path, columns="prompt,answer")))[:2] == tuple(pair.values())
    with pytest.raises(InputError, match="holds chats"):
        open_corpus(path, path)


def test_validation_and_perplexity_take_no_chats_either(cli, tmp_path):
    (text := tmp_path / "a.txt").write_text(TEXT)
    (chats := tmp_path / "chats").write_text(CHATS["messages"])
    options = "--task", "lm", "--steps", 1, "--set", "decoder_layers=1", "-o", tmp_path / "m"
    assert "holds chats" in cli("train", text, "--valid", chats, *options).err
    assert cli("train", text, *options).code == 0
    assert "holds chats" in cli("evaluate", chats, "-m", tmp_path / "m").err
