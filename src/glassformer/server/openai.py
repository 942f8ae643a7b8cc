"""The routes of OpenAI's API for completions and chat."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.inputs import checked_ids
from glassformer.errors import GlassformerError, collecting
from glassformer.generation.generate import Prompt, Writer
from glassformer.server import limits
from glassformer.server.completions import Choice
from glassformer.server.guard import require_key
from glassformer.server.logprobs import log_probabilities
from glassformer.server.models import Models
from glassformer.server.openai_requests import Asked, Chat, Completion, parsed
from glassformer.server.refusals import RefusalError, openai_error
from glassformer.server.worker import Worker


class OpenAI:
    def __init__(self, models: Models, worker: Worker, key: str | None) -> None:
        self._models, self._worker, self._key = models.writers, worker, key
        self._started = int(time.time())
        self.routes = [
            Route("/v1/models", self.models),
            Route("/v1/models/{name:path}", self.models),
            Route("/v1/completions", self.completions, methods=["POST"]),
            Route("/v1/chat/completions", self.chat, methods=["POST"]),
        ]

    async def models(self, request: Request) -> Response:
        require_key(self._key, request)
        about = {"object": "model", "created": self._started, "owned_by": "glassformer"}
        if (name := request.path_params.get("name")) is not None:
            self._model(name)
            return JSONResponse({"id": name, **about})
        return JSONResponse({"object": "list", "data": [{"id": x, **about} for x in self._models]})

    async def completions(self, request: Request) -> Response:
        require_key(self._key, request)
        asked = parsed(await request.body(), Completion)
        checkpoint, given = self._model(asked.model), asked.prompt
        if asked.logprobs is not None and (asked.stream or checkpoint.config.is_encoder_decoder):
            raise RefusalError(
                400, "logprobs is for a decoder-only model, without stream.", "logprobs"
            )
        tokenizer = checkpoint.source_tokenizer
        listed = [given] if isinstance(given, str) or isinstance(given[0], int) else given
        if len(listed) * asked.n > limits.CHOICES:
            raise RefusalError(400, f"The prompts times n may be up to {limits.CHOICES}.", "n")
        prompts = [x if isinstance(x, str) else checked_ids(x, len(tokenizer)) for x in listed]
        texts = [x if isinstance(x, str) else tokenizer.decode(x) for x in prompts]
        echoes = [text if asked.echo else "" for text in texts for _ in range(asked.n)]
        return await self._answer(asked, prompts, echoes)

    async def chat(self, request: Request) -> Response:
        require_key(self._key, request)
        asked = parsed(await request.body(), Chat)
        return await self._answer(asked, [asked.messages], [""] * asked.n)

    def _model(self, name: str) -> Checkpoint:
        if name not in self._models:
            message = f"There is no model '{name[:200]}' here. See /v1/models."
            raise RefusalError(404, message, "model", "model_not_found")
        return self._models[name]

    async def _answer(self, asked: Asked, prompts: Sequence[Prompt], echoes: list[str]) -> Response:
        checkpoint, is_chat = self._model(asked.model), isinstance(asked, Chat)
        decoding = checkpoint.decoding.override(repetition_penalty=asked.repetition_penalty)
        writer = partial(
            Writer,
            replace(checkpoint, decoding=decoding),
            chat=is_chat,
            ending=asked.ending if isinstance(asked, Chat) else "new turn",
            max_tokens=asked.max_tokens or None,
            earlier=self._worker.conversations,
            **asked.sampling,
        )
        seeds = [None if asked.seed is None else (asked.seed + n) % 2**63 for n in range(asked.n)]
        choices = [
            Choice(writer(seed=seed), prompt, asked.stops, silent=asked.max_tokens == 0)
            for prompt in prompts
            for seed in seeds
        ]
        with collecting() as warnings:
            for choice in choices:
                await choice.start(self._worker)
        warnings = [*asked.warnings, *warnings]
        about = {
            "id": f"{'chatcmpl' if is_chat else 'cmpl'}-{secrets.token_hex(12)}",
            "object": "chat.completion" + ".chunk" * asked.stream if is_chat else "text_completion",
            "created": int(time.time()),
            "model": asked.model,
            **({"warnings": list(dict.fromkeys(warnings))} if warnings else {}),
        }
        if asked.stream:
            events = self._events(asked, about, choices, echoes)
            return StreamingResponse(
                events, 200, {"Cache-Control": "no-cache"}, "text/event-stream"
            )
        written = []
        for index, (choice, echo) in enumerate(zip(choices, echoes, strict=True)):
            text = echo + "".join([piece async for piece in choice.pieces(self._worker)])
            content = (
                {"message": {"role": "assistant", "content": text}} if is_chat else {"text": text}
            )
            written.append(_entry(index, choice.finish_reason, content))
            if isinstance(asked, Completion) and asked.logprobs is not None:
                written[-1]["logprobs"] = await log_probabilities(
                    self._worker, checkpoint, choice.writer, asked.logprobs, asked.echo
                )
        return JSONResponse(about | {"choices": written, "usage": _usage(choices, asked.n)})

    async def _events(
        self, asked: Asked, about: dict[str, Any], choices: list[Choice], echoes: list[str]
    ) -> AsyncIterator[str]:
        is_chat = isinstance(asked, Chat)
        # Just before the guard would cut the stream off with no word of why
        deadline = asyncio.get_running_loop().time() + 0.95 * limits.ANSWER_SECONDS

        def event(index: int, delta: dict[str, str], reason: str | None = None) -> str:
            content = {"delta": delta} if is_chat else {"text": delta.get("content", "")}
            return _data(about | {"choices": [_entry(index, reason, content)]})

        try:
            for index, (choice, echo) in enumerate(zip(choices, echoes, strict=True)):
                if is_chat or echo:
                    yield event(index, {"role": "assistant", "content": echo})
                async with aclosing(choice.pieces(self._worker)) as pieces:
                    async for piece in pieces:
                        yield event(index, {"content": piece})
                        if asyncio.get_running_loop().time() > deadline:
                            raise RefusalError(504, "The answer took too long. Ask for less.")
                yield event(index, {}, choice.finish_reason)
        except GlassformerError as error:
            yield _data(openai_error(error))
            return
        if asked.stream_options.get("include_usage"):
            yield _data(about | {"choices": [], "usage": _usage(choices, asked.n)})
        yield "data: [DONE]\n\n"


def _entry(index: int, finish_reason: str | None, content: Mapping[str, Any]) -> dict[str, Any]:
    return {"index": index, **content, "logprobs": None, "finish_reason": finish_reason}


def _usage(choices: list[Choice], n: int) -> dict[str, int]:
    read = sum(len(one.writer.read) for one in choices[::n])
    written = sum(len(one.writer.counted) for one in choices)
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def _data(content: object) -> str:
    return f"data: {json.dumps(content)}\n\n"
