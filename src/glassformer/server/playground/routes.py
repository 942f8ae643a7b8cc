"""The playground's routes. They are its own, and no promise to other programs."""

import base64
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import PureWindowsPath
from typing import Annotated, Any, Literal, TypeVar, get_type_hints

import msgspec
import torch
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from glassformer.checkpoints.prefixes import is_instruction_tuned
from glassformer.errors import InputError, collecting
from glassformer.render.page import whole_page
from glassformer.render.page.playground import playground_page
from glassformer.server import documents, limits
from glassformer.server.guard import require_key
from glassformer.server.models import Direction, Models
from glassformer.server.playground import toys
from glassformer.server.playground.about import describe_model, describe_translation
from glassformer.server.playground.learner import Order
from glassformer.server.playground.library import Library
from glassformer.server.playground.passes import Asked, Model, Passes, Text, ask, text_for
from glassformer.server.playground.runs import Run
from glassformer.server.playground.writing import NextToken, next_token
from glassformer.server.refusals import RefusalError
from glassformer.server.worker import Worker
from glassformer.translation.translator import Result

T = TypeVar("T")

_ENDING = re.compile(r"(\.[a-z0-9]{1,5}){0,2}$")


class _Nothing(msgspec.Struct):
    pass


class _Trace(msgspec.Struct):
    of: Asked
    names: Annotated[list[str], msgspec.Meta(max_length=2000)] = []


class _Lens(msgspec.Struct):
    of: Asked
    word: Text | None = None


class _Patch(msgspec.Struct):
    of: Asked
    versus: Text
    word: Text | int  # or a token's id
    instead: Text | int
    by: Literal["token", "head"]


class _Heads(msgspec.Struct):
    of: Asked
    attention: str
    query: Text
    key: Text


class _Translate(Model, frozen=True):
    text: str


class _Document(Model, frozen=True):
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
        self._run: Run | None = None
        self._library = Library(models.device)
        asking = self.about, self.trace, self.arrays, self.save, self.lens, self.patch, self.heads
        using = self.step, self.translate, self.document
        training = self.train, self.progress, self.stop, self.download, self.delete
        answers: list[Callable[..., Awaitable[Any]]] = [*asking, *using, *training]
        self.routes = [Route("/", self.page), *map(self._route, answers)]

    def _route(self, answer: Callable[..., Awaitable[Any]]) -> Route:
        """`asked` comes as JSON: in the body or, where that is a file's `content`, in the query."""
        hints = get_type_hints(answer)

        async def endpoint(request: Request) -> Response:
            require_key(self._key, request)
            body = await request.body()
            file = [body] if "content" in hints else []
            try:
                given = request.query_params.get("asked", "") if file else body
                asked = msgspec.json.decode(given, type=hints["asked"])
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                raise RefusalError(400, f"Invalid request: {error}") from error
            found = await answer(asked, *file)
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

    async def about(self, asked: _Nothing) -> dict[str, Any]:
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
            "suffixes": documents.SUFFIXES,
            "mostBytes": limits.FILE_BYTES,
        }

    async def trace(self, asked: _Trace) -> dict[str, Any]:
        """With those of the named arrays that it has, which saves the page some round trips."""

        def answer(direction: Direction) -> dict[str, Any]:
            plain = self._passes.get(direction, msgspec.structs.replace(asked.of, changes=()))
            found = self._passes.get(direction, asked.of)
            arrays = found.arrays.packed([x for x in asked.names if x in found.arrays.names])
            original = asked.of.changes and {
                "output": plain.description["output"],
                "predictions": plain.description["predictions"],
                "chances": [plain.chance_of(plain), found.chance_of(plain)],
            }
            return {"about": found.description | {"original": original or None}, "arrays": arrays}

        return await self._with_model(asked.of, answer)

    async def arrays(self, asked: _Trace) -> dict[str, Any]:
        return await self._with_model(
            asked.of, lambda one: self._passes.get(one, asked.of).arrays.packed(asked.names)
        )

    async def save(self, asked: _Trace) -> bytes:
        return await self._with_model(
            asked.of, lambda one: whole_page(self._passes.get(one, asked.of).recording, None)
        )

    async def lens(self, asked: _Lens) -> dict[str, Any]:
        return await self._question(
            asked.of, lambda one: ask(one, asked.of, "lens", word=asked.word)
        )

    async def patch(self, asked: _Patch) -> dict[str, Any]:
        def answer(one: Direction) -> dict[str, Any]:
            words = {"word": asked.word, "instead": asked.instead, "by": asked.by}
            return ask(one, asked.of, "patch", versus=text_for(one, asked.versus), **words)

        return await self._question(asked.of, answer)

    async def heads(self, asked: _Heads) -> dict[str, Any]:
        words = {"query": asked.query, "key": asked.key, "attention": asked.attention}
        return await self._question(asked.of, lambda one: ask(one, asked.of, "heads", **words))

    async def step(self, asked: NextToken) -> dict[str, Any]:
        return await self._question(asked.of, lambda one: next_token(one, asked))

    async def translate(self, asked: _Translate) -> dict[str, Any]:
        (result,) = await self._worker.translate(
            await self._direction(asked), [asked.text], 1, True
        )
        return describe_translation(asked.text, result)

    async def document(self, asked: _Document, content: bytes) -> dict[str, Any]:
        direction, passages = await self._direction(asked), list[dict[str, Any]]()

        async def translate(texts: list[str]) -> list[Result]:
            results = await self._worker.translate(direction, texts, 1, True)
            passages.extend(map(describe_translation, texts, results))
            return results

        done, warnings = await documents.translate_file(translate, asked.name, content)
        return {"passages": passages, "warnings": warnings, "file": base64.b64encode(done).decode()}

    async def train(self, asked: _Train, content: bytes) -> None:
        if self._run and self._run.is_going:
            raise RefusalError(409, "A model is already being trained. Stop it first.")
        toy = None if content else toys.TOYS.get(asked.name)
        title = toy.title if toy else PureWindowsPath(asked.name).name[-200:]
        model, device = str(self._library.new_folder(title)), str(self._models.device)
        order = partial(Order, title=title, model=model, device=device)
        if toy:
            content, watch = toy.table().encode(), " => ".join(toy.example)
            plan = order(
                file="pairs.tsv", steps=toy.steps, watch=watch, settings=toys.SETTINGS, threads=1
            )
        else:
            ending = _ENDING.search(title.lower())
            assert ending is not None
            threads = torch.get_num_threads()
            plan = order(file=f"pairs{ending[0]}", minutes=asked.minutes, threads=threads)
        self._forget_run()
        self._run = Run(content, plan)

    async def progress(self, asked: _Progress) -> dict[str, Any] | None:
        run = self._run
        return None if run is None else run.report(asked.moments * (asked.name == run.name))

    async def stop(self, asked: _Nothing) -> None:
        if self._run:
            self._run.stop()

    async def download(self, asked: Model) -> bytes:
        return await self._worker.run(partial(self._library.archive, asked.model))

    async def delete(self, asked: Model) -> None:
        await self._worker.run(partial(self._library.delete, asked.model))
        if self._run and self._run.name == asked.model:
            self._forget_run()

    def _forget_run(self) -> None:
        if self._run:
            self._run.close()
        self._run = None

    async def _direction(self, asked: Model) -> Direction:
        name = asked.model
        if name not in self._models.checkpoints:
            return await self._worker.run(partial(self._library.open, name))
        directions = self._models.by_model[name]
        if asked.languages is None:
            return next(iter(directions.values()), Direction(name, self._models.checkpoints[name]))
        if asked.languages not in directions:
            raise RefusalError(400, f"{name} does not translate between these languages.")
        return directions[asked.languages]

    async def _with_model(self, asked: Model, work: Callable[[Direction], T]) -> T:
        direction = await self._direction(asked)
        if is_instruction_tuned(direction.checkpoint):  # only Translate tells it to translate
            direction = replace(direction, prefix=None)
        return await self._worker.run(partial(work, direction))

    async def _question(
        self, asked: Model, work: Callable[[Direction], dict[str, Any]]
    ) -> dict[str, Any]:
        with collecting() as warnings:
            return await self._with_model(asked, work) | {"warnings": list(dict.fromkeys(warnings))}
