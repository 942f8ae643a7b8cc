"""The models that are served, and the languages that each translates between."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.codes import closest, short_code
from glassformer.checkpoints.languages import listed, pairs_of, with_languages
from glassformer.checkpoints.loading import open_checkpoint
from glassformer.errors import ConfigError, InputError
from glassformer.translation.problems import Problem
from glassformer.translation.translator import Result as Result  # what a direction gives
from glassformer.translation.translator import Translation, Translator

UNNAMED = "src", "tgt"  # the codes of a model that does not say what it translates

_CODE = r"[a-z]{2,3}(?:-[A-Za-z]{2,4})?"
_DECLARED = re.compile(rf"({_CODE}):({_CODE})=(.+)", re.S)


@dataclass(frozen=True)
class Direction:
    """One model, as it is asked for one pair of languages."""

    model: str
    checkpoint: Checkpoint = field(compare=False)
    prefix: str | None = None
    codes: tuple[str | None, str | None] = (None, None)  # the model's own
    pair: tuple[str, str] | None = None  # as it is served

    @property
    def with_languages(self) -> Checkpoint:
        """The model, with the languages that it needs to be told."""
        checkpoint = with_languages(self.checkpoint, *self.codes)
        return replace(checkpoint, language_pair=self.pair) if self.pair else checkpoint

    def translator(self, n_best: int | None, aligned: bool = False) -> Translator:
        return Translator(self.with_languages, prefix=self.prefix, n_best=n_best, aligned=aligned)


def translates(checkpoint: Checkpoint) -> bool:
    config = checkpoint.config
    return config.is_encoder_decoder and config.encoder_input == "tokens" and checkpoint.writes_text


def untranslated(texts: Sequence[str], reason: str | None) -> list[Result]:
    """The texts as they are. With a reason, that is a problem."""
    problems = [Problem("untranslated", f"it is left as it is. {reason}")] if reason else []
    return [Result([Translation(text, 0.0)], problems) for text in texts]


class Models:
    """Of two models for one pair of languages, the first gets LibreTranslate's requests."""

    def __init__(self, names: Sequence[str], device: torch.device, precision: str) -> None:
        self.device = device
        self.checkpoints: dict[str, Checkpoint] = {}
        self.by_model: dict[str, dict[tuple[str, str], Direction]] = {}
        self.directions: dict[tuple[str, str], Direction] = {}
        self.summary: list[str] = []
        for given in names:
            declared = None if Path(given).exists() else _DECLARED.fullmatch(given)
            name = declared[3] if declared else given
            checkpoint = self.checkpoints.get(name) or open_checkpoint(name, device, precision)
            found = _directions(name, checkpoint)
            if declared:
                pair = short_code(declared[1]), short_code(declared[2])
                found = {pair: _declared(name, checkpoint, *pair, found)}
            is_second = bool(found) and found.keys() <= self.directions.keys()
            self.checkpoints[name], self.directions = checkpoint, found | self.directions
            self.by_model.setdefault(name, {}).update(found)
            self.summary.append(f"{name}: {_described(name, checkpoint, list(found), is_second)}")

    def leading_to(self, target: str) -> tuple[list[str], str]:
        """The sources that are translated to a target, and the code that it is served under."""
        if (code := closest(target, {to for _, to in self.directions})) is None:
            raise InputError(f"No model here translates to {target:.40}. See /languages.")
        return sorted(source for source, to in self.directions if to == code), code

    def direction(self, source: str, target: str) -> Direction:
        if (found := _closest(source, target, self.directions)) is None:
            raise InputError(
                f"No model here translates {source:.40} to {target:.40}. See /languages."
            )
        return found


def _directions(name: str, checkpoint: Checkpoint) -> dict[tuple[str, str], Direction]:
    if not translates(checkpoint):
        return {}
    return {
        (source or UNNAMED[0], target or UNNAMED[1]): Direction(
            name, checkpoint, *request, pair=(source, target) if source and target else None
        )
        for (source, target), request in pairs_of(checkpoint).items()
    }


def _declared(
    name: str,
    checkpoint: Checkpoint,
    source: str,
    target: str,
    own: Mapping[tuple[str, str], Direction],
) -> Direction:
    checkpoint.require(checkpoint.config.encoder_input == "tokens", "translate")
    if checkpoint.languages is None:
        directed = with_languages(checkpoint, source, target)
        prefix = None if directed.prefix == checkpoint.prefix else directed.prefix
        return Direction(name, checkpoint, prefix, pair=directed.language_pair)
    if (found := _closest(source, target, own)) is None:
        codes = listed({code for code, _ in own})
        raise ConfigError(f"{name} does not translate {source} to {target}. It has {codes}.")
    return found


def _closest(
    source: str, target: str, directions: Mapping[tuple[str, str], Direction]
) -> Direction | None:
    if exact := directions.get((source, target)):
        return exact
    target = closest(target, {to for _, to in directions}) or ""
    source = closest(source, [code for code, to in directions if to == target]) or ""
    return directions.get((source, target))


def _described(
    name: str, checkpoint: Checkpoint, pairs: list[tuple[str, str]], is_second: bool
) -> str:
    if checkpoint.image or checkpoint.audio:
        return f"reads a {'picture' if checkpoint.image else 'sound'}. Drop one on the playground"
    if not checkpoint.writes_text:
        return "writes no text, so it is in the playground only"
    if is_second:
        return (
            f"an earlier model gets the requests for {':'.join(pairs[0])}. "
            f"If its languages are others, name them: -m en:fr={name}"
        )
    if pairs == [UNNAMED]:
        return f"translates from src to tgt. To name its languages: -m en:de={name}"
    if len(pairs) > 6:
        return f"translates {len(pairs):,} pairs of languages"
    named = ", ".join(f"{source} to {target}" for source, target in pairs)
    return f"translates {named}" if pairs else "writes completions"
