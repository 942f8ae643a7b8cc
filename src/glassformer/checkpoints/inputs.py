"""The one way from a user's text to ids. It loses none of the text in silence."""

import operator
import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.languages import language_ids, warn_of_other_languages
from glassformer.checkpoints.prefixes import Prefixes
from glassformer.errors import InputError, ModelError, warn
from glassformer.text.chat import Ending, Message, render_chat
from glassformer.text.imported import ImportedTokenizer, PipelineTokenizer, encode_literally
from glassformer.text.tokenizer import END_ID, SPECIAL_PIECES, Tokenizer

_PLACEHOLDER = "\ue000\ue001"  # private characters, which no template writes


class Input(NamedTuple):
    ids: list[int]
    segments: list[int] | None  # of a pair, if the model has a table of segments
    prefix: str  # all the text that was put before the user's
    texts: tuple[str, ...] = ()  # as the tokenizer was given them; two for a pair


class Preprocessor:
    """A model with one stack reads a typed special token as that token.

    An encoder–decoder is given documents, so a typed marker such as `</s>` is text. A mask or a
    sentinel is a token, except in a text to translate, as told by an instruction.

    Text with no place to name (`where`) gets no warning of unknown words.
    """

    def __init__(self, checkpoint: Checkpoint, prefix: str | None = None) -> None:
        self.checkpoint, self.decoding = checkpoint, checkpoint.decoding
        self.prefixes = Prefixes(checkpoint, prefix)
        self._source_code: list[int] = []
        self._target_code: list[int] = []
        if (languages := checkpoint.languages) is not None:
            source, target = language_ids(checkpoint)
            self._source_code = [source]
            self._target_code = [] if languages.code_starts else [target]
            self.decoding = languages.aimed(self.decoding, target)
        elif prefix:
            warn_of_other_languages(checkpoint, prefix)

    def read(
        self, text: str, *, pair: str | None = None, chat: bool = False, then: str = ""
    ) -> Input:
        """One whole input. `then` is what a decoder-only model is to have written after it."""
        self._require_text()
        if not text + then:
            raise InputError("The text is empty. Give the model something to read.")
        if chat and pair is not None:
            raise InputError("A chat has no second text. Drop --pair or --chat.")
        if chat:
            ids = self.chat_ids(turn := [{"role": "user", "content": text}], then)
            template = self._rendered([{"role": "user", "content": _PLACEHOLDER}])
            prefix = template.rpartition(_PLACEHOLDER)[0]
            return Input(ids, None, prefix, (self._rendered(turn) + then,))
        prefix, text = self.prefixes.split(text, any_task=True)
        whole, segments = prefix + text + then, None
        if pair is None:
            ids = self.source_ids(whole, "The text")
        else:
            ids, segments = self._pair_ids(whole, pair, "The pair")
        require_fit(self.checkpoint, ids, "The text" if pair is None else "The pair")
        if pair is None and (separator := self._separator()) and separator in whole:
            warn(f"A typed {separator} does not start a second text. Give that with --pair.")
        if self.checkpoint.writes_text and not self.checkpoint.config.encoder_layers:
            _warn_of_last_space(self.checkpoint.source_tokenizer, whole, ids)
        return Input(ids, segments, prefix, (whole,) if pair is None else (whole, pair))

    def cut_to_fit(self, text: str, pair: str, limit: int) -> tuple[Input, bool]:
        """For a classifier, and whether it was cut: from the end of the longer text."""
        self._require_text()
        prefix, text = self.prefixes.split(text, any_task=True)
        if pair:
            ids, segments = self._pair_ids(prefix + text, pair, None)
        else:
            ids, segments = self.source_ids(prefix + text), None
        if not ids:
            raise InputError(f"The text {text[:40]!r} has no tokens.")
        if len(ids) <= limit:
            return Input(ids, segments, prefix), False
        markers = self.checkpoint.source_tokenizer.special_ids
        runs = [list(run) for _, run in groupby(range(len(ids)), lambda at: ids[at] in markers)]
        ranked = sorted((place, at) for run in runs for place, at in enumerate(run))
        kept = sorted(at for _, at in ranked[:limit])
        segments = segments and [segments[at] for at in kept]
        return Input([ids[at] for at in kept], segments, prefix), True

    def translates_prose(self, prefix: str) -> bool:
        """Only then must numbers and names come through: not in a summary, or a date rewritten."""
        checkpoint = self.checkpoint
        asks = not checkpoint.instructions or "translat" in prefix.lower()
        return checkpoint.prose and (asks or self.prefixes.asks_to_translate(prefix))

    def warn_of_unknown(self, ids: list[int], where: str) -> None:
        _warn_of_unknown(self.checkpoint.source_tokenizer, ids, where)

    def source_ids(self, text: str, where: str | None = None) -> list[int]:
        """Of a text that has its prefix."""
        self._require_text()
        checkpoint, masks = self.checkpoint, not self.prefixes.asks_to_translate(text)
        ids = self._encode(checkpoint.source_tokenizer, text, where, masks)
        code_last = checkpoint.languages is not None and checkpoint.languages.code_last
        return ids + self._source_code if code_last else self._source_code + ids

    def target_ids(self, text: str, where: str | None = None, source: str = "") -> list[int]:
        """What an encoder–decoder would write. `source` is its input, or the start of it."""
        masks = not self.prefixes.asks_to_translate(source)
        return self._target_code + self._encode(
            self.checkpoint.target_tokenizer, text, where, masks
        )

    def chat_ids(
        self,
        messages: Sequence[Message],
        then: str = "",
        seen: int = 0,
        ending: Ending = "new turn",
    ) -> list[int]:
        """The first `seen` messages have had their warnings."""
        text = self._rendered(messages, ending) + then
        self._warn_of_left_out(messages[seen:], text)
        require_utf8(text, "The text")
        tokenizer = self.checkpoint.source_tokenizer
        if typed := self.markers_in("\n".join(m["content"] for m in messages[seen:])):
            warn(f"A message holds {', '.join(typed)}: the model reads a special token, not text.")
        if not (ids := self.encode_chat(text)):
            raise ModelError(f"The chat template of {self.checkpoint.name} wrote nothing.")
        _warn_of_unknown(tokenizer, ids, "The text")
        if len(ids) > (limit := self.checkpoint.config.max_length):
            raise InputError(
                f"The conversation has {len(ids):,} tokens, and {self.checkpoint.name} reads at "
                f"most {limit:,}. Shorten it, or start a new one."
            )
        return ids

    def encode_chat(self, text: str) -> list[int]:
        """What a template wrote. Our own tokenizers have only the marker that ends an answer."""
        tokenizer = self.checkpoint.source_tokenizer
        if isinstance(tokenizer, PipelineTokenizer):
            return tokenizer.encode_bare(text)
        parts = text.split(SPECIAL_PIECES[END_ID])
        return [one for part in parts for one in (*tokenizer.encode(part), END_ID)][:-1]

    def markers_in(self, text: str) -> list[str]:
        tokenizer, end = self.checkpoint.source_tokenizer, SPECIAL_PIECES[END_ID]
        if isinstance(tokenizer, PipelineTokenizer):
            return tokenizer.special_tokens_in(text)
        return [end] if end in text else []

    def with_prefix(self, messages: Sequence[Message]) -> list[Any]:
        prefix = self.prefixes.given
        return [
            {**one, "content": prefix + one["content"]} if one["role"] == "user" else one
            for one in messages
        ]

    def require_chat(self) -> None:
        checkpoint = self.checkpoint
        if checkpoint.chat_template is None:
            raise ModelError(
                f"{checkpoint.name} has no chat template. Drop --chat, or use a model that was "
                "tuned for chat, such as HuggingFaceTB/SmolLM2-135M-Instruct."
            )
        tokenizer = checkpoint.source_tokenizer
        runs = isinstance(tokenizer, PipelineTokenizer) or not isinstance(
            tokenizer, ImportedTokenizer
        )
        checkpoint.require(runs and not checkpoint.config.encoder_layers, "chat")

    def _require_text(self) -> None:
        self.checkpoint.require(self.checkpoint.config.encoder_input == "tokens", "read text")

    def _warn_of_left_out(self, messages: Sequence[Message], text: str) -> None:
        """Many templates know nothing of names or tools, and pass over them."""
        template = self.checkpoint.chat_template
        assert template is not None
        fields = {name for one in messages for name in one} - {"role", "content", "tool_call_id"}
        lost = sorted(name for name in fields if name not in template.source)
        results = (re.search(r"\w+", x["content"]) for x in messages if x["role"] == "tool")
        if any(word and word[0] not in text for word in results):
            lost.append("tool results")
        if lost:
            warn(f"The chat template of {self.checkpoint.name} leaves out {', '.join(lost)}.")

    def _rendered(self, messages: Sequence[Message], ending: Ending = "new turn") -> str:
        self.require_chat()
        template, turns = self.checkpoint.chat_template, self.with_prefix(messages)
        assert template is not None
        name = self.checkpoint.name
        return render_chat(template.source, turns, template.special_tokens, name, ending)

    def _pair_ids(
        self, first: str, second: str, where: str | None
    ) -> tuple[list[int], list[int] | None]:
        tokenizer, config = self.checkpoint.source_tokenizer, self.checkpoint.config
        if not (self._separator() or self.checkpoint.reads_pairs):
            raise ModelError(
                f"{self.checkpoint.name} reads one text, not a pair. Drop --pair, or use an "
                "encoder or a classifier that was trained on pairs, such as BERT."
            )
        if not second:
            raise InputError("The second text is empty. Give it some words, or drop --pair.")
        require_utf8(first + second, "The pair")
        if isinstance(tokenizer, PipelineTokenizer):
            ids, segments = tokenizer.encode_pair(first, second, literal=config.is_encoder_decoder)
        else:  # each text ends in a marker
            ids, segments = tokenizer.encode(first) + tokenizer.encode(second), []
        if where is not None:
            _warn_of_unknown(tokenizer, ids, where)
        return ids, segments if config.segments > 1 else None

    def _separator(self) -> str | None:
        """None for a model that takes no pair."""
        tokenizer = self.checkpoint.source_tokenizer
        if self.checkpoint.writes_text or not isinstance(tokenizer, PipelineTokenizer):
            return None
        return tokenizer.separator

    def _encode(self, tokenizer: Tokenizer, text: str, where: str | None, masks: bool) -> list[int]:
        require_utf8(text, where or "The text")
        literal = self.checkpoint.config.is_encoder_decoder
        ids = encode_literally(tokenizer, text, masks) if literal else tokenizer.encode(text)
        if where is not None:
            _warn_of_unknown(tokenizer, ids, where)
        return ids


def checked_ids(given: Any, size: int) -> list[int]:
    given = given.tolist() if hasattr(given, "tolist") else given
    try:
        if isinstance(given, bytes):
            raise TypeError
        ids = list(map(operator.index, [given] if isinstance(given, int) else given))
    except TypeError:
        raise InputError(f"Expected text or a row of token ids, not {given!r:.60}.") from None
    for one in ids:
        if not 0 <= one < size:
            raise InputError(f"There is no token {one}: the ids are 0 to {size - 1:,}.")
    return ids


def require_fit(checkpoint: Checkpoint, ids: list[int], where: str) -> list[int]:
    limit = checkpoint.config.max_length
    if len(ids) > limit:
        raise InputError(
            f"{where} has {len(ids):,} tokens, and {checkpoint.name} reads at most {limit:,}. "
            "Shorten it."
        )
    return ids


def require_utf8(text: str, where: str) -> None:
    try:
        text.encode("utf-8")
    except UnicodeEncodeError as error:
        raise InputError(f"{where} holds bytes that are not valid UTF-8.") from error


def _warn_of_unknown(tokenizer: Tokenizer, ids: list[int], where: str) -> None:
    if tokenizer.unknown_id is not None and tokenizer.unknown_id in ids:
        warn(
            f"{where} has words or characters outside the model's vocabulary. "
            f"It reads them as {tokenizer.piece(tokenizer.unknown_id)}."
        )


def _warn_of_last_space(tokenizer: Tokenizer, prompt: str, ids: list[int]) -> None:
    # Only vocabularies that join a space to the next word spell it ▁.
    if prompt.endswith(" ") and ids and tokenizer.piece(ids[-1]).endswith("▁"):
        warn(
            "The prompt ends in a space. This model writes a space as part of the next word, "
            "so one that stands alone derails it. Remove the space."
        )
