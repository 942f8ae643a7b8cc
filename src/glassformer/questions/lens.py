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
from glassformer.questions.logit import column_names, described, find_logit, logits_step
from glassformer.questions.prompt import Prompt
from glassformer.questions.spans import Spans, finds_spans
from glassformer.tracing.recorder import Logit


def read_lens(
    prompt: Prompt, word: WordOrId | None = None, instead: WordOrId | None = None
) -> dict[str, Any]:
    """Plain data, with the keys that docs/experiments.md lists."""
    if word is None and instead is not None:
        raise InputError("--instead needs --word, the word that it is set against.")
    checkpoint, stack, logit = prompt.checkpoint, prompt.last_stack, None
    logits_step(prompt)
    function = checkpoint.config.output_function if prompt.table.find("probabilities") else "none"
    tokens, probabilities, ranks, chances = [], [], [], []
    with measuring(checkpoint):
        if word is not None:
            prompt, logit = find_logit(prompt, word, instead)
        layers, followed = _logits_by_layer(prompt), logit
        inputs, name_of = prompt.row_names(stack), column_names(prompt)
        if finds_spans(prompt):  # the tokens compete for each end, so rows and columns swap
            layers, function = map(Spans(prompt).by_end, layers), "softmax"
            inputs, name_of = ["start", "end"], inputs.__getitem__
            followed = logit and Logit(logit.word, logit.row)
        elif checkpoint.config.pooling != "none":
            inputs = ["text" if prompt.reading.media is None else "picture"]
        for logits in layers:
            measured, best = _measured(function, logits), logits.argmax(dim=-1, keepdim=True)
            tokens.append(list(map(name_of, best[:, 0].tolist())))
            probabilities.append(measured.gather(1, best)[:, 0].tolist())
            if followed:
                ranks.append((1 + (logits > logits[:, followed.word, None]).sum(dim=-1)).tolist())
                chances.append(measured[:, followed.word].tolist())
    of_word = None
    if logit and followed:
        of_word = described(followed, name_of) | {"ranks": ranks, "probabilities": chances}
        of_word |= contributions(prompt, logit)
    return {
        **prompt.described(),
        "stack": stack,
        "inputs": inputs,
        "span": finds_spans(prompt),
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
