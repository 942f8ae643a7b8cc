"""Everything that a model folder holds, in memory."""

import math
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Literal

from glassformer.core.config import Config
from glassformer.core.transformer import Transformer
from glassformer.errors import ConfigError, ModelError
from glassformer.media.image import ImageSettings
from glassformer.media.spectrogram import AudioSettings
from glassformer.text.tokenizer import Tokenizer


@dataclass(frozen=True, kw_only=True)
class Decoding:
    """How a model's output is searched for, unless the user asks otherwise."""

    start_id: int | None = None  # the decoder's first input, in an encoder–decoder
    end_id: int | None = None
    other_end_ids: tuple[int, ...] = ()  # these end the output too
    first_id: int | None = None  # written first, whatever the model says
    end_at_limit: bool = False  # the last place within the limit is kept for the end token
    banned_ids: tuple[int, ...] = ()
    banned_first_ids: tuple[int, ...] = ()  # only as the first token that the model chooses
    banned_sequences: tuple[tuple[int, ...], ...] = ()
    no_repeat_ngram: int = 0  # no run of this many tokens comes twice; 0 allows any
    repetition_penalty: float = 1.0  # above 1, tokens that have come before are less likely

    min_tokens: int = 0  # written before the end token may come
    max_tokens: int | None = None
    min_length: int = 0  # the same two, but counting the start token or the prompt
    max_length: int | None = None
    spare_tokens: int = 20  # with neither maximum, the limit is three times the source plus these

    beam: int = 1
    length_penalty: float = 1.0  # α
    # A score is log P divided by ((5 + length) / 6)^α, as in the paper, or by length^α.
    length_form: Literal["paper", "power"] = "paper"
    # A search stops once no row can win (exact), or none can within a few more tokens (near).
    # Or, as in transformers, once a beam's worth of outputs has ended (beam_full), and no row
    # would beat the worst of them by ending now (no_gain).
    stopping: Literal["exact", "near", "no_gain", "beam_full"] = "exact"
    renormalize: bool = False  # what is forbidden gives its probability to the other tokens

    temperature: float = 0.0  # 0 searches; above 0 samples
    top_k: int = 0  # 0 keeps every token
    top_p: float = 1.0

    def __post_init__(self) -> None:
        rules = [
            ("beam", 1 <= self.beam <= 10_000, "from 1 to 10,000"),
            ("max_tokens", self.max_tokens is None or self.max_tokens >= 1, "1 or more"),
            ("max_length", self.max_length is None or self.max_length >= 1, "1 or more"),
            ("spare_tokens", self.spare_tokens >= 0, "0 or more"),
            ("no_repeat_ngram", self.no_repeat_ngram >= 0, "0 (off) or more"),
            ("repetition_penalty", 0 < self.repetition_penalty < math.inf, "above 0"),
            ("banned_sequences", all(self.banned_sequences), "free of empty sequences"),
            ("length_penalty", abs(self.length_penalty) <= 10, "between -10 and 10"),
            ("temperature", 0 <= self.temperature < math.inf, "0 or more"),
            ("top_k", self.top_k >= 0, "0 (no limit) or more"),
            ("top_p", 0 < self.top_p <= 1, "above 0 and at most 1"),
        ]
        for name, holds, allowed in rules:
            if not holds:
                raise ConfigError(f"{name} must be {allowed}, not {getattr(self, name)}.")

    @property
    def end_ids(self) -> tuple[int, ...]:
        return self.other_end_ids if self.end_id is None else (self.end_id, *self.other_end_ids)

    def override(self, **asked: Any) -> "Decoding":
        """These settings with the user's on top. None means that the user did not say."""
        return replace(self, **{key: value for key, value in asked.items() if value is not None})

    def require_within(self, config: Config, origin: str) -> None:
        """Refuse stored settings that do not fit their model."""
        if config.is_encoder_decoder != (self.start_id is not None):
            raise ModelError(f"{origin} needs a start token if, and only if, it has two stacks.")
        banned = chain(self.banned_ids, self.banned_first_ids, *self.banned_sequences)
        for token_id in (self.start_id, self.first_id, *self.end_ids, *banned):
            if token_id is not None and not 0 <= token_id < config.vocab_size:
                raise ModelError(
                    f"The generation settings of {origin} name token {token_id}, "
                    f"but the model has {config.vocab_size:,} tokens."
                )


@dataclass(frozen=True, kw_only=True)
class ChatTemplate:
    source: str  # in Jinja
    special_tokens: dict[str, str]  # that it may name, such as bos_token


@dataclass(frozen=True, kw_only=True)
class Languages:
    """For a model that is told the source's language and the target's, each by a token."""

    tokens: dict[str, int]  # by code, such as deu_Latn or de
    source: str | None = None  # the defaults that the folder names
    target: str | None = None
    code_last: bool = False  # a source is text, end, code; else code, text, end
    code_starts: bool = False  # the target's code is the start token; else it is written first

    def aimed(self, decoding: Decoding, target_id: int) -> Decoding:
        """The same search, for an output in the language of that token."""
        if self.code_starts:
            return replace(decoding, start_id=target_id)
        return replace(decoding, first_id=target_id)


@dataclass(frozen=True, kw_only=True)
class SpeechSettings:
    """After its start token, Whisper reads a language, a task and "no timestamps"."""

    languages: dict[str, int] = field(default_factory=dict)  # by code; none for English alone
    tasks: dict[str, int] = field(default_factory=dict)  # transcribe and translate
    no_timestamps_id: int | None = None
    language: str | None = None  # the default; without one, it is detected
    task: str = "transcribe"
    # The layer and head of each cross-attention that follows the time of the speech
    alignment_heads: tuple[tuple[int, int], ...] = ()

    def require_within(self, config: Config, origin: str) -> None:
        for token_id in (*self.languages.values(), *self.tasks.values(), self.no_timestamps_id):
            if token_id is not None and not 0 <= token_id < config.vocab_size:
                raise ModelError(f"The prompt of {origin} names token {token_id}, which it lacks.")
        if self.language not in (None, *self.languages):
            raise ModelError(f"{origin} has no token for its own language, {self.language}.")
        if config.max_length <= 4:
            raise ModelError(f"{origin} has no room for any text after its prompt.")
        for layer, head in self.alignment_heads:
            if not (0 <= layer < config.decoder_layers and 0 <= head < config.heads):
                raise ModelError(f"{origin} lacks [{layer}, {head}] of its alignment_heads.")


@dataclass(frozen=True, kw_only=True)
class EmbeddingSettings:
    """For an encoder that gives a text's vector. Its default prompt is the checkpoint's prefix."""

    max_tokens: int  # of a text with its markers; more are cut, with a warning
    prompts: dict[str, str] = field(default_factory=dict)  # by name, such as query


@dataclass(frozen=True, kw_only=True)
class Origin:
    """The Hugging Face model that this one was opened from, or was trained from."""

    family: str  # its model_type
    name: str  # its folder, or its name on the Hub


@dataclass(kw_only=True)
class Checkpoint:
    transformer: Transformer
    source_tokenizer: Tokenizer
    target_tokenizer: Tokenizer  # the same object, unless the vocabularies are separate
    decoding: Decoding
    prefix: str = ""  # put before each source, for models that take an instruction
    instructions: tuple[str, ...] = ()  # prefixes that ask a public model to translate
    task_prefixes: tuple[str, ...] = ()  # those of all its tasks, such as "summarize: "
    prose: bool = True  # whether sources are sentences, so that longer text can be split
    label_names: tuple[str, ...] = ()  # a classifier's, one for each of its logits
    reads_pairs: bool = False  # it was trained here, on pairs of texts
    chat_template: ChatTemplate | None = None
    languages: Languages | None = None
    language_pair: tuple[str, str] | None = None  # of a model that translates only one, as en, de
    known_words: frozenset[str] = frozenset()  # if any: another with a capital is a name, to keep
    keeps_unknown_words: bool = False  # and so is any other word, which it could only guess
    target_words: frozenset[str] = frozenset()  # if any: another in its output may be made up
    image: ImageSettings | None = None
    audio: AudioSettings | None = None
    speech: SpeechSettings | None = None
    embedding: EmbeddingSettings | None = None
    origin: Origin | None = None
    name: str = "the model"

    @property
    def config(self) -> Config:
        return self.transformer.config

    @property
    def parameter_count(self) -> int:
        return sum(one.numel() for one in self.transformer.parameters())

    @property
    def writes_text(self) -> bool:
        config = self.config
        return bool(config.decoder_layers and not (config.num_labels or config.headless))

    def require(self, possible: object, action: str) -> None:
        """Refuse what this kind of model cannot do, and say what it can."""
        if possible:
            return
        kind, abilities = "encoder-only", "explain, heads or why"
        if self.config.headless:
            abilities = "model.embed, explain or heads"
        if self.config.encoder_input == "image":
            kind, abilities = "a model of pictures", f"{abilities} with --image"
        elif self.config.encoder_input == "audio":
            kind, abilities = "a model of speech", f"generate, {abilities} with --audio"
        elif self.config.headless:
            kind = "an encoder that gives vectors"
        elif self.config.output_function == "span":
            kind = "a model that finds the answer to a question in a second text"
            abilities = f"model.answer, or {abilities} with --pair"
        elif self.config.num_labels:
            kind = "a classifier, which gives labels and writes no text"
            abilities = abilities if self.config.pooling == "none" else f"classify, {abilities}"
        elif self.config.is_encoder_decoder:
            kind, abilities = "an encoder–decoder", f"translate, {abilities}"
        elif self.config.decoder_layers:
            kind, abilities = "decoder-only", f"generate, evaluate, {abilities}"
        raise ModelError(f"Cannot {action} with {self.name}: it is {kind}. Use {abilities}.")
