"""The one thread that runs models, and the queues that gather requests into batches."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, copy_context
from functools import lru_cache, partial
from typing import NamedTuple, Self, TypeVar

from glassformer.api.completions import Completion, next_pieces
from glassformer.api.directions import Direction, Result
from glassformer.server import limits
from glassformer.server.refusals import RefusalError, busy

T = TypeVar("T")

_BATCH_CHARACTERS = 8000
_LONGEST_LINGER = 0.04  # seconds
_JOB_CHARACTERS = 2000  # a longer request shares no batch, so that short ones can pass it


class _Job(NamedTuple):
    settings: tuple[Direction, int | None, bool]  # jobs that agree in this can share a batch
    texts: Sequence[str]
    size: int
    results: "asyncio.Future[list[Result]]"


class _JobsInProgress(NamedTuple):
    jobs: list[_Job]
    slices: Generator[None, None, list[Result]]

    def advance(self) -> list[Result] | None:
        """One slice of the work. The last gives the results."""
        try:
            return next(self.slices)
        except StopIteration as end:
            return list(end.value)


class _Turn(NamedTuple):
    completion: Completion
    piece: "asyncio.Future[str | None]"


class Worker:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "model")
        self._waiting: list[_Job] = []
        self._begun = deque[_JobsInProgress]()
        self._characters = 0
        self._draining: asyncio.Task[None] | None = None
        self._turns: list[_Turn] = []
        self._taking_turns: asyncio.Task[None] | None = None
        self._translator = lru_cache(maxsize=32)(Direction.translator)
        self.writing = asyncio.Semaphore(limits.WRITING_AT_ONCE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Waits for the slice in progress, whose warnings would else reach the log."""
        for task in filter(None, [self._draining, self._taking_turns]):
            task.cancel()
        self._thread.shutdown(cancel_futures=True)

    async def run(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(
            self._thread, copy_context().run, work
        )

    async def next_piece(self, completion: Completion) -> str | None:
        """All who wait for a piece get their next token from one batch."""
        self._turns.append(turn := _Turn(completion, asyncio.Future()))
        if self._taking_turns is None or self._taking_turns.done():
            self._taking_turns = asyncio.create_task(self._take_turns(), context=Context())
        return await turn.piece

    async def _take_turns(self) -> None:
        while turns := [turn for turn in self._turns if not turn.piece.done()]:
            self._turns = []
            try:
                found = await self.run(partial(next_pieces, [turn.completion for turn in turns]))
            except Exception as error:
                found = [error] * len(turns)
            for turn, piece in zip(turns, found, strict=True):
                if turn.piece.done():  # its client has left
                    continue
                if isinstance(piece, Exception):
                    turn.piece.set_exception(piece)
                else:
                    turn.piece.set_result(piece)
            await asyncio.sleep(0)  # so that they can ask again before the next batch
        self._turns.clear()

    async def translate(
        self,
        direction: Direction,
        texts: Sequence[str],
        n_best: int | None = None,
        aligned: bool = False,
    ) -> list[Result]:
        require_short(texts)
        size = sum(len(text) + 1 for text in texts)
        job = _Job((direction, n_best, aligned), texts, size, asyncio.Future())
        if self._characters + job.size > limits.CHARACTERS_WAITING:
            raise busy()
        self._characters += job.size
        self._waiting.append(job)
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain(), context=Context())
        try:
            return await job.results
        finally:
            self._characters -= job.size

    async def _drain(self) -> None:
        """A slice of a new batch, then one of a batch that has begun, each of those in its turn."""
        while self._waiting or self._begun:
            began, jobs = time.monotonic(), self._next_jobs()
            if jobs:
                await self._advance(self._begin(jobs))
            if self._begun:
                await self._advance(self._begun.popleft())
            if not self._begun:
                await self._linger(len(self._waiting) + len(jobs), time.monotonic() - began)

    def _next_jobs(self) -> list[_Job]:
        """What arrives while one slice runs makes the next batch, unless its client has left."""
        waiting = [job for job in self._waiting if not job.results.done()]
        jobs, self._waiting = waiting[:1], []
        size = sum(job.size for job in jobs)
        for job in waiting[1:]:
            are_short = max(job.size, jobs[0].size) <= _JOB_CHARACTERS
            if are_short and job.settings == jobs[0].settings and size < _BATCH_CHARACTERS:
                jobs.append(job)
                size += job.size
            else:
                self._waiting.append(job)
        return jobs

    async def _linger(self, clients: int, seconds: float) -> None:
        """Those just answered often ask again at once, and one large batch beats two halves."""
        deadline = time.monotonic() + min(seconds / 3, _LONGEST_LINGER)
        while 1 < clients > len(self._waiting) and time.monotonic() < deadline:
            await asyncio.sleep(0.001)

    def _begin(self, jobs: list[_Job]) -> _JobsInProgress:
        def slices() -> Generator[None, None, list[Result]]:
            texts = [text for job in jobs for text in job.texts]
            return (yield from self._translator(*jobs[0].settings).translating(texts))

        return _JobsInProgress(jobs, slices())

    async def _advance(self, batch: _JobsInProgress) -> None:
        if all(job.results.done() for job in batch.jobs):  # their clients have left
            await self.run(batch.slices.close)
            return
        try:
            found = await self.run(batch.advance)
        except Exception as error:
            for job in batch.jobs:
                if len(batch.jobs) > 1:  # the others are innocent
                    self._begun.append(self._begin([job]))
                elif not job.results.done():
                    job.results.set_exception(error)
            return
        if found is None:
            self._begun.append(batch)
            return
        for job in batch.jobs:
            own, found = found[: len(job.texts)], found[len(job.texts) :]
            if not job.results.done():
                job.results.set_result(own)


def require_short(texts: Sequence[str]) -> None:
    if sum(len(text) + 1 for text in texts) - 1 > limits.CHARACTERS:
        raise RefusalError(400, f"The text has over {limits.CHARACTERS:,} characters. Split it.")
