"""Which task a run has, and the data and the starting model that go with it."""

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.corpus.chats import shape_of
from glassformer.errors import ConfigError, ModelError
from glassformer.generation.chat_examples import with_template
from glassformer.training.chats import Chats
from glassformer.training.classifier import as_classifier, new_classifier
from glassformer.training.data import ParallelText, RunningText, Say
from glassformer.training.defaults import default_max_length
from glassformer.training.initialisation import (
    Text,
    adapt_checkpoint,
    new_checkpoint,
    requested_config,
    require_memory,
)
from glassformer.training.labelled import LabelledData
from glassformer.training.settings import Request

Data = Text | LabelledData

_TEXTS: dict[str, type[Text]] = {"translation": ParallelText, "lm": RunningText, "chat": Chats}


def begin_task(request: Request, say: Say) -> tuple[str, Data, Checkpoint, int]:
    """The task, its data, the model before its first step, and the most tokens that it reads."""
    base = None if request.init is None else load_checkpoint(request.init)
    task = request.task or _implied_task(request, base)
    max_length = default_max_length(request, task)
    if "pooling" in request.settings and task != "classify":
        raise ConfigError("The setting pooling is for --task classify.")
    if base is not None:
        _require_trainable(base, task)
        require_memory(base.config, frozen=bool(request.lora))
        max_length = min(max_length, base.config.max_length)
    elif request.file.is_dir() and task == "classify":
        raise ConfigError(
            f"{request.file} is a folder. Pictures need a model to start from, such as "
            "--init google/vit-base-patch16-224."
        )
    config = None if base else requested_config(request, task, max_length)
    if task == "classify":
        rows = LabelledData(request, say)
        if base is not None:
            return task, rows, as_classifier(base, request, rows, say), max_length
        assert config is not None
        return task, rows, new_classifier(request, config, rows), max_length
    text = _TEXTS[task](request, say)
    answers = text.answers if isinstance(text, Chats) else text.targets
    if request.task is None and 1 < (kinds := len(set(answers))) <= len(answers) / 10:
        say(
            f"There are only {kinds:,} different targets. If they are labels, give --task classify."
        )
    if base is not None:
        checkpoint = adapt_checkpoint(base, request, text)
    else:
        assert config is not None
        checkpoint = new_checkpoint(request, config, text, say)
    if task == "chat" and checkpoint.chat_template is None:
        checkpoint = with_template(checkpoint)
        if base is not None:
            say(f"{base.name} has no chat template, so it gets one.")
    return task, text, checkpoint, max_length


def _implied_task(request: Request, base: Checkpoint | None) -> str:
    """Pairs are a translation, unless the model has no encoder to read them."""
    if request.file.is_dir() or (base and not base.writes_text):
        return "classify"
    if base and base.config.is_encoder_decoder:
        return "translation"
    if request.target_file or request.columns:
        return "chat" if base else "translation"
    shape = shape_of(request.file, request.encoding)
    if shape == "chats":
        return "chat"
    return "translation" if base is None else "chat" if shape == "records" else "lm"


def _require_trainable(base: Checkpoint, task: str) -> None:
    config = base.config
    base.require(config.encoder_input != "audio", "train")
    fits = base.writes_text and config.is_encoder_decoder == (task == "translation")
    base.require(fits or task == "classify", f"train for {task}")
    if base.languages is not None:
        raise ModelError(
            f"Cannot fine-tune {base.name}: it reads language codes, as NLLB and M2M100 do, "
            "and train does not add them. Start from a model without codes, such as a Marian one."
        )
