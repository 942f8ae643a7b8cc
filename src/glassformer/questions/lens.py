"""The logit lens: what the model would say if it stopped after each layer."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from glassformer.core.tap import NO_TAP, Probe
from glassformer.errors import InputError
from glassformer.questions.candidates import WordOrId
from glassformer.questions.contributions import contributions
from glassformer.questions.interventions import measuring, require_finite
from glassformer.questions.logit import described, find_logit, logits_step, name_of
from glassformer.questions.prompt import Prompt


def read_lens(
    prompt: Prompt, word: WordOrId | None = None, instead: WordOrId | None = None
) -> dict[str, Any]:
    """Plain data, with the keys that docs/experiments.md lists."""
    if word is None and instead is not None:
        raise InputError("--instead needs --word, the word that it is set against.")
    checkpoint, logit = prompt.checkpoint, None
    logits_step(prompt)
    function = checkpoint.config.output_function if prompt.table.find("probabilities") else "none"
    tokens, probabilities, ranks, chances = [], [], [], []
    with measuring(checkpoint):
        if word is not None:
            prompt, logit = find_logit(prompt, word, instead)
        for logits in _logits_by_layer(prompt):
            measured, best = _measured(function, logits), logits.argmax(dim=-1, keepdim=True)
            tokens.append([name_of(checkpoint, one) for one in best[:, 0].tolist()])
            probabilities.append(measured.gather(1, best)[:, 0].tolist())
            if logit:
                ranks.append((1 + (logits > logits[:, logit.word, None]).sum(dim=-1)).tolist())
                chances.append(measured[:, logit.word].tolist())
    of_word = logit and {
        **described(checkpoint, logit),
        "ranks": ranks,
        "probabilities": chances,
        **contributions(prompt, logit),
    }
    stack, is_pooled = prompt.last_stack, checkpoint.config.pooling != "none"
    return {
        **prompt.described(),
        "stack": stack,
        "inputs": ["text"] if is_pooled else prompt.row_names(stack),
        "measure": "score" if function == "none" else "probability",
        "tokens": tokens,
        "probabilities": probabilities,
        "word": of_word,
    }


def _logits_by_layer(prompt: Prompt) -> Iterator[Tensor]:  # (T, V)
    checkpoint, stack = prompt.checkpoint, prompt.last_stack
    transformer, streams = checkpoint.transformer, dict[str, Tensor]()
    _, *outputs = prompt.table.streams(stack)
    prompt.states(Probe({step.name for step in outputs}, streams.setdefault))
    final_norm = getattr(transformer, stack).final_norm or torch.nn.Identity()
    for x in streams.values():
        logits = transformer.output_head(final_norm(x), NO_TAP)
        yield require_finite(checkpoint, logits[0].float().cpu())


def _measured(function: str, logits: Tensor) -> Tensor:
    if function == "softmax":
        return logits.softmax(dim=-1)
    return logits.sigmoid() if function == "sigmoid" else logits
