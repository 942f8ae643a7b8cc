"""Writing text after a prompt or a sound, perhaps with heads silenced or the stream steered."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from glassformer.api.answer import Answer
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.languages import with_languages
from glassformer.checkpoints.media_inputs import read_audio
from glassformer.core.tap import NO_TAP, Tap
from glassformer.errors import ConfigError
from glassformer.generation.generate import Writer
from glassformer.generation.transcribe import Transcript, transcribe
from glassformer.questions.steering import Changes
from glassformer.render.answers import comparison
from glassformer.tracing.edits import Edit
from glassformer.tracing.media import file_name, require_one_input


class Generation:
    """It takes the options of `Model.generate`. In a chat, each call goes on from the last."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        *,
        audio: Any,
        source_language: str | None,
        target_language: str | None,
        silence: Sequence[str],
        steer: str | None,
        against: str | None,
        layer: int | None,
        strength: float | None,
        edits: Mapping[str, Edit] | None = None,
        **decoding: Any,
    ) -> None:
        checkpoint.require(checkpoint.writes_text, "generate")
        require_one_input(checkpoint, None, None, audio)
        self._changes = Changes(checkpoint, silence, steer, against, layer, strength)
        self.is_changed, self._tap = bool(self._changes), self._changes.tap(edits)
        self._checkpoint, self._audio = checkpoint, audio
        if audio is not None:
            self._checkpoint = with_languages(checkpoint, source_language, target_language)
            self._search = _search_options(**decoding)
        elif source_language is None and target_language is None:
            self._writer = Writer(checkpoint, tap=self._tap, **decoding)
            self._unchanged = self._writer.untapped()
        else:
            raise ConfigError("generate takes languages only with --audio. Use translate.")

    def write(self, prompt: Any) -> Iterator[str]:
        if self._audio is None:
            return self._writer.write(prompt)
        return iter([self._transcript(prompt, self._tap).text])

    def compare(self, prompt: Any) -> Answer:
        """The text with and without the changes, with the keys that docs/experiments.md lists."""
        found = {"model": self._checkpoint.name, "prompt": prompt}
        if self._audio is None:
            output = "".join(self._writer.write(prompt))
            original = "".join(self._unchanged.write(prompt)) if self.is_changed else output
        else:
            output, language, *_ = self._transcript(prompt, self._tap)
            original = self._transcript(prompt, NO_TAP).text if self.is_changed else output
            found |= {"prompt": file_name(self._audio, "a sound"), "language": language}
        found |= {"output": output, "original": original, **self._changes.described()}
        return Answer(found, comparison.explain, self._checkpoint.config)

    def _transcript(self, prompt: Any, tap: Tap) -> Transcript:
        require_one_input(self._checkpoint, prompt, None, self._audio)
        spectrogram = read_audio(self._checkpoint, self._audio).spectrogram
        return transcribe(self._checkpoint, spectrogram, tap=tap, **self._search)


def _search_options(
    max_tokens: int | None, temperature: float | None, chat: bool, **others: Any
) -> dict[str, Any]:
    """Those that a transcript takes. Any other is refused."""
    for name, value in (
        others | {"temperature": temperature or None, "chat": chat or None}
    ).items():
        if value is not None:
            raise ConfigError(
                f"--{name.replace('_', '-')} does not go with --audio: a transcript is the "
                "likeliest text for the sound alone. Drop it."
            )
    return {"max_tokens": max_tokens, "beam": None if temperature is None else 1}
