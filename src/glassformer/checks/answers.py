"""Reading their numbers: by step name, each with the precision that it was written to."""

import tomllib
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from glassformer.checks.report import Check
from glassformer.errors import InputError
from glassformer.examples.keys import dotted_items
from glassformer.steps.backward import PREFIX
from glassformer.text.lines import read_blocks

_MOST_DECIMALS = 6
_WHOLE_NUMBERS = 0.005  # someone who writes only 0 and 1 has not rounded to whole numbers
_MOST_BYTES = 50_000_000


@dataclass(frozen=True)
class Submission:
    values: Tensor  # float64
    rounding: Tensor  # for each cell, the most that writing it down can have changed it
    is_typed: bool = False


@dataclass(frozen=True)
class Expected:
    values: Tensor
    tolerance: Tensor

    def wrong(self, theirs: Tensor) -> Tensor:
        return ~((theirs == self.values) | ((theirs - self.values).abs() <= self.tolerance))

    def passed(self, name: str, verb: str) -> Check:
        most = self.tolerance.max().item()
        return Check(name, "passed", f"It {verb}{f', within {most:.2g}' if most >= 1e-4 else ''}.")

    def difference(self, theirs: Tensor) -> str:
        count = f"{int(self.wrong(theirs).sum())} of {theirs.numel()} numbers"
        return f"differs in {count}, by more than rounding explains."


def read_answers(source: Path | Mapping[str, Any]) -> dict[str, Submission]:
    content = source if isinstance(source, Mapping) else _read(source)
    answers = {name: _answer(name, value) for name, value in dotted_items(content)}
    if not answers:
        raise InputError("There are no steps to verify. Give each array under its step's name.")
    # A program that left one step unrounded rounded none: its short numbers are exact.
    stored = {name: one for name, one in answers.items() if not (one.is_typed or name == "loss")}
    unrounded = {is_backward(name) for name, one in stored.items() if not one.rounding.any()}
    return answers | {
        name: Submission(one.values, torch.zeros_like(one.values))
        for name, one in stored.items()
        if is_backward(name) in unrounded
    }


def is_backward(name: str) -> bool:
    return name == "loss" or name.startswith(PREFIX)


def _read(path: Path) -> Mapping[str, Any]:
    if path.suffix.lower() == ".toml":
        try:
            return tomllib.loads("".join(read_blocks(path)), parse_float=Decimal)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(
                f"{path} is not TOML: {error}. Write each step as "
                "encoder.0.self_attention.weights = [[0.25, 0.75], [0.5, 0.5]]."
            ) from error
    if path.suffix.lower() != ".npz":
        raise InputError(f"Cannot read numbers from {path}. Give a .npz or a .toml file.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_BYTES:
                raise ValueError("it is far larger than any worked example")
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Cannot read {path}: {error}. Write it with numpy.savez, from arrays of numbers."
        ) from error


def _answer(name: str, value: Any) -> Submission:
    half_precision = 0.0
    if isinstance(value, Tensor):
        half_precision = torch.finfo(value.dtype).eps if value.dtype == torch.bfloat16 else 0.0
        value = (value.float() if half_precision else value).detach().cpu().numpy()
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "biufO":
            raise TypeError
        values = torch.from_numpy(array.astype(np.float64))
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            f"{name} is not an array of numbers. Give rows of equal length, with -inf for −∞."
        ) from None
    if array.dtype == object:
        return Submission(values, _typed_rounding(array), is_typed=True)
    if array.dtype == np.float16:
        half_precision = float(np.finfo(np.float16).eps)
    if half_precision:
        return Submission(values, half_precision * values.nan_to_num(0, 0, 0).abs(), is_typed=True)
    most = _MOST_DECIMALS + 3 if is_backward(name) else _MOST_DECIMALS
    return Submission(values, torch.full_like(values, _stored_rounding(values, most)))


def _typed_rounding(cells: "np.ndarray[Any, Any]") -> Tensor:
    """0.5 beside 0.46 stands for 0.50; but 12.3 beside 0.456 may be three significant digits."""
    written = [
        Decimal(str(cell)).as_tuple() if type(cell) is Decimal else None for cell in cells.flat
    ]
    units = [
        (0.5 * 10.0**one.exponent, len(one.digits))
        if one is not None and isinstance(one.exponent, int) and one.exponent < 0
        else (0.5, 0)
        for one in written
    ]
    finest = min(unit for unit, _ in units) if units else 0.5
    finest = _WHOLE_NUMBERS if finest == 0.5 else finest
    own = [unit if digits >= 3 else finest for unit, digits in units]
    return torch.tensor(own, dtype=torch.float64).view(cells.shape)


def _stored_rounding(values: Tensor, most_decimals: int) -> float:
    """Half of the last decimal that any cell uses, or 0 if they were not rounded."""
    values = values[values.isfinite()]
    for decimals in range(most_decimals):
        if torch.allclose(values, values.round(decimals=decimals), rtol=1.2e-7, atol=1e-12):
            return 0.5 * 10.0**-decimals if decimals else _WHOLE_NUMBERS
    return 0.0
