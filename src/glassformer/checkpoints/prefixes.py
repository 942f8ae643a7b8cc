"""What leads every sentence of a line: the user's prefix, an instruction, or a language tag."""

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.languages import listed, suggestion
from glassformer.errors import warn
from glassformer.text.renumbered import LANGUAGE_TAG, language_tags

ANY_TASK = ""  # the task prefix of an instruction-tuned model: every text opens with it


def is_instruction_tuned(checkpoint: Checkpoint) -> bool:
    return ANY_TASK in checkpoint.task_prefixes


class Prefixes:
    """Each warning comes once, however many lines cause it."""

    def __init__(self, checkpoint: Checkpoint, prefix: str | None) -> None:
        self.given = checkpoint.prefix if prefix is None else prefix
        self._checkpoint = checkpoint
        self._instructs = prefix is None and not self.given and bool(checkpoint.instructions)
        self._tags = language_tags(checkpoint.source_tokenizer)
        self._told: set[str] = set()

    def split(
        self, text: str, earlier: str | None = None, any_task: bool = False
    ) -> tuple[str, str]:
        """The prefix, and the rest of the text. `earlier` is the prefix of the line before.

        With `any_task`, a text may ask for something other than a translation, and an
        instruction-tuned model gets no instruction but the user's.
        """
        prefix = self.given if earlier is None else earlier
        as_typed = any_task and is_instruction_tuned(self._checkpoint)
        if self._instructs and text.strip() and not as_typed:
            return self._instructed(prefix, text, any_task)
        return self._tagged(prefix, text) if self._tags else (prefix, text)

    def asks_to_translate(self, text: str) -> bool:
        return any(_opens_with(text, one) for one in self._checkpoint.instructions)

    def _instructed(self, earlier: str, text: str, any_task: bool) -> tuple[str, str]:
        """The instruction that the text opens with, or else the model's first."""
        checkpoint = self._checkpoint
        for instruction in checkpoint.instructions:
            if _opens_with(text, instruction):
                return instruction, text[len(instruction) :]
        if earlier or (
            any_task and any(_opens_with(text, one) for one in checkpoint.task_prefixes)
        ):
            return earlier, text
        first, *others = checkpoint.instructions
        example = f', such as "{others[0]}"' if others else ""
        self._tell(
            f'{checkpoint.name} needs an instruction, so it was given "{first}". '
            f'Choose one with --prefix{example}, or none with --prefix "".',
            counts=False,
        )
        return first, text

    def _tagged(self, prefix: str, text: str) -> tuple[str, str]:
        """A tag counts only as the first token, so the text's takes the place of the prefix's."""
        name, tags = self._checkpoint.name, self._tags
        tag, prefix = _split_tag(prefix)
        own, text = _split_tag(text)
        tag = own or tag
        if tag and tag not in tags:
            self._tell(
                f"{name} has no tag {tag}, and reads it as text."
                + (suggestion(tag, tags) or f" Its tags are {listed(tags)}.")
            )
        elif not tag and len(tags) > 1:
            self._tell(
                f"{name} writes several languages, and has to guess which. "
                f"Open the line or --prefix with a tag: {listed(tags)}."
            )
        return f"{tag} {prefix}" if tag else prefix, text

    def _tell(self, message: str, counts: bool = True) -> None:
        if message not in self._told:
            self._told.add(message)
            warn(message, counts)


def _opens_with(text: str, prefix: str) -> bool:
    return text[: len(prefix)].lower() == prefix.lower()


def _split_tag(text: str) -> tuple[str, str]:
    tag = LANGUAGE_TAG.match(text.lstrip(" "))
    return (tag[0], tag.string[tag.end() :].lstrip(" ")) if tag else ("", text)
