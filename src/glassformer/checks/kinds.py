"""Verifying one object, or one name in a file, as one kind of thing."""

import random
import shlex
import warnings
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import torch
from torch.nn.modules.module import register_module_forward_pre_hook

from glassformer.checks.arguments import MODEL, Attempt, attempt, best_attempt, fill, guess
from glassformer.checks.behaviour.model import check_model
from glassformer.checks.calling import CallError, error_text
from glassformer.checks.inside.stream import compare
from glassformer.checks.inside.tape import Tape
from glassformer.checks.loading.project import open_project
from glassformer.checks.norm import check_layer_norm
from glassformer.checks.parts.mask import check_mask
from glassformer.checks.parts.multi_head import check_attention, check_multi_head
from glassformer.checks.positions import check_positions
from glassformer.checks.report import Check, Report, Unverified
from glassformer.checks.rotary import check_rotary, with_tables
from glassformer.checks.subject import Subject
from glassformer.errors import GlassformerError, InputError, did_you_mean


def check_layer(thing: Any) -> tuple[list[Check], list[str]]:
    """Any sublayers from vectors to vectors: a block, a feed-forward network, or experts."""
    subject = Subject(thing, MODEL, in_order=("d_model", "d_ff"))
    widths = {one.size(-1): None for one in subject.weights.values() if one.ndim > 1}
    x, heads = torch.randn(1, 7, guess("width", [*widths] or [32])), subject.stated("heads")
    given = fill(subject.target, {"x": guess("axes", [x, x.transpose(0, 1)]), "mask": None}, "x")
    d_k = subject.stated("d_k") or x.size(2) // (heads or 1)
    given = with_tables(subject.target, given, 7, d_k)
    checks, notes = compare(Tape(lambda: subject.run(given)[0], subject.weights, [x]), None, heads)
    if any(one.status == "not run" for one in checks):
        raise CallError(subject.called, checks[-1].summary, "")
    return checks, subject.remarks + notes


KINDS: dict[str, Callable[[Any], tuple[list[Check], list[str]]]] = {
    "attention": check_attention,
    "multi-head": check_multi_head,
    "positions": check_positions,
    "rotary": check_rotary,
    "layer-norm": check_layer_norm,
    "mask": check_mask,
    "layer": check_layer,
    "model": check_model,
    "encoder": partial(check_model, encoder=True),
}


class Outcome(NamedTuple):
    row: Report | Unverified
    read: Set[str] = frozenset()  # the settings that were used
    ran: Set[str] = frozenset()  # the definitions that were, as PATH:NAME
    watched: Set[str] = frozenset()  # those of them whose steps were on a tape


def verify_object(thing: Any, name: str, kind: str, settings: Mapping[str, Any]) -> Outcome:
    first, verify = Attempt(settings, set()), partial(_run_checks, lambda: thing, name, kind)
    advice = "Give settings= as for %s, or build it yourself and verify the object."
    return Outcome(best_attempt(verify, first, advice), first.read)


def verify_address(address: str, kind: str, settings: Mapping[str, Any]) -> Outcome:
    def find() -> Any:
        try:
            return reduce(getattr, name.split("."), (file := project.file(Path(path))).module)
        except AttributeError:
            known = sorted({one for statement in file.statements for one in statement.sets})
            lack = f"{path} has no '{name}'.{did_you_mean(name, known)}"
            raise InputError(f"Could not make {address}." if name in known else lack) from None

    (path, _, name), first = address.rpartition(":"), Attempt(settings, set())
    flags = [word for x, one in settings.items() for word in ("--set", f"{x}={one!r}")]
    line = shlex.join(["glassformer", "verify", address, "--as", kind, *flags])
    advice = f"No value that was tried would do. Fill in each VALUE and run:\n{line} %s"
    with open_project() as project:
        try:
            report = best_attempt(partial(_run_checks, find, address, kind), first, advice)
        except GlassformerError as error:
            message = "\n".join([*dict.fromkeys(project.notes), str(error)])
            return Outcome(Unverified(address, kind, message), first.read)
        report.remarks.extend(project.remarks(project.file(Path(path))))
        files = project.files.items()
        ran = {f"{key}:{x}" for key, file in files for one in file.results for x in one.sets}
        return Outcome(report, first.read, ran, {*first.watched.values()})


def _run_checks(find: Callable[[], Any], name: str, kind: str) -> Report:
    # Trying every convention draws warnings that their own calls would never get.
    with seeded_randomness(), warnings.catch_warnings(action="ignore"), attempt.get().undo as undo:
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        if kind in ("attention", "multi-head"):
            undo.enter_context(register_module_forward_pre_hook(partial(_to_eval, undo)))
        if not torch.cuda.is_available():
            undo.enter_context(patch.object(torch.Tensor, "cuda", lambda x, *_, **__: x))
        try:
            return Report(name, kind, *KINDS[kind](find()))
        except GlassformerError:
            raise
        except Exception as error:  # an object unlike any foreseen must not look like a mistake
            raise CallError(f"the checks of {name} as {kind}", error_text(error)) from error


def _to_eval(undo: ExitStack, module: torch.nn.Module, _: object) -> None:
    """A part may call a module that is out of our reach, and was left in training mode."""
    if module.training:
        undo.callback(setattr, module, "training", True)
        module.training = False


@contextmanager
def seeded_randomness() -> Iterator[None]:
    """Seeded within the block, so that a report repeats, and as it was afterwards."""
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(gpus), ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())
        for seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
            seed(0)
        yield
