"""The public `Trace`."""

from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path

from torch import Tensor

from glassformer.errors import StepError
from glassformer.render.formats import save
from glassformer.steps.table import matching
from glassformer.tracing.recording import Recording


class _Copies(Mapping[str, Tensor]):
    """Copies a tensor as it is asked for: the originals are large, and traces share them."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        self._tensors = tensors

    def __getitem__(self, name: str) -> Tensor:
        return self._tensors[name].clone()

    def __contains__(self, name: object) -> bool:
        return name in self._tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def __repr__(self) -> str:
        return repr({name: tuple(tensor.shape) for name, tensor in self._tensors.items()})


class Trace(Mapping[str, Tensor]):
    """One forward pass, as a mapping from step name to tensor, in the order of the computation."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._recording.values:
            matching(self._recording.table, [str(name)])
            raise StepError(
                f"This trace holds no step named '{name}'. Trace again with it in steps."
            )
        return self._recording.attached.get(name, self._recording.values[name])

    def __contains__(self, name: object) -> bool:
        return name in self._recording.values

    def __iter__(self) -> Iterator[str]:
        return iter(self._recording.values)

    def __len__(self) -> int:
        return len(self._recording.values)

    @property
    def parameters(self) -> Mapping[str, Tensor]:
        """Copies of the weights that the pass used, each as the equations use it: x · W."""
        return _Copies(self._recording.parameters)

    @property
    def gradients(self) -> Mapping[str, Tensor]:
        """Of the loss, by step and weight; or by step, of what `gradient=` chose. Ids have none."""
        if not self._recording.gradients:
            raise StepError(
                "This trace holds no gradients. Trace again with backward=True or gradient=WORD."
            )
        return self._recording.gradients

    @property
    def loss(self) -> float:
        """The mean cross-entropy over the predicted tokens or labels."""
        if self._recording.loss is None:
            raise StepError("This trace holds no loss. Trace again with backward=True.")
        return self._recording.loss.value

    @property
    def tokens(self) -> Mapping[str, list[str]]:
        """The tokens that the "encoder" and the "decoder" read."""
        return self._recording.tokens

    @property
    def output(self) -> str | None:
        """The text that an encoder–decoder was traced over: its own translation, or the target."""
        return self._recording.output

    def save(self, path: str | PathLike[str]) -> None:
        """Write the trace in the format that the extension names."""
        save(self._recording, Path(path))

    def _repr_html_(self) -> str:
        """A notebook shows the page."""
        from glassformer.render.notebook import as_html  # most programs never show one

        return as_html(self._recording)

    def __repr__(self) -> str:
        return f"<glassformer.Trace: {len(self)} steps of {self._recording.text!r}>"
