"""OpenAI's API, with its own Python client."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import openai
import pytest
import torch

import glassformer as gf
from glassformer.api.directions import Models
from glassformer.checkpoints.checkpoint import ChatTemplate
from glassformer.inference.stepper import Stepper
from tests.checkpoints.peers import edit_json, peer_output, write_peer
from tests.server.conftest import serving

pytestmark = pytest.mark.filterwarnings(
    "ignore::glassformer.GlassformerWarning", "ignore:deprecated"
)
PROMPT = "The old ferry"
HELLO = {"role": "user", "content": "rain"}
TURNS = (
    "{% for one in messages %}{{ one.role[0] }}:{{ one.content FILTER }};{% endfor %}"
    "{% if add_generation_prompt %}a:{% endif %}"
)
TOOL = {"type": "function", "function": {"name": "f"}}


def client_of(served, key="unused"):
    return openai.OpenAI(base_url=f"{served.url}/v1", api_key=key, max_retries=0)


@pytest.fixture(scope="module")
def client(served):
    return client_of(served)


@pytest.fixture(scope="module")
def model(writer):
    return gf.load(writer)


def test_models(client, writer):
    assert [one.id for one in client.models.list()] == ["starter", writer]
    assert client.models.retrieve("starter").owned_by == "glassformer"
    with pytest.raises(openai.NotFoundError):  # a folder that exists, but was not named
        client.completions.create(model=writer.replace("model", "peer"), prompt="a")


@pytest.mark.parametrize("sampling", [{}, {"temperature": 1.5, "top_p": 0.9, "seed": 7}])
def test_a_completion_is_what_the_command_line_prints(client, writer, model, cli, sampling):
    flags = [x for key, value in sampling.items() for x in (f"--{key.replace('_', '-')}", value)]
    expected = cli("generate", PROMPT, "-m", writer, "--max-tokens", 20, *flags).out[:-1]
    asked = {"model": writer, "max_tokens": 20, "echo": True, "user": "x", **sampling}
    ids = model.tokenizer.encode(PROMPT)
    answer = client.completions.create(prompt=PROMPT, stop=None, **asked)
    assert (answer.choices[0].text, answer.choices[0].finish_reason) == (expected, "length")
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (len(ids), 20)
    chunks = list(client.completions.create(prompt=ids, stream=True, **asked))
    assert "".join(one.choices[0].text for one in chunks) == expected and len(chunks) == 22


def test_several_prompts_and_choices(client, writer, model):
    answer = client.completions.create(
        model=writer, prompt=["a", "rain"], n=2, seed=3, max_tokens=9
    )
    expected = [
        model.generate(x, seed=seed, max_tokens=9) for x in ("a", "rain") for seed in (3, 4)
    ]
    assert [(one.index, one.text) for one in answer.choices] == list(enumerate(expected))


def test_writers_share_batches_and_write_what_they_would_alone(client, writer, model, monkeypatch):
    sizes, look_ahead = [], Stepper.look_ahead
    monkeypatch.setattr(
        Stepper, "look_ahead", lambda all: sizes.append(len(all)) or look_ahead(all)
    )
    prompts = [PROMPT[:length] for length in (1, 3, 7, 13)]
    expected = [model.generate(one, max_tokens=60, temperature=0) for one in prompts]
    ask = partial(client.completions.create, model=writer, max_tokens=60, temperature=0)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda one: ask(prompt=one).choices[0].text, prompts)) == expected
    assert max(sizes) > 1


def test_a_stop_text_is_left_out_wherever_tokens_cut_it(client, writer, model):
    whole = model.generate(PROMPT, max_tokens=20)
    for at in range(0, len(whole) - 4, 3):
        stops = [whole[at : at + 4], whole[2:4] + "never"]
        chunks = client.completions.create(
            model=writer, prompt=PROMPT, stop=stops, max_tokens=20, stream=True
        )
        *pieces, last = (one.choices[0] for one in chunks)
        assert "".join(one.text for one in pieces) == whole.partition(stops[0])[0]
        assert last.finish_reason == "stop" and not any(one.finish_reason for one in pieces)


def test_an_end_of_the_models_own(client):
    (choice,) = client.completions.create(model="starter", prompt="I love dogs.").choices
    assert (choice.text, choice.finish_reason) == ("Ich liebe Hunde.", "stop")


@pytest.mark.parametrize(("echo", "tokens"), [(True, 0), (True, 3), (False, 3)])
def test_logprobs_are_those_of_a_trace(client, writer, model, echo, tokens):
    asked = {"prompt": PROMPT, "max_tokens": tokens, "echo": echo, "logprobs": 2}
    (choice,) = client.completions.create(model=writer, **asked).choices
    found, ids = choice.logprobs, model.tokenizer.encode(PROMPT)
    assert "".join(found.tokens) == choice.text and (found.token_logprobs[0] is None) == echo
    spelled = {model.tokenizer.decode(one): one for one in range(len(model.tokenizer))}
    ids += [spelled[one] for one in found.tokens[len(found.tokens) - tokens :]]
    scores = model.trace(ids)["logits"].log_softmax(dim=-1)
    expected = [scores[at, token].item() for at, token in enumerate(ids[1:])]
    assert found.token_logprobs[echo:] == pytest.approx(
        expected[0 if echo else -tokens :], abs=1e-4
    )
    assert max(found.top_logprobs[-1].values()) == pytest.approx(scores[-2].max().item(), abs=1e-4)


def test_chat(client, writer, model):
    plain = [{"role": "system", "content": "the"}, {"role": "user", "content": "rain"}]
    sent = [
        plain[0] | {"role": "developer"},
        plain[1] | {"content": [{"type": "text", "text": "rain"}]},
    ]
    expected = model.generate(plain, chat=True, max_tokens=12)
    asked = {"model": writer, "messages": sent, "max_completion_tokens": 12}
    answer = client.chat.completions.create(**asked)
    assert (answer.object, answer.choices[0].message.content) == ("chat.completion", expected)
    options = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = client.chat.completions.create(**asked, **options)
    assert "".join(one.choices[0].delta.content or "" for one in chunks) == expected
    assert (
        chunks[0].choices[0].delta.role == "assistant"
        and chunks[-1].choices[0].finish_reason == "length"
    )
    assert (last.choices, last.usage, last.object) == ([], answer.usage, "chat.completion.chunk")
    assert {one.id for one in chunks} == {last.id}


def test_writers_that_take_turns_do_not_mix(client, writer, model):
    def write(prompt):
        return client.completions.create(model=writer, prompt=prompt, max_tokens=40).choices[0].text

    prompts = ["a" * count + " rain" for count in range(1, 10)]
    with ThreadPoolExecutor(9) as pool:
        assert list(pool.map(write, prompts)) == [model.generate(x, max_tokens=40) for x in prompts]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"prompt": ""}, "is empty"),
        ({"prompt": "ä" * 300, "stream": True}, "at most 200"),
        ({"prompt": [10**6]}, "no token 1000000"),
        ({"temperature": 3}, "temperature"),
        ({"top_p": 2}, "top_p"),
        ({"max_tokens": 10**6}, "4096"),
        ({"prompt": ["a"] * 65, "n": 2}, "up to 128"),
        ({"stop": ["a"] * 65}, "stop"),
        ({"presence_penalty": 0.5}, "does not support presence_penalty"),
        ({"best_of": 3}, "does not support best_of"),
        ({"extra_body": {"add_special_tokens": False}}, "does not support add_special_tokens"),
    ],
)
def test_a_mistake_is_a_bad_request(client, writer, asked, message):
    with pytest.raises(openai.BadRequestError, match=message) as refusal:
        client.completions.create(**{"model": writer, "prompt": "a"} | asked)
    assert refusal.value.type == "invalid_request_error"


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"tools": [TOOL]}, "support tools"),
        ({"tools": [TOOL], "tool_choice": "auto"}, "support tools"),
        ({"tool_choice": "required"}, "support tool_choice"),
        ({"response_format": {"type": "json_object"}}, "support response_format"),
        ({"logprobs": True}, "support logprobs"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "in message 1"),
        ({"messages": [HELLO | {"audio": {"id": "a"}}]}, "Message 1"),
        (
            {"extra_body": {"continue_final_message": True, "add_generation_prompt": True}},
            "needs add_generation_prompt",
        ),
    ],
)
def test_what_a_chat_cannot_heed_is_refused(client, writer, asked, message):
    with pytest.raises(openai.BadRequestError, match=message):
        client.chat.completions.create(**{"model": writer, "messages": [HELLO]} | asked)


def test_what_clients_send_as_a_matter_of_course_is_served(client, writer, model):
    usual = {"frequency_penalty": 0.0, "presence_penalty": 0, "logit_bias": {}, "user": "u"}
    usual |= {"model": writer, "max_tokens": 4, "top_p": 0, "temperature": 1.5}
    usual |= {"stop": ["", *(f"never {count}" for count in range(9))]}
    prompts = ["a" * count for count in range(1, 21)]
    answer = client.completions.create(prompt=prompts, best_of=1, **usual)
    expected = [model.generate(one, max_tokens=4, temperature=0) for one in prompts]
    assert [one.text for one in answer.choices] == expected
    silent = {"role": "assistant", "content": None, "refusal": None, "annotations": []}
    answer = client.chat.completions.create(
        messages=[HELLO, silent, HELLO],
        tools=[TOOL],
        tool_choice="none",
        response_format={"type": "text"},
        **usual,
    )
    plain = [HELLO, {"role": "assistant", "content": ""}, HELLO]
    expected = model.generate(plain, chat=True, max_tokens=4, temperature=0)
    assert answer.choices[0].message.content == expected


def test_what_a_template_leaves_out_of_a_conversation_is_reported(client, writer):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    called = {"role": "assistant", "content": None, "tool_calls": [call]}
    messages = [HELLO, called, {"role": "tool", "content": "7", "tool_call_id": "c"}]
    answer = client.chat.completions.create(model=writer, messages=messages, max_tokens=1)
    assert answer.warnings == [f"The chat template of {writer} leaves out tool_calls."]


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    """With transformers' twin of a model that may write parts of characters, and its end."""
    folder = tmp_path_factory.mktemp("peer")
    peer, tokenizer = write_peer("gpt2", folder, n_positions=200, initializer_range=1.0)
    (end,) = peer_output(peer, tokenizer(PROMPT).input_ids, max_new_tokens=1)
    edit_json(folder / "generation_config.json", eos_token_id=end)
    models = Models([str(folder)], torch.device("cpu"), "fp32")
    with serving(models) as served:
        yield client_of(served), models.checkpoints[str(folder)], peer, tokenizer, end


@pytest.mark.parametrize("echo", [True, False])
def test_the_end_has_an_entry_like_any_token(both, echo):
    client, checkpoint, peer, tokenizer, end = both
    ids = tokenizer(PROMPT).input_ids
    asked = {"prompt": [ids], "max_tokens": 1, "logprobs": 1, "temperature": 0, "echo": echo}
    answer = client.completions.create(model=checkpoint.name, **asked)
    found, usage = answer.choices[0].logprobs, answer.usage
    assert answer.choices[0].finish_reason == "stop"
    count = usage.total_tokens if echo else usage.completion_tokens
    assert {len(one) for one in found.to_dict().values()} == {count}
    scores = peer(torch.tensor([ids])).logits[0].log_softmax(dim=-1)
    assert found.token_logprobs[-1] == pytest.approx(scores[-1, end].item(), abs=1e-3)


def test_the_likeliest_stay_apart_though_they_are_parts_of_characters(both):
    client, checkpoint, peer, tokenizer, _ = both
    ids = tokenizer("The 日本 ferry ☃ " * 4).input_ids
    asked = {"prompt": ids, "max_tokens": 0, "logprobs": 20, "echo": True}
    found = client.completions.create(model=checkpoint.name, **asked).choices[0].logprobs
    scores = peer(torch.tensor([ids])).logits[0].log_softmax(dim=-1)[:, : len(tokenizer)]
    assert r"bytes:\xe6" in found.tokens and len(ids) > 65
    for at, likeliest in enumerate(found.top_logprobs[1:], 1):
        expected = scores[at - 1].topk(20).values.tolist()
        assert list(likeliest.values())[:20] == pytest.approx(expected, abs=2e-3)
        assert likeliest[found.tokens[at]] == found.token_logprobs[at]


@pytest.mark.parametrize("trim", ["", "| trim"])
@pytest.mark.parametrize("continues", [True, False])
def test_a_last_message_is_continued_or_closed(both, trim, continues):
    client, checkpoint, peer, tokenizer, end = both
    source = TURNS.replace("FILTER", trim)
    checkpoint.chat_template = ChatTemplate(source=source, special_tokens={})
    messages = [HELLO, {"role": "assistant", "content": "the old "}]
    flags = {"continue_final_message": continues, "add_generation_prompt": False}
    answer = client.chat.completions.create(
        model=checkpoint.name, messages=messages, max_tokens=6, extra_body=flags
    )
    ids = tokenizer.apply_chat_template(messages, chat_template=source, **flags).input_ids
    written = peer_output(peer, ids, max_new_tokens=6, eos_token_id=end)
    assert answer.usage.prompt_tokens == len(ids)
    expected = tokenizer.decode([one for one in written if one != end])
    assert answer.choices[0].message.content.rstrip("\ufffd") == expected.rstrip("\ufffd")


def test_top_k_and_repetition_penalty(both):
    client, checkpoint, peer, tokenizer, end = both
    ids, options = tokenizer("rain").input_ids, {"repetition_penalty": 0.2}
    asked = {"prompt": ids, "max_tokens": 8, "extra_body": options | {"top_k": 1}}
    answer = client.completions.create(model=checkpoint.name, **asked)
    written = peer_output(peer, ids, max_new_tokens=8, eos_token_id=end, **options)
    assert written != peer_output(peer, ids, max_new_tokens=8, eos_token_id=end)
    assert answer.choices[0].text == tokenizer.decode(written).rstrip("\ufffd")


def test_a_key(locked):
    assert client_of(locked, "sesame").models.list().data
    with pytest.raises(openai.AuthenticationError):
        client_of(locked).completions.create(model="starter", prompt="a")


def test_an_unknown_field_is_reported(client, writer):
    asked = {"model": writer, "messages": [HELLO], "max_tokens": 1}
    assert "'mood'" in client.chat.completions.create(**asked, extra_body={"mood": 1}).warnings[0]
