"""Each operation's rule for gradients, against autograd on the model's own forward pass."""

from itertools import product

import torch

from glassformer.core.tap import Probe
from glassformer.steps.operations import OPERATIONS, variant_of
from glassformer.steps.table import step_table
from glassformer.tracing.arithmetic import work_out
from glassformer.tracing.parameters import equation_parameters
from glassformer.tracing.recorder import record
from tests.helpers import random_config, random_transformer
from tests.tracing.recordings import every_kind, inputs_for

IDS = {"encoder": [3, 0, 3], "decoder": [1, 4]}
SMALL = {"d_model": 3, "d_ff": 3, "heads": 2, "d_head": 2, "encoder_layers": 1, "decoder_layers": 1}
ROTARY = {"positions": "rotary", "d_head": 4, "rotary_fraction": 0.5, "heads": 4, "kv_heads": 2}
ROTARY |= {"rotary_scaling": "yarn", "rotary_factor": 4, "qk_norm": True}
CONFIGS = [
    random_config(0, "encoder-decoder", **SMALL | ROTARY),
    *every_kind(14, d_model=3, d_ff=3, heads=2, d_head=2),
]


def cut_apart(model, ids):
    """Each step as it was computed, and as the leaf that the later steps read in its place."""
    computed, leaves = {}, {}

    def visit(name, tensor):
        computed[name] = tensor
        leaves[name] = tensor.detach().requires_grad_(tensor.is_floating_point())
        return leaves[name]

    inputs = (
        torch.tensor([row]) if isinstance(row, list) else row.inputs[None].double()
        for row in ids.values()
    )
    model(*inputs, tap=Probe(set(step_table(model.config)), visit))
    return computed, leaves


def by_the_rules(recording, step, arriving):
    """What all the step's cells add to the gradients of its operands, and the cases used."""
    totals = [torch.zeros(recording.operand(name).shape).double() for name in step.operands]
    used = []
    for cell in product(*map(range, arriving.shape)):
        working = work_out(recording, step.name, cell).given("g", arriving)
        rules = working.case.gradients
        working = working.after(rules).given("i", torch.arange(int(working.values["n"])))
        used.append(working.case)
        for target, value in rules:
            if target.op == "cell" and target.name in working.values:
                *place, added = torch.broadcast_tensors(
                    *working.place_of(target), working.value_of(value)
                )
                total = totals[working.case.operands.index(target.name)]
                total.index_put_(place, added, accumulate=True)
    return totals, used


def test_every_rule_gives_what_autograd_gives():
    checked, seen = [], set()
    for config in CONFIGS:
        model = random_transformer(config).double()
        if config is CONFIGS[1]:  # logits so large that their softmax is shifted
            model.output_head.w_out.weight.data *= 50
        ids = inputs_for(config, IDS)
        recording, (computed, leaves) = record(model, ids), cut_apart(model, ids)
        weights = equation_parameters(model)
        for step in recording.steps:
            kind = variant_of(step, config), step.axes, len(step.operands), step.factor > 1
            if not step.operands or step.operation == "top":
                continue
            if kind in seen and config not in CONFIGS[:2]:
                continue
            seen.add(kind)
            arriving = torch.randn_like(computed[step.name])
            totals, used = by_the_rules(recording, step, arriving[0])
            checked += used
            for name, total in zip(step.operands, totals, strict=True):
                if name in leaves and not leaves[name].requires_grad:
                    continue  # ids, or chosen experts
                operand = leaves.get(name, weights.get(name))
                is_transposed = name in weights and operand._base is not None
                (true,) = torch.autograd.grad(
                    computed[step.name],
                    operand._base if is_transposed else operand,
                    arriving,
                    retain_graph=True,
                )
                true = true.mT if is_transposed else true.reshape(total.shape)
                assert torch.allclose(total, true, atol=1e-5), (step.name, name)
    cases = [(key, one) for key in OPERATIONS for one in OPERATIONS[key]]
    needed = [(key, one) for key, one in cases if one.lines and not key.startswith("given")]
    assert [key for key, one in needed if not (one.gradients and one in checked)] == []
