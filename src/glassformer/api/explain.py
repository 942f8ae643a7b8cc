"""The walk of `explain`: of a model on its input, or of a worked example."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from glassformer.api.views import with_search
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.questions.prompt import Prompt
from glassformer.render import formats
from glassformer.render.overview import overview_steps
from glassformer.tracing.arithmetic import with_operands
from glassformer.tracing.recording import Recording

_WORKED_OUT = (".md", ".tex")  # as in the terminal, a step there comes with its arithmetic


@dataclass(frozen=True)
class WalkOutput:
    """Saves a walk to `path`, or else prints it. `steps` are the globs to show in full."""

    path: Path | None
    steps: Sequence[str] | None

    def __post_init__(self) -> None:
        if self.path is not None:
            formats.check_format(self.path)

    def of_model(self, checkpoint: Checkpoint, arguments: str, **options: Any) -> None:
        """The options are those of a `Prompt`. With `arguments`, the command records this again."""
        prompt, kept = Prompt(checkpoint, **options), self.steps
        if kept and (self.path is None or self.path.suffix.lower() in _WORKED_OUT):
            kept = with_operands(checkpoint.config, kept)
        elif kept is None and self.path and self.path.suffix.lower() == ".html":
            from glassformer.render.page.contents import steps_to_record

            kept = steps_to_record(checkpoint.config, prompt.reading.rows)
        elif kept is None and (self.path is None or self.path.suffix.lower() != ".npz"):
            kept = overview_steps(checkpoint.config)
        self._write(replace(prompt.record(kept), arguments=arguments), checkpoint)

    def of_example(self, name: str, **options: Any) -> None:
        from glassformer.examples import load_example, record_example

        example = load_example(name)
        recording = record_example(example, exercise_steps=self.steps, **options)
        self._write(recording, example.checkpoint)

    def _write(self, recording: Recording, checkpoint: Checkpoint) -> None:
        if self.path is None:
            from glassformer.render.terminal import lesson, walk

            (walk if recording.lesson is None else lesson).show(recording, self.steps)
        else:
            if self.path.suffix.lower() == ".html":
                recording = with_search(checkpoint, recording)
            formats.save(recording, self.path, self.steps)
