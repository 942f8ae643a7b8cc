"""Positions that are added to the embeddings: in a model's pass, or as a part by itself."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from glassformer.checks import catalogue
from glassformer.checks.arguments import fill, guess
from glassformer.checks.calling import CallError, required_names, result_text, try_each
from glassformer.checks.diagnosis import Comparison, Trial, diagnose, multiple
from glassformer.checks.inside.sublayers import feeders, since_products
from glassformer.checks.inside.tape import Node, Stretch, View
from glassformer.checks.mistaken_pass import PART_TABLE, STACK, Reference
from glassformer.checks.report import Check
from glassformer.checks.subject import Subject
from glassformer.core.positions import sinusoids


def _compare_table(table: Tensor, is_learned: bool, found: Comparison, node: Node | None) -> None:
    """`table` is (batch, position, width)."""
    if is_learned:
        if (table != table[:1]).any() or len(table[0].unique(dim=0)) < table.size(1):
            summary = "Two positions get the same vector, or a position's depends on the sentence."
            return found.fail("position", summary, "", node, "position")
        found.features.append("learned positions")
        return found.ok("position")
    ours = sinusoids(torch.arange(table.size(1)), table.size(2)).float().expand_as(table)
    reference = Reference(lambda tap: tap.scope(STACK)("position", ours), table=PART_TABLE)
    trial = Trial(table, reference, PART_TABLE.find("position")[0].name, found.tolerance)
    finding, claim = diagnose([trial], catalogue.POSITIONS), "sin and cos of p / 10000^(2i/d)"
    found.add(finding.check("position", claim, ("batch", "position")), node, "position")
    found.notes += finding.remarks
    return found.features.append("sinusoidal positions")


def compare_embedding(end: View, width: int, found: Comparison) -> View:
    """Returns the last tensor that is embedding · factor + positions. A norm may follow it."""
    lookups = [one.view for one in feeders(end)]
    x, factor = torch.randn(1, *lookups[0].rows(width).shape), 0.0
    zeros = [0 * x for _ in lookups]
    whole = [one for one in since_products(end.node) if one.view.like.numel() == x.numel()]
    for node in reversed(whole):
        table = (embed := Stretch(lookups, node.view))(*zeros).view_as(x)
        if factor := multiple(embed(x, *zeros[1:]).view_as(x) - table, x):
            break
    refill, learned = Stretch([*lookups, *embed.weights], node.view), embed.weights
    fixed, of_ones = (refill(*zeros, *(0 * w.read() + n for w in learned)) for n in (0, 1))

    def is_factor(value: float | Tensor) -> bool:
        return math.isclose(factor, value, rel_tol=0.01)

    scaled = f"Its embeddings are multiplied by {factor:.4g}, and √d_model is {width**0.5:.4g}."
    if any(map(is_factor, (width, 1 / width, width**-0.5))):
        found.fail("position", scaled, "embeddings-wrong-scale", node, "embedding_scaled")
    elif not is_factor(width**0.5):
        found.notes.append("Its embeddings are not scaled by √d_model." if is_factor(1) else scaled)
    if not is_factor(1) and is_factor(fixed.max()):
        found.fail("position", "Positions are scaled too.", "scaled-after-positions", node, "sum")
    elif len(table[0].unique(dim=0)) > 1 or fixed.any():
        _compare_table(fixed.view_as(x) if fixed.any() else table, not fixed.any(), found, node)
        if not is_factor(1) and is_factor(of_ones.max()):
            found.notes.append("It scales after adding positions, which a learned table can undo.")
    return node.view


def check_positions(thing: Any) -> tuple[list[Check], list[str]]:
    sizes = {"d_model": 16, "max_length": 12, "length": 12}
    subject = Subject(thing, sizes | {"vocabulary": 29}, in_order=("d_model", "max_length"))
    module, target, found = subject.module or nn.Module(), subject.target, Comparison()
    tables = [x for x in (*module.buffers(), *module.parameters()) if x.ndim > 1]
    # With more than one table it embeds tokens too. One token is given, and its vector taken out.
    lookups = [x for x in module.modules() if isinstance(x, nn.Embedding) and len(tables) > 1]
    for lookup in lookups:
        lookup.register_forward_hook(lambda _, ids, x: x if len(ids[0].unique()) > 1 else 0 * x)
    width = subject.stated("d_model") or next((x.size(-1) for x in tables), 16)
    length = min(12, subject.stated("max_length") or 12)
    sizes = {"d_model": width, "max_length": length, "length": length, "batch": 2}
    order = () if subject.module else ("length", "d_model")
    given = fill(target, sizes | {"x": None, "positions": None, "device": "cpu"}, order)
    name = next((one for one in required_names(target) if given.get(one) is None), None)
    places, zeros = torch.arange(length), torch.zeros(2, length, width)
    ids = places.repeat(2, 1) * (not lookups)
    inputs: dict[str, Any]
    inputs = {"vectors, batch first": zeros, "vectors, sequence first": zeros.transpose(0, 1)}
    inputs |= {"vectors": zeros[0], "ids": ids, "ids, sequence first": ids.T, "positions": places}
    inputs["a length"] = length

    def run(x: Any) -> Tensor:
        return subject.run(given | ({name: x} if name else {}))[0].float()

    def table_from(kind: str) -> Tensor:
        x = torch.stack([*map(run, range(length))]) if "one" in kind else run(inputs[kind])
        x = x.transpose(0, 1) if "sequence" in kind and x.ndim == 3 else x
        x = x if "vectors," in kind else x.squeeze()
        if x.ndim not in (2, 3) or x.size(-2) < 3 or x.shape[:-2].numel() > 2:
            raise CallError(subject.called, f"{result_text(x)}, not a row for each position.")
        return x.reshape(-1, *x.shape[-2:])[:, :length]

    kinds = [*inputs, "one position"] if name else ["a length"]
    kind, table = guess("input", try_each(kinds, table_from))
    if "vectors" in kind:
        x = torch.randn_like(inputs[kind])
        factor = multiple(run(x) - run(0 * x), x) if run(x).shape == x.shape else 0
        use = f"It adds them to {factor:.4g} × its input." if factor else "Its caller adds them."
        found.notes.append(use)
    _compare_table(table, sum(x.requires_grad for x in tables) > bool(lookups), found, None)
    notes = [f"It takes {kind}.", *(f"It gives {one}." for one in found.features), *found.notes]
    return [*found.checks.values()], subject.remarks + notes
