"""Chats: lists of messages, prompts with answers, or instructions with outputs."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from glassformer.corpus.formats import jsonl, workbook
from glassformer.corpus.formats.file import CorpusFile
from glassformer.corpus.reading import open_corpus
from glassformer.corpus.records import detect_format, holds_turns
from glassformer.errors import InputError
from glassformer.text.charset import find_encoding
from glassformer.text.streams import InputFile

_ROLES = {"system": "system", "developer": "system", "user": "user", "human": "user"}
_ROLES |= dict.fromkeys(("assistant", "gpt", "model", "bot"), "assistant")
_LISTS = ("messages", "conversations", "conversation", "chat", "dialog", "dialogue", "turns")
_SYSTEM = ("system", "system_prompt")
_PROMPTS = ("instruction", "prompt", "question", "user", "query", "input")
_CONTEXTS = ("input", "context")  # what an instruction is about
_ANSWERS = ("output", "answer", "response", "completion", "assistant")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Turn(NamedTuple):
    role: str
    content: str
    learnt: bool = False  # an answer, unless it is empty or its weight is 0


class Chat(NamedTuple):
    turns: tuple[Turn, ...]
    line: int
    fault: str = ""  # why it cannot be trained on


class ChatFile(NamedTuple):
    read: Callable[[], Iterator[Chat]]
    choices: list[str]


class _UnusableError(Exception):
    pass


def shape_of(path: Path, encoding: str | None) -> str:
    """What a file holds: "chats" of messages, other "records", or plain "text"."""
    file = InputFile(path)
    if workbook.recognises(file):
        return "records"
    start = _start(CorpusFile(file, find_encoding(file, encoding)))
    return (
        "chats" if holds_turns(file, start) else "records" if detect_format(file, start) else "text"
    )


def _start(file: CorpusFile) -> str:
    return next(filter(None, (one.removeprefix("\ufeff").lstrip() for one in file.texts())), "")


def open_chats(
    path: Path, target_path: Path | None, columns: str | None, encoding: str | None
) -> ChatFile:
    """JSON is read by its keys. Any other corpus is read as pairs of a prompt and its answer."""
    input = InputFile(path).rereadable()
    if target_path is None and columns is None and not workbook.recognises(input):
        file = CorpusFile(input, find_encoding(input, encoding))
        if detect_format(input, start := _start(file)) == "JSON" or holds_turns(input, start):
            file.encoding.warn_if_guessed(input)
            file.report_format("JSON chats")
            found = ChatFile(lambda: (_chat(*one) for one in jsonl.values(file)), file.choices)
            if holds_turns(input, start) or any(one.turns for one in found.read()):
                return found
    corpus = open_corpus(path, target_path, columns=columns, encoding=encoding, holds="chats")

    def read() -> Iterator[Chat]:
        for pair in corpus:
            record = {"instruction": pair.source, "input": pair.second, "output": pair.target}
            yield _chat(pair.line, record)

    return ChatFile(read, corpus.choices)


def _chat(line: int, record: Any) -> Chat:
    try:
        turns = tuple(_turns(record))
    except _UnusableError as error:
        return Chat((), line, str(error))
    if not any(one.learnt for one in turns):
        return Chat(turns, line, "having no answer")
    if not any(one.role == "user" and one.content for one in turns):
        return Chat(turns, line, "having no prompt")
    return Chat(turns, line)


def _turns(record: Any) -> Iterator[Turn]:
    fields = _fields({"messages": record} if isinstance(record, list) else record)
    if fields.get("tools") or fields.get("functions"):
        raise _UnusableError("using tools")
    if system := _text(_take(fields, _SYSTEM)):
        yield Turn("system", system)
    for keys, role in ((*_LISTS, *_PROMPTS), "user"), (_ANSWERS, "assistant"):
        value = _take(fields, keys)
        if isinstance(value, list):
            yield from map(_turn, value)
        elif value is not None:
            context = _text(_take(fields, _CONTEXTS)) if role == "user" else ""
            content = "\n\n".join(filter(None, [_text(value), context]))
            yield Turn(role, content, role == "assistant" and bool(content))
    if fields.get("history"):
        raise _UnusableError("having a history that is not among its messages")


def _turn(message: Any) -> Turn:
    fields = _fields(message)
    name = str(_take(fields, ("role", "from", "speaker"))).strip().lower()
    if name in ("tool", "function") or fields.get("tool_calls") or fields.get("function_call"):
        raise _UnusableError("using tools")
    if name not in _ROLES:
        raise _UnusableError("having a role other than system, user or assistant")
    content = _text(_take(fields, ("content", "value", "text")))
    counts = _ROLES[name] == "assistant" and fields.get("weight") not in ("0", "0.0")
    return Turn(_ROLES[name], content, counts and bool(content))


def _fields(record: Any) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise _UnusableError("not being a chat")
    return {key.lower(): value for key, value in record.items()}


def _take(fields: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((fields.pop(key) for key in keys if fields.get(key) is not None), None)


def _text(value: Any) -> str:
    """Of a string, or of a list of parts as OpenAI's clients write it."""
    if isinstance(value, list) and all(isinstance(x, dict) and "text" in x for x in value):
        return "\n".join(_text(part["text"]) for part in value)
    if not isinstance(value, str | None) or _SURROGATE.search(value or ""):
        raise _UnusableError("holding something other than text")
    return (value or "").strip()


def require_some(count: int, path: Path, summary: list[str]) -> None:
    if not count:
        raise InputError(" ".join([f"{path} has no chat to use.", *(f"{x}." for x in summary)]))
