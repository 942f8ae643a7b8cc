"""The logit lens: what the model would say if it stopped after each layer."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.core.tap import NO_TAP, Probe
from glassformer.errors import InputError
from glassformer.questions.candidates import WordOrId
from glassformer.questions.contributions import contributions
from glassformer.questions.interventions import final_states, measuring, require_finite
from glassformer.questions.logit import described, find_logit, name_of
from glassformer.questions.prompt import Prompt


def read_lens(
    prompt: Prompt, word: WordOrId | None = None, instead: WordOrId | None = None
) -> dict[str, Any]:
    """Plain data, with the keys that docs/experiments.md lists."""
    if word is None and instead is not None:
        raise InputError("--instead needs --word, the word that it is set against.")
    checkpoint, logit = prompt.checkpoint, None
    *_, stack = prompt.reading.ids
    tokens, probabilities, ranks, chances = [], [], [], []
    with measuring(checkpoint):
        if word is not None:
            prompt, logit = find_logit(prompt, word, instead)
        for logits in _logits_by_layer(prompt, stack):
            measured, best = _measured(checkpoint, logits), logits.argmax(dim=-1, keepdim=True)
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
    tokenizer, reading = checkpoint.target_tokenizer, prompt.reading
    is_pooled = checkpoint.config.pooling != "none"
    return {
        **prompt.described(),
        "stack": stack,
        "inputs": ["text"] if is_pooled else list(map(tokenizer.any_piece, reading.ids[stack])),
        "measure": "score" if checkpoint.config.output_function == "none" else "probability",
        "tokens": tokens,
        "probabilities": probabilities,
        "word": of_word,
    }


def _logits_by_layer(prompt: Prompt, stack: str) -> Iterator[Tensor]:  # (T, V)
    checkpoint, reading = prompt.checkpoint, prompt.reading
    transformer, streams = checkpoint.transformer, dict[str, Tensor]()
    depth = getattr(checkpoint.config, f"{stack}_layers")
    probe = Probe({f"{stack}.{n}.feed_forward.output" for n in range(depth)}, streams.setdefault)
    final_states(transformer, {s: [row] for s, row in reading.ids.items()}, probe, reading.segments)
    final_norm = getattr(transformer, stack).final_norm or torch.nn.Identity()
    for x in streams.values():
        logits = transformer.output_head(final_norm(x), NO_TAP)
        yield require_finite(checkpoint, logits[0].float().cpu())


def _measured(checkpoint: Checkpoint, logits: Tensor) -> Tensor:
    function = checkpoint.config.output_function
    if function == "softmax":
        return logits.softmax(dim=-1)
    return logits.sigmoid() if function == "sigmoid" else logits
