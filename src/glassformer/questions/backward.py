"""A model's backward pass on a user's input, and what its loss counts as right."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.inputs import checked_ids
from glassformer.errors import InputError, ModelError
from glassformer.questions.interventions import measuring
from glassformer.questions.labels import Labels
from glassformer.questions.masks import mask_logit, masks_of
from glassformer.questions.prompt import Prompt
from glassformer.tracing.edits import Edit
from glassformer.tracing.loss import NO_LABEL
from glassformer.tracing.recording import Recording
from glassformer.tracing.text import record_readings


class Backward:
    """Takes the fields of a `Prompt`. If a model writes no text, `target` names what is right."""

    def __init__(self, checkpoint: Checkpoint, target: Any = None, **options: Any) -> None:
        if reason := why_no_loss(checkpoint):
            raise ModelError(f"Cannot go backward through {checkpoint.name}: {reason}.")
        self.prompt = Prompt(
            checkpoint, target=target if checkpoint.writes_text else None, **options
        )
        self.reading = reading = self.prompt.reading
        self.own_labels = target is None and reading.own_output
        if reading.labels is not None:
            self.labels = reading.labels
        elif checkpoint.writes_text:
            self.labels, self.own_labels = [*reading.ids["decoder"][1:], NO_LABEL], False
            if len(self.labels) == 1:
                raise InputError("The loss needs a token to predict. Give at least two tokens.")
        else:
            with measuring(checkpoint):
                choose = self._classes if checkpoint.config.num_labels else self._masked_words
                self.labels = choose(target)

    def record(
        self, steps: Sequence[str] | None, edits: Mapping[str, Edit] | None = None
    ) -> Recording:
        """It holds the gradients of those steps, and of the weights that they use."""
        checkpoint = self.prompt.checkpoint
        (found,) = record_readings(checkpoint, [self.reading], edits, steps, labels=self.labels)
        return replace(found, loss=found.loss and replace(found.loss, own_labels=self.own_labels))

    def _classes(self, target: Any) -> list[int]:
        labels, config = Labels(self.prompt), self.prompt.checkpoint.config
        if target is None:
            return list(labels.logits.argmax(dim=-1).tolist())
        rows = self.prompt.lengths[self.prompt.last_stack] if config.pooling == "none" else 1
        if isinstance(target, str):
            names = target.split() if rows > 1 else [target]
            found = [labels.logit(name, None, row=0)[0].word for name in names]
        else:
            found = checked_ids(target, config.num_labels)
        if len(found) != rows:
            raise InputError(
                f"The target has {len(found)} labels, and the model gives {rows}. If it labels "
                "tokens, name one for each, markers too, with spaces between."
            )
        return found

    def _masked_words(self, target: Any) -> list[int]:
        """In a text without a mask, each token is right for its own place."""
        checkpoint, ids = self.prompt.checkpoint, self.prompt.ids
        masks = masks_of(checkpoint.source_tokenizer)
        rows = [n for n, piece in enumerate(self.prompt.row_names("encoder")) if piece in masks]
        if not rows and target is None:
            self.own_labels = False
            return list(ids)
        words: Sequence[str | int]
        if target is None:
            words = Labels(self.prompt).logits[rows].argmax(dim=-1).tolist()
        elif isinstance(target, str):
            words = target.split()
        else:
            words = checked_ids(target, checkpoint.config.vocab_size)
        if len(words) != len(rows):
            raise InputError(
                f"The target needs one word for each mask, but it has {len(words)} and the text "
                f"has {len(rows)}. Write {(masks or ['a mask'])[0]} where a word is to be guessed."
            )
        right = {
            row: mask_logit(self.prompt, [words[n]], row if rows[1:] else None).word
            for n, row in enumerate(rows)
        }
        return [right.get(row, NO_LABEL) for row in range(len(ids))]


def why_no_loss(checkpoint: Checkpoint) -> str:
    """Empty for a model that has a backward pass."""
    config = checkpoint.config
    if config.headless:
        return "it gives vectors and no logits, so it has no loss"
    if config.output_function == "softmax" and config.num_labels != 1:
        return ""
    gives = {"sigmoid": "each label a probability of its own", "span": "a start and an end"}
    return (
        "the loss here is the cross-entropy of a softmax over words or labels, and this model "
        f"gives {gives.get(config.output_function, 'plain scores')}"
    )
