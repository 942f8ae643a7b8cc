"""Chats as a model reads them, with the tokens of the answers marked."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, islice, takewhile
from typing import Any, NamedTuple

from glassformer.checkpoints.checkpoint import ChatTemplate, Checkpoint
from glassformer.checkpoints.inputs import Preprocessor
from glassformer.corpus.chats import Chat
from glassformer.corpus.formats.pairs import LeftOut, LineTally
from glassformer.errors import ModelError
from glassformer.text.chat import Ending, Rendered, render_chats
from glassformer.text.imported import PipelineTokenizer
from glassformer.text.renumbered import RenumberedTokenizer
from glassformer.text.tokenizer import END_ID, SPECIAL_PIECES

_AT_ONCE = 500
_CHARACTERS_A_TOKEN = 40  # more than any text has; what lies further on is not even rendered
_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}"
    "{{ message.role | capitalize }}:\n{{ message.content }}"
    "{{ eos_token if message.role == 'assistant' else '\\n' }}{{ '\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}Assistant:\n{% endif %}"
)


class Example(NamedTuple):
    ids: list[int]
    learnt: list[int]  # the places of the answers' tokens, with the token that ends each


def with_template(checkpoint: Checkpoint) -> Checkpoint:
    """For a base model: plain words name the speakers, and its own end token ends an answer."""
    tokenizer, decoding = checkpoint.target_tokenizer, checkpoint.decoding
    tokens = {"bos_token": "", "eos_token": SPECIAL_PIECES[END_ID]}
    if isinstance(tokenizer, PipelineTokenizer) and decoding.end_id is not None:
        tokens["eos_token"] = tokenizer.piece(decoding.end_id)
        opening = takewhile(tokenizer.special_ids.__contains__, tokenizer.encode("a"))
        tokens["bos_token"] = "".join(map(tokenizer.piece, opening))
    elif isinstance(tokenizer, PipelineTokenizer | RenumberedTokenizer):
        raise ModelError(f"{checkpoint.name} has no chat template, and no token to end an answer.")
    else:
        banned = tuple(one for one in decoding.banned_ids if one != END_ID)
        decoding = replace(decoding, end_id=END_ID, banned_ids=banned, temperature=0.0)
    template = ChatTemplate(source=_TEMPLATE, special_tokens=tokens)
    return replace(checkpoint, chat_template=template, decoding=decoding)


class ChatReader:
    """`left_out` and `notes` tell what could not be used as it stood."""

    def __init__(self, checkpoint: Checkpoint, max_length: int) -> None:
        self._checkpoint, self._limit = checkpoint, max_length
        self._preprocessor = Preprocessor(checkpoint)
        self._preprocessor.require_chat()
        self.left_out, self._cut, self._with_markers = LeftOut(), LineTally(), LineTally()

    def summary(self) -> list[str]:
        notes = {
            f"Cut after the last answer within {self._limit} tokens": self._cut,
            "With special tokens in a message, which are read as such": self._with_markers,
        }
        told = [f"{note}: {tally.describe('chat')}" for note, tally in notes.items() if tally.count]
        return self.left_out.summary("chat") + told

    def examples(self, chats: Iterable[Chat]) -> Iterator[list[Example]]:
        """Of each chat that can be used: one, or several if the template rewrites earlier turns."""
        template, chats = self._checkpoint.chat_template, iter(chats)
        assert template is not None
        while chunk := list(islice(chats, _AT_ONCE)):
            plans = [self._requests(chat) for chat in chunk]
            requests = [one for plan in plans for one in plan]
            name = self._checkpoint.name
            texts = iter(render_chats(template.source, requests, template.special_tokens, name))
            for chat, plan in zip(chunk, plans, strict=True):
                if found := self._marked(chat, list(islice(texts, len(plan)))):
                    yield found

    def _requests(self, chat: Chat) -> list[tuple[Sequence[Any], Ending]]:
        """For each answer, the chat before it and the chat up to its end."""
        turns = () if chat.fault else chat.turns
        sizes = accumulate(len(one.content) + _CHARACTERS_A_TOKEN for one in turns)
        near = [*takewhile(lambda size: size <= _CHARACTERS_A_TOKEN * self._limit, sizes)]
        messages = [{"role": one.role, "content": one.content} for one in turns[: len(near)]]
        messages = self._preprocessor.with_prefix(messages)
        answers = [at for at in range(1, len(near)) if turns[at].learnt]
        return [
            request
            for at in answers
            for request in ((messages[:at], "new turn"), (messages[: at + 1], "closed"))
        ]

    def _marked(self, chat: Chat, rendered: list[Rendered]) -> list[Example]:
        error = next((one.error for one in rendered if one.error), "")
        if chat.fault or error:
            self.left_out.add(chat.fault or f"refused by the template ({error})", chat.line)
            return []
        encode, ends = self._preprocessor.encode_chat, self._checkpoint.decoding.end_ids
        examples, last_text, answers = list[Example](), "", 0
        for prompt, closed in zip(rendered[::2], rendered[1::2], strict=True):
            ids = encode(closed.text)
            start = max(1, _shared(ids, encode(prompt.text)))
            stop = max((at + 1 for at in range(start, len(ids)) if ids[at] in ends), default=0)
            if (stop := stop or len(ids)) > self._limit or stop <= start:
                break
            example = Example(ids[:stop], [*range(start, stop)])
            goes_on = examples and closed.text.startswith(last_text)
            if goes_on and _shared(ids, examples[-1].ids) == len(examples[-1].ids):
                example.learnt[:0] = examples.pop().learnt
            examples.append(example)
            last_text, answers = closed.text, answers + 1
        if not examples:
            self.left_out.add(f"too long (over {self._limit} tokens)", chat.line)
        elif answers < sum(one.learnt for one in chat.turns[1:]):
            self._cut.add(chat.line)
        if examples and self._preprocessor.markers_in("\n".join(x.content for x in chat.turns)):
            self._with_markers.add(chat.line)
        return examples


def _shared(ids: list[int], others: list[int]) -> int:
    """The length of their common start."""
    return sum(1 for _ in takewhile(bool, map(int.__eq__, ids, others)))
