"""Applying a chat template, which is a stranger's code.

Jinja's sandbox keeps it from Python's objects, but not from using up time or memory. So it runs in
a process of its own, which is this file.
"""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, NamedTuple, NoReturn

from glassformer.errors import ModelError

Message = Mapping[str, Any]  # a role and its content, and what else a template may read
# After the last message comes the start of an answer; or nothing; or not even its own end.
Ending = Literal["new turn", "closed", "open"]

_CPU_SECONDS, _SECONDS, _BYTES = 2, 15, 1 << 30
_MESSAGES_A_SECOND = 2000  # for which a batch gets more time
_MOST_ADDED = 1_000_000  # characters, beyond those of the messages
_GOES_ON = "\ue002\ue003"  # private characters, which no template writes


class Rendered(NamedTuple):
    text: str
    error: str = ""


def render_chat(
    template: str,
    messages: Sequence[Message],
    special_tokens: Mapping[str, str],
    origin: str,
    ending: Ending = "new turn",
) -> str:
    """The conversation as the model reads it, up to where its answer begins."""
    turns = list(map(dict, messages))
    if ending == "open":  # the space shows whether the template strips a message
        turns[-1]["content"] += f"{_GOES_ON} "
    ((whole, error),) = render_chats(template, [(turns, ending)], special_tokens, origin)
    if error:
        raise _failed(origin, error)
    if ending != "open":
        return whole
    text, found, rest = whole.rpartition(_GOES_ON)
    if not found:
        raise ModelError(f"The chat template of {origin} leaves out the message to be continued.")
    return text if rest.startswith(" ") else text.rstrip()


def render_chats(
    template: str,
    chats: Sequence[tuple[Sequence[Message], Ending]],
    special_tokens: Mapping[str, str],
    origin: str,
) -> list[Rendered]:
    """Many in one process. A template may refuse some, as for the order of their roles."""
    more = sum(len(messages) for messages, _ in chats) // _MESSAGES_A_SECOND
    request = {"template": template, "chats": chats, "names": dict(special_tokens)}
    error = "it takes too long, or too much memory"
    with suppress(subprocess.TimeoutExpired):
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__, str(_CPU_SECONDS + more)],
            input=json.dumps(request).encode(),
            capture_output=True,
            timeout=_SECONDS + 5 * more,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )
        if done.returncode == 0:
            return [Rendered(*one) for one in json.loads(done.stdout)]
        if done.stderr:
            error = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    raise _failed(origin, error)


def _failed(origin: str, error: str) -> ModelError:
    return ModelError(f"The chat template of {origin} failed: {error.rstrip('.')}.")


def _environment() -> Any:
    """What transformers offers a template."""
    from jinja2 import TemplateError, ext, sandbox

    class Generation(ext.Extension):
        """{% generation %} marks the answers for training, and changes no text."""

        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: Any) -> Any:
            next(parser.stream)
            return parser.parse_statements(("name:endgeneration",), drop_needle=True)

    def raise_exception(message: str) -> NoReturn:
        raise TemplateError(message)

    def tojson(value: object, ensure_ascii: bool = False, **options: Any) -> str:
        return json.dumps(value, ensure_ascii=ensure_ascii, **options)  # Jinja's escapes HTML

    environment = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[Generation, ext.loopcontrols]
    )
    environment.filters["tojson"] = tojson
    environment.globals |= {
        "raise_exception": raise_exception,
        "strftime_now": datetime.now().strftime,
    }
    return environment


def _render(template: Any, messages: list[Message], names: dict[str, Any]) -> str:
    given = {"messages": messages, "tools": None, "documents": None}
    parts, remaining = [], _MOST_ADDED + len(json.dumps(messages))
    for part in template.generate(names | given):
        parts.append(part)
        if (remaining := remaining - len(part)) < 0:
            raise OverflowError(f"it writes more than {_MOST_ADDED:,} characters")
    return "".join(parts)


def _main() -> None:
    request, seconds = json.load(sys.stdin), int(sys.argv[1])
    with suppress(ImportError, ValueError, OSError):  # not every system has these limits
        import resource

        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_AS, (_BYTES, _BYTES))
    template, replies = None, []
    for messages, ending in request["chats"]:
        names = request["names"] | {"add_generation_prompt": ending == "new turn"}
        try:
            template = template or _environment().from_string(request["template"])
            replies.append(Rendered(_render(template, messages, names)))
        except MemoryError:
            sys.exit("it takes too much memory")
        except Exception as error:  # a template can cause any
            replies.append(Rendered("", str(error)[:500] or type(error).__name__))
            if template is None or isinstance(error, OverflowError):  # no chat is to blame
                sys.exit(" ".join(replies[-1].error.split()))
    json.dump(replies, sys.stdout)


if __name__ == "__main__":
    _main()
