import json
from dataclasses import replace

import pytest
import torch
import transformers

import glassformer as gf
from glassformer.checkpoints.checkpoint import ChatTemplate
from glassformer.corpus.chats import Chat, Turn
from glassformer.generation.chat_examples import ChatReader
from glassformer.training.batches import ChatBatches
from glassformer.training.chats import _stored
from glassformer.training.loss import Objective
from glassformer.training.token_file import TokenFile
from tests.checkpoints.peers import write_peer

pytestmark = pytest.mark.usefixtures("no_curves")
SMALL = {"decoder_layers": 1, "d_model": 32, "d_ff": 64, "heads": 2}
MARKED = (
    "{% for m in messages %}[{{ m.role }}]\n\n{% if m.role == 'assistant' %}{% generation %}"
    "{{ m.content + eos_token }}{% endgeneration %}{% else %}{{ m.content }}{% endif %}{{ '\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}[assistant]\n\n{% endif %}"
)
TALKS = [["Be brief.", "a dog?", "Woof.", "a cat?", "Miaow, twice."], ["", "Hi", "Hello"]]


def chat_of(talk):
    turns = [Turn("system", talk[0])] if talk[0] else []
    roles = enumerate(talk[1:])
    return Chat((*turns, *(Turn(["user", "assistant"][n % 2], x, n % 2 == 1) for n, x in roles)), 1)


def with_source(folder, source):
    peer, tokenizer = write_peer("gpt2", folder, n_positions=200)
    tokenizer.chat_template = source
    template = ChatTemplate(source=source, special_tokens={"eos_token": tokenizer.eos_token})
    checkpoint = gf.load(folder).checkpoint
    decoding = replace(checkpoint.decoding, end_id=tokenizer.eos_token_id)
    return replace(checkpoint, chat_template=template, decoding=decoding), peer, tokenizer


def test_marks_loss_and_gradients_equal_transformers(tmp_path):
    checkpoint, peer, tokenizer = with_source(tmp_path, MARKED)
    chats, expected = list(map(chat_of, TALKS)), 0
    stored = list(_stored(ChatReader(checkpoint, 200).examples(chats), tmp_path / "a"))
    for chat, (example,) in zip(chats, stored, strict=True):
        messages = [{"role": one.role, "content": one.content} for one in chat.turns]
        theirs = tokenizer.apply_chat_template(messages, return_assistant_tokens_mask=True)
        ids, marks = torch.tensor([theirs["input_ids"]]), torch.tensor([theirs["assistant_masks"]])
        assert example == (theirs["input_ids"][:-1], marks[0].nonzero()[:, 0].tolist())
        expected += marks.sum() * peer.eval()(ids, labels=ids.masked_fill(marks == 0, -100)).loss
    batches = ChatBatches(
        TokenFile(tmp_path / "a-source"), TokenFile(tmp_path / "a-target"), 999, 0
    )
    loss, _ = Objective(checkpoint.transformer, 0.0)(batches.tensors(batches.rows(0), "cpu"))
    ((loss + expected) / batches.label_count(batches.rows(0))).backward()
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    table = checkpoint.transformer.decoder_embedder.tokens.weight
    assert torch.allclose(table.grad, peer.get_input_embeddings().weight.grad, atol=1e-4)


def test_a_template_that_rewrites_earlier_answers_gives_an_example_for_each(tmp_path):
    source = MARKED.replace("m.content + eos", "('Hm. ' if loop.last else '') + m.content + eos")
    checkpoint, _, tokenizer = with_source(tmp_path, source)
    (examples,) = ChatReader(checkpoint, 200).examples([chat_of(TALKS[0])])
    learnt = [tokenizer.decode([ids[at] for at in places]) for ids, places in examples]
    assert learnt == [f"Hm. {x}{tokenizer.eos_token}" for x in ("Woof.", "Miaow, twice.")]


def test_chats_that_are_cut_or_refused_are_named(tmp_path):
    refusing = "{% if messages[0].content == 'No' %}{{ raise_exception('not so') }}{% endif %}"
    checkpoint, _, tokenizer = with_source(tmp_path, refusing + MARKED)
    long, end = "dog " * 100, tokenizer.eos_token
    talks = [["a", "b", long, "c"], [long, "b"], ["No", "b"], [f"a{end}", "b"], ["a", "b"] * 9999]
    chats = [chat_of(["", *talk])._replace(line=line) for line, talk in enumerate(talks, 1)]
    reader = ChatReader(checkpoint, 60)
    assert len(list(reader.examples(chats))) == 3
    assert reader.summary() == [
        "Left out as too long (over 60 tokens): 1 chat (line 2)",
        "Left out as refused by the template (not so): 1 chat (line 3)",
        "Cut after the last answer within 60 tokens: 2 chats (lines 1, 5)",
        "With special tokens in a message, which are read as such: 1 chat (line 4)",
    ]


def write_chats(path, as_messages):
    def record(ask, answer):
        turns = [{"role": "user", "content": ask}, {"role": "assistant", "content": answer}]
        return {"messages": turns} if as_messages else {"prompt": ask, "answer": answer}

    records = [record(f"the {n} dogs", "I love dogs.") for n in range(60)] + [record("Well?", "")]
    path.write_text("".join(json.dumps(one) + "\n" for one in records))
    return path


@pytest.mark.parametrize("base", ["nothing", "ours", "llama", "llama with lora"])
def test_a_model_learns_to_answer_and_to_stop(cli, tmp_path, capsys, base):
    file = write_chats(tmp_path / "chats.jsonl", as_messages=base != "llama")
    options = {"init": tmp_path / "base", "settings": {"learning_rate": 0.02, "batch_tokens": 300}}
    if base == "nothing":
        options = {"settings": SMALL}
    elif base == "ours":
        (text := tmp_path / "a.txt").write_text("I love the dogs. They have 4 legs.\n" * 99)
        gf.train(text, output=tmp_path / "base", task="lm", steps=1, settings=SMALL)
    else:
        write_peer("llama", tmp_path / "base")
        options["lora"] = 8 if "lora" in base else None
    capsys.readouterr()
    watch = "the 77 dogs => I love dogs."
    model = gf.train(file, output=tmp_path / "m", steps=70, watch=watch, **options)
    told = capsys.readouterr().err
    assert "  Assistant:\n  ⟦I love dogs.<" in told and "no answer: 1 chat (line 61)" in told
    assert model.generate("the 77 dogs", chat=True) == "I love dogs."
    assert '"output": "I love dogs."' in (tmp_path / "m/watch.html").read_text()
    result = cli("evaluate", file, "-m", tmp_path / "m", "--json")
    assert json.loads(result.out)["loss"] < 3 and "no answer: 1 chat" in result.err
    if "llama" in base:
        assert not cli("export", tmp_path / "out", "-m", tmp_path / "m").code
        peer = transformers.pipeline("text-generation", tmp_path / "out")
        (written,) = peer([{"role": "user", "content": "the 77 dogs"}], do_sample=False)
        assert written["generated_text"][-1]["content"] == "I love dogs."
