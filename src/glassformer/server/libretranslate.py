"""The routes of LibreTranslate's API."""

import asyncio
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import Annotated, Any, Literal
from urllib.parse import quote

import msgspec
from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from glassformer.api.directions import Models, Result, untranslated
from glassformer.api.documents import SUFFIXES, file_upload, html_upload
from glassformer.api.languages import Detector, Guess, describe_language
from glassformer.api.stored_files import StoredFile, StoredFiles
from glassformer.errors import collecting
from glassformer.server import documents, limits
from glassformer.server.parameters import parameters
from glassformer.server.refusals import RefusalError
from glassformer.server.threads import in_thread
from glassformer.server.worker import Worker, require_short

Text = Annotated[str, msgspec.Meta(min_length=1)]


class _DetectRequest(msgspec.Struct):
    q: Text | Annotated[list[str], msgspec.Meta(min_length=1)]

    @property
    def texts(self) -> list[str]:
        return [self.q] if isinstance(self.q, str) else self.q


class _TranslateRequest(_DetectRequest):
    source: Text
    target: Text
    format: Literal["text", "html"] = "text"
    alternatives: Annotated[int, msgspec.Meta(ge=0, le=limits.ALTERNATIVES)] = 0


class _FileRequest(msgspec.Struct):
    file: Any
    source: Text
    target: Text


class _LanguageRouter:
    """One request's languages. With `auto`, each text goes by the language that it is in."""

    def __init__(self, models: Models, worker: Worker, source: str, target: str) -> None:
        self._models, self._worker = models, worker
        self._direction = None if source.lower() == "auto" else models.direction(source, target)
        self._sources, self._target = ([], "") if self._direction else models.leading_to(target)
        self.whole: Guess | None = None
        self.guesses: list[Guess] = []

    @property
    def needs_nothing(self) -> bool:
        return bool(self.guesses) and all(one.language == self._target for one in self.guesses)

    async def translate(self, texts: Sequence[str], n_best: int | None = None) -> list[Result]:
        if self._direction:
            return await self._worker.translate(self._direction, texts, n_best)
        require_short(texts)
        detector = await asyncio.to_thread(Detector, self._sources, [self._target])
        self.whole, self.guesses = await in_thread(detector.each, texts)
        by_language: dict[str, list[str]] = {}
        for text, guess in zip(texts, self.guesses, strict=True):
            by_language.setdefault(guess.language, []).append(text)
        if self.whole.language not in (*self._sources, self._target):
            raise RefusalError(
                400, f"{self._unserved(self.whole.language)}. If it is not, name its source."
            )
        done = {x: iter(await self._from(x, some, n_best)) for x, some in by_language.items()}
        return [next(done[guess.language]) for guess in self.guesses]

    async def _from(self, language: str, texts: list[str], n_best: int | None) -> list[Result]:
        if language != self._target and language in self._sources:
            direction = self._models.direction(language, self._target)
            return await self._worker.translate(direction, texts, n_best)
        return untranslated(texts, None if language == self._target else self._unserved(language))

    def _unserved(self, language: str) -> str:
        name = describe_language(language)["name"]
        return f"The text seems to be {name}, which no model here translates to {self._target}"


class LibreTranslate:
    def __init__(self, models: Models, worker: Worker, key: str | None) -> None:
        self._models, self._worker, self._key = models, worker, key
        self._downloads = StoredFiles(limits.STORED_BYTES, limits.FILE_SECONDS)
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
        with collecting() as ignored:
            body, answer = await parameters(request, _TranslateRequest, self._key), dict[str, Any]()
        require_short(texts := body.texts)
        router = _LanguageRouter(self._models, self._worker, body.source, body.target)
        if body.format == "html":
            done = await documents.translate_uploads(
                router.translate, list(map(html_upload, texts))
            )
            done = [(text, []) for text in texts] if router.needs_nothing else done
            answer["translatedText"], warnings = zip(*done, strict=True)
            guesses = [router.whole] * len(texts)
            others: list[list[str]] = [[] for _ in texts]
        else:
            results = await router.translate(texts)
            guesses = [*router.guesses]
            answer["translatedText"] = [one.translations[0].text for one in results]
            warnings = tuple([x.message for x in one.problems] for one in results)
            if body.alternatives:  # a wider beam could change the translation itself
                more = await router.translate(texts, body.alternatives + 1)
                others = [
                    _others(*pair)[: body.alternatives] for pair in zip(results, more, strict=True)
                ]
        if router.whole:
            answer["detectedLanguage"] = [one._asdict() for one in guesses if one]
        answer |= {"alternatives": others} if body.alternatives else {}
        warnings = tuple([*ignored, *one] for one in warnings)
        answer |= {"warnings": warnings} if any(warnings) else {}
        is_one = isinstance(body.q, str)
        return JSONResponse({key: each[0] if is_one else each for key, each in answer.items()})

    async def translate_file(self, request: Request) -> Response:
        with collecting() as ignored:
            body = await parameters(request, _FileRequest, self._key)
        if not (isinstance(body.file, UploadFile) and body.file.filename):
            raise RefusalError(400, "Send the file as a part of a multipart form, with its name.")
        name = PureWindowsPath(body.file.filename).name
        content = await body.file.read()
        await request.close()
        router = _LanguageRouter(self._models, self._worker, body.source, body.target)
        uploads = [file_upload(name, content)]
        ((done, warnings),) = await documents.translate_uploads(router.translate, uploads)
        if router.needs_nothing:
            done, warnings = content, []
        warnings = [*ignored, *warnings]
        address = request.url_for(
            "download_file", token=self._downloads.add(StoredFile(name, done))
        )
        answer = {"translatedFileUrl": str(address)}
        return JSONResponse(answer | {"warnings": warnings} if warnings else answer)

    async def download_file(self, request: Request) -> Response:
        if (file := self._downloads.get(request.path_params["token"])) is None:
            raise RefusalError(404, "There is no such file, or it has expired. Translate it again.")
        headers = {
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}",
            "X-Content-Type-Options": "nosniff",
        }
        return Response(file.content, headers=headers, media_type="application/octet-stream")

    async def detect(self, request: Request) -> Response:
        texts = (await parameters(request, _DetectRequest, self._key)).texts
        sources = [code for code, targets in self._targets.items() if targets]
        detector = await asyncio.to_thread(Detector, sources, self._targets)
        return JSONResponse([(await asyncio.to_thread(detector.among_served, texts))._asdict()])

    async def languages(self, _: Request) -> Response:
        return JSONResponse(
            [describe_language(code) | {"targets": x} for code, x in self._targets.items()]
        )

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
                "supportedFilesFormat": SUFFIXES,
                "language": {
                    "source": describe_language(source),
                    "target": describe_language(target),
                },
            }
        )

    async def suggest(self, _: Request) -> Response:
        raise RefusalError(403, "Suggestions are switched off.")

    async def health(self, _: Request) -> Response:
        return JSONResponse({"status": "ok"})


def _others(best: Result, more: Result) -> list[str]:
    texts = dict.fromkeys(one.text for one in more.translations)
    return [text for text in texts if text.strip() and text != best.translations[0].text]
