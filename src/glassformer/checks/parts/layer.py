"""Any sublayers from vectors to vectors: a block, a feed-forward network, or experts."""

from typing import Any

import torch

from glassformer.checks.arguments import MODEL, guess
from glassformer.checks.calling import required_names, roles_of
from glassformer.checks.inside.stream import compare
from glassformer.checks.inside.tape import Tape
from glassformer.checks.parts.handed import other_arguments
from glassformer.checks.report import Check
from glassformer.checks.subject import Subject
from glassformer.errors import InputError

_TOKENS = 7


def check_layer(thing: Any) -> tuple[list[Check], list[str]]:
    subject = Subject(thing, MODEL, in_order=("d_model", "d_ff"))
    target, heads = subject.target, subject.stated("heads")
    widths = [one.size(-1) for one in subject.weights.values() if one.ndim > 1]
    if subject.module is None or not widths or not required_names(target):
        raise InputError("A layer is an nn.Module with weights, which takes vectors.")
    x = torch.randn(1, _TOKENS, guess("width", list(dict.fromkeys(widths))))
    masks = dict.fromkeys(set(roles_of(target, ["mask"])) & set(required_names(target)))
    given = {required_names(target)[0]: guess("axes", [x, x.transpose(0, 1)])} | masks
    d_k = subject.stated("d_k") or x.size(2) // (heads or 1)
    given |= other_arguments(target, given, _TOKENS, d_k)
    tape = Tape(lambda: subject.run(given)[0][0], subject.weights, [x])
    checks, notes = compare(tape, None, heads)
    if any(one.status == "not run" for one in checks):
        raise InputError(" ".join(one.summary for one in checks if one.status == "not run"))
    return checks, subject.remarks + notes
