"""The tap: each named intermediate passes through it, and the pass goes on with its result."""

from collections.abc import Callable, Container
from dataclasses import dataclass

from torch import Tensor

from glassformer.errors import StepError


class Tap:
    """The identity, for when nobody is looking."""

    def __call__(self, name: str, tensor: Tensor) -> Tensor:
        return tensor

    def scope(self, name: str | int) -> "Tap":
        """The tap that a parent hands to its child `name`."""
        return self

    def wants(self, *names: str) -> bool:
        """Whether any of these steps must be computed, though the result does not need it."""
        return False


@dataclass
class Probe(Tap):
    """Hands the steps with the given full names to `visit`, which may record or replace them."""

    names: Container[str]
    visit: Callable[[str, Tensor], Tensor]
    known: Container[str] | None = None  # if given, any other step is an error
    prefix: str = ""

    def __call__(self, name: str, tensor: Tensor) -> Tensor:
        if self.known is not None and self.prefix + name not in self.known:
            raise StepError(f"The model taps {self.prefix}{name}, which steps/builder.py lacks.")
        return self.visit(self.prefix + name, tensor) if self.wants(name) else tensor

    def scope(self, name: str | int) -> Tap:
        return Probe(self.names, self.visit, self.known, f"{self.prefix}{name}.")

    def wants(self, *names: str) -> bool:
        return any(self.prefix + name in self.names for name in names)


NO_TAP = Tap()
