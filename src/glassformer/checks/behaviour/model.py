"""The checks of a whole model, in order."""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from glassformer.checks.arguments import MODEL
from glassformer.checks.behaviour import leaks, learning
from glassformer.checks.behaviour.cache import check_cache, has_cache
from glassformer.checks.behaviour.convention import find_convention
from glassformer.checks.behaviour.harness import Harness
from glassformer.checks.behaviour.probes import Probes
from glassformer.checks.behaviour.stages import EncodeDecodeWrapper
from glassformer.checks.calling import CallError, error_text, name_of
from glassformer.checks.inside.stream import compare
from glassformer.checks.report import Check
from glassformer.checks.subject import Subject
from glassformer.core.transformer import Transformer
from glassformer.errors import InputError

_NO_TOKENS = re.compile("pos|wpe|^pe$|rel|segment|type", re.I)
_ENCODER_NAME = re.compile("encoder(?!_?decoder)|bert|tagger|classif|masked_?lm|mlm", re.I)

# Each check, and those whose failure would make its verdict meaningless
_CHECKS: dict[str, tuple[Callable[[Probes], Check], tuple[str, ...]]] = {
    "dropout": (leaks.repeatable, ()),
    "logits": (leaks.output, ()),
    "future": (leaks.future, ("finite",)),
    "context": (leaks.context, ("finite",)),
    "source": (leaks.source, ("finite",)),
    "padding": (leaks.padding, ("finite", "dropout")),
    "batch": (leaks.batch_rows, ("finite", "dropout")),
    "empty row": (leaks.empty_row, ("finite",)),
    "cache": (check_cache, ("finite", "dropout", "future")),
    "sharing": (learning.sharing, ()),
    "gradients": (learning.gradients, ("finite",)),
}


def check_model(thing: Any, encoder: bool = False) -> tuple[list[Check], list[str]]:
    subject = Subject(thing, MODEL, in_order=("vocabulary",))
    model = subject.target
    if not isinstance(model, nn.Module) or not list(model.parameters()):
        raise InputError(
            f"{name_of(thing)} is not an nn.Module with parameters, and did not give one. Verify "
            "a module from ids to logits, its class, or a function of no arguments that builds it."
        )
    lacks_forward = type(model).forward is nn.Module.forward
    if lacks_forward and hasattr(model, "encode") and hasattr(model, "decode"):
        model = EncodeDecodeWrapper(model)
    harness, name = Harness(model, subject, _vocabulary(subject), not encoder), name_of(model)
    if isinstance(model, Transformer):
        harness.causal = harness.causal and bool(model.config.decoder_layers)
    elif _ENCODER_NAME.search(name) and harness.second not in harness.required:
        harness.causal = False
    with torch.enable_grad():
        probes = Probes(harness, find_convention(harness, subject.stated("pad")))
        checks, remarks = _checks(probes), subject.remarks + _remarks(probes)
        if isinstance(model, Transformer):  # whose config says what it does
            return checks, remarks
        if checks[0].status == "failed":
            blocked = Check("architecture", "not run", "It needs the dropout check to pass.")
            return [*checks, blocked], remarks
        # A name such as Classifier allows it to see ahead, but does not demand it.
        sees_all = encoder or re.search("(?i)bert|encoder$", name)
        causal = harness.causal or (False if sees_all else None)
        steps, notes = compare(probes.tape, causal, subject.stated("heads"))
    return steps + checks, notes + remarks


def _vocabulary(subject: Subject) -> int:
    """Ids below this are safe on both sides. A table of 2 or 3 rows holds segments, not tokens."""
    sizes = [
        one.num_embeddings
        for name, one in subject.target.named_modules()
        if isinstance(one, nn.Embedding) and not _NO_TOKENS.search(name.rpartition(".")[2])
    ]
    sizes = [size for size in sizes if size > 3]
    size = min(sizes, default=subject.stated("vocabulary"))
    if size is None:
        raise InputError(
            f"{name_of(subject.target)} has no nn.Embedding of 4 tokens or more, and no "
            "vocab_size. Verify a module that wraps it in an embedding, positions and an output "
            "layer."
        )
    return size


def _checks(probes: Probes) -> list[Check]:
    checks = []
    failed = set() if not probes.run(probes.batch(2)).isnan().any() else {"finite"}
    causal = probes.harness.causal
    applies = {"source": probes.convention.two_stacks, "future": causal}
    applies["cache"] = causal and has_cache(probes.harness)
    for name, (check, needs) in _CHECKS.items():
        if not applies.get(name, True):
            continue
        if name == "padding" and not probes.convention.two_stacks:
            needs = (*needs, "future")  # padding at the end is part of the future
        if blocking := next((one for one in needs if one in failed), None):
            blocking = blocking.replace("finite", "logits")
            checks.append(Check(name, "not run", f"It needs the {blocking} check to pass."))
            continue
        try:
            checks.append(check(probes))
        except CallError as error:
            checks.append(Check(name, "not run", "The call did not run.", error.evidence))
        except RuntimeError as error:
            if name != "gradients":
                raise
            evidence = {"outcome": error_text(error)}
            checks.append(Check(name, "failed", "The backward pass raises.", evidence))
        if checks[-1].status == "failed":
            failed.add(name)
    return checks


def _remarks(probes: Probes) -> list[str]:
    harness, convention = probes.harness, probes.convention
    kind = "a decoder" if harness.causal else "an encoder"
    kind = "an encoder–decoder" if convention.two_stacks else kind
    axes = "(token, batch)" if convention.sequence_first else "(batch, token)"
    remarks = [f"It is {kind}, and takes ids as {axes}."]
    for group, names in harness.groups(convention.two_stacks).items():
        if form := convention.forms.get(group):
            what = "padding"
            if group == "pairs" and harness.causal and "query" in form.axes:
                what = "causal"
            remarks += [
                f"`{name}` was given "
                + ("the lengths." if name in harness.lengths else f"a {what} mask: {form}.")
                for name in names
            ]
    tables = [one for one in harness.model.modules() if isinstance(one, nn.Embedding)]
    linear = [one.weight for one in harness.model.modules() if isinstance(one, nn.Linear)]
    if any(table.weight is weight for table in tables for weight in linear):
        remarks.append("Its output layer is tied to its embedding.")
    if frozen := [n for n, one in harness.model.named_parameters() if not one.requires_grad]:
        remarks.append(f"{len(frozen)} of its parameters are frozen, such as {frozen[0]}.")
    return remarks
