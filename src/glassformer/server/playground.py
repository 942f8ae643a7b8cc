"""The playground's routes. They are its own, and no promise to other programs."""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, get_type_hints

import msgspec
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from glassformer.api.directions import Models
from glassformer.api.documents import SUFFIXES
from glassformer.api.playground import toys
from glassformer.api.playground.about import describe_model, playground_page
from glassformer.api.playground.explorer import Explorer
from glassformer.api.playground.library import ModelInUseError, NotFoundError
from glassformer.api.playground.pair_files import describe_columns
from glassformer.api.playground.requests import ModelRequest
from glassformer.api.playground.runs import TrainingRun, plan_training
from glassformer.api.playground.wording import for_page, invalid_request
from glassformer.api.stored_files import StoredFiles
from glassformer.errors import GlassformerError, InputError
from glassformer.server import limits
from glassformer.server.guard import require_key
from glassformer.server.playground_translation import Translating
from glassformer.server.refusals import RefusalError
from glassformer.server.threads import in_thread
from glassformer.server.worker import Worker


class _EmptyRequest(msgspec.Struct):
    pass


class _TrainRequest(msgspec.Struct):
    name: str  # a toy's, or else the file's
    minutes: Annotated[float, msgspec.Meta(gt=0, le=limits.TRAINING_MINUTES)] = 3
    task: Literal["translation", "classify"] = "translation"
    columns: str | None = None  # as `train --columns` takes them


class _ProgressRequest(msgspec.Struct):
    name: str = ""  # the run of which the page has so many moments
    moments: Annotated[int, msgspec.Meta(ge=0)] = 0


class Playground:
    def __init__(self, models: Models, worker: Worker, key: str | None) -> None:
        self._models, self._worker, self._key = models, worker, key
        explorer = Explorer(models, StoredFiles(limits.STORED_BYTES))
        translating = Translating(explorer, worker)
        self._library = explorer.library
        self._run: TrainingRun | None = None
        answers: list[Callable[..., Any]] = [
            *(explorer.upload, explorer.trace, explorer.arrays, explorer.save),
            *(explorer.lens, explorer.patch, explorer.heads, explorer.step),
            *(translating.translate, translating.document, translating.passages),
            *(self.about, self.columns, self.train, self.progress, self.stop),
            *(self.download, self.delete),
        ]
        self.routes = [Route("/", self.page), *map(self._route, answers)]

    def _route(self, answer: Callable[..., Any]) -> Route:
        """`request` comes as JSON: in the body or, if that is a file's `content`, in the query.

        An answer that is not async runs on the models' thread.
        """
        hints, is_async = get_type_hints(answer), inspect.iscoroutinefunction(answer)

        async def endpoint(http: Request) -> Response:
            require_key(self._key, http)
            body = await http.body()
            file = [body] if "content" in hints else []
            try:
                given = http.query_params.get("request", "") if file else body
                work = partial(answer, msgspec.json.decode(given, type=hints["request"]), *file)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                raise RefusalError(400, invalid_request(str(error))) from error
            try:
                found = await (work() if is_async else self._worker.run(work))
            except NotFoundError as error:
                raise RefusalError(404, str(error)) from error
            except ModelInUseError as error:
                raise RefusalError(409, str(error)) from error
            except GlassformerError as error:
                error.args = (for_page(str(error)),)
                raise
            if isinstance(found, bytes):
                return Response(found, media_type="application/octet-stream")
            return Response(msgspec.json.encode(found), media_type="application/json")

        return Route(f"/playground/{answer.__name__}", endpoint, methods=["POST"])

    async def page(self, _: Request) -> Response:
        # Inside another site's frame, a reader could be tricked into clicking.
        headers = {"Content-Security-Policy": "frame-ancestors 'none'", "Cache-Control": "no-cache"}
        return HTMLResponse(playground_page(), headers=headers)

    def about(self, request: _EmptyRequest) -> dict[str, Any]:
        models = [
            describe_model(name, checkpoint, list(self._models.by_model[name]))
            for name, checkpoint in self._models.checkpoints.items()
        ]
        try:
            trained, trouble = self._library.listed(), None
        except InputError as error:  # the rest of the playground still works
            trained, trouble = [], str(error)
        return {
            "models": models + [one["model"] for one in trained if one["model"]],
            "trained": trained,
            "trouble": trouble,
            "toys": [[name, toy.title, *toy.example] for name, toy in toys.TOYS.items()],
            "suffixes": SUFFIXES,
            "mostBytes": limits.FILE_BYTES,
            "mostMediaBytes": limits.MEDIA_BYTES,
        }

    async def columns(self, request: _TrainRequest, content: bytes) -> dict[str, Any]:
        return await in_thread(describe_columns, request.name, content, request.task)

    async def train(self, request: _TrainRequest, content: bytes) -> None:
        if self._run and self._run.is_going:
            raise RefusalError(409, "A model is already being trained. Stop it first.")
        pairs, job = plan_training(
            self._library, request.name, content, request.minutes, request.task, request.columns
        )
        self.close_run()
        self._run = TrainingRun(pairs, job)

    async def progress(self, request: _ProgressRequest) -> dict[str, Any] | None:
        if self._run is None:
            return None
        return self._run.report(request.moments if request.name == self._run.name else 0)

    async def stop(self, request: _EmptyRequest) -> None:
        if self._run:
            self._run.stop()

    def download(self, request: ModelRequest) -> bytes:
        return self._library.archive(request.model)

    async def delete(self, request: ModelRequest) -> None:
        await self._worker.run(partial(self._library.delete, request.model))
        if self._run and self._run.name == request.model:
            self.close_run()

    def close_run(self) -> None:
        if self._run:
            if self._run.is_going:
                print("Saving the model that is being trained.", file=sys.stderr)
            self._run.close()
        self._run = None
