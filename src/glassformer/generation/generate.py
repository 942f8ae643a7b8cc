"""Writing text after a prompt, or in answer to it, a piece at a time."""

from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import torch

from glassformer.checkpoints.checkpoint import Checkpoint, Decoding
from glassformer.checkpoints.inputs import Preprocessor, checked_ids, require_fit
from glassformer.checkpoints.outputs import cut_at
from glassformer.core.tap import NO_TAP, Tap
from glassformer.errors import ConfigError, InputError, ModelError, warn
from glassformer.inference.decoders import Engine
from glassformer.inference.sampling import write_tokens
from glassformer.inference.search import output_limit, search
from glassformer.inference.stepper import Stepper
from glassformer.text.chat import Ending, Message
from glassformer.text.tokenizer import BROKEN

_ANSWER_TOKENS = 2048

WriterInput = str | Sequence[Message] | list[int]
Pieces = Generator[str, None, None]


class Writer:
    """Bad input is refused by the call, before the first piece is asked for."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        prefix: str | None = None,
        chat: bool = False,
        ending: Ending = "new turn",
        tap: Tap = NO_TAP,
        earlier: deque[Stepper] | None = None,
    ) -> None:
        checkpoint.require(checkpoint.writes_text, "generate")
        if checkpoint.languages is not None:
            raise ModelError(f"{checkpoint.name} only translates between languages. Use translate.")
        # The prompt is the whole request, so it gets no instruction to translate.
        self._preprocessor = Preprocessor(
            checkpoint, checkpoint.prefix if prefix is None else prefix
        )
        if chat:
            self._preprocessor.require_chat()
        if temperature is None and (top_k, top_p, seed) != (None, None, None):
            temperature = checkpoint.decoding.temperature or 1.0  # these three only mean sampling
        self._decoding = checkpoint.decoding.override(
            max_tokens=max_tokens,
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            beam=None if temperature is None else 1,
        )
        self._generator = torch.Generator()
        self._generator.manual_seed(self._generator.seed() if seed is None else checked_seed(seed))
        self._checkpoint, self._chat, self._tap = checkpoint, chat, tap
        self._ending: Ending = ending
        self._messages: list[Message] = []
        self._earlier = deque[Stepper](maxlen=1) if earlier is None else earlier  # for their caches
        # Of the latest text: its prompt's tokens, its own, and the one that the model ended it with
        self.read: list[int] = []
        self.written: list[int] = []
        self._end: int | None = None
        self.stepper: Stepper | None = None  # while it writes

    @property
    def ended(self) -> bool:
        return self._end is not None

    @property
    def counted(self) -> list[int]:
        """All tokens that the model chose, with the end."""
        return self.written if self._end is None else [*self.written, self._end]

    def untapped(self) -> "Writer":
        """A twin with no tap, which draws the same random numbers."""
        twin = copy(self)
        twin._tap, twin._generator = NO_TAP, self._generator.clone_state()
        return twin

    def write(self, prompt: WriterInput) -> Pieces:
        """In a chat, each call goes on with the same conversation."""
        if self._chat:
            return self._answer(_checked_messages(prompt))
        if isinstance(prompt, str):
            self.read = self._preprocessor.read(prompt).ids
        elif isinstance(prompt, list) and prompt and isinstance(prompt[0], int):
            ids = checked_ids(prompt, len(self._checkpoint.source_tokenizer))
            self.read = require_fit(self._checkpoint, ids, "The prompt")
        else:
            raise InputError("The prompt must be a string. A list of messages needs chat=True.")
        return self._pieces(self.read, self._decoding)

    def _answer(self, new: list[Message]) -> Pieces:
        messages = self._messages + new
        seen, ending = len(self._messages), self._ending
        self.read = ids = self._preprocessor.chat_ids(messages, seen=seen, ending=ending)
        # Beyond its length, the model would forget the first turns in silence.
        room = self._checkpoint.config.max_length + 1 - len(ids)
        limit = min(self._decoding.max_tokens or _ANSWER_TOKENS, room)
        advice = " Allow more with --max-tokens."
        if limit == room:
            advice = " The conversation fills the model's length, so start a new one."
        pieces = self._pieces(ids, replace(self._decoding, max_tokens=limit), advice)
        return self._remembered(messages, pieces)

    def _remembered(self, messages: list[Message], pieces: Pieces) -> Pieces:
        answer = ""
        for piece in pieces:
            answer += piece
            yield piece
        if self._ending == "open":
            *earlier, last = messages
            self._messages = [*earlier, {**last, "content": last["content"] + answer}]
        else:
            self._messages = [*messages, {"role": "assistant", "content": answer}]

    def _pieces(self, ids: list[int], decoding: Decoding, advice: str = "") -> Pieces:
        checkpoint, self.written, self._end = self._checkpoint, [], None
        continues = not (checkpoint.config.is_encoder_decoder or self._chat)
        limit = output_limit(checkpoint.transformer, ids, decoding)

        def until_end() -> Iterator[int]:
            for token in self._tokens(ids, decoding, limit):
                if token in decoding.end_ids:
                    self._end = token
                    return
                self.written.append(token)
                yield token

        held = ""  # may be part of a character, if nothing follows
        after = ids if continues or (self._chat and self._ending == "open") else ()
        for piece in checkpoint.target_tokenizer.stream(until_end(), after):
            text = held + piece
            whole = text.rstrip(BROKEN)
            held = text[len(whole) :]
            if whole:
                yield whole
        if self.ended and held:
            yield held
        # A continuation has no natural end, so its limit is no news.
        if not self.ended and (held or not continues):
            warn(f"The output was {cut_at(limit, bool(held))}{advice}")

    @torch.inference_mode()
    def _tokens(self, ids: list[int], decoding: Decoding, limit: int) -> Iterator[int]:
        transformer, tap = self._checkpoint.transformer, self._tap
        if decoding.beam > 1 and not decoding.temperature:  # a beam knows its best only at the end
            yield from search(transformer, [ids], decoding, tap=tap)[0][0].ids
        else:
            self.stepper = stepper = Stepper(Engine(transformer, tap), [ids], decoding, limit)
            if reuses := self._chat and not transformer.config.is_encoder_decoder:
                stepper.reuse(self._earlier)
            try:
                for written in write_tokens(stepper, [limit], self._generator):
                    if reuses and stepper.written == 1:
                        self._earlier.append(stepper)
                    yield written[0]
            finally:
                self.stepper = None


def generate(
    checkpoint: Checkpoint, prompt: str | Sequence[Message], **options: Any
) -> Iterator[str]:
    """For one prompt. The options are those of `Writer`."""
    return Writer(checkpoint, **options).write(prompt)


def checked_seed(seed: int) -> int:
    if not 0 <= seed < 2**63:
        raise ConfigError(f"seed must be from 0 to {2**63 - 1}, not {seed}.")
    return seed


def _checked_messages(prompt: Any) -> list[Message]:
    if not prompt:
        raise InputError("The text is empty. Give the model something to read.")
    if isinstance(prompt, str):
        return [{"role": "user", "content": prompt}]
    messages = list(prompt)
    for number, message in enumerate(messages, 1):
        fits = isinstance(message, Mapping) and {"role", "content"} <= message.keys()
        items = [item for item in message.items() if item[0] != "tool_calls"] if fits else []
        if not (fits and all(isinstance(one, str) for item in items for one in item)):
            raise InputError(
                f'Message {number} must be like {{"role": "user", "content": "Hi"}}, all strings.'
            )
    return messages
