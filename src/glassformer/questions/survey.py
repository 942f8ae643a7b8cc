"""What each head does whatever the text means, scored on probes that say everything twice."""

import random
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.core.tap import Probe
from glassformer.devices import device_of
from glassformer.errors import InputError
from glassformer.questions.candidates import word_tokens
from glassformer.questions.interventions import (
    attention_sublayers,
    describe_head,
    measuring,
    require_finite,
)
from glassformer.text.tokenizer import Tokenizer
from glassformer.tracing.text import tokenizers_of

_PROBES, _LENGTH = 4, 25  # of random tokens, before they come again
_LONGEST = 256


def survey_heads(checkpoint: Checkpoint, text: str | None = None) -> dict[str, Any]:
    """Plain data, with the keys that docs/experiments.md lists. A text is the one probe."""
    config, heads = checkpoint.config, list[dict[str, Any]]()
    stacks = [stack for stack in ("encoder", "decoder") if attention_sublayers(config, stack)]
    by_step = {
        one.steps["weights"].name: one for s in stacks for one in attention_sublayers(config, s)
    }
    probes = {stack: list(probes_of(checkpoint, stack, text)) for stack in stacks}

    def visit(name: str, weights: Tensor) -> Tensor:  # (B, H, T, S)
        _, start, length = probes[by_step[name].stack][0]
        again = torch.arange(start + length, start + 2 * length)
        later = torch.arange(start + 1, start + 2 * length)
        looks = {
            "previous_token": (later, later - 1),
            "induction": (again, again - length + 1),
            "duplicate_token": (again, again - length),
            "first_token": (later, 0 * later),
        }
        mean = require_finite(checkpoint, weights.float().cpu().mean(dim=0))
        scores = {kind: mean[:, q, k].mean(dim=1).tolist() for kind, (q, k) in looks.items()}
        for head in range(config.heads):
            of_head = {kind: row[head] for kind, row in scores.items()}
            heads.append(describe_head(config, by_step[name], head) | of_head)
        return weights

    device = device_of(checkpoint.transformer)
    with measuring(checkpoint):
        batches = [torch.tensor([ids for ids, _, _ in probes[s]], device=device) for s in stacks]
        target_ids = batches[1] if len(batches) > 1 else None
        checkpoint.transformer.states(batches[0], target_ids, tap=Probe(by_step, visit))
    first = probes[stacks[0]]
    return {
        "model": checkpoint.name,
        "text": text,
        "probes": len(first),
        "length": first[0][2],
        "heads": heads,
    }


def probes_of(
    checkpoint: Checkpoint, stack: str, text: str | None = None
) -> Iterator[tuple[list[int], int, int]]:
    """The ids of each probe, where its tokens start, and how many of them come twice."""
    tokenizer, config = tokenizers_of(checkpoint)[stack], checkpoint.config
    opening, closing = _markers(tokenizer)
    if stack == "decoder" and checkpoint.decoding.start_id is not None:
        opening, closing = [checkpoint.decoding.start_id], []
    most = min(_LONGEST, (config.max_length - len(opening + closing)) // 2)
    if text is None:
        unfit = tokenizer.special_ids | {tokenizer.unknown_id}
        known, rng = [one for one in range(len(tokenizer)) if one not in unfit], random.Random(0)
        halves = [rng.sample(known, min(_LENGTH, most, len(known))) for _ in range(_PROBES)]
    else:
        halves = [word_tokens(tokenizer, text)]
    if not 2 <= len(halves[0]) <= most:
        raise InputError(
            f"A probe needs from 2 to {most} tokens, and this one has {len(halves[0]):,}. "
            "Without a text, random tokens are used."
        )
    for half in halves:
        yield opening + half + half + closing, len(opening), len(half)


def _markers(tokenizer: Tokenizer) -> tuple[list[int], list[int]]:
    """Those that the tokenizer puts before a text, and after it."""
    ids, is_marker = tokenizer.encode("a"), tokenizer.special_ids.__contains__
    ids = [-1 if one == tokenizer.unknown_id else one for one in ids]
    return list(takewhile(is_marker, ids)), list(takewhile(is_marker, ids[::-1]))[::-1]
