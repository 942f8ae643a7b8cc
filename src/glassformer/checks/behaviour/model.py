"""The checks of a whole model, in order."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from glassformer.checks.arguments import MODEL
from glassformer.checks.behaviour import probes
from glassformer.checks.behaviour.cache import check_cache, has_cache
from glassformer.checks.behaviour.convention import find_convention
from glassformer.checks.behaviour.harness import Harness
from glassformer.checks.calling import attempted, name_of
from glassformer.checks.inside.stream import compare
from glassformer.checks.report import Check
from glassformer.checks.subject import Subject
from glassformer.core.transformer import Transformer
from glassformer.errors import InputError

_NO_TOKENS = re.compile(r"(?i)(pos|wpe|\bpe\b|rel|segment|type)\w*$")
_MAY_SEE_AHEAD = re.compile("(?i)encoder(?!_?decoder)|bert|tagger|classif|masked_?lm|mlm")


@torch.enable_grad()
def check_model(thing: Any, encoder: bool = False) -> tuple[list[Check], list[str]]:
    subject = Subject(thing, MODEL, in_order=("vocabulary",))
    model, name = subject.target, name_of(subject.target)
    if not isinstance(model, nn.Module) or not subject.weights:
        raise InputError(f"{name_of(thing)} is not an nn.Module with parameters, nor builds one.")
    # Ids below the smallest table's size are safe. One of 2 or 3 rows holds segments, not tokens.
    tables = [one for key, one in model.named_modules() if not _NO_TOKENS.search(key)]
    sizes = [n for one in tables if (n := getattr(one, "num_embeddings", 0)) > 3]
    if not (vocabulary := min(sizes, default=subject.stated("vocabulary"))):
        raise InputError(f"{name} has no nn.Embedding and no vocab_size. Is it a 'layer'?")
    harness = Harness(subject, vocabulary)
    is_lone = harness.second not in harness.required
    harness.causal = not (encoder or (is_lone and _MAY_SEE_AHEAD.search(name)))
    if isinstance(model, Transformer):
        harness.causal &= bool(model.config.decoder_layers)
    harness = find_convention(harness, subject.stated("pad"))
    remarks = [*subject.remarks, *_remarks(harness)]
    checks = [probes.dropout(harness)]
    # Dropout would spoil every comparison. Our own model's config says what it does.
    if not (checks[0].explanations or isinstance(model, Transformer)):
        sees_all = encoder or re.search("(?i)bert|encoder$", name)  # a classifier may or may not
        causal = harness.causal or (False if sees_all else None)
        steps, notes = compare(harness.tape, causal, subject.stated("heads"))
        checks, remarks = steps + checks, notes + remarks
    if any(one.name == "dropout" and one.status == "failed" for one in checks):
        return [*checks, Check("the rest", "not run", "It needs a pass that repeats.")], remarks
    return [*checks, *_behaviour(harness)], remarks


def _behaviour(harness: Harness) -> Iterator[Check]:
    yield probes.logits(harness)
    checks: dict[str, Callable[[Harness], Check]]
    checks = {name: one.check for name, one in probes.CONTRASTS.items()}
    checks |= {"empty row": probes.empty_row, "cache": check_cache}
    checks |= {"sharing": probes.sharing, "gradients": probes.gradients}
    applies = {"source": harness.two_stacks, "future": harness.causal}
    applies["cache"] = harness.causal and has_cache(harness.subject)
    is_finite, leaks = not harness.run(harness.batch(2)).isnan().any(), False
    for name in (name for name in checks if applies.get(name, True)):
        # Padding at the end, and whatever a cache has not seen yet, are part of the future.
        if not is_finite or (leaks and not harness.two_stacks and name in ("padding", "cache")):
            yield Check(name, "not run", "It needs the checks above to pass.")
        else:
            yield (check := attempted(name, checks[name], harness))
            leaks |= (name, check.status) == ("future", "failed")


def _remarks(harness: Harness) -> Iterator[str]:
    kind = "a decoder" if harness.causal else "an encoder"
    kind = "an encoder–decoder" if harness.two_stacks else kind
    axes = "(token, batch)" if harness.sequence_first else "(batch, token)"
    yield f"It is {kind}. It takes ids as {axes}, and was padded with id {harness.pad}."
    for group, form in harness.forms.items():
        for name in harness.groups[group] if form else ():
            is_causal = form and group == "pairs" and harness.causal and "query" in form.axes
            mask = f"a {'causal' if is_causal else 'padding'} mask: {form}"
            given = "the lengths" if harness.roles[name] == "lengths" else mask
            yield f"`{name}` was given {given}."
