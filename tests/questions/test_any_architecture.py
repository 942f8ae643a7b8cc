"""The questions follow the graph of steps, so they hold for whatever `random_config` draws."""

from dataclasses import replace

import pytest
import torch

import glassformer as gf
from glassformer.core.tap import Probe
from glassformer.errors import ModelError
from glassformer.steps.table import step_table
from tests.helpers import (
    KINDS,
    random_checkpoint,
    random_classifier,
    random_config,
    random_lora,
    random_transformer,
)
from tests.questions.oracles import without_head

pytestmark = pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
TEXT, VERSUS = "a c d", "a d b"


# `random_config` draws each of these seldom.
NEWEST = {"norm_placement": "both", "layer_scale": True, "experts": 3}
NEWEST |= {"score_cap": 2.0, "logit_cap": 3.0}


def drawn_model(seed, draw=random_config, **fixed):
    kind = (
        KINDS[seed % 3] if draw is random_classifier else ("encoder-decoder", "decoder")[seed % 2]
    )
    fixed |= NEWEST if seed < 3 else random_lora(seed) if seed < 7 else {}
    config = draw(seed, kind, vocab_size=13, source_vocab_size=None, d_model=8, **fixed)
    checkpoint = replace(random_checkpoint(kind), transformer=random_transformer(config, seed))
    target = "b a" if config.is_encoder_decoder and not config.num_labels else None
    return gf.Model(checkpoint), {"target": target}


def ids_of(trace):
    return [trace[f"{stack}.ids"][None] for stack in trace.tokens]


def by_autograd(model, trace, row):
    """Gradient times value of each `heads` and feed-forward `update`, with every curve held."""
    table, seen, leaves = step_table(model.config), {}, {}

    def visit(name, y):
        step = table[name]
        if step.role == "heads" or (step.role, step.sublayer) == ("update", "feed_forward"):
            y = leaves[step.owner] = y.detach().requires_grad_()
        elif step.operation in ("norm", "activation", "cap"):
            x = seen[step.operands[0]]
            if step.operation == "norm":
                x = x - x.mean(-1, keepdim=True) if model.config.norm == "layer" else x
                size = (x.square().mean(-1, keepdim=True) + model.config.norm_eps).sqrt()
                line = x * trace.parameters[step.operands[1]] / size.detach()
            else:
                line = x * (y / x).nan_to_num().detach()
            y = line + (y - line).detach()
        seen[name] = y
        return y

    logits = model.transformer(*ids_of(trace), tap=Probe(table, visit))[0, row]
    gradients = torch.autograd.grad(logits[0] - logits[1], [*leaves.values()], allow_unused=True)
    pairs = zip(leaves.items(), gradients, strict=True)
    return {name: (x * g)[0].sum((-2, -1)).detach() for (name, x), g in pairs if g is not None}


@pytest.mark.parametrize("draw", [random_config, random_classifier])
@pytest.mark.parametrize("seed", range(12))
def test_the_shares_of_a_logit_are_autograds_and_add_up(seed, draw):
    model, options = drawn_model(seed, draw)
    of_tokens = model.config.num_labels and model.config.pooling == "none"
    word, instead = 0, 1
    if of_tokens:  # the word names the row, and its likeliest label is the column
        head = model.transformer.output_head.w_out
        head.bias = torch.nn.Parameter(torch.eye(len(head.weight))[0] * 50)
        word = "c"
    split = model.lens(TEXT, word, instead, **options)["word"]
    expected = by_autograd(model, model.trace(TEXT, **options), split["position"])
    for one in split["heads"] + split["feed_forward"]:
        share = expected[one["sublayer"]][one.get("head", ())]
        assert one["contribution"] == pytest.approx(float(share), abs=1e-4)

    if not of_tokens:
        for name, parameter in model.transformer.named_parameters():
            if name.endswith(".bias"):
                parameter.detach().zero_()
        split = model.lens(TEXT, word, instead, **options)["word"]
        assert abs(split["biases"]) < 1e-4 < abs(split["logit"])


def test_an_operation_with_no_rule_is_refused(monkeypatch):
    model = gf.Model(random_checkpoint("decoder", d_ff=7))
    steps, name = step_table(model.config)._steps, "decoder.1.self_attention.concat"
    monkeypatch.setitem(steps, name, replace(steps[name], operation="rotate"))
    with pytest.raises(ModelError, match=rf"no rule to carry a share through {name} \(rotate\)"):
        model.lens(TEXT, "a")


@pytest.mark.parametrize("seed", range(8))
def test_the_lens_and_patches_equal_traces(seed):
    model, options = drawn_model(seed)
    first = model.trace(TEXT, **options)
    lens = model.lens(TEXT, **options)["probabilities"][-1]
    assert lens == pytest.approx(first["probabilities"].amax(dim=-1).tolist(), abs=1e-5)

    patch = model.patch(TEXT, VERSUS, 0, 1, by="head", **options)
    for step, shares in zip(patch["steps"], patch["restored"], strict=True):
        edits = {step: lambda x, step=step: torch.cat([first[step][:1], x[1:]])}
        logits = model.trace(VERSUS, edits=edits, **options)["logits"][patch["position"]]
        gap = patch["versus_gap"] + shares[0] * (patch["gap"] - patch["versus_gap"])
        assert gap == pytest.approx(float(logits[0] - logits[1]), abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_why_and_silencing_equal_edits(seed):
    model, options = drawn_model(seed)
    answer = model.heads(TEXT, "d", "a", **options)
    top = max(answer["heads"], key=lambda one: abs(one["silenced"]))
    name = f"{answer['attention']}.{top['layer']}.{top['head']}"
    edits = {f"{top['sublayer']}.heads": lambda x: x.index_fill(0, torch.tensor(top["head"]), 0)}
    writing = {"max_tokens": 6, "temperature": 0}
    assert model.generate(TEXT, silence=name, **writing) == model.generate(
        TEXT, edits=edits, **writing
    )
    steered = model.generate(TEXT, steer="a b", against="c", strength=0, **writing)
    assert steered == steered.original

    why = model.why(TEXT, "##b", "##c", **options)
    top = why["heads"][0]
    changed = without_head(model.transformer, top["sublayer"], top["head"])
    without = gf.Model(replace(model.checkpoint, transformer=changed))
    gap = without.why(TEXT, "##b", "##c", **options)["gap"]
    assert gap == pytest.approx(why["gap"] + top["change"], abs=1e-3)
