"""The routes of LibreTranslate's API."""

import asyncio
from collections.abc import Collection, Sequence
from functools import cache, partial
from pathlib import PureWindowsPath
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import quote

import msgspec
from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from glassformer.checkpoints.codes import language_name, short_code
from glassformer.server import documents, limits
from glassformer.server.guard import require_key
from glassformer.server.models import Models
from glassformer.server.refusals import RefusalError
from glassformer.server.worker import Worker
from glassformer.translation.translator import Result

T = TypeVar("T")
Text = Annotated[str, msgspec.Meta(min_length=1)]

_SAMPLE = 2000  # characters, from which a language is told


class _Detect(msgspec.Struct):
    q: Text | Annotated[list[str], msgspec.Meta(min_length=1)]

    @property
    def texts(self) -> list[str]:
        return [self.q] if isinstance(self.q, str) else self.q


class _Translate(_Detect):
    source: Text
    target: Text
    format: Literal["text", "html"] = "text"
    alternatives: Annotated[int, msgspec.Meta(ge=0, le=limits.ALTERNATIVES)] = 0


class _File(msgspec.Struct):
    file: Any
    source: Text
    target: Text


class LibreTranslate:
    def __init__(self, models: Models, worker: Worker, key: str | None) -> None:
        self._models, self._worker, self._key = models, worker, key
        self._downloads = documents.Downloads()
        self._targets: dict[str, list[str]] = {}
        for source, target in sorted(models.directions):
            self._targets.setdefault(source, []).append(target)
            self._targets.setdefault(target, [])
        self.routes = [
            Route("/translate", self.translate, methods=["POST"]),
            Route("/translate_file", self.translate_file, methods=["POST"]),
            Route("/download_file/{token}", self.download_file),
            Route("/detect", self.detect, methods=["POST"]),
            Route("/languages", self.languages, methods=["GET", "POST"]),
            Route("/frontend/settings", self.settings),
            Route("/suggest", self.suggest, methods=["POST"]),
            Route("/health", self.health),
        ]

    async def translate(self, request: Request) -> Response:
        asked, answer = await self._parameters(request, _Translate), dict[str, Any]()
        source, texts = asked.source, asked.texts
        if sum(map(len, texts)) > limits.CHARACTERS:
            raise RefusalError(
                400, f"The text has over {limits.CHARACTERS:,} characters. Split it."
            )
        if source.lower() == "auto":
            guess = await self._source_of(texts, asked.target)
            source, answer["detectedLanguage"] = guess["language"], [guess] * len(texts)
        direction = self._models.direction(source, asked.target)
        if asked.format == "html":
            translate = partial(self._worker.translate, direction)
            done = [await documents.translate_html(translate, one) for one in texts]
            answer["translatedText"], warnings = zip(*done, strict=True)
            others: list[list[str]] = [[] for _ in texts]
        else:
            results = await self._worker.translate(direction, texts)
            answer["translatedText"] = [one.translations[0].text for one in results]
            warnings = tuple([x.message for x in one.problems] for one in results)
            if asked.alternatives:  # a wider beam could change the translation itself
                more = await self._worker.translate(direction, texts, asked.alternatives + 1)
                others = [
                    _others(*pair)[: asked.alternatives] for pair in zip(results, more, strict=True)
                ]
        answer |= {"alternatives": others} if asked.alternatives else {}
        answer |= {"warnings": warnings} if any(warnings) else {}
        is_one = isinstance(asked.q, str)
        return JSONResponse({key: each[0] if is_one else each for key, each in answer.items()})

    async def translate_file(self, request: Request) -> Response:
        asked = await self._parameters(request, _File)
        if not (isinstance(asked.file, UploadFile) and asked.file.filename):
            raise RefusalError(400, "Send the file as a part of a multipart form, with its name.")
        name, source = PureWindowsPath(asked.file.filename).name, asked.source
        content = await asked.file.read()
        await request.close()
        if source.lower() == "auto":
            if len(sources := self._sources_for(asked.target)) > 1:
                raise RefusalError(400, f"Name the file's language: one of {', '.join(sources)}.")
            (source,) = sources
        translate = partial(self._worker.translate, self._models.direction(source, asked.target))
        done, warnings = await documents.translate_file(translate, name, content)
        address = request.url_for("download_file", token=self._downloads.add(name, done))
        answer = {"translatedFileUrl": str(address)}
        return JSONResponse(answer | {"warnings": warnings} if warnings else answer)

    async def download_file(self, request: Request) -> Response:
        name, content, _ = self._downloads.get(request.path_params["token"])
        headers = {
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
            "X-Content-Type-Options": "nosniff",
        }
        return Response(content, headers=headers, media_type="application/octet-stream")

    async def detect(self, request: Request) -> Response:
        texts = (await self._parameters(request, _Detect)).texts
        return JSONResponse([await asyncio.to_thread(_detected, texts)])

    async def languages(self, _: Request) -> Response:
        return JSONResponse([_named(code) | {"targets": x} for code, x in self._targets.items()])

    async def settings(self, _: Request) -> Response:
        source, target = min(self._models.directions, default=("en", "en"))
        return JSONResponse(
            {
                "charLimit": limits.CHARACTERS,
                "frontendTimeout": 500,
                "apiKeys": self._key is not None,
                "keyRequired": self._key is not None,
                "suggestions": False,
                "filesTranslation": True,
                "supportedFilesFormat": documents.SUFFIXES,
                "language": {"source": _named(source), "target": _named(target)},
            }
        )

    async def suggest(self, _: Request) -> Response:
        raise RefusalError(403, "Suggestions are switched off.")

    async def health(self, _: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def _parameters(self, request: Request, kind: type[T]) -> T:
        try:
            if "json" in request.headers.get("content-type", "").partition(";")[0]:
                given = msgspec.json.decode(await request.body(), type=dict[str, Any])
            else:
                given = {**request.query_params, **await request.form(max_files=1, max_fields=20)}
                if isinstance(given.get("q"), str):
                    given["q"] = given["q"].replace("\r\n", "\n")
            require_key(
                self._key, request, given.get("api_key") or request.query_params.get("api_key")
            )
            present = {name: value for name, value in given.items() if value not in (None, "")}
            return msgspec.convert(present, kind, strict=False)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise RefusalError(400, f"Invalid request: {error}") from error

    def _sources_for(self, target: str) -> list[str]:
        sources = [code for code, to in self._targets.items() if short_code(target) in to]
        if not sources:
            raise RefusalError(400, f"No model here translates to {target}. See /languages.")
        return sources

    async def _source_of(self, texts: Sequence[str], target: str) -> dict[str, Any]:
        return await asyncio.to_thread(_detected, texts, self._sources_for(target))


def _others(best: Result, more: Result) -> list[str]:
    texts = dict.fromkeys(one.text for one in more.translations)
    return [text for text in texts if text.strip() and text != best.translations[0].text]


def _named(code: str) -> dict[str, Any]:
    return {"code": code, "name": language_name(code)}


def _detected(texts: Sequence[str], among: Collection[str] = ()) -> dict[str, Any]:
    """The likeliest language, of all or of some. Its confidence is always against all."""
    sample = " ".join(texts)[:_SAMPLE]
    for code, chance in _identifier().rank(sample) if any(map(str.isalpha, sample)) else ():
        if not among or short_code(code) in among:
            return {"language": short_code(code), "confidence": round(100 * float(chance))}
    return {"language": next(iter(among), "en"), "confidence": 0}


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
