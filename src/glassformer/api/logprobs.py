"""The `logprobs` of a completion: an entry for each token that its usage counts."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from glassformer.api.completions import Completion
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.core.tap import NO_TAP
from glassformer.devices import device_of
from glassformer.errors import InputError
from glassformer.text.tokenizer import Tokenizer

_PLACES_AT_ONCE = 64
_PART_OF_CHARACTER = re.compile(r"<0x([89A-F][0-9A-F])>")


def log_probabilities(
    completion: Completion, top: int, echo: bool
) -> Iterator[dict[str, list[Any]]]:
    """Of the tokens written and, with `echo`, of the prompt's. Temperature plays no part.

    The work comes in short slices, whose lists are to be joined.
    """
    checkpoint, tokenizer = completion.checkpoint, completion.checkpoint.target_tokenizer
    ids, first = completion.read + completion.counted, 0 if echo else len(completion.read)
    if len(ids) - 1 > checkpoint.config.max_length:
        raise InputError("logprobs needs the prompt and the output to fit the model's length.")
    lengths = [len(text) for text, _ in zip(tokenizer.stream(ids), ids, strict=False)]
    if places := range(max(first, 1), len(ids)):
        states = _states(checkpoint, ids[:-1])
    # Nothing predicts a text's first token.
    opening = _columns([(_name(tokenizer, ids[0], []), None, None)] if echo else [])
    yield opening | {"text_offset": list(accumulate(lengths, initial=0))[first:-1]}
    for start in range(0, len(places), _PLACES_AT_ONCE):
        yield _columns(
            _entries(checkpoint, states, ids, places[start : start + _PLACES_AT_ONCE], top)
        )


def _columns(entries: Sequence[tuple[Any, ...]]) -> dict[str, list[Any]]:
    keys = "tokens", "token_logprobs", "top_logprobs"
    return {key: [one[column] for one in entries] for column, key in enumerate(keys)}


@torch.inference_mode()
def _states(checkpoint: Checkpoint, ids: list[int]) -> Tensor:
    transformer = checkpoint.transformer
    return transformer.states(torch.tensor([ids], device=device_of(transformer)))[0]


@torch.inference_mode()
def _entries(
    checkpoint: Checkpoint, states: Tensor, ids: list[int], places: range, top: int
) -> list[tuple[str, float, dict[str, float]]]:
    tokenizer, found = checkpoint.target_tokenizer, []
    logits = checkpoint.transformer.output_head(states[places[0] - 1 : places[-1]], NO_TAP)
    for at, scores in zip(places, logits.float().log_softmax(dim=-1), strict=True):
        best = scores[: len(tokenizer)].topk(min(top, len(tokenizer))).indices.tolist()
        names: dict[int, str] = {}
        for token in dict.fromkeys([ids[at], *best]):
            name = _name(tokenizer, token, ids[at - 1 : at])
            names[token] = f"token_id:{token}" if name in names.values() else name
        likeliest = {names[token]: float(scores[token]) for token in [*best, ids[at]]}
        found.append((names[ids[at]], float(scores[ids[at]]), likeliest))
    return found


def _name(tokenizer: Tokenizer, token: int, before: list[int]) -> str:
    """Its text. A token that has none goes by its label, or by its bytes as OpenAI writes them."""
    piece = tokenizer.any_piece(token)
    if _PART_OF_CHARACTER.search(piece):
        parts = _PART_OF_CHARACTER.sub(lambda byte: rf"\x{byte[1].lower()}", piece)
        return f"bytes:{parts.replace('▁', ' ')}"
    if token >= len(tokenizer):
        return piece
    whole = [one for one in before if not _PART_OF_CHARACTER.search(tokenizer.any_piece(one))]
    # A tokenizer may drop the space of a text's first token, so any other must stand before it.
    return "".join(tokenizer.stream([token], whole or [token] * len(before))) or piece
