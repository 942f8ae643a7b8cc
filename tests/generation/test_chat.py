"""Chat templates against transformers, and conversations with a random model."""

import time
from dataclasses import replace

import pytest

from glassformer import GlassformerError, GlassformerWarning, Model
from glassformer.checkpoints.checkpoint import ChatTemplate
from glassformer.checkpoints.folder import save_folder
from glassformer.checkpoints.inputs import Preprocessor
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.generation.generate import Writer
from glassformer.inference.stepper import Stepper
from glassformer.text.chat import render_chat
from glassformer.tracing.text import read_text
from tests.checkpoints.peers import peer_output, write_peer
from tests.helpers import random_checkpoint, run_process

TURNS = """{% for one in messages %}
    {% if one.role == 'tool' %}{% continue %}{% endif %}
{{ bos_token + one.role[0] }}:{% generation %}{{ one.content | trim }}{% endgeneration %}
{% endfor %}
{% if add_generation_prompt %}a:{% endif %}"""
DATA = "{{ messages | tojson(indent=1) }}{{ strftime_now('%Y') }}{{ tools is none }}"
MESSAGES = [
    {"role": "user", "content": " <ä> "},
    {"role": "tool", "content": "7"},
    {"role": "assistant", "content": "the"},
    {"role": "user", "content": "rain"},
]
pytestmark = pytest.mark.filterwarnings("ignore:.*leaves out tool results")
cut_is_fine = pytest.mark.filterwarnings("ignore:.*cut at its limit")


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpt2")
    model, tokenizer = write_peer("gpt2", folder, n_positions=400, initializer_range=1.0)
    tokenizer.chat_template = TURNS
    return model, tokenizer, folder


@pytest.fixture
def checkpoint(peer):
    template = ChatTemplate(source=TURNS, special_tokens={"bos_token": peer[1].bos_token})
    checkpoint = replace(load_checkpoint(peer[2]), chat_template=template)
    # Whole characters only, so that an answer is its tokens' text.
    tokenizer = checkpoint.target_tokenizer
    parts = [one for one in range(len(tokenizer)) if not tokenizer.decode([one]).isascii()]
    line_ends = [one for one in range(len(tokenizer)) if not tokenizer.decode([one]).isprintable()]
    return replace(
        checkpoint, decoding=replace(checkpoint.decoding, banned_ids=(*parts, *line_ends))
    )


def their_ids(peer, messages, **options):
    return peer[1].apply_chat_template(messages, add_generation_prompt=True, **options).input_ids


def their_answer(peer, checkpoint, messages, tokens):
    banned = list(checkpoint.decoding.banned_ids)
    ids = their_ids(peer, messages)
    return peer_output(peer[0], ids, max_new_tokens=tokens, suppress_tokens=banned)


@pytest.mark.parametrize("source", [TURNS, DATA], ids=["turns", "data"])
def test_ids_are_those_of_transformers(peer, checkpoint, source):
    checkpoint.chat_template = replace(checkpoint.chat_template, source=source)
    theirs = their_ids(peer, MESSAGES, chat_template=source)
    assert Preprocessor(checkpoint).chat_ids(MESSAGES) == theirs


def test_a_message_that_the_template_passes_over_is_reported(checkpoint):
    with pytest.warns(GlassformerWarning, match="leaves out name, tool results"):
        Preprocessor(checkpoint).chat_ids([*MESSAGES, MESSAGES[0] | {"name": "Ann"}])


def test_a_tokenizer_that_adds_markers_adds_none_to_a_chat(tmp_path):
    _, theirs = write_peer("bart", tmp_path)
    tokenizer = load_checkpoint(tmp_path).source_tokenizer
    checkpoint = replace(
        random_checkpoint("decoder"),
        source_tokenizer=tokenizer,
        chat_template=ChatTemplate(source=TURNS, special_tokens={"bos_token": "<s>"}),
    )
    expected = their_ids((None, theirs), MESSAGES, chat_template=TURNS)
    assert Preprocessor(checkpoint).chat_ids(MESSAGES) == expected


def test_a_trace_reads_the_turn_and_then_the_target(peer, checkpoint):
    reading = read_text(checkpoint, "a", "the", prefix="so ", chat=True)
    turn = their_ids(peer, [{"role": "user", "content": "so a"}])
    assert reading.ids == {"decoder": turn + peer[1]("the").input_ids}
    assert reading.prefix == "<|endoftext|>u:so "


def test_an_answer_stops_at_any_end_token_or_says_that_it_was_cut(peer, checkpoint):
    theirs = their_answer(peer, checkpoint, MESSAGES, 130)
    with pytest.warns(GlassformerWarning, match=r"cut at its limit of 130 tokens.*--max-tokens"):
        assert Model(checkpoint).generate(MESSAGES, chat=True, max_tokens=130) == peer[1].decode(
            theirs
        )
    end = next(one for one in theirs if one != theirs[0])
    checkpoint.decoding = replace(checkpoint.decoding, other_end_ids=(end,))
    answer = Model(checkpoint).generate(MESSAGES, chat=True)
    assert answer == peer[1].decode(theirs[: theirs.index(end)])


def test_an_answer_may_fill_the_model_but_never_pushes_the_question_out(peer, checkpoint):
    checkpoint.decoding = replace(checkpoint.decoding, end_id=None)
    room = 401 - len(their_ids(peer, MESSAGES))
    with pytest.warns(GlassformerWarning, match=f"limit of {room} tokens.*fills the model"):
        Model(checkpoint).generate(MESSAGES, chat=True)


def test_each_line_of_a_pipe_is_a_turn_until_the_model_is_full(peer, checkpoint, tmp_path):
    save_folder(checkpoint, tmp_path)
    lines = "the rain\n\nthe goats\n" + "x" * 385 + "\n"
    result = run_process(
        "generate", "--chat", "-m", tmp_path, "--max-tokens", 9, input=lines, text=True
    )
    messages = []
    for line in ("the rain", "the goats"):
        messages.append({"role": "user", "content": line})
        answer = peer[1].decode(their_answer(peer, checkpoint, messages, 9))
        messages.append({"role": "assistant", "content": answer})
    assert result.stdout.splitlines() == [one["content"] for one in messages[1::2]]
    alone = peer[1].decode(their_answer(peer, checkpoint, messages[2:3], 9))
    assert alone != messages[3]["content"]  # so the first turn counted
    assert result.returncode == 2
    assert "The conversation has" in result.stderr and "at most 400" in result.stderr


@cut_is_fine
def test_a_special_token_in_a_message_is_reported(checkpoint):
    with pytest.warns(GlassformerWarning, match=r"holds <\|endoftext\|>"):
        Model(checkpoint).generate("a <|endoftext|>", chat=True, max_tokens=1)


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
        ("{% if %}", "Expected an expression"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{% include 'other' %}", "no loader"),
        ("{% macro again() %}{{ again() }}{% endmacro %}{{ again() }}", "recursion"),
        (
            "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
            "too long",
        ),
        ("{% for a in range(99999) %}{{ 'x' * 99999 }}{% endfor %}", "writes more than"),
        ("{{ 'x' * 3000000000 }}", "too much memory"),
    ],
)
def test_a_bad_template_fails_quickly_and_says_why(source, named):
    start = time.monotonic()
    with pytest.raises(GlassformerError, match=f"chat template of it failed: .*{named}"):
        render_chat(source, MESSAGES, {}, "it")
    assert time.monotonic() - start < 14


@pytest.mark.parametrize(
    ("prompt", "chat", "named"),
    [
        ("", True, "empty"),
        ([], True, "empty"),
        (["Hello"], True, "Message 1"),
        ([MESSAGES[0], {"role": "user", "content": None}], True, "Message 2"),
        (MESSAGES, False, "chat=True"),
        ("a\udcff", True, "UTF-8"),
    ],
)
def test_bad_messages_are_refused(checkpoint, prompt, chat, named):
    with pytest.raises(GlassformerError, match=named):
        Model(checkpoint).generate(prompt, chat=chat)


@pytest.mark.parametrize("command", [["generate"], ["explain", "a"]])
def test_a_model_without_a_template_says_so(cli, command):
    result = cli(*command, "--chat")
    assert result.code == 2 and "no chat template" in result.err


@cut_is_fine
def test_a_conversation_reads_only_what_is_new(checkpoint, kernel_path, monkeypatch):
    read, logits = [], Stepper.logits

    def counting(stepper):
        read.append(stepper.ids.size(1) - stepper._decoder.length)
        return logits(stepper)

    monkeypatch.setattr(Stepper, "logits", counting)
    talk, messages = Writer(checkpoint, chat=True, max_tokens=4), []
    for turn in ("the rain in the old town " * 5, "and then?", "why"):
        read.clear()
        answer, first = "".join(talk.write(turn)), read[0]
        messages.append({"role": "user", "content": turn})
        assert answer == Model(checkpoint).generate(messages, chat=True, max_tokens=4)
        messages.append({"role": "assistant", "content": answer})
    assert first < len(talk.read) / 3
