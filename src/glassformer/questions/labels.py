"""A classifier's labels: finding one by its name, and measuring it."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from torch import Tensor
from torch.nn import functional

from glassformer.core.tap import NO_TAP
from glassformer.errors import InputError, did_you_mean
from glassformer.questions.candidates import WordOrId
from glassformer.questions.interventions import Experiment, logits_at, require_finite
from glassformer.questions.prompt import Prompt
from glassformer.questions.words import Word, folded, listed
from glassformer.tracing.recorder import Logit

_MOST_OFFERED = 60


@dataclass(frozen=True)
class Labels:
    """A row is a token's, or 0 for a classifier of whole texts. Use it in `measuring`."""

    prompt: Prompt

    @cached_property
    def names(self) -> list[str]:
        """Labels that share a name are numbered, as in crane#2."""
        checkpoint, seen = self.prompt.checkpoint, Counter[str]()
        totals, names = Counter(checkpoint.label_names), []
        for name in checkpoint.label_names:
            seen[name] += 1
            names.append(f"{name}#{seen[name]}" if totals[name] > 1 else name)
        return names or [f"LABEL_{index}" for index in range(checkpoint.config.num_labels)]

    @property
    def function(self) -> str:
        """What makes probabilities of the logits: "softmax", "sigmoid" or "none"."""
        function = self.prompt.checkpoint.config.output_function
        if (function, len(self.names)) == ("softmax", 1):  # always 1, so only the score tells
            return "none"
        return function if self.prompt.table.find("probabilities") else "none"

    @property
    def measure(self) -> str:
        return "score" if self.function == "none" else "log-probability"

    @cached_property
    def logits(self) -> Tensor:  # (rows, labels)
        checkpoint = self.prompt.checkpoint
        logits = checkpoint.transformer.output_head(self.prompt.states(), NO_TAP)[0]
        # A sure label's log-probability is lost in float32.
        return require_finite(checkpoint, logits.cpu().double())

    def logit(
        self, word: WordOrId | None, instead: WordOrId | None, row: int | None = None
    ) -> tuple[Logit, Word | None]:
        """By default the likeliest label's. If each token has a label, also its row's word."""
        subject = None
        if row is None and self.prompt.checkpoint.config.pooling == "none":
            subject, word = self._subject(self.names[word] if isinstance(word, int) else word)
        row = subject.positions[0] if subject else row or 0
        chosen = self.ranked(row)[0] if word is None else self._index(word)
        return Logit(row, chosen, None if instead is None else self._index(instead)), subject

    def ranked(self, row: int) -> list[int]:
        return self.logits[row].argsort(descending=True, stable=True).tolist()

    def measured(self, logits: Tensor) -> Tensor:
        """Each label's `measure`."""
        if self.function == "softmax":
            return logits.log_softmax(dim=-1)
        return functional.logsigmoid(logits) if self.function == "sigmoid" else logits

    def experiment(self, row: int, score: Callable[[Tensor], Tensor]) -> Experiment:
        """`score` is (B, labels) → (B,), from that row's logits."""
        checkpoint = self.prompt.checkpoint
        return Experiment(self.prompt, lambda x: score(logits_at(checkpoint, x, row).double()))

    def _index(self, label: WordOrId) -> int:
        """By its whole name in any case, or else by a part between commas, or by some words."""
        if not isinstance(label, str):
            return label
        if (label := label.strip()) in self.names:
            return self.names.index(label)
        model, wanted = self.prompt.checkpoint.name, re.escape(folded(label))
        for pattern in (f"^{wanted}$", f"(^|, ){wanted}($|,|#)", rf"(^|\s){wanted}($|[\s,#])"):
            found = [name for name in self.names if re.search(pattern, folded(name))]
            if len(found) == 1:
                return self.names.index(found[0])
            if found:
                choices = listed(found, "; ")
                raise InputError(f"'{label}' fits {len(found)} labels. Choose: {choices}.")
        parts = [part for name in self.names for part in name.split(", ")]
        offer = f"Its labels are: {listed(self.names)}."
        if len(self.names) > _MOST_OFFERED:
            likeliest = "; ".join(self.names[one] for one in self.ranked(0)[:5])
            offer = f"It has {len(self.names):,}, of which the likeliest here are: {likeliest}."
        raise InputError(f"{model} has no label '{label}'.{did_you_mean(label, parts)} {offer}")

    def _subject(self, name: str | None) -> tuple[Word, str | None]:
        """The word that was named, or else the only one with the label that was. And that label."""
        if self.prompt.reading.media is not None:
            raise InputError(
                f"{self.prompt.checkpoint.name} gives each patch a label. Use lens without --word, "
                "or model.trace with gradient= and position=."
            )
        name, words = name and name.strip(), self.prompt.words()
        if name is not None and name in words:
            return words.find(name), None
        named = self.prompt.source_words()
        best = {text: self.ranked(word.positions[0])[0] for text, word in named}
        offer = listed([f"{text} ({self.names[label]})" for text, label in best.items()])
        if name is None:
            problem = f"{self.prompt.checkpoint.name} gives each word a label."
        elif folded(name) not in map(folded, self.names):
            hint = did_you_mean(name, [*best, *self.names])
            problem = f"There is no word or label '{name}'.{hint}"
        else:
            label = self._index(name)
            found = [word for text, word in named if best[text] == label]
            if len(found) == 1:
                return found[0], name
            problem = f"{len(found) or 'No'} words have the label '{self.names[label]}'."
        raise InputError(f"{problem} Name a word with --word: {offer or '(none)'}.")
