"""Position encodings: a table, or a module that adds one to its input."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from glassformer.checks import catalogue
from glassformer.checks.calling import (
    CallError,
    required_names,
    result_text,
    roles_of,
    settings_for,
    try_each,
)
from glassformer.checks.diagnosis import TOLERANCE, Trial, diagnose
from glassformer.checks.inside.ends import SINUSOIDS, sinusoid_trial
from glassformer.checks.report import Check
from glassformer.checks.subject import Subject

_BATCH, _TOKENS, _D_MODEL = 2, 12, 16
_SIZES = {"d_model": _D_MODEL, "max_length": _TOKENS, "length": _TOKENS}
_AXES = ("batch", "position")


def check_positions(thing: Any) -> tuple[list[Check], list[str]]:
    subject = Subject(thing, _SIZES | {"vocabulary": 29}, in_order=("d_model", "max_length"))
    learned = sum(p.requires_grad for p in subject.module.parameters()) if subject.module else 0
    lookups = _lookups_beside_positions(subject)
    learns = learned > (1 if lookups else 0)
    for lookup in lookups:  # one token is given throughout, and its vector is taken out
        lookup.register_forward_hook(lambda _, ids, x: x if len(ids[0].unique()) > 1 else 0 * x)
    trials = [one for _, one in try_each(_ways(subject), lambda way: _trial(subject, *way))]
    finding = diagnose(trials, catalogue.POSITIONS)
    if learns and not finding.passed:
        check, remarks = _learned(trials)
        return [check], [*subject.remarks, *remarks]
    return [finding.check("position", SINUSOIDS, _AXES)], subject.remarks + finding.remarks


def _held(subject: Subject) -> list[Tensor]:
    held = [*subject.module.buffers(), *subject.module.parameters()] if subject.module else []
    return list({one.data_ptr(): one for one in held if one.ndim > 1}.values())


def _lookups_beside_positions(subject: Subject) -> list[nn.Embedding]:
    """With more than one table, it embeds tokens too, which alone would tell positions apart."""
    modules = subject.module.modules() if subject.module and len(_held(subject)) > 1 else ()
    return [one for one in modules if isinstance(one, nn.Embedding)]


def _ways(subject: Subject) -> Iterator[tuple[dict[str, Any], str | None, str, int]]:
    """The sizes to give, the argument that takes an input, what that input is, and its width."""
    target = subject.target
    width = subject.stated("d_model") or next((t.size(-1) for t in _held(subject)), _D_MODEL)
    length = min(_TOKENS, subject.stated("max_length") or _TOKENS)
    sizes = {"d_model": width, "max_length": length, "length": length, "batch": _BATCH}
    roles = roles_of(
        target, (*sizes, "positions", "x"), () if subject.module else ("length", "d_model")
    )
    settings = settings_for(target, roles, sizes)
    name = next((name for name in required_names(target) if name not in settings), None)
    if name is None:
        yield settings, None, "", width
        return
    kinds = ["batch first", "sequence first", "no batch", "ids", "positions", "length"]
    if roles.get(name) == "positions":
        kinds = ["positions", "ids", "length", "one at a time"]
    elif _lookups_beside_positions(subject):
        kinds = [*kinds[:3], "tokens", "tokens by column"]
    for kind in kinds:
        yield settings, name, kind, width


def _trial(
    subject: Subject, settings: dict[str, Any], name: str | None, kind: str, width: int
) -> Trial:
    length = min(_TOKENS, subject.stated("max_length") or _TOKENS)
    inputs: dict[str, Any] = {
        "batch first": torch.zeros(_BATCH, length, width),
        "sequence first": torch.zeros(length, _BATCH, width),
        "no batch": torch.zeros(length, width),
        "ids": torch.arange(length).repeat(_BATCH, 1),
        "tokens": torch.ones(_BATCH, length, dtype=torch.long),
        "tokens by column": torch.ones(length, _BATCH, dtype=torch.long),
        "positions": torch.arange(length),
        "length": length,
    }
    if name and kind == "one at a time":
        runs = [subject.run(settings | {name: position}) for position in range(length)]
        if any(row[0].shape != (width,) for row, _ in runs):
            raise CallError(runs[0][1], f"{result_text(tuple(runs[0][0]))}, not one vector.")
        tensors, called = [torch.stack([row[0] for row, _ in runs])], runs[-1][1]
    else:
        tensors, called = subject.run(settings | ({name: inputs[kind]} if name else {}))
    table = tensors[0].float()
    is_vectors = kind in ("batch first", "sequence first", "no batch")
    if kind in ("sequence first", "tokens by column") and table.ndim == 3:
        table = table.transpose(0, 1)
    if not is_vectors or table.ndim == 2:
        table = table.squeeze()
    table = table[None] if table.ndim == 2 else table
    if table.ndim != 3 or table.size(1) < 3 or len(table) > _BATCH:
        raise CallError(called, f"{result_text(tuple(tensors))}, not a row for each position.")
    remarks = [f"It takes vectors, {kind}."] if kind.endswith("first") else []
    if name and is_vectors:
        remarks.append(_use_of_input(subject, settings, name, inputs[kind], tensors[0]))
    return sinusoid_trial(table[:, :_TOKENS], TOLERANCE, *remarks, call=called)


def _use_of_input(
    subject: Subject, settings: dict[str, Any], name: str, zeros: Tensor, table: Tensor
) -> str:
    x = torch.randn_like(zeros)
    result, called = subject.result(settings | {name: x}, table.shape)
    uses = {
        0.0: "It returns the positions alone, which its caller must add.",
        1.0: "It adds the positions to its input.",
        x.size(-1) ** 0.5: "It scales its input by √d_model, and adds the positions.",
    }
    for factor, remark in uses.items():
        expected = table + factor * x if factor else table
        if result.shape == expected.shape and torch.allclose(result, expected.float(), atol=1e-4):
            return remark
    raise CallError(called, "Its result is not its input plus a table, so no table can be read.")


def _learned(trials: list[Trial]) -> tuple[Check, list[str]]:
    remark = "Its table is learned, so there is no formula to hold it to."
    for trial in trials:
        table = trial.theirs
        if (table == table[:1]).all() and len(table[0].unique(dim=0)) == table.size(1):
            summary = "Each position has a vector of its own, the same in every sentence."
            return Check("position", "passed", summary), [*trial.remarks, remark]
    summary = "Two positions get the same vector, or a position's vector depends on the sentence."
    return Check("position", "failed", summary, trials[0].evidence), [remark]
