"""Verifying one object, or one name in a file, as one kind of thing."""

import random
import shlex
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from glassformer.checks.arguments import Attempt, best_attempt
from glassformer.checks.behaviour.model import check_model
from glassformer.checks.calling import CallError, error_text
from glassformer.checks.loading.project import Project, open_project
from glassformer.checks.parts.attention import check_attention
from glassformer.checks.parts.layer import check_layer
from glassformer.checks.parts.layer_norm import check_layer_norm
from glassformer.checks.parts.mask import check_mask
from glassformer.checks.parts.multi_head import check_multi_head
from glassformer.checks.parts.positions import check_positions
from glassformer.checks.parts.rotary import check_rotary
from glassformer.checks.report import Check, Report, Unverified
from glassformer.checks.weights import borrowing
from glassformer.errors import GlassformerError, InputError, did_you_mean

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


@dataclass(frozen=True)
class Outcome:
    row: Report | Unverified
    read: set[str] = field(default_factory=set)  # the settings that were used
    ran: set[tuple[Path, str]] = field(default_factory=set)  # the definitions that were


def verify_object(thing: Any, name: str, kind: str, settings: Mapping[str, Any]) -> Outcome:
    advice = "Give settings={NAME: VALUE} for %s, or build it yourself and verify the object."
    first = Attempt(settings, set())
    verify = partial(_run_checks, lambda: thing, name, kind)
    return Outcome(best_attempt(verify, first, lambda names: advice % ", ".join(names)), first.read)


def verify_address(address: str, kind: str, settings: Mapping[str, Any]) -> Outcome:
    path, _, name = address.rpartition(":")

    def find(project: Project) -> Any:
        file = project.file(Path(path))
        try:
            return reduce(getattr, name.split("."), file.module)
        except AttributeError:
            known = sorted({one for statement in file.statements for one in statement.sets})
            lack = f"{path} has no '{name}'.{did_you_mean(name, known)}"
            raise InputError(f"Could not make {address}." if name in known else lack) from None

    def advise(names: list[str]) -> str:
        values = [f"{x}={one!r}" for x, one in settings.items()] + [f"{x}=VALUE" for x in names]
        flags = [x for one in values for x in ("--set", one)]
        line = shlex.join(["glassformer", "verify", address, "--as", kind, *flags])
        return f"No value that was tried would do. Fill in each VALUE and run:\n{line}"

    first = Attempt(settings, set())
    with open_project() as project:
        try:
            report = best_attempt(
                partial(_run_checks, partial(find, project), address, kind), first, advise
            )
        except GlassformerError as error:
            *start, end = str(error).split("\n")
            message = "\n".join(
                [*start, *dict.fromkeys(project.notes), end] if start else [end, *project.notes]
            )
            return Outcome(Unverified(address, kind, message), first.read)
        ran = {
            (key, x)
            for key, file in project.files.items()
            for one in file.results
            for x in one.sets
        }
        remarks = report.remarks + project.remarks(project.file(Path(path)))
        return Outcome(replace(report, remarks=remarks), first.read, ran)


def _run_checks(find: Callable[[], Any], name: str, kind: str) -> Report:
    # Trying every convention draws warnings that their own calls would never get.
    with (
        seeded_randomness(),
        borrowing(),
        warnings.catch_warnings(action="ignore"),
        ExitStack() as undo,
    ):
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
        undo.callback(torch.set_grad_enabled, torch.is_grad_enabled())
        if not torch.cuda.is_available():
            undo.enter_context(patch.object(torch.Tensor, "cuda", lambda x, *_, **__: x))
        try:
            return Report(name, kind, *KINDS[kind](find()))
        except GlassformerError:
            raise
        except Exception as error:  # an object unlike any foreseen must not look like a mistake
            raise CallError(f"the checks of {name} as {kind}", error_text(error)) from error


@contextmanager
def seeded_randomness() -> Iterator[None]:
    """Seeded within the block, so that a report repeats, and as it was afterwards."""
    python, numpy = random.getstate(), np.random.get_state()
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(gpus):
            random.seed(0)
            np.random.seed(0)
            torch.default_generator.manual_seed(0)
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
