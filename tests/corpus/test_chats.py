import json

import pytest

from glassformer.corpus.chats import Turn, open_chats, shape_of

ASK, ANSWER = "Add these.\n\n1, 2", "3"
TURNS = [{"role": "user", "content": ASK}, {"role": "assistant", "content": ANSWER}]
PARTS = [one | {"content": [{"type": "text", "text": one["content"]}]} for one in TURNS]
RECORDS = [
    {"id": 7, "messages": TURNS},
    TURNS,
    {"messages": PARTS},
    {"conversations": [{"from": "human", "value": ASK}, {"from": "gpt", "value": ANSWER}]},
    {"prompt": ASK, "answer": ANSWER},
    {"Question": ASK, "Response": 3},
    {"prompt": TURNS[:1], "completion": TURNS[1:]},
    {"input": ASK, "output": ANSWER},
    {"output": ANSWER, "input": "1, 2", "instruction": "Add these."},
    {"instruction": "Add these.", "context": "1, 2", "response": ANSWER, "category": "sums"},
    {"instruction": ASK, "input": "", "output": ANSWER},
    {"ask": ASK, "reply": ANSWER},
]
EXPECTED = Turn("user", ASK), Turn("assistant", ANSWER, True)


def read(tmp_path, content, name="a.jsonl", columns=None):
    (path := tmp_path / name).write_text(content)
    return list(open_chats(path, None, columns, None).read())


@pytest.mark.parametrize("record", RECORDS)
def test_each_shape_gives_the_same_chat(tmp_path, record):
    for content in (json.dumps(record) + "\r\n") * 2, json.dumps([record] * 2, indent=2):
        assert [(x.turns, x.fault) for x in read(tmp_path, content)] == [(EXPECTED, "")] * 2


def test_tables_hold_chats_too(tmp_path):
    for content in (
        'instruction,input,output\nAdd these.,"1, 2",3\n',
        f'prompt,answer\n"{ASK}",3\n',
        f'answer;question\n3;"{ASK}"\n',
    ):
        assert [one.turns for one in read(tmp_path, content, "a.csv")] == [EXPECTED]
        assert shape_of(tmp_path / "a.csv", None) == "records"


def test_what_cannot_be_learnt_has_a_reason(tmp_path):
    call = {"role": "assistant", "content": None, "tool_calls": [{"id": "a"}]}
    picture = {"role": "user", "content": [{"type": "image_url", "image_url": "a.png"}]}
    faults = [
        ("no answer", {"messages": TURNS[:1]}),
        ("no answer", {"prompt": ASK, "answer": " "}),
        ("no answer", {"messages": [TURNS[0], TURNS[1] | {"weight": 0}]}),
        ("no prompt", {"messages": TURNS[1:]}),
        ("tools", {"messages": [TURNS[0], call, TURNS[1]]}),
        ("other than text", {"messages": [picture, TURNS[1]]}),
        ("a role other", {"messages": [{"role": "narrator", "content": "a"}, *TURNS]}),
        ("history", {"prompt": ASK, "answer": ANSWER, "history": [["a", "b"]]}),
        ("not being a chat", "a text"),
    ]
    chats = read(tmp_path, "".join(json.dumps(record) + "\n" for _, record in faults))
    for line, (chat, (reason, _)) in enumerate(zip(chats, faults, strict=True), 1):
        assert reason in chat.fault and chat.line == line
