"""Changing one thing in the forward pass, and measuring what follows. Each row tries one change."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.core.config import Config
from glassformer.core.tap import NO_TAP, Probe, Tap
from glassformer.core.transformer import Transformer
from glassformer.errors import ModelError
from glassformer.questions.prompt import Prompt
from glassformer.steps.step import Step, Sublayer, SublayerKind
from glassformer.steps.table import step_table
from glassformer.tracing.arithmetic import kv_head_of
from glassformer.tracing.recorder import evaluating

BATCH_TOKENS = 2048

# Each kind of attention: the stack that it is in, and the kind of its sublayers.
ATTENTIONS: dict[str, tuple[str, SublayerKind]] = {
    "encoder": ("encoder", "self_attention"),
    "cross": ("decoder", "cross_attention"),
    "decoder": ("decoder", "self_attention"),
}


@contextmanager
def measuring(checkpoint: Checkpoint) -> Iterator[None]:
    with torch.inference_mode(False), torch.no_grad(), evaluating(checkpoint.transformer):
        yield


def attention_sublayers(config: Config, attention: str) -> list[Sublayer]:
    """By layer. Empty if the model lacks that kind of attention."""
    return step_table(config).sublayers_of(*ATTENTIONS[attention])


def output_of(sublayer: Sublayer) -> Step:
    """The step that is credited with what the sublayer adds."""
    return sublayer.steps["heads" if "heads" in sublayer.steps else "update"]


def describe_sublayer(sublayer: Sublayer) -> dict[str, Any]:
    return {"sublayer": sublayer.name, "layer": sublayer.layer}


def describe_head(config: Config, sublayer: Sublayer, head: int) -> dict[str, Any]:
    return describe_sublayer(sublayer) | {"head": head, "kv_head": kv_head_of(config, head)}


def require_finite(checkpoint: Checkpoint, scores: Tensor) -> Tensor:
    if not scores.isfinite().all():
        raise ModelError(
            f"{checkpoint.name} gives numbers that are not finite on this input. "
            "Use explain to find the first step that has them."
        )
    return scores


def logits_at(checkpoint: Checkpoint, states: Tensor, row: int) -> Tensor:  # (B, T, D) → (B, V)
    states = states[:, row : row + 1] if checkpoint.config.pooling == "none" else states
    logits: Tensor = checkpoint.transformer.output_head(states, NO_TAP)
    return logits[:, 0].float().cpu()


def log_probabilities(transformer: Transformer, states: Tensor) -> Tensor:  # (…, D) → (…, V)
    logits: Tensor = transformer.output_head(states, NO_TAP)
    return logits.float().log_softmax(dim=-1)


def token_log_probabilities(transformer: Transformer, states: Tensor, ids: Sequence[int]) -> Tensor:
    """(B, T, D) → (B, T): of each of `ids` at its own row. All logits are never held at once."""
    wanted = torch.tensor(ids, device=states.device).repeat(len(states))
    parts = zip(states.flatten(0, 1).split(256), wanted.split(256), strict=True)
    chosen = [log_probabilities(transformer, x).gather(1, one[:, None]) for x, one in parts]
    return torch.cat(chosen).view(len(states), -1)


@dataclass(frozen=True)
class Experiment:
    """One input, and a number that is read from the last stack's output. Use it in `measuring`."""

    prompt: Prompt
    score: Callable[[Tensor], Tensor]  # (B, T, D) → (B,)

    def untouched(self) -> float:
        return float(self._run(NO_TAP, {}))

    def silencing_heads(self, sublayer: Sublayer) -> Tensor:
        """(H,): the score with each head's `heads` step set to zero in turn."""
        kept = 1 - torch.eye(self.prompt.checkpoint.config.heads)
        return torch.cat([self._silenced(sublayer, part) for part in kept.split(self._batch_size)])

    def blanking_words(self, words: Sequence[Sequence[int]]) -> Tensor:
        """(words,): the score with the `embedding` rows at each word's positions set to zero."""
        kept = 1 - self._owned(words)
        parts = [self._blanked(part) for part in kept.split(self._batch_size) if len(part)]
        return torch.cat([torch.empty(0), *parts])

    def fading_words(self, words: Sequence[Sequence[int]], shares: Tensor) -> Tensor:
        """(shares, 1 + words): the score with all those rows times a share, and then its slope by
        each word's share."""
        owned, found = self._owned(words), []
        for part in shares.split(max(1, self._batch_size // 4)):  # a gradient keeps the whole pass
            with torch.enable_grad():
                by_word = part[:, None].repeat(1, len(words)).requires_grad_()
                scores = self._blanked(1 - owned.sum(dim=0) + by_word @ owned)
                (slopes,) = torch.autograd.grad(scores.sum(), by_word)
            found.append(torch.cat([scores.detach()[:, None], slopes], dim=1))
        return torch.cat(found)

    @property
    def _batch_size(self) -> int:
        # A sound's rows are computed once for a whole batch.
        return max(1, BATCH_TOKENS // sum(map(len, self.prompt.reading.ids.values())))

    def _owned(self, words: Sequence[Sequence[int]]) -> Tensor:
        """(words, T): 1 at each word's rows of the first stack."""
        owned = torch.zeros(len(words), self.prompt.lengths[self.prompt.stack])
        for word, positions in enumerate(words):
            owned[word, list(positions)] = 1
        return owned

    def _silenced(self, sublayer: Sublayer, kept: Tensor) -> Tensor:  # (B, H)
        fork, heads = sublayer.steps["input"].name, sublayer.steps["heads"].name

        def visit(name: str, x: Tensor) -> Tensor:
            if name == fork:  # all rows are alike up to here, so one was computed
                return x.expand(len(kept), -1, -1)
            return x * kept[:, :, None, None].to(x)

        copies = {"decoder": len(kept)} if sublayer.stack == "encoder" else {}
        return self._run(Probe({fork, heads}, visit), copies)

    def _blanked(self, kept: Tensor) -> Tensor:  # (B, T)
        first, *second = self.prompt.table.find("embedding")
        by_step = {first.name: kept}
        if second and self.prompt.checkpoint.config.num_labels:
            # Such a classifier reads the text again in its decoder, one place later.
            by_step[second[0].name] = functional.pad(kept[:, :-1], (1, 0), value=1)
        tap = Probe(by_step, lambda name, x: x * by_step[name][..., None].to(x))
        return self._run(tap, dict.fromkeys(self.prompt.lengths, len(kept)))

    def _run(self, tap: Tap, copies: Mapping[str, int]) -> Tensor:
        scores = self.score(self.prompt.states(tap, copies))
        return require_finite(self.prompt.checkpoint, scores.cpu())


def typical(changes: Tensor) -> float:
    """The median size of the changes."""
    return float(changes.abs().quantile(0.5))
