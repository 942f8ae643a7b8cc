"""What stands before every route: who may ask, how much, and for how long."""

import asyncio
import hmac
import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from glassformer.errors import GlassformerError
from glassformer.server import limits
from glassformer.server.refusals import RefusalError, busy, is_openai, refuse

# A page from anywhere may translate text, as browser extensions do. It may do nothing else.
_OPEN = ("/translate", "/detect", "/languages", "/frontend/settings", "/health")
_UPLOAD_BYTES = {
    "/translate_file": limits.FILE_BYTES,
    "/playground/columns": limits.FILE_BYTES,
    "/playground/document": limits.FILE_BYTES,
    "/playground/train": limits.FILE_BYTES,
    "/playground/upload": limits.MEDIA_BYTES,
}


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host or "").is_loopback
    return host == "localhost"


def require_key(key: str | None, request: Request, sent: object = None) -> None:
    """`sent` is LibreTranslate's parameter. Either protocol may use a bearer token."""
    if key is None:
        return
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    given = str(sent or (token.strip() if scheme.lower() == "bearer" else ""))
    if not hmac.compare_digest(given.encode(errors="replace"), key.encode(errors="replace")):
        status = 401 if is_openai(request.url.path) else 403 if given else 400
        message = "The API key is wrong." if given else "This server needs an API key."
        raise RefusalError(status, message, code="invalid_api_key")


class Guard:
    def __init__(self, app: ASGIApp, has_key: bool) -> None:
        self._app, self._has_key = app, has_key
        self._requests = self._bytes = 0
        self._arriving: dict[asyncio.Timeout, bytearray] = {}  # oldest first
        self._open = CORSMiddleware(
            self._guarded,
            allow_origin_regex=".*",
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "Content-Type"],
            allow_credentials=True,
            max_age=20 * 24 * 3600,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        else:
            await (self._open if scope["path"] in _OPEN else self._guarded)(scope, receive, send)

    async def _guarded(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = False

        async def noting(message: Message) -> None:
            nonlocal started
            started = True
            await send(message)

        try:
            self._check_names(scope["path"], Headers(scope=scope))
            await self._admitted(scope, receive, noting)
            return
        except ClientDisconnect:
            return
        except GlassformerError as error:
            refusal = error
        except TimeoutError:
            seconds = limits.ANSWER_SECONDS
            refusal = RefusalError(504, f"The answer took over {seconds} seconds. Ask for less.")
        if not started:
            await refuse(scope["path"], refusal)(scope, receive, send)

    def _check_names(self, path: str, headers: Headers) -> None:
        host, origin = headers.get("host", ""), headers.get("origin")
        try:
            name, own = urlsplit(f"//{host}").hostname, urlsplit(origin or "").netloc == host
        except ValueError:
            raise RefusalError(400, "The Host or Origin header is malformed.") from None
        # Another site can point its own name at this machine, and then count as the same origin.
        if not (self._has_key or is_loopback(name)):
            raise RefusalError(403, "Without an API key, this server answers only as localhost.")
        if origin is not None and not own and path not in _OPEN:
            raise RefusalError(403, "A page from another site may only translate text.")

    async def _admitted(self, scope: Scope, receive: Receive, send: Send) -> None:
        """A request takes a place only once it is whole, since its key may be its last field."""
        body = bytearray()
        try:
            await self._read(Request(scope, receive), body)
            if self._requests >= limits.REQUESTS_IN_FLIGHT:
                raise busy()
            self._requests += 1
            try:
                await self._while_client_waits(scope, bytes(body), receive, send)
            finally:
                self._requests -= 1
        finally:
            self._free(body)

    async def _read(self, request: Request, body: bytearray) -> None:
        most = _UPLOAD_BYTES.get(request.scope["path"], limits.BODY_BYTES)
        too_large = RefusalError(400, f"The request is larger than {most >> 20} MB.")
        if int(request.headers.get("content-length", 0)) > most:
            raise too_large
        timeout = asyncio.timeout(limits.BODY_SECONDS)
        try:
            async with timeout:
                self._arriving[timeout] = body
                async for chunk in request.stream():
                    if len(body) + len(chunk) > most:
                        raise too_large
                    if timeout not in self._arriving:  # it has had to make room
                        raise TimeoutError
                    self._make_room(len(chunk), body)
                    body += chunk
                    self._bytes += len(chunk)
        except TimeoutError:
            raise RefusalError(408, "The request came too slowly.") from None
        finally:
            self._arriving.pop(timeout, None)

    def _make_room(self, size: int, for_body: bytearray) -> None:
        """Bodies that are still unfinished give way, oldest first, so they lock nobody out."""
        while self._bytes + size > limits.BYTES_IN_FLIGHT:
            others = (x for x, body in self._arriving.items() if body and body is not for_body)
            if (oldest := next(others, None)) is None:
                raise busy()
            self._free(self._arriving.pop(oldest))
            if not oldest.expired():
                oldest.reschedule(0)

    def _free(self, body: bytearray) -> None:
        self._bytes -= len(body)
        body.clear()

    async def _while_client_waits(
        self, scope: Scope, body: bytes, receive: Receive, send: Send
    ) -> None:
        """Once the body is read, all that can still come is the news that the client has left."""
        messages = asyncio.Queue[Message]()
        messages.put_nowait({"type": "http.request", "body": body})
        work = asyncio.ensure_future(self._app(scope, messages.get, send))
        left = asyncio.ensure_future(receive())
        try:
            done, _ = await asyncio.wait(
                (work, left), timeout=limits.ANSWER_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            work.cancel()
            left.cancel()
        if not done:
            raise TimeoutError
        if work in done:
            work.result()
