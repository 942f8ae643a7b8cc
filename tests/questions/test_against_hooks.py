"""Lens, patching, gradients and steered generation equal hooks and autograd on transformers."""

from contextlib import ExitStack

import pytest
import torch

from tests.questions.hooks import FINAL_NORMS, PARTS, Pair, after, assert_close, before

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")


@pytest.fixture(scope="module", params=PARTS)
def pair(request, tmp_path_factory):
    return Pair(request.param, tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="module")
def asked(pair):
    """Two texts of as many tokens, two words, and the options that go with them."""
    if pair.family == "bert":
        return "the old [MASK] a .", "the old [MASK] s .", "a", "s", {}
    size = lambda letter: len(pair.ours.tokenizer.encode(f"the old a{letter} sea"))  # noqa: E731
    one, other = next((a, b) for a in "bdgkp" for b in "bdgkp" if a != b and size(a) == size(b))
    texts = (f"the old a{letter} sea" for letter in (one, other))
    if len(pair.stacks) == 1:
        return *texts, ".", ",", {}
    return *texts, "Hahn", ".", {"target": "Die alte Hahn", "prefix": ""}


def gap_of(pair, trace, answer):
    logits = pair.logits(trace)[answer["position"]]
    return logits[pair.id_of(answer["word"])] - logits[pair.id_of(answer["instead"])]


@torch.no_grad()
def test_lens(pair, asked):
    text, _, word, _, options = asked
    answer, trace = pair.ours.lens(text, word, **options), pair.ours.trace(text, **options)
    layers, column = pair.layers(pair.stacks[-1]), pair.id_of(answer["word"]["word"])
    assert len(answer["tokens"]) == len(layers)
    for index, layer in enumerate(layers):
        seen = []  # this layer's output takes the place of the last layer's
        with after(layer, seen.append), after(layers[-1], lambda _, seen=seen: seen[0]):
            chances = pair.logits(trace).softmax(dim=-1)
        assert answer["tokens"][index] == pair.ours.target_tokenizer.tokens(chances.argmax(-1))
        assert_close(answer["probabilities"][index], chances.amax(dim=-1))
        assert_close(answer["word"]["probabilities"][index], chances[:, column])
        ranks = chances.argsort(descending=True).argsort()[:, column] + 1
        assert answer["word"]["ranks"][index] == ranks.tolist()


def holding_scale(norm, arguments, output):
    """The same output, but autograd takes the norm's scale for a constant."""
    x, centres = arguments[0], isinstance(norm, torch.nn.LayerNorm)
    x = x - x.mean(-1, keepdim=True) if centres else x
    eps = norm.eps if centres else norm.variance_epsilon
    linear = norm.weight * x / (x.square().mean(-1, keepdim=True) + eps).sqrt().detach()
    return linear + (output - linear).detach()


def test_what_heads_and_feed_forwards_add(pair, asked):
    text, _, word, instead, options = asked
    split, stack = pair.ours.lens(text, word, instead, **options)["word"], pair.stacks[-1]
    assert split["exact"] == (pair.family in FINAL_NORMS) == (split["note"] is None)
    leaves = {}

    def cut(name):
        return lambda x: leaves.setdefault(name, x.detach().requires_grad_())

    def secant(_, arguments, output):
        return arguments[0] * (output / arguments[0]).detach()

    with ExitStack() as hooks:
        for module in pair.peer.modules():
            if type(module).__name__.endswith("Norm"):
                hooks.enter_context(module.register_forward_hook(holding_scale))
        if pair.family == "bert":
            activation = pair.peer.cls.predictions.transform.transform_act_fn
            hooks.enter_context(activation.register_forward_hook(secant))
        for name in {one["sublayer"] for one in split["heads"]}:
            hooks.enter_context(before(pair.w_o(name), cut(name)))
        for layer in range(len(split["feed_forward"])):
            hooks.enter_context(after(pair.feed_forward(stack, layer), cut(layer)))
        gap = gap_of(pair, pair.ours.trace(text, **options), split)
    gradients = torch.autograd.grad(gap, list(leaves.values()))
    added = {
        name: (x * g)[0, split["position"]].detach()
        for (name, x), g in zip(leaves.items(), gradients, strict=True)
    }
    assert_close(split["logit"], gap.detach())
    for one in split["heads"]:
        by_head = added[one["sublayer"]].view(pair.ours.config.heads, -1).sum(dim=1)
        assert_close(one["contribution"], by_head[one["head"]])
    for one in split["feed_forward"]:
        assert_close(one["contribution"], added[one["layer"]].sum())
    if pair.family in ("t5", "llama"):  # they have no biases, so the other parts are all
        assert abs(split["biases"]) < 1e-4


@pytest.mark.parametrize("by", ["token", "head"])
@torch.no_grad()
def test_patch(pair, asked, by, monkeypatch):
    text, versus, word, instead, options = asked
    monkeypatch.setattr("glassformer.questions.contrast.BATCH_TOKENS", 100)
    answer = pair.ours.patch(text, versus, word, instead, by=by, **options)
    first, second = (pair.ours.trace(one, **options) for one in (text, versus))
    gaps = [gap_of(pair, one, answer) for one in (first, second)]
    assert_close([answer["gap"], answer["versus_gap"]], gaps)
    assert max(abs(one) for row in answer["restored"] for one in row) > 0.05
    width = pair.ours.config.d_k
    for step, row in zip(answer["steps"], answer["restored"], strict=True):
        with before(pair.reader_of(step), (given := []).append):
            pair.logits(first)
        for place, restored in enumerate(row):
            at = (0, place) if by == "token" else (..., slice(place * width, (place + 1) * width))

            def patched(x, at=at, given=given):
                x = x.clone()
                x[at] = given[0][at]
                return x

            with before(pair.reader_of(step), patched):
                change = gap_of(pair, second, answer) - gaps[1]
            assert_close(restored * (gaps[0] - gaps[1]), change)


def test_gradients(pair, asked):
    text, _, word, instead, options = asked
    trace = pair.ours.trace(text, gradient=(word, instead), **options)
    steps = [one for one in trace if one.endswith((".heads", "self_attention.input"))]
    seen = {}
    with ExitStack() as hooks:
        for step in steps:
            hooks.enter_context(before(pair.reader_of(step), lambda x, s=step: seen.update({s: x})))
        gap = gap_of(pair, trace, pair.ours.lens(text, word, instead, **options)["word"])
    for step, theirs in zip(seen, torch.autograd.grad(gap, list(seen.values())), strict=True):
        ours = trace.gradients[step]
        assert_close(ours.transpose(0, 1).flatten(1) if ours.dim() == 3 else ours, theirs[0])
    assert set(trace) - set(trace.gradients) == {f"{stack}.ids" for stack in pair.stacks}


@pytest.mark.parametrize("beam", [1, 3])
@torch.no_grad()
def test_silenced_and_steered_generation(pair, beam):
    if pair.family == "bert":
        pytest.skip("an encoder writes nothing")
    ours, stack, width = pair.ours, pair.stacks[0], pair.ours.config.d_k
    checkpoint, layer = ours._checkpoint, pair.layers(pair.stacks[0])[1]
    rules = {"beam": beam, "min_tokens": 12, "no_repeat_ngram": 2, "end_at_limit": False}
    checkpoint.decoding = checkpoint.decoding.override(**rules)

    def mean_stream(text):
        ids, markers = pair.tokenizer(text).input_ids, pair.tokenizer.all_special_ids
        if stack == "decoder" and ids[0] not in markers:
            ids = [pair.tokenizer.eos_token_id, *ids]
        with before(layer, (seen := []).append):
            (pair.peer.get_encoder() if stack == "encoder" else pair.peer)(torch.tensor([ids]))
        return seen[0][0, [one not in markers for one in ids]].mean(dim=0)

    def written():
        ids = torch.tensor([pair.tokenizer("The old ferry").input_ids])
        lengths = {"min_new_tokens": 12, "max_new_tokens": 12, "forced_eos_token_id": None}
        found = pair.peer.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            num_beams=beam,
            no_repeat_ngram_size=2,
            **lengths,
        )[0].tolist()
        given = found[: 1 if stack == "encoder" else ids.size(1)]
        stream = checkpoint.target_tokenizer.stream(
            found[len(given) :], given * (stack == "decoder")
        )
        return "".join(stream).rstrip("\ufffd")

    vector = 3 * (mean_stream("rain") - mean_stream("three goats"))
    change = {"steer": "rain", "against": "three goats", "layer": 1, "strength": 3}
    result = ours.generate("The old ferry", max_tokens=12, silence=["1.2"], **change)
    assert result.original == written() != result
    head = torch.arange(2 * width, 3 * width)
    with (
        before(layer, vector.add),
        before(pair.w_o("decoder.1.self_attention"), lambda x: x.index_fill(-1, head, 0)),
    ):
        assert result == written()
