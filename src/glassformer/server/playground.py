"""The playground's routes. They are its own, and no promise to other programs."""

import base64
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Annotated, Any, Literal, TypeVar, get_type_hints

import msgspec
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from glassformer.api.directions import Direction, Models, Result
from glassformer.api.documents import SUFFIXES, file_upload
from glassformer.api.playground import toys
from glassformer.api.playground.about import describe_model, describe_translation, playground_page
from glassformer.api.playground.library import Library, ModelInUseError, UnknownModelError
from glassformer.api.playground.passes import (
    ModelRequest,
    Passes,
    Text,
    TraceRequest,
    ask,
    for_exploring,
    text_for,
)
from glassformer.api.playground.runs import TrainingRun, plan_training
from glassformer.api.playground.writing import next_token
from glassformer.errors import InputError, collecting
from glassformer.server import limits
from glassformer.server.documents import translate_uploads
from glassformer.server.guard import require_key
from glassformer.server.refusals import RefusalError
from glassformer.server.worker import Worker

T = TypeVar("T")


class _Nothing(msgspec.Struct):
    pass


class _TraceArrays(msgspec.Struct):
    of: TraceRequest
    names: Annotated[list[str], msgspec.Meta(max_length=2000)] = []


class _Lens(msgspec.Struct):
    of: TraceRequest
    word: Text | None = None


class _Patch(msgspec.Struct):
    of: TraceRequest
    versus: Text
    word: Text | int  # or a token's id
    instead: Text | int
    by: Literal["token", "head"]


class _Heads(msgspec.Struct):
    of: TraceRequest
    attention: str
    query: Text
    key: Text


class _NextToken(msgspec.Struct):
    of: TraceRequest
    written: Annotated[list[int], msgspec.Meta(max_length=limits.TOKENS)]
    temperature: Annotated[float, msgspec.Meta(ge=0, le=2)]
    top_p: float


class _TranslateText(ModelRequest, frozen=True):
    text: str


class _Document(ModelRequest, frozen=True):
    name: str


class _Train(msgspec.Struct):
    name: str  # a toy's, or else the file's
    minutes: Annotated[float, msgspec.Meta(gt=0, le=limits.TRAINING_MINUTES)] = 3


class _Progress(msgspec.Struct):
    name: str = ""  # the run of which the page has so many moments
    moments: Annotated[int, msgspec.Meta(ge=0)] = 0


class Playground:
    def __init__(self, models: Models, worker: Worker, key: str | None) -> None:
        self._models, self._worker, self._key = models, worker, key
        self._passes = Passes()
        self._run: TrainingRun | None = None
        self._library = Library(models.device)
        asking = self.about, self.trace, self.arrays, self.save, self.lens, self.patch, self.heads
        using = self.step, self.translate, self.document
        training = self.train, self.progress, self.stop, self.download, self.delete
        answers: list[Callable[..., Awaitable[Any]]] = [*asking, *using, *training]
        self.routes = [Route("/", self.page), *map(self._route, answers)]

    def _route(self, answer: Callable[..., Awaitable[Any]]) -> Route:
        """`request` comes as JSON: in the body or, if that is a file's `content`, in the query."""
        hints = get_type_hints(answer)

        async def endpoint(http: Request) -> Response:
            require_key(self._key, http)
            body = await http.body()
            file = [body] if "content" in hints else []
            try:
                given = http.query_params.get("request", "") if file else body
                request = msgspec.json.decode(given, type=hints["request"])
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                raise RefusalError(400, f"Invalid request: {error}") from error
            try:
                found = await answer(request, *file)
            except UnknownModelError as error:
                raise RefusalError(404, str(error)) from error
            except ModelInUseError as error:
                raise RefusalError(409, str(error)) from error
            if isinstance(found, bytes):
                return Response(found, media_type="application/octet-stream")
            return Response(msgspec.json.encode(found), media_type="application/json")

        return Route(f"/playground/{answer.__name__}", endpoint, methods=["POST"])

    @asynccontextmanager
    async def lifespan(self, _: Starlette) -> AsyncIterator[None]:
        try:
            yield
        finally:
            if self._run and self._run.is_going:
                print("Saving the model that is being trained.", file=sys.stderr)
            self._forget_run()

    async def page(self, _: Request) -> Response:
        # Inside another site's frame, a reader could be tricked into clicking.
        headers = {"Content-Security-Policy": "frame-ancestors 'none'", "Cache-Control": "no-cache"}
        return HTMLResponse(playground_page(), headers=headers)

    async def about(self, request: _Nothing) -> dict[str, Any]:
        models = [
            describe_model(name, checkpoint, list(self._models.by_model[name]))
            for name, checkpoint in self._models.checkpoints.items()
        ]
        try:
            trained, trouble = await self._worker.run(self._library.listed), None
        except InputError as error:  # the rest of the playground still works
            trained, trouble = [], str(error)
        return {
            "models": models + [one["model"] for one in trained if one["model"]],
            "trained": trained,
            "trouble": trouble,
            "toys": [[name, toy.title, *toy.example] for name, toy in toys.TOYS.items()],
            "suffixes": SUFFIXES,
            "mostBytes": limits.FILE_BYTES,
        }

    async def trace(self, request: _TraceArrays) -> dict[str, Any]:
        return await self._with_model(
            request.of, lambda one: self._passes.describe(one, request.of, request.names)
        )

    async def arrays(self, request: _TraceArrays) -> dict[str, Any]:
        return await self._with_model(
            request.of, lambda one: self._passes.get(one, request.of).arrays.packed(request.names)
        )

    async def save(self, request: _TraceArrays) -> bytes:
        return await self._with_model(
            request.of, lambda one: self._passes.get(one, request.of).page()
        )

    async def lens(self, request: _Lens) -> dict[str, Any]:
        return await self._question(
            request.of, lambda one: ask(one, request.of, "lens", word=request.word)
        )

    async def patch(self, request: _Patch) -> dict[str, Any]:
        def answer(one: Direction) -> dict[str, Any]:
            words = {"word": request.word, "instead": request.instead, "by": request.by}
            return ask(one, request.of, "patch", versus=text_for(one, request.versus), **words)

        return await self._question(request.of, answer)

    async def heads(self, request: _Heads) -> dict[str, Any]:
        words = {"query": request.query, "key": request.key, "attention": request.attention}
        return await self._question(request.of, lambda one: ask(one, request.of, "heads", **words))

    async def step(self, request: _NextToken) -> dict[str, Any]:
        sampling = request.written, request.temperature, request.top_p
        return await self._question(request.of, lambda one: next_token(one, request.of, *sampling))

    async def translate(self, request: _TranslateText) -> dict[str, Any]:
        (result,) = await self._worker.translate(
            await self._direction(request), [request.text], 1, True
        )
        return describe_translation(request.text, result)

    async def document(self, request: _Document, content: bytes) -> dict[str, Any]:
        direction, passages = await self._direction(request), list[dict[str, Any]]()

        async def translate(texts: list[str]) -> list[Result]:
            results = await self._worker.translate(direction, texts, 1, True)
            passages.extend(map(describe_translation, texts, results))
            return results

        ((done, warnings),) = await translate_uploads(
            translate, [file_upload(request.name, content)]
        )
        return {"passages": passages, "warnings": warnings, "file": base64.b64encode(done).decode()}

    async def train(self, request: _Train, content: bytes) -> None:
        if self._run and self._run.is_going:
            raise RefusalError(409, "A model is already being trained. Stop it first.")
        pairs, job = plan_training(self._library, request.name, content, request.minutes)
        self._forget_run()
        self._run = TrainingRun(pairs, job)

    async def progress(self, request: _Progress) -> dict[str, Any] | None:
        if self._run is None:
            return None
        return self._run.report(request.moments if request.name == self._run.name else 0)

    async def stop(self, request: _Nothing) -> None:
        if self._run:
            self._run.stop()

    async def download(self, request: ModelRequest) -> bytes:
        return await self._worker.run(partial(self._library.archive, request.model))

    async def delete(self, request: ModelRequest) -> None:
        await self._worker.run(partial(self._library.delete, request.model))
        if self._run and self._run.name == request.model:
            self._forget_run()

    def _forget_run(self) -> None:
        if self._run:
            self._run.close()
        self._run = None

    async def _direction(self, request: ModelRequest) -> Direction:
        name = request.model
        if name not in self._models.checkpoints:
            return await self._worker.run(partial(self._library.open, name))
        directions = self._models.by_model[name]
        if request.languages is None:
            return next(iter(directions.values()), Direction(name, self._models.checkpoints[name]))
        if request.languages not in directions:
            raise RefusalError(400, f"{name} does not translate between these languages.")
        return directions[request.languages]

    async def _with_model(self, request: ModelRequest, work: Callable[[Direction], T]) -> T:
        return await self._worker.run(partial(work, for_exploring(await self._direction(request))))

    async def _question(
        self, request: ModelRequest, work: Callable[[Direction], dict[str, Any]]
    ) -> dict[str, Any]:
        with collecting() as warnings:
            return await self._with_model(request, work) | {
                "warnings": list(dict.fromkeys(warnings))
            }
