"""What a run shows on standard error."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn
from rich.text import Text

from glassformer.text.visible import visible
from glassformer.training.validation import Entry

_LINE_SECONDS = 60  # between lines of progress, where a bar cannot be drawn


def describe(entry: Entry) -> str:
    parts = [f"step {entry['step']:,}", f"epoch {entry['epoch']:.1f}"]
    if entry["train_loss"] is not None:
        parts.append(f"train loss {entry['train_loss']:.3f}")
    parts.append(f"valid loss {entry['valid_loss']:.3f}")
    if "bleu" in entry:
        parts += [f"BLEU {entry['bleu']:.1f}", f"chrF {entry['chrf']:.1f}"]
    if "accuracy" in entry:
        parts += [f"accuracy {entry['accuracy']:.1f}%", f"macro F1 {entry['macro_f1']:.1f}"]
    return "  ".join(parts)


class Display:
    def __init__(self, quiet: bool) -> None:
        self._console = Console(stderr=True, quiet=quiet, highlight=False)
        self._bar = Progress(
            BarColumn(bar_width=18),
            TaskProgressColumn(),
            TextColumn("{task.description}"),
            console=self._console,
            refresh_per_second=2,
            transient=True,
            disable=not (self._console.is_terminal or self._console.is_jupyter),
        )
        self.unit = "tokens"
        self._task = self._bar.add_task("", total=1)
        self._last_line = time.monotonic()

    def say(self, message: str, style: str = "") -> None:
        self._console.print(Text(visible(message), style), soft_wrap=True)
        self._last_line = time.monotonic()

    @contextmanager
    def bar(self) -> Iterator[None]:
        if self._bar.disable:
            yield
            return
        with self._bar:
            yield

    def advance(self, share: float, step: int, loss: float, speed: float, left: float) -> None:
        time_left = timedelta(seconds=round(left))
        status = f"step {step:,}  loss {loss:.2f}  {speed:,.0f} {self.unit}/s  {time_left} left"
        self._bar.update(self._task, completed=share, description=status)
        if self._bar.disable and time.monotonic() - self._last_line > _LINE_SECONDS:
            self.say(f"{share:.0%}  {status}")

    def validated(self, entry: Entry, mark: str) -> None:
        self.say(f"{describe(entry)}  {mark}".rstrip(), "bold" if mark else "")
        for given, written in entry["samples"]:
            self.say(f"    {_shortened(given)}", "dim")
            self.say(f"  → {_shortened(written)}", "cyan")


def _shortened(text: str) -> str:
    return text if len(text) <= 150 else text[:149] + "…"
