"""Tokenizers that come with public checkpoints, and the one that the `tokenizers` library runs."""

import codecs
import json
import re
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import tokenizers

from glassformer.text.tokenizer import Tokenizer

# Special tokens that stand in for text, so they are no markers.
_STAND_IN = re.compile(r"unk|mask|extra_id", re.IGNORECASE)
_MASK = re.compile(r"mask|extra_id", re.IGNORECASE)  # a gap for the model to fill
_LOOSE_SPACES = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")
_MAYBE_LOOSE = re.compile(r"( [ 'nvr]*)?\Z")

# Byte-level vocabularies spell a printable byte as itself, and the others from U+0100 up.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(0x100 + rank): byte for rank, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))
}


def is_marker(special_token: str) -> bool:
    return not _STAND_IN.search(special_token)


def is_mask(special_token: str) -> bool:
    return bool(_MASK.search(special_token))


def spelled_bytes(token: str) -> str:
    """A byte-level token as our own are spelled: ▁ for a space, <0xE2> for part of a character."""
    if _BYTE_OF.keys() >= set(token):
        token = bytes(map(_BYTE_OF.__getitem__, token)).decode("utf-8", errors="surrogateescape")
    marked = token.replace(" ", "▁")
    return re.sub("[\udc80-\udcff]", lambda byte: f"<0x{ord(byte[0]) & 0xFF:02X}>", marked)


def unused_piece(token_id: int) -> str:
    """A model's table may have more rows than its tokenizer has tokens."""
    return f"<unused {token_id}>"


class LocatedIds(NamedTuple):
    ids: list[int]
    segments: list[int]
    offsets: list[tuple[int, int]]  # each token's characters in its text
    text_tokens: range  # those of the last text, without markers

    def with_only(self, part: range) -> "LocatedIds":
        """The same, with only this part of the last text."""
        first, after = self.text_tokens.start, self.text_tokens.stop

        def kept(row: list[Any]) -> list[Any]:
            return row[:first] + row[part.start : part.stop] + row[after:]

        place = range(first, first + len(part))
        return LocatedIds(kept(self.ids), kept(self.segments), kept(self.offsets), place)


class ImportedTokenizer(Tokenizer):
    """`encode` reads a special token that the text spells out, such as `[MASK]`, as that token."""

    suffix = ".json"

    @abstractmethod
    def encode_literally(self, text: str, masks: bool = False) -> list[int]:
        """As `encode`, but `</s>` is four ordinary characters. With `masks`, `<mask>` is not."""


def encode_literally(tokenizer: Tokenizer, text: str, masks: bool = False) -> list[int]:
    """For documents. The tokenizers that we learn never read a special token from text."""
    if isinstance(tokenizer, ImportedTokenizer):
        return tokenizer.encode_literally(text, masks)
    return tokenizer.encode(text)


class PipelineTokenizer(ImportedTokenizer):
    """`tidy` drops the space before punctuation in decoded text, as some checkpoints ask."""

    kind = "pipeline"

    def __init__(self, pipeline: tokenizers.Tokenizer, tidy: bool = False) -> None:
        pipeline.no_padding()
        pipeline.no_truncation()
        self.pipeline = pipeline
        self._literal: dict[bool, Any] = {}
        self.byte_level = isinstance(pipeline.decoder, tokenizers.decoders.ByteLevel)
        self._tidy = tidy and not self.byte_level
        added = pipeline.get_added_tokens_decoder()
        self._added_ids = frozenset(added)
        self._special = {index: token.content for index, token in added.items() if token.special}
        self._markers = frozenset(i for i, token in self._special.items() if is_marker(token))
        unknown = (i for i, token in self._special.items() if token.lower()[1:-1] == "unk")
        self._unknown = None if self.byte_level else next(unknown, None)

    def __len__(self) -> int:
        return int(self.pipeline.get_vocab_size())

    @property
    def tidy(self) -> bool:
        return self._tidy

    def cut_to(self, size: int) -> "PipelineTokenizer":
        """Without the special tokens that a model of `size` tokens has no row for."""
        surplus = {token for index, token in self._special.items() if index >= size}
        if not surplus:
            return self
        stored = json.loads(self.pipeline.to_str())
        stored["added_tokens"] = [t for t in stored["added_tokens"] if t["content"] not in surplus]
        if isinstance(vocabulary := stored["model"]["vocab"], dict):
            stored["model"]["vocab"] = {t: i for t, i in vocabulary.items() if t not in surplus}
        return PipelineTokenizer(tokenizers.Tokenizer.from_str(json.dumps(stored)), self._tidy)

    def lowering_case(self) -> "PipelineTokenizer":
        pipeline = tokenizers.Tokenizer.from_str(self.pipeline.to_str())
        steps = filter(None, [tokenizers.normalizers.Lowercase(), pipeline.normalizer])
        pipeline.normalizer = tokenizers.normalizers.Sequence(list(steps))
        return PipelineTokenizer(pipeline, self._tidy)

    def encode(self, text: str) -> list[int]:
        return list(self.pipeline.encode(text).ids)

    def encode_on_all_cores(self, texts: Sequence[str]) -> list[list[int]]:
        return [one.ids for one in self.pipeline.encode_batch_fast(texts)]

    def encode_literally(self, text: str, masks: bool = False) -> list[int]:
        return list(self._literal_pipeline(text, masks).encode(text).ids)

    def encode_bare(self, text: str) -> list[int]:
        """With no markers but those that the text spells out."""
        return list(self.pipeline.encode(text, add_special_tokens=False).ids)

    def encode_pair(self, first: str, second: str, literal: bool) -> tuple[list[int], list[int]]:
        """The ids, and the segment of each."""
        pipeline = self._literal_pipeline(first + second, True) if literal else self.pipeline
        encoding = pipeline.encode(first, second)
        return list(encoding.ids), list(encoding.type_ids)

    def encode_located(self, first: str, second: str | None = None) -> LocatedIds:
        encoding, wanted = self.pipeline.encode(first, second), 0 if second is None else 1
        last = [at for at, text in enumerate(encoding.sequence_ids) if text == wanted]
        place = range(last[0], last[-1] + 1) if last else range(0)
        return LocatedIds(encoding.ids, encoding.type_ids, encoding.offsets, place)

    @property
    def separator(self) -> str | None:
        """The marker between the texts of a pair, if the model has one."""
        single, pair = self.pipeline.encode(""), self.pipeline.encode("", "")
        return str(pair.tokens[-1]) if len(pair.ids) > len(single.ids) else None

    def special_tokens_in(self, text: str) -> list[str]:
        return [token for token in self._special.values() if token in text]

    def _literal_pipeline(self, text: str, masks: bool) -> Any:
        if all(masks and is_mask(token) for token in self.special_tokens_in(text)):
            return self.pipeline
        if masks not in self._literal:
            self._literal[masks] = self._without_special_tokens(masks)
        return self._literal[masks]

    def _without_special_tokens(self, masks: bool) -> Any:
        stored = json.loads(self.pipeline.to_str())
        for token in stored["added_tokens"]:
            token["special"] &= not (masks and is_mask(token["content"]))
        if stored["model"]["type"] == "Unigram":
            # Its pieces include the special tokens. With a space inside, they match no word.
            pieces = stored["model"]["vocab"]
            for token in stored["added_tokens"]:
                if token["special"] and token["id"] < len(pieces):
                    token["content"] = pieces[token["id"]][0] = f"special {token['id']}"
        pipeline = tokenizers.Tokenizer.from_str(json.dumps(stored))
        pipeline.encode_special_tokens = True
        return pipeline

    def decode(self, ids: Sequence[int]) -> str:
        if self.byte_level:
            return b"".join(map(self._bytes, ids)).decode("utf-8", errors="replace")
        return self._tidied(self._untidy(ids))

    def _untidy(self, ids: Sequence[int]) -> str:
        kept = [index for index in ids if index not in self._markers and index != self._unknown]
        return str(self.pipeline.decode(kept, skip_special_tokens=False))

    def _tidied(self, text: str) -> str:
        for loose in _LOOSE_SPACES if self._tidy else ():
            text = text.replace(loose, loose.strip())
        return text

    def _bytes(self, token_id: int) -> bytes:
        token: str | None = self.pipeline.id_to_token(token_id)
        if token is None or token_id in self._markers:
            return b""
        if token_id in self._added_ids or not _BYTE_OF.keys() >= set(token):
            return token.encode("utf-8")
        return bytes(map(_BYTE_OF.__getitem__, token))

    def stream(self, ids: Iterable[int], after: Sequence[int] = ()) -> Iterator[str]:
        if self.byte_level:  # a token can end one character and begin the next
            decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
            decoder.decode(b"".join(map(self._bytes, after)))
            yield from (decoder.decode(self._bytes(token_id)) for token_id in ids)
            held = decoder.decode(b"", final=True)
        else:
            held = ""
            for text in super().stream(ids, after):
                text, held = held + text, ""
                if self._tidy and (tail := _MAYBE_LOOSE.search(text)):  # the next token decides
                    text, held = text[: tail.start()], tail[0]
                yield self._tidied(text)
        if held:
            yield self._tidied(held)

    def _added(self, written: list[int], new: list[int]) -> str:
        return self._untidy(written + new)[len(self._untidy(written)) :]

    def piece(self, token_id: int) -> str:
        token: str | None = self.pipeline.id_to_token(token_id)
        if token is None:
            return unused_piece(token_id)
        if not self.byte_level or token_id in self._added_ids:
            return token
        return spelled_bytes(token)

    @property
    def special_ids(self) -> frozenset[int]:
        return self._markers

    @property
    def unknown_id(self) -> int | None:
        return self._unknown

    def to_bytes(self) -> bytes:
        content = {"tidy": self._tidy, "pipeline": json.loads(self.pipeline.to_str())}
        return json.dumps(content, ensure_ascii=False).encode("utf-8")

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        stored = json.loads(content)
        return cls(tokenizers.Tokenizer.from_str(json.dumps(stored["pipeline"])), stored["tidy"])
