"""The walk of `explain`: of a model on its input, or of a worked example."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from glassformer.api.views import with_search
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.core.config import Config
from glassformer.questions.backward import Backward
from glassformer.questions.prompt import Prompt
from glassformer.render import arrays, formats
from glassformer.render.overview import overview_steps
from glassformer.steps.backward import steps_of, with_uses
from glassformer.steps.table import matching
from glassformer.tracing.arithmetic import with_operands
from glassformer.tracing.recording import Recording

_WORKED_OUT = (".md", ".tex")  # as in the terminal, a step there comes with its arithmetic


@dataclass(frozen=True)
class WalkOutput:
    """Saves a walk to `path`, or else prints it. `steps` are the globs to show in full."""

    path: Path | None
    steps: Sequence[str] | None
    backward: bool = False
    print_json: Callable[[object], None] | None = None  # in place of the walk

    def __post_init__(self) -> None:
        if self.path is not None:
            formats.check_format(self.path)

    def of_model(self, checkpoint: Checkpoint, arguments: str, **options: Any) -> None:
        """The options are those of a `Prompt`. With `arguments`, the command records this again."""
        config, suffix = checkpoint.config, self.path.suffix.lower() if self.path else ""
        prompt = (Backward if self.backward else Prompt)(checkpoint, **options)
        kept = shown = self._shown(config)
        if kept and not self.print_json and suffix in ("", *_WORKED_OUT):
            kept = with_operands(config, kept) + (with_uses(config, kept) if self.backward else [])
        elif kept is None and suffix == ".html":
            from glassformer.render.page.contents import steps_to_record

            kept = steps_to_record(checkpoint.config, prompt.reading.rows)
        elif kept is None and suffix != ".npz" and not self.print_json:
            kept = overview_steps(config, self.backward)
        self._write(replace(prompt.record(kept), arguments=arguments), checkpoint, shown)

    def of_example(self, name: str, **options: Any) -> None:
        from glassformer.examples import load_example, record_example

        example = load_example(name)
        shown = self._shown(example.transformer.config)
        options |= {"exercise_steps": shown, "backward": self.backward}
        self._write(record_example(example, **options), example.checkpoint, shown)

    def _shown(self, config: Config) -> Sequence[str] | None:
        return steps_of(config, self.steps) if self.backward and self.steps else self.steps

    def _write(
        self, recording: Recording, checkpoint: Checkpoint, steps: Sequence[str] | None
    ) -> None:
        if self.print_json:
            self.print_json(arrays.as_json(recording, steps and matching(recording.values, steps)))
        elif self.path is None:
            from glassformer.render.terminal import lesson, walk

            (walk if recording.lesson is None else lesson).show(recording, steps)
        else:
            if self.path.suffix.lower() == ".html":
                recording = with_search(checkpoint, recording)
            formats.save(recording, self.path, steps)
