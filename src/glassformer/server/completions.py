"""Writing the choices of an OpenAI-style request, a piece at a time."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from glassformer.api.completions import Completion
from glassformer.api.logprobs import log_probabilities
from glassformer.server.worker import Worker


@dataclass
class StreamedChoice:
    completion: Completion
    stops: Sequence[str]
    silent: bool = False  # only the prompt is wanted, to score it
    finish_reason: str | None = field(default=None, init=False)

    async def log_probabilities(self, worker: Worker, top: int, echo: bool) -> dict[str, list[Any]]:
        slices, found = log_probabilities(self.completion, top, echo), dict[str, list[Any]]()
        while part := await worker.run(lambda: next(slices, None)):
            for key, values in part.items():
                found.setdefault(key, []).extend(values)
        return found

    async def pieces(self, worker: Worker) -> AsyncGenerator[str, None]:
        held, following = "", partial(worker.next_piece, self.completion)
        async with worker.writing:
            while not self.silent and (piece := await following()) is not None:
                held += piece
                if found := [at for stop in self.stops if (at := held.find(stop)) >= 0]:
                    held, self.finish_reason = held[: min(found)], "stop"
                    break
                free = _before_possible_stop(held, self.stops)
                if free:
                    yield held[:free]
                held = held[free:]
            # Its cache goes before the next one's comes.
            await worker.run(self.completion.pieces.close)
        if held:
            yield held
        self.finish_reason = self.finish_reason or ("stop" if self.completion.ended else "length")


def _before_possible_stop(text: str, stops: Sequence[str]) -> int:
    starts = (at for at in range(len(text)) if any(one.startswith(text[at:]) for one in stops))
    return next(starts, len(text))
