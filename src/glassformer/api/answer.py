"""What `lens`, `patch`, `heads` and `why` return, and `generate` under a change."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self

from glassformer.core.config import Config
from glassformer.errors import ConfigError
from glassformer.files import write_bytes
from glassformer.render.answers.blocks import Explanation
from glassformer.render.terminal.answer import show
from glassformer.steps.table import StepTable, step_table

_FORMATS = (".svg", ".png", ".pdf", ".html")


def check_answer_format(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise ConfigError(f"Cannot tell the format of {path}. End it with {', '.join(_FORMATS)}.")


class Answer(dict[str, Any]):
    """What the command prints with `--json`. A notebook shows it as a figure."""

    def __init__(
        self,
        content: Mapping[str, Any],
        explain: Callable[[Mapping[str, Any], StepTable], Explanation],
        config: Config,
    ) -> None:
        super().__init__(content)
        self._explain, self._config = explain, config

    @property
    def explanation(self) -> Explanation:
        return self._explain(self, step_table(self._config))

    def show(self) -> None:
        """Print it as the command does."""
        show(self.explanation)

    def save(self, path: str | PathLike[str]) -> None:
        """Write it as a figure (.svg, .png or .pdf) or as a page (.html)."""
        check_answer_format(path := Path(path))
        write_bytes(path, self._drawn(path.suffix.lower()[1:]))

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """A PNG, which even an untrusted notebook shows."""
        image = self._drawn("png")
        width = int.from_bytes(image[16:20])  # from its header
        return image, {"width": width * 2 // 3}

    def _drawn(self, kind: str) -> bytes:
        # matplotlib takes a second to import, and most answers are only printed.
        if kind == "html":
            from glassformer.render.page.answer import answer_page

            return answer_page(self.explanation)
        from glassformer.render.figure.answer import picture

        return picture(self.explanation, kind)


class ChangedText(str):
    """What `generate` wrote under a change. `original` is what it writes without."""

    def __new__(cls, comparison: Answer) -> Self:
        return super().__new__(cls, comparison["output"])

    def __init__(self, comparison: Answer) -> None:
        self._answer = comparison
        self.original: str = comparison["original"]
        self.save, self._repr_png_ = comparison.save, comparison._repr_png_

    def __reduce__(self) -> tuple[type[Self], tuple[Answer]]:
        return type(self), (self._answer,)
