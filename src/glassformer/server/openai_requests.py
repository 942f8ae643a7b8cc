"""What an OpenAI-style request may ask. A field is heeded, idle, refused or reported."""

from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from glassformer.server import limits
from glassformer.server.refusals import RefusalError

TokenCount = Annotated[int, msgspec.Meta(ge=0, le=limits.TOKENS)]
Stop = Annotated[str, msgspec.Meta(max_length=200)]

# About billing, caching and speed
_HARMLESS = {
    *("user", "metadata", "store", "service_tier", "safety_identifier", "prediction"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options", "cache_prompt"),
    "parallel_tool_calls",
}
# What is not supported, with the values that ask for nothing. Clients send them as defaults.
_IDLE: dict[str, list[object]] = {
    "frequency_penalty": [0],
    "presence_penalty": [0],
    "min_p": [0],
    "add_special_tokens": [True],
    "logit_bias": [{}],
    "suffix": [""],
    "best_of": [1],
    "echo": [False],
    "logprobs": [False],
    "top_logprobs": [0],
    "response_format": [{}, {"type": "text"}],
    "modalities": [["text"]],
    "reasoning_effort": ["none"],
    "verbosity": ["medium"],
    "tools": [[]],
    "tool_choice": ["none", "auto"],
    "functions": [[]],
    "function_call": ["none", "auto"],
}


class OpenAIRequest(msgspec.Struct, kw_only=True):
    model: str
    max_tokens: TokenCount | None = None
    temperature: Annotated[float, msgspec.Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    top_k: Annotated[int, msgspec.Meta(ge=-1, le=2**31)] | None = None
    repetition_penalty: Annotated[float, msgspec.Meta(ge=0.01, le=100)] | None = None
    n: Annotated[int, msgspec.Meta(ge=1, le=limits.CHOICES)] = 1
    seed: int | None = None
    stop: Stop | Annotated[list[Stop], msgspec.Meta(max_length=limits.STOPS)] = []
    stream: bool = False
    stream_options: dict[str, Any] = {}
    warnings: list[str] = []  # about the request, for its answer

    @property
    def stops(self) -> list[str]:
        return list(filter(None, [self.stop] if isinstance(self.stop, str) else self.stop))

    @property
    def sampling(self) -> dict[str, Any]:
        if self.top_p == 0:  # which keeps only the likeliest token
            return {"temperature": 0.0}
        top_k = 0 if self.top_k == -1 else self.top_k
        return {"temperature": self.temperature, "top_p": self.top_p, "top_k": top_k}


class CompletionRequest(OpenAIRequest, kw_only=True):
    prompt: str | Annotated[list[str | int | list[int]], msgspec.Meta(min_length=1)]
    echo: bool = False
    logprobs: Annotated[int, msgspec.Meta(ge=0, le=20)] | None = None


class _TextPart(msgspec.Struct):
    type: Literal["text"]
    text: str


class _Message(msgspec.Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_TextPart] | None = None
    tool_calls: list[dict[str, Any]] | None = None


class ChatRequest(OpenAIRequest, kw_only=True):
    messages: Annotated[list[dict[str, Any]], msgspec.Meta(min_length=1)]
    max_completion_tokens: TokenCount | None = None
    continue_final_message: bool = False
    add_generation_prompt: bool | None = None

    def __post_init__(self) -> None:
        if self.continue_final_message and self.add_generation_prompt:
            raise ValueError("continue_final_message needs add_generation_prompt to be false")
        if self.max_completion_tokens is not None:
            self.max_tokens = self.max_completion_tokens
        self.messages = [_for_template(one, at) for at, one in enumerate(self.messages, 1)]

    @property
    def ending(self) -> Literal["new turn", "closed", "open"]:
        if self.continue_final_message:
            return "open"
        return "closed" if self.add_generation_prompt is False else "new turn"


A = TypeVar("A", bound=OpenAIRequest)


def parsed(body: bytes, kind: type[A]) -> A:
    try:
        sent = msgspec.json.decode(body, type=dict[str, Any])
        given = {name: value for name, value in sent.items() if value is not None}
        request = msgspec.convert(given | {"warnings": []}, kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise RefusalError(400, f"Invalid request: {error}") from error
    passed = {*kind.__struct_fields__, *_HARMLESS}
    for offered, choice in (("tools", "tool_choice"), ("functions", "function_call")):
        if given.get(choice) == "none":
            passed.add(offered)
    for name, value in given.items():
        if name not in passed and name not in _IDLE:
            request.warnings.append(f"The field '{name:.40}' is unknown, and was ignored.")
        elif name not in passed and value not in _IDLE[name]:
            message = f"This server does not support {name:.40} here. Leave it out."
            raise RefusalError(400, message, name[:40])
    return request


def _for_template(given: dict[str, Any], number: int) -> dict[str, Any]:
    """As transformers hands it to a chat template, with whatever else it holds."""
    try:
        one = msgspec.convert(given, _Message)
    except msgspec.ValidationError as error:
        raise ValueError(f"{error}, in message {number}") from error
    for call in one.tool_calls or ():
        with suppress(KeyError, TypeError, ValueError):
            call["function"]["arguments"] = msgspec.json.decode(call["function"]["arguments"])
    content = one.content or ""
    return {name: value for name, value in given.items() if value} | {
        "role": "system" if one.role == "developer" else one.role,
        "content": content if isinstance(content, str) else "\n".join(x.text for x in content),
    }
