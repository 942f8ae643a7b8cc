"""Settings that suit the size of the data and of the model, for what the user leaves out."""

import math
from dataclasses import fields

from glassformer import kernels
from glassformer.training.settings import Hyperparameters, Request

_HEAD_RATE = 0.003
_TINY_PARAMETERS = 2.4e6
_TINY_TOKENS_A_MINUTE = 300_000  # on two cores; only used to guess how often data will repeat
_QUICKER_KERNELS = {"avx512-vnni": 3, "amx": 3}  # times as many, in training from nothing


def default_max_length(request: Request, task: str) -> int:
    default = {"lm": 256, "chat": 1024} if request.init else {"lm": 128}
    return int(request.settings.get("max_length", default.get(task, 256)))


def default_vocab_size(characters: int, alphabet: int, d_model: int) -> int:
    """Pieces must be frequent enough to learn, and the output layer must not dwarf the model."""
    return max(min(round(4 * math.sqrt(characters)), 64 * d_model, 32_000), alphabet + 360)


def default_steps(steps_per_epoch: float, is_short: bool = False) -> int:
    """For a run without limits. A trained model learns labels or chats in a short one."""
    epochs, fewest = (5, 100) if is_short else (20, 1000)
    return min(max(round(epochs * steps_per_epoch), fewest), 100_000)


def choose_settings(
    request: Request,
    *,
    task: str,
    max_length: int,
    tokens: int,
    parameters: int,
    d_model: int,
    had_dropout: bool = True,
    is_reversible: bool = False,  # pairs in two languages, with one vocabulary
) -> Hyperparameters:
    given = request.settings
    fine_tuning, language_model = request.init is not None, task in ("lm", "chat")
    # Little data needs many small steps. Large models need large batches.
    batch_tokens = round(min(max(2.5 * math.sqrt(tokens), 400), 16 * d_model), -2) or 100
    batch_tokens = given.get("batch_tokens", 800 if fine_tuning else int(batch_tokens))
    step_tokens = batch_tokens * given.get("accumulate", 1)
    steps_per_epoch = tokens / step_tokens

    minute = _TINY_TOKENS_A_MINUTE * _TINY_PARAMETERS / parameters / step_tokens
    tunes_classifier = fine_tuning and task == "classify"
    if tunes_classifier:  # it reads one side, and has no logits over words
        minute *= 8
    elif not fine_tuning:
        minute *= _QUICKER_KERNELS.get(kernels.instructions, 1)
    limits = [
        request.steps,
        request.epochs and request.epochs * steps_per_epoch,
        request.minutes and request.minutes * minute,
    ]
    unlimited = default_steps(steps_per_epoch, fine_tuning and task in ("classify", "chat"))
    steps = min((limit for limit in limits if limit), default=unlimited)
    epochs = steps / steps_per_epoch

    optimizer = given.get("optimizer", "adam" if fine_tuning else "muon")
    width_factor = math.sqrt(128 / max(d_model, 128))
    rates = {"muon": 0.01 * width_factor, "adam": 0.002 * width_factor**2, "paper": 1.0}
    if fine_tuning:
        rates["adam"] = 0.001 * math.sqrt(_TINY_PARAMETERS / max(parameters, _TINY_PARAMETERS))
    if tunes_classifier:
        rates["adam"] = min(0.00015 * (384 / d_model) ** 2, 0.001)
    if request.lora:
        rates["adam"] = 0.0005
    rate = given.get("learning_rate", rates[optimizer])
    has_new_head = tunes_classifier and optimizer == "adam"
    # A language model that has never met dropout is thrown far off by it.
    tuning_dropout = 0.1 if had_dropout or not language_model else 0.0
    repeats_texts = tunes_classifier and epochs >= 8 and not request.file.is_dir()
    new_translator = task == "translation" and not fine_tuning and optimizer == "muon"
    adds_sinusoids = given.get("positions", "sinusoidal").startswith("sinusoidal")
    drowns_positions = new_translator and adds_sinusoids and given.get("scale_embeddings", True)
    chosen = {
        "dropout": tuning_dropout if fine_tuning else _dropout(epochs, tokens / parameters),
        "word_dropout": 0.15 if repeats_texts else 0.0,
        "batch_tokens": batch_tokens,
        "accumulate": 1,
        "optimizer": optimizer,
        "learning_rate": rates[optimizer],
        "adam_ratio": 1.0 if steps < 1000 else 0.4,  # in a short run the embeddings lag behind
        "head_ratio": max(1.0, _HEAD_RATE / rate) if has_new_head and rate else 1.0,
        "embedding_ratio": 0.4 if drowns_positions else 1.0,
        "bias_ratio": 0.15 if new_translator else 1.0,
        "both_directions": 0.5 if new_translator and is_reversible and epochs >= 30 else 0.0,
        "warmup": 4000 if optimizer == "paper" else round(min(100 / width_factor**2, steps / 10)),
        "weight_decay": 0.05 if optimizer == "muon" else 0.0,
        "label_smoothing": 0.0 if language_model else 0.1,
        "clip": 1.0,
        "valid_steps": round(min(max(5 * steps_per_epoch, 100), 2000)),
        "patience": 5,
        "save_seconds": 30.0,
    }
    chosen |= {one.name: given[one.name] for one in fields(Hyperparameters) if one.name in given}
    return Hyperparameters(**{**chosen, "max_length": max_length})


def _dropout(epochs: float, tokens_per_parameter: float) -> float:
    """Dropout slows learning, and pays only when scarce data is seen again and again."""
    if epochs < 3:
        return 0.0
    if epochs < 12 or tokens_per_parameter > 1:
        return 0.1
    return 0.2 if epochs < 40 else 0.3
