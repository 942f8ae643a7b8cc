"""The routes of OpenAI's API for completions and chat."""

import asyncio
import json
import secrets
import time
from collections import deque
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing
from functools import partial
from itertools import product
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from glassformer.api.completions import (
    Checkpoint,
    Completion,
    CompletionPrompt,
    read_prompt,
    why_no_completions,
)
from glassformer.api.directions import Models
from glassformer.errors import GlassformerError, collecting
from glassformer.server import limits
from glassformer.server.completions import StreamedChoice
from glassformer.server.guard import require_key
from glassformer.server.openai_requests import ChatRequest, CompletionRequest, OpenAIRequest, parsed
from glassformer.server.refusals import RefusalError, openai_error
from glassformer.server.worker import Worker


class OpenAI:
    def __init__(self, models: Models, worker: Worker, key: str | None) -> None:
        self._models, self._worker, self._key = models.checkpoints, worker, key
        self._conversations = deque[Any](maxlen=limits.CONVERSATIONS)  # their caches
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
        names = [name for name, one in self._models.items() if not why_no_completions(one)]
        return JSONResponse({"object": "list", "data": [{"id": x, **about} for x in names]})

    async def completions(self, request: Request) -> Response:
        require_key(self._key, request)
        body = parsed(await request.body(), CompletionRequest)
        model, given = self._model(body.model), body.prompt
        if body.logprobs is not None and (body.stream or model.config.is_encoder_decoder):
            raise RefusalError(
                400, "logprobs is for a decoder-only model, without stream.", "logprobs"
            )
        listed = [given] if isinstance(given, str) or isinstance(given[0], int) else given
        if len(listed) * body.n > limits.CHOICES:
            raise RefusalError(400, f"The prompts times n may be up to {limits.CHOICES}.", "n")
        prompts, texts = zip(*(read_prompt(model, one) for one in listed), strict=True)
        echoes = [text if body.echo else "" for text in texts for _ in range(body.n)]
        return await self._answer(body, prompts, echoes)

    async def chat(self, request: Request) -> Response:
        require_key(self._key, request)
        body = parsed(await request.body(), ChatRequest)
        return await self._answer(body, [body.messages], [""] * body.n)

    def _model(self, name: str) -> Checkpoint:
        if name not in self._models:
            message = f"There is no model '{name[:200]}' here. See /v1/models."
            raise RefusalError(404, message, "model", "model_not_found")
        if reason := why_no_completions(self._models[name]):
            raise RefusalError(
                404, f"{name} has no completions: {reason}.", "model", "model_not_found"
            )
        return self._models[name]

    async def _answer(
        self, body: OpenAIRequest, prompts: Sequence[CompletionPrompt], echoes: list[str]
    ) -> Response:
        is_chat = isinstance(body, ChatRequest)
        complete = partial(
            Completion,
            self._model(body.model),
            earlier=self._conversations,
            repetition_penalty=body.repetition_penalty,
            chat=is_chat,
            ending=body.ending if isinstance(body, ChatRequest) else "new turn",
            max_tokens=body.max_tokens or None,
            **body.sampling,
        )
        seeds = [None if body.seed is None else (body.seed + n) % 2**63 for n in range(body.n)]
        choices = []
        with collecting() as warnings:
            for prompt, seed in product(prompts, seeds):
                completion = await self._worker.run(partial(complete, prompt, seed=seed))
                choices.append(StreamedChoice(completion, body.stops, silent=body.max_tokens == 0))
        warnings = [*body.warnings, *warnings]
        of_chat = "chat.completion.chunk" if body.stream else "chat.completion"
        about = {
            "id": f"{'chatcmpl' if is_chat else 'cmpl'}-{secrets.token_hex(12)}",
            "object": of_chat if is_chat else "text_completion",
            "created": int(time.time()),
            "model": body.model,
            **({"warnings": list(dict.fromkeys(warnings))} if warnings else {}),
        }
        if body.stream:
            events = self._events(body, about, choices, echoes)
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
            if isinstance(body, CompletionRequest) and body.logprobs is not None:
                written[-1]["logprobs"] = await choice.log_probabilities(
                    self._worker, body.logprobs, body.echo
                )
        return JSONResponse(about | {"choices": written, "usage": _usage(choices, body.n)})

    async def _events(
        self,
        body: OpenAIRequest,
        about: dict[str, Any],
        choices: list[StreamedChoice],
        echoes: list[str],
    ) -> AsyncIterator[str]:
        is_chat = isinstance(body, ChatRequest)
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
        if body.stream_options.get("include_usage"):
            yield _data(about | {"choices": [], "usage": _usage(choices, body.n)})
        yield "data: [DONE]\n\n"


def _entry(index: int, finish_reason: str | None, content: Mapping[str, Any]) -> dict[str, Any]:
    return {"index": index, **content, "logprobs": None, "finish_reason": finish_reason}


def _usage(choices: list[StreamedChoice], n: int) -> dict[str, int]:
    read = sum(len(one.completion.read) for one in choices[::n])
    written = sum(len(one.completion.counted) for one in choices)
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def _data(content: object) -> str:
    return f"data: {json.dumps(content)}\n\n"
