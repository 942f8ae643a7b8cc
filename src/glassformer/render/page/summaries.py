"""What the page says about tokens that it could not work out from the arrays it holds."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from glassformer.steps.step import Step
from glassformer.tracing.axis import Frames
from glassformer.tracing.lesson import Update
from glassformer.tracing.masks import forbidden_cells
from glassformer.tracing.recording import Recording
from glassformer.tracing.rounding import rounded

_LISTED = 8
ATTENTION_SUMMARIES = "mean", "special", "masked"


def special_places(recording: Recording, stack: str) -> list[int]:
    """Of the tokens that are no text, or of the frames that pad a sound."""
    rows, tokenizer = recording.rows[stack], recording.tokenizers.get(stack)
    if isinstance(rows, Frames):
        return list(range(rows.heard, len(rows)))
    markers = tokenizer.special_ids if tokenizer else frozenset()
    return [place for place, one in enumerate(recording.token_ids(stack)) if one in markers]


def nearest_tokens(recording: Recording, stack: str) -> list[list[tuple[str, float]]] | None:
    """For each token, the others whose embeddings have the highest cosine with its own."""
    lookups = [one for one in recording.table.find("embedding", stack) if one.operation == "lookup"]
    table = recording.parameters.get(lookups[0].operands[0]) if lookups else None
    tokenizer = recording.tokenizers.get(stack)
    if table is None or tokenizer is None:
        return None
    lengths = table[: len(tokenizer)].norm(dim=1).clamp(min=1e-12)
    ids, found = recording.token_ids(stack), {}
    for batch in torch.tensor(sorted(set(ids))).split(64):
        cosines = functional.normalize(table[batch], dim=1) @ table[: len(lengths)].T / lengths
        best = cosines.nan_to_num().topk(min(_LISTED + 1, len(lengths)))
        for one, values, others in zip(batch.tolist(), best.values, best.indices, strict=True):
            pairs = zip(others.tolist(), values.tolist(), strict=True)
            near = [(recording.label(stack, n), round(cos, 3)) for n, cos in pairs if n != one]
            is_zero = stack == "decoder" and one == recording.config.zero_start_id
            found[one] = [] if is_zero else near[:_LISTED]
    return [found[one] for one in ids]


def predictions(recording: Recording) -> dict[str, Any] | None:
    """For each row of the logits, the highest tokens or labels, and the token that the text has."""
    step = "probabilities" if "probabilities" in recording.table else "logits"
    scores = recording.values.get(step)
    if scores is None and (logits := recording.values.get("logits")) is not None:
        apart = recording.config.output_function == "sigmoid"
        scores = logits.sigmoid() if apart else logits.softmax(dim=-1)
    if scores is None:
        return None
    stack = recording.table["logits"].stack
    ids, decimals = recording.token_ids(stack), recording.lesson.decimals if recording.lesson else 4
    actual = recording.labels or (ids[1:] if stack == "decoder" else ids)
    name: Callable[[int], str] = partial(recording.label, stack)
    if recording.config.num_labels:
        actual, name = [], recording.label_name
    rows = []
    for place, row in enumerate(scores):
        taken = actual[place] if place < len(actual) else None
        listed = row.topk(min(_LISTED, len(row))).indices.tolist()
        listed += [] if taken is None or taken in listed else [taken]
        listed = listed if row.isfinite().all() else []  # an order would hint at a blank
        candidates = [
            {"id": n, "token": name(n), "p": p}
            for n, p in zip(listed, rounded(row[listed], decimals).tolist(), strict=True)
        ]
        token = None if taken is None else name(taken)
        rows.append({"id": taken, "token": token, "candidates": candidates})
    return {"stack": stack, "step": step, "decimals": decimals, "rows": rows}


def attention_summaries(recording: Recording, step: Step) -> dict[str, Tensor]:
    """The mean over heads, the weight on special tokens, and the cells that a mask forbids."""
    weights = recording.values[step.name]
    special = weights[..., special_places(recording, step.key_stack)].sum(dim=-1)
    special = torch.cat([special, special.mean(dim=0, keepdim=True)])
    summaries = weights.mean(dim=0), special, forbidden_cells(recording, step)
    return dict(zip(ATTENTION_SUMMARIES, summaries, strict=True))


def compared_steps(recording: Recording, update: Update) -> list[str]:
    """Those to show before and after a step of training."""
    roles = "q", "k", "v", "probabilities"
    return [name for name in update.values_after if recording.table[name].role in roles]


def drift(recording: Recording) -> dict[str, Tensor]:
    """Of the vectors between layers: their lengths, and their cosines with earlier ones."""
    found = {}
    for stack in recording.rows:
        names = [step.name for step in recording.table.streams(stack)]
        vectors = [recording.values.get(name) for name in names]
        for name, now, before in zip(names, vectors, [None, *vectors], strict=False):
            if now is None:
                continue
            found[f"{name}#length"] = now.norm(dim=-1)
            for label, other in (("previous", before), ("first", vectors[0])):
                if other is not None and other is not now:
                    found[f"{name}#{label}"] = functional.cosine_similarity(now, other, dim=-1)
    return found
