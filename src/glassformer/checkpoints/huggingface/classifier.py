"""A classifier's head: how a family builds it, and what config.json says of its labels."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.core.config import Config

_MOST_LABELS = 10**7
_OUTPUT_FUNCTIONS: dict[str, Any] = {
    "single_label_classification": "softmax",
    "multi_label_classification": "sigmoid",
    "regression": "none",
}


@dataclass(frozen=True)
class Classifier:
    w_out: str  # their name for the last linear layer
    pooling: Literal["none", "first", "last", "first_and_mean"] = "none"
    w_hidden: str = ""  # and for a dense layer before it, if there is one
    activation: Literal["relu", "tanh"] | None = None
    bias: bool = True
    encoder_only: bool = False  # though the family has two stacks
    default_labels: int = 2
    span: bool = False  # it gives each token a score for starting an answer, and one for ending it

    def replacing_head(self, config: Config, settings: JsonFile) -> Config:
        count = len(_named_labels(settings)) or settings.get("num_labels", self.default_labels)
        if not 0 < count <= _MOST_LABELS:
            settings.refuse("num_labels", f"It must be from 1 to {_MOST_LABELS:,}")
        function = settings.choice("problem_type", "single_label_classification", _OUTPUT_FUNCTIONS)
        if self.span:
            count, function = 2, "span"
        return replace(
            config,
            decoder_layers=0 if self.encoder_only else config.decoder_layers,
            num_labels=count,
            pooling=self.pooling,
            output_transform=bool(self.w_hidden),
            output_activation=self.activation,
            scale_output=False,
            logit_cap=None,
            headless=False,
            tie_output=False,
            output_bias=self.bias,
            output_function="sigmoid" if (count, function) == (1, "softmax") else function,
        )

    def is_head_of(self, config: Config) -> bool:
        return (self.pooling, self.span) == (config.pooling, config.output_function == "span")

    def their_name(self, our_name: str) -> str:
        _, layer, kind = our_name.split(".")
        return f"{self.w_out if layer == 'w_out' else self.w_hidden}.{kind}"


ANSWER_SPAN = Classifier("qa_outputs", span=True)


def without_head(config: Config) -> Config:
    head: dict[str, Any] = {"output_transform": False, "output_activation": None}
    return replace(config, headless=True, tie_output=False, **head)


def read_label_names(settings: JsonFile, config: Config) -> tuple[str, ...]:
    if not config.num_labels:
        return ()
    if config.output_function == "span":
        return ("start", "end")
    return _named_labels(settings) or tuple(f"LABEL_{index}" for index in range(config.num_labels))


def _named_labels(settings: JsonFile) -> tuple[str, ...]:
    names = settings.typed("id2label", dict[str, str | int], {})
    keys = [str(index) for index in range(len(names))]
    if names.keys() != set(keys):
        settings.refuse("id2label", "Its keys must count from 0 without a gap")
    return tuple(str(names[key]) for key in keys)


def written_labels(config: Config, names: tuple[str, ...]) -> dict[str, Any]:
    """The way back."""
    if not config.num_labels:
        return {}
    names = names or tuple(f"LABEL_{index}" for index in range(config.num_labels))
    problems = {function: name for name, function in _OUTPUT_FUNCTIONS.items()}
    return {
        "id2label": {str(index): name for index, name in enumerate(names)},
        "label2id": {name: index for index, name in enumerate(names)},
        "problem_type": problems.get(config.output_function),
    }
