"""What a family must say about itself for its checkpoints to run in our Transformer."""

import re
from abc import ABC, abstractmethod
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor

from glassformer.checkpoints.checkpoint import Checkpoint, Decoding, Languages
from glassformer.checkpoints.huggingface.classifier import Classifier
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.checkpoints.huggingface.weight_files import LazyTensors
from glassformer.core.config import Config
from glassformer.errors import ModelError
from glassformer.text.renumbered import RenumberedTokenizer
from glassformer.text.tokenizer import Tokenizer

FileSets = tuple[tuple[str, ...], ...]

# Their names for ours. Of the names for one activation, export writes the first.
ACTIVATIONS: dict[str, Any] = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "silu": "swish",
    "swish": "swish",
}


def their_activation(config: Config) -> str:
    return next(name for name, ours in ACTIVATIONS.items() if ours == config.activation)


def first_position(settings: JsonFile) -> int:
    """Models from fairseq number their positions on from the id of padding."""
    pad_id: int | None = settings.typed("pad_token_id", int | None, 1)
    if pad_id is None or pad_id < 0:
        settings.refuse("pad_token_id", "This family counts its positions from that id")
    return pad_id + 1


def stated_languages(tokens: dict[str, int], options: JsonFile, target_id: int | None) -> Languages:
    """`target_id` is the token that transformers would translate into. It beats tgt_lang."""
    if not tokens:
        raise ModelError(f"The tokenizer in {options.path.parent} has no language codes.")
    source, target = (options.typed(key, str) for key in ("src_lang", "tgt_lang"))
    for key, code in (("src_lang", source), ("tgt_lang", target)):
        if code is not None and code not in tokens:
            options.refuse(key, "The tokenizer has no such language")
    target = next((code for code, index in tokens.items() if index == target_id), target)
    return Languages(tokens=tokens, source=source, target=target)


class Family(ABC):
    architectures: ClassVar[tuple[str, ...]]  # the classes whose head predicts tokens
    class_prefix: ClassVar[str] = ""  # of its classifiers, as in BertForTokenClassification
    sequence_classifier: ClassVar[Classifier | None] = None
    token_classifier: ClassVar[Classifier | None] = None
    span_head: ClassVar[Classifier | None] = None
    has_bare_encoder: ClassVar[bool] = False  # whether its class with no head opens, as BertModel
    image_processor: ClassVar[str] = ""  # the class, for a folder that names none
    tokenizer_files: ClassVar[FileSets]  # sets that suffice, best first
    generation_defaults: ClassVar[Mapping[str, int]] = {}
    starts_from_padding: ClassVar[bool] = False  # a zero vector, whose token is never written
    prose: ClassVar[bool] = True
    # Whether its reader, here or in transformers, changes how a tokenizer's file cuts a text
    overrules_tokenizer: ClassVar[bool] = False

    wrapper: ClassVar[str] = ""  # leads the tensors' names in some files
    wraps_only_classifiers: ClassVar[bool] = False
    has_shared_table: ClassVar[bool] = False  # a third name for the stacks' embeddings
    stores_transposed: ClassVar[bool] = False  # the matrices of its layers
    renames: ClassVar[Mapping[str, str]]  # patterns, applied in order, from our names to theirs
    unused: ClassVar[str] = ""  # a pattern for the tensors that may be left over

    @abstractmethod
    def config(self, settings: JsonFile) -> Config: ...

    @abstractmethod
    def tokenizers(self, folder: Path, options: JsonFile) -> tuple[Tokenizer, Tokenizer]:
        """The source's and the target's."""

    @property
    def classifiers(self) -> dict[str, Classifier]:
        """By the name of their class."""
        kinds = {
            "SequenceClassification": self.sequence_classifier,
            "TokenClassification": self.token_classifier,
            "QuestionAnswering": self.span_head,
        }
        return {f"{self.class_prefix}For{kind}": one for kind, one in kinds.items() if one}

    def takes_any_task(self, config: Config) -> bool:
        """Whether it is told its task in any words, and not by one of a few prefixes."""
        return False

    def languages(
        self, tokenizer: Tokenizer, options: JsonFile, decoding: Decoding
    ) -> Languages | None:
        return None

    def tokenizer_files_among(
        self, present: Container[str], options: JsonFile, origin: str
    ) -> tuple[str, ...]:
        for names in self.tokenizer_files:
            if all(name in present for name in names):
                return names
        wanted = ", or ".join(" and ".join(names) for names in self.tokenizer_files)
        raise ModelError(f"{origin} has no tokenizer. It needs {wanted}.")

    def plain_name(self, stored_name: str) -> str:
        return stored_name.removeprefix(self.wrapper)

    def their_name(self, our_name: str, config: Config) -> str:
        if config.num_labels and our_name.startswith("output_head."):
            head = next(one for one in self.classifiers.values() if one.is_head_of(config))
            return head.their_name(our_name)
        for pattern, replacement in self.renames.items():
            our_name = re.sub(pattern, replacement, our_name)
        return our_name

    def amended(self, config: Config, stored: LazyTensors, origin: str) -> Config:
        """The config, with what only the tensors can tell."""
        return config

    def converted(self, our_name: str, tensor: Tensor, settings: JsonFile) -> Tensor:
        """Their tensor, laid out as ours."""
        return tensor

    # The rest is for export. Each undoes what is read above.

    def written_settings(self, config: Config, pad_id: int | None) -> dict[str, Any]:
        """The keys that exporting/fitting.py cannot give every family alike."""
        return {}

    def written_options(self, checkpoint: Checkpoint) -> dict[str, Any]:
        """Likewise for tokenizer_config.json."""
        return {}

    def sentencepiece_files(self, tokenizer: RenumberedTokenizer) -> dict[str, Any]:
        return {}

    def stored_tensor(self, our_name: str, parts: list[Tensor], settings: JsonFile) -> Tensor:
        """Undoes `converted`. `parts` are all of ours that have its name there."""
        return parts[0]

    def stored(self, tensors: dict[str, Tensor], config: Config) -> dict[str, Tensor]:
        """Undoes `amended` and `plain_name`, but for the wrapper."""
        return tensors

    def module_name(self, name: str, config: Config) -> str:
        """What transformers calls a tensor once it is loaded, which is how peft finds it."""
        return name


def written_languages(languages: Languages | None) -> dict[str, Any]:
    assert languages is not None
    stated = {"src_lang": languages.source, "tgt_lang": languages.target}
    return {key: code for key, code in stated.items() if code}
