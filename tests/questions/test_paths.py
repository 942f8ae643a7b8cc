"""Path patching equals hooks on transformers, and its estimates are its first-order terms."""

from contextlib import ExitStack
from itertools import combinations, pairwise

import pytest
import torch

import glassformer as gf
from glassformer.questions import contrast
from glassformer.steps.table import step_table
from tests.helpers import random_classifier, random_config
from tests.questions.hooks import Pair, after, assert_close, before
from tests.questions.test_any_architecture import drawn_model

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")

# Beside each W_O: the module that gives Q, K or V
PROJECTIONS = {"gpt2": "c_attn", "llama": "{}_proj", "t5": "{}", "marian": "{}_proj"}
BERT = {"q": "query", "k": "key", "v": "value"}


def by_hooks(pair, traces, edge, measure):
    """One pass finds the receiver's input with all else held, and one more gives it that input.

    Its head's output is then all that the last pass takes over.
    """
    config, table = pair.ours.config, step_table(pair.ours.config)
    sender, receiver = (table[edge[end]["step"]] for end in ("sender", "receiver"))
    names = {module: name for name, module in pair.peer.named_modules()}

    def point(sublayer):
        """The hook that sees what it sends, and its module."""
        if sublayer.kind == "feed_forward":
            return after, pair.feed_forward(sublayer.stack, sublayer.layer)
        return before, pair.w_o(sublayer.name)

    def run(trace, changes, watched=()):
        seen = {}
        with ExitStack() as hooks:
            for hook, module in watched:
                hooks.enter_context(
                    hook(module, lambda x, key=(hook, module): seen.update({key: x}))
                )
            for (hook, module), value in changes.items():
                hooks.enter_context(hook(module, lambda _, value=value: value))
            return measure(pair.logits(trace)), seen

    def mixed(own, other, head):
        columns = torch.arange(own.size(-1)) // config.d_k == head
        return other if head is None else torch.where(columns, other, own)

    points = [point(one) for one in table.sublayers.values()]
    sent = point(table.sublayers[sender.owner])
    if sender.role == "input":
        sent = before, pair.reader_of(sender.name)
    (_, given), (gap, own) = (run(one, {}, [*points, sent]) for one in traces)
    held = {one: own[one] for one in points}
    held[sent] = mixed(own[sent], given[sent], edge["sender"]["head"])
    if receiver.role == "logits":
        return run(traces[1], held)[0] - gap
    output = point(table.sublayers[receiver.owner])
    if receiver.sublayer == "feed_forward":
        return run(traces[1], run(traces[1], held, [output])[1])[0] - gap
    owner, role = names[output[1]].rpartition(".")[0], receiver.role
    if pair.family == "bert":
        path = f"{owner.removesuffix('output')}self.{BERT[role]}"
    else:
        path = f"{owner}.{PROJECTIONS[pair.family].format(role)}"
    read = after, pair.peer.get_submodule(path)
    value = run(traces[1], held, [read])[1][read]
    if pair.family == "gpt2":  # Q, K and V side by side
        columns = torch.arange(value.size(-1)) // config.d_model == "qkv".index(role)
        value = torch.where(columns, value, run(traces[1], {}, [read])[1][read])
    heads = run(traces[1], {read: value}, [output])[1][output]
    return run(traces[1], {output: mixed(own[output], heads, edge["receiver"]["head"])})[0] - gap


@pytest.mark.parametrize("family", [*PROJECTIONS, "bert"])
@torch.no_grad()
def test_each_kind_of_edge_equals_hooks_on_transformers(family, tmp_path, monkeypatch):
    monkeypatch.setattr(contrast, "BATCH_TOKENS", 900)  # several batches
    pair, options = Pair(family, tmp_path), {}
    texts = [f"the old a{letter} sea" for letter in "bdgkp"]
    if family == "bert":
        texts = ["the old [MASK] a .", "the old [MASK] s ."]
    elif len(pair.stacks) == 2:
        options = {"target": "Die alte", "prefix": ""}
    size = lambda text: len(pair.ours.tokenizer.encode(text))  # noqa: E731
    texts = next(two for two in combinations(texts, 2) if size(two[0]) == size(two[1]))
    answer = pair.ours.patch(*texts, 7, 9, by="path", edges=10_000, **options)
    traces, table = [pair.ours.trace(x, **options) for x in texts], step_table(pair.ours.config)

    def kind(edge):
        steps = [table[edge[end]["step"]] for end in ("sender", "receiver")]
        return tuple((one.stack, one.sublayer, one.role) for one in steps)

    def measure(logits):
        return logits[answer["position"], 7] - logits[answer["position"], 9]

    strongest = {kind(one): one for one in reversed(answer["edges"])}
    assert len(strongest) >= 14 and len(answer["edges"]) == answer["considered"]
    for edge in strongest.values():
        change = edge["restored"] * (answer["gap"] - answer["versus_gap"])
        assert_close(change, by_hooks(pair, traces, edge, measure))


@pytest.mark.parametrize("draw", [random_config, random_classifier])
@pytest.mark.parametrize("seed", range(8))
def test_where_the_texts_hardly_differ_each_estimate_is_its_patch(seed, draw):
    # A token that changes its experts makes a jump, so each has them all.
    fixed = {"experts": 3, "experts_per_token": 3} if seed < 3 else {"experts": 0}
    fixed |= {"pooling": "last"} if draw is random_classifier else {}
    model, options = drawn_model(seed, draw, **fixed)
    a, b = (model.tokenizer.encode(one)[0] for one in "ab")
    for module in model.transformer.modules():
        if isinstance(module, torch.nn.Embedding) and len(module.weight) == 13:
            module.weight.data[b] = module.weight.data[a] + 0.004 * torch.randn(8)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("glassformer.questions.patch._LEAST_DIFFERENCE", 0)
        answer = model.patch("c a d a", "c b d b", 0, 1, by="path", edges=150, **options)
    difference = answer["gap"] - answer["versus_gap"]
    patched, estimated = (
        torch.tensor([one[key] * difference for one in answer["edges"]])
        for key in ("restored", "attribution")
    )
    assert patched.abs().max() > 1e-4
    torch.testing.assert_close(estimated, patched, atol=3e-6 + 0.03 * patched.abs().max(), rtol=0)
    assert all(one.grad is None and one.requires_grad for one in model.transformer.parameters())


def test_no_curve_of_the_graph_runs_behind_a_box(monkeypatch):
    monkeypatch.setattr(
        "glassformer.render.answers.graph._BEHIND", 0
    )  # so that boxes are in the way
    answer = gf.load().patch("He is here.", "She is here.", "Er", "Sie", by="path", edges=60)
    (graph,), t = answer.explanation.sections[1].charts, torch.linspace(0.01, 0.99, 99)[:, None]
    centres, sizes = torch.tensor([(x.x, x.y, x.width, x.height) for x in graph.boxes]).split(2, 1)
    assert len(graph.curves) == 60 and any(len(one.points) > 2 for one in graph.curves)
    for (x, y), (to_x, to_y) in (two for one in graph.curves for two in pairwise(one.points)):
        controls = torch.tensor([(x, y), (x, (y + to_y) / 2), (to_x, (y + to_y) / 2), (to_x, to_y)])
        weights = torch.cat([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3], dim=1)
        assert to_y < y
        assert not (((weights @ controls)[:, None] - centres).abs() < sizes / 2).all(-1).any()


def test_the_ends_of_an_edge_can_be_named(cli, tmp_path):
    model, asked = gf.load(), ("He is here.", "She is here.", "Er", "Sie")
    found = model.patch(*asked, by="path", sender="encoder.3.1", receiver=["cross.0.2", "logits"])
    assert {tuple(one["receiver"].values()) for one in found["edges"]} == {
        (f"decoder.0.cross_attention.{role}", 0, 2) for role in "kv"
    }
    flags = "--by", "path", "--sender", "encoder.3.1", "--receiver", "cross.0.2.v"
    result = cli(
        "patch",
        asked[0],
        "--versus",
        asked[1],
        "--word",
        "Er",
        "--instead",
        "Sie",
        *flags,
        "-o",
        tmp_path / "graph.svg",
    )
    (edge,) = [one for one in found["edges"] if one["receiver"]["step"].endswith(".v")]
    assert f"encoder.3.1 cross.0.2 V {edge['restored']:+z.3f}" in " ".join(result.out.split())
    assert "<!-- cross.0.2 -->" in (tmp_path / "graph.svg").read_text("utf-8")
    for options, message in [
        ({"sender": "3.0", "receiver": "0.0"}, "must come before"),
        ({"receiver": "3.0.x"}, "LAYER.HEAD"),
        ({"sender": 3.1}, "as a string"),
        ({"edges": 0}, "1 or more"),
        ({"edges": 5, "by": "head"}, "go with --by path"),
    ]:
        with pytest.raises(gf.GlassformerError, match=message):
            model.patch(*asked, **{"by": "path"} | options)
