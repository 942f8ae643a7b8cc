"""Putting the routes together, and listening."""

import asyncio
import os
import signal
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from glassformer.api.directions import Models
from glassformer.errors import ConfigError, GlassformerError
from glassformer.server import limits
from glassformer.server.guard import Guard, is_loopback
from glassformer.server.libretranslate import LibreTranslate
from glassformer.server.log import discreetly
from glassformer.server.openai import OpenAI
from glassformer.server.playground import Playground
from glassformer.server.refusals import RefusalError, refuse
from glassformer.server.worker import Worker

KEY_VARIABLE = "GLASSFORMER_API_KEY"
USUAL_PORTS = range(5000, 5020)


def build(models: Models, key: str | None) -> ASGIApp:
    async def refused(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):  # such as an unknown route or a broken form
            error = RefusalError(error.status_code, error.detail)
        if not isinstance(error, GlassformerError):
            error = RefusalError(500, "The server failed. Its log says where.")
        return refuse(request.url.path, error)

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        with worker, suppress(asyncio.CancelledError):  # by a second Ctrl-C
            try:
                yield
            finally:
                playground.close_run()

    worker = Worker()
    routes = LibreTranslate(models, worker, key).routes + OpenAI(models, worker, key).routes
    playground = Playground(models, worker, key)
    handlers = dict.fromkeys((HTTPException, GlassformerError, Exception), refused)
    app = Starlette(
        routes=routes + playground.routes, exception_handlers=handlers, lifespan=lifespan
    )
    return Guard(app, has_key=key is not None)


def listen(host: str, port: int | None, key: str | None) -> socket.socket:
    """Before the models load, so that a mistake shows at once. With no port, any that is free."""
    if key is None and not is_loopback(host):
        raise ConfigError(
            f"Other machines could reach {host or 'that address'}, so it needs a key. "
            f"Set {KEY_VARIABLE} to a long random text, or drop --host."
        )
    if port is None:
        for usual in USUAL_PORTS:
            with suppress(OSError, ConfigError):
                _require_unused(usual)
                return listen(host, usual, key)
        port = 0
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
        # Or an answer's body would wait 40 ms for its headers to be acknowledged.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise ConfigError(
            f"Cannot listen on {host}:{port}: {cause}. Choose another --port or --host."
        ) from error


def _require_unused(port: int) -> None:
    """macOS would let us share AirPlay's port, and then send requests for localhost to AirPlay."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        probe.bind(("", port))  # it never listens


def server_of(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(app, lifespan="on", ws="none", log_config=None, access_log=False)
    config.timeout_graceful_shutdown = limits.BODY_SECONDS + limits.ANSWER_SECONDS
    return uvicorn.Server(config)


def run(app: ASGIApp, listener: socket.socket, ready: Callable[[str], None]) -> None:
    """Until Ctrl-C or SIGTERM, after which it finishes what is in flight."""
    server = server_of(app)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)  # uvicorn raises the signal again as it ends
    host, port, *_ = listener.getsockname()
    ready(f"http://{f'[{host}]' if ':' in host else host}:{port}")
    with discreetly():
        server.run([listener])
