"""Changing one thing in the forward pass, and measuring what follows. Each row tries one change."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.core.tap import NO_TAP, Probe, Tap
from glassformer.core.transformer import Transformer
from glassformer.devices import device_of
from glassformer.errors import ModelError
from glassformer.steps.table import step_table
from glassformer.tracing.recorder import evaluating

BATCH_TOKENS = 2048

# Each kind of attention: the stack that it is in, and its name there.
ATTENTIONS = {
    "encoder": ("encoder", "self_attention"),
    "cross": ("decoder", "cross_attention"),
    "decoder": ("decoder", "self_attention"),
}


@contextmanager
def measuring(checkpoint: Checkpoint) -> Iterator[None]:
    with torch.inference_mode(False), torch.no_grad(), evaluating(checkpoint.transformer):
        yield


def sublayers(checkpoint: Checkpoint, attention: str) -> list[str]:
    """Such as `decoder.0.cross_attention`, by layer. Empty if the model lacks that attention."""
    stack, name = ATTENTIONS[attention]
    steps = step_table(checkpoint.config)
    return [
        step.removesuffix(".heads")
        for step in steps
        if step.startswith(stack) and step.endswith(f"{name}.heads")
    ]


def final_states(
    transformer: Transformer,
    rows: Mapping[str, Sequence[Sequence[int]]],
    tap: Tap = NO_TAP,
    segments: Sequence[int] | None = None,  # the same for every row
) -> Tensor:  # (B, T, D)
    device = device_of(transformer)
    first, *second = (
        torch.tensor(rows[s], device=device) for s in ("encoder", "decoder") if s in rows
    )
    of_tokens = None if segments is None else torch.tensor(segments, device=device).expand_as(first)
    return transformer.states(first, second[0] if second else None, tap=tap, segments=of_tokens)


def require_finite(checkpoint: Checkpoint, scores: Tensor) -> Tensor:
    if not scores.isfinite().all():
        raise ModelError(
            f"{checkpoint.name} gives numbers that are not finite on this text. "
            "Use explain to find the first step that has them."
        )
    return scores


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

    checkpoint: Checkpoint
    ids: Mapping[str, Sequence[int]]  # by stack
    score: Callable[[Tensor], Tensor]  # (B, T, D) → (B,)
    segments: Sequence[int] | None = None

    def untouched(self) -> float:
        return float(self._run(dict.fromkeys(self.ids, 1), NO_TAP))

    def silencing_heads(self, sublayer: str) -> Tensor:
        """(H,): the score with each head's `heads` step set to zero in turn."""
        kept = 1 - torch.eye(self.checkpoint.config.heads)
        return torch.cat([self._silenced(sublayer, part) for part in kept.split(self._rows)])

    def blanking_words(self, stack: str, words: Sequence[Sequence[int]]) -> Tensor:
        """(words,): the score with the `embedding` rows at each word's positions set to zero."""
        kept = torch.ones(len(words), len(self.ids[stack]))
        for row, positions in enumerate(words):
            kept[row, list(positions)] = 0
        parts = [self._blanked(stack, part) for part in kept.split(self._rows) if len(part)]
        return torch.cat([torch.empty(0), *parts])

    def fading_words(self, stack: str, words: Sequence[Sequence[int]], shares: Tensor) -> Tensor:
        """(shares, 1 + words): the score with all those rows times a share, and then its slope by
        each word's share."""
        owned, found = torch.zeros(len(words), len(self.ids[stack])), []
        for row, positions in enumerate(words):
            owned[row, list(positions)] = 1
        for part in shares.split(max(1, self._rows // 4)):  # a gradient keeps the whole pass
            with torch.enable_grad():
                by_word = part[:, None].repeat(1, len(words)).requires_grad_()
                scores = self._blanked(stack, 1 - owned.sum(dim=0) + by_word @ owned)
                (slopes,) = torch.autograd.grad(scores.sum(), by_word)
            found.append(torch.cat([scores.detach()[:, None], slopes], dim=1))
        return torch.cat(found)

    @property
    def _rows(self) -> int:
        return max(1, BATCH_TOKENS // sum(map(len, self.ids.values())))

    def _silenced(self, sublayer: str, kept: Tensor) -> Tensor:  # (B, H)
        rows = len(kept)

        def visit(name: str, x: Tensor) -> Tensor:
            if name.endswith(".input"):  # all rows are alike up to here, so one was computed
                return x.expand(rows, -1, -1)
            return x * kept[:, :, None, None].to(x)

        reads_rows = sublayer.startswith("encoder")
        copies = {"encoder": 1, "decoder": rows if reads_rows else 1}
        return self._run(copies, Probe({f"{sublayer}.input", f"{sublayer}.heads"}, visit))

    def _blanked(self, stack: str, kept: Tensor) -> Tensor:  # (B, T)
        by_step = {f"{stack}.embedding": kept}
        if self.checkpoint.config.num_labels and len(self.ids) == 2:
            # Such a classifier reads the text again in its decoder, one place later.
            by_step["decoder.embedding"] = functional.pad(kept[:, :-1], (1, 0), value=1)
        tap = Probe(by_step, lambda name, x: x * by_step[name][..., None].to(x))
        return self._run(dict.fromkeys(self.ids, len(kept)), tap)

    def _run(self, copies: Mapping[str, int], tap: Tap) -> Tensor:
        rows = {stack: [row] * copies[stack] for stack, row in self.ids.items()}
        states = final_states(self.checkpoint.transformer, rows, tap, self.segments)
        return require_finite(self.checkpoint, self.score(states).cpu())


def typical(changes: Tensor) -> float:
    """The median size of the changes."""
    return float(changes.abs().quantile(0.5))
