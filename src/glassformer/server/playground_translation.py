"""The routes of the playground's Translate. Each answers with one part, so the page can stop."""

import base64
from functools import partial
from typing import Annotated, Any

import msgspec

from glassformer.api.directions import Direction, Result
from glassformer.api.playground.explorer import Explorer
from glassformer.api.playground.library import NotFoundError
from glassformer.api.playground.requests import ModelRequest
from glassformer.api.playground.translations import (
    Document,
    describe_translation,
    part_from,
    typed_parts,
)
from glassformer.api.stored_files import StoredFile, StoredFiles
from glassformer.server import limits
from glassformer.server.threads import in_thread
from glassformer.server.worker import Worker, require_short


class _PartRequest(ModelRequest, frozen=True, kw_only=True):
    joins: bool | None = None  # wrapped lines; None leaves it to how the text looks
    start: Annotated[int, msgspec.Meta(ge=0)] = 0


class _TextRequest(_PartRequest, frozen=True, kw_only=True):
    text: str


class _PassagesRequest(_PartRequest, frozen=True, kw_only=True):
    file: str  # its token


class _DocumentRequest(msgspec.Struct):
    name: Annotated[str, msgspec.Meta(max_length=1000)]


class Translating:
    def __init__(self, explorer: Explorer, worker: Worker) -> None:
        self._explorer, self._worker = explorer, worker
        self._uploads = StoredFiles(limits.DOCUMENTS * limits.FILE_BYTES)
        self._documents: dict[_PassagesRequest, Document] = {}  # the latest comes last

    async def translate(self, request: _TextRequest) -> dict[str, Any]:
        require_short([request.text])
        direction = await self._direction(request)
        is_prose = direction.checkpoint.prose
        parts, joins = await in_thread(typed_parts, request.text, request.joins, is_prose)
        text = parts[request.start] if request.start < len(parts) else ""
        (result,) = await self._results(direction, [text])
        place = {"next": request.start + 1, "total": len(parts), "joins": joins}
        return describe_translation(text, result, {}) | place

    async def document(self, request: _DocumentRequest, content: bytes) -> str:
        """The file's token. One that cannot be translated is refused, and displaces no other."""
        file = StoredFile(request.name, content)
        require_short((await in_thread(Document, file, False, False)).texts)
        return self._uploads.add(file)

    async def passages(self, request: _PassagesRequest) -> dict[str, Any]:
        """The last part comes with the translated file."""
        direction = await self._direction(request)
        document = await self._opened(msgspec.structs.replace(request, start=0), direction)
        part, total = part_from(document.texts, request.start), len(document.texts)
        # Earlier parts are lacking too, if newer documents have displaced this one meanwhile.
        lacking = [n for n in range(min(part.stop, total)) if n not in document.results]
        results = await self._results(direction, [document.texts[n] for n in lacking])
        document.results.update(zip(lacking, results, strict=True))
        answer = {"next": part.stop, "total": total, "joins": document.joins}
        whole: dict[str, Any] = {}
        if part.stop >= total:
            content, warnings = await in_thread(document.translated)
            whole = {"file": base64.b64encode(content).decode(), "warnings": warnings}
        return {"passages": document.described(part), **answer, **whole}

    async def _opened(self, key: _PassagesRequest, direction: Direction) -> Document:
        if (document := self._documents.pop(key, None)) is None:
            if (file := self._uploads.get(key.file)) is None:
                raise NotFoundError("The server no longer has this document. Drop it again.")
            document = await in_thread(Document, file, key.joins, direction.checkpoint.prose)
        self._documents[key] = document
        if len(self._documents) > limits.DOCUMENTS:
            del self._documents[next(iter(self._documents))]
        return document

    async def _direction(self, request: ModelRequest) -> Direction:
        return await self._worker.run(partial(self._explorer.direction, request))

    async def _results(self, direction: Direction, texts: list[str]) -> list[Result]:
        return await self._worker.translate(direction, texts, n_best=1, aligned=True)
