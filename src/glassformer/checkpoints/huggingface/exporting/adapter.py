"""A LoRA's adapters as peft reads them."""

import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.folder import is_model_folder
from glassformer.checkpoints.huggingface.exporting.fitting import Fit
from glassformer.checkpoints.huggingface.exporting.tensors import by_their_name, with_wrapper
from glassformer.checkpoints.loading import load_checkpoint, weights_at_hand
from glassformer.core.config import Config
from glassformer.errors import GlassformerError

_HEAD, _WITHIN_PEFT = "output_head.", "base_model.model."
# peft's name for the task of a class, by how that class's name ends
_TASKS = {
    "ForSequenceClassification": "SEQ_CLS",
    "ForTokenClassification": "TOKEN_CLS",
    "ForQuestionAnswering": "QUESTION_ANS",
    "ForCausalLM": "CAUSAL_LM",
    "LMHeadModel": "CAUSAL_LM",
}


def adapter_files(
    fit: Fit, weights: dict[str, Tensor], config: Config, base: str, revision: str | None = None
) -> dict[str, Any]:
    """`weights` has A and B, and the head, under our names."""
    family, tensors, ranks = fit.family, {}, {}
    maps = [name.removesuffix(".lora_a") for name in weights if name.endswith(".lora_a")]
    for name, ours in by_their_name(fit, [f"{one}.weight" for one in maps]).items():
        paths = [one.removesuffix(".weight") for one in ours]
        a = torch.cat([weights[f"{one}.lora_a"] for one in paths])
        # Where Q, K and V are one matrix, each B reads only the rows of its own A.
        rank, b = config.lora_rank, [weights[f"{one}.lora_b"] for one in paths]
        b = [functional.pad(x, (at * rank, len(a) - (at + 1) * rank)) for at, x in enumerate(b)]
        joined = family.stored_tensor(ours[0], b, fit.settings)
        module = with_wrapper(fit, family.module_name(name, fit.config)).removesuffix(".weight")
        tensors[f"{module}.lora_A.weight"] = a
        tensors[f"{module}.lora_B.weight"] = joined.T if family.stores_transposed else joined
        ranks[module] = len(a)
    # A classifier's head is trained whole.
    head = {
        with_wrapper(fit, family.their_name(name, fit.config)): one
        for name, one in weights.items()
        if config.num_labels and name.startswith(_HEAD)
    }
    wider = {module: rank for module, rank in ranks.items() if rank != config.lora_rank}
    settings = {
        "peft_type": "LORA",
        "task_type": _task(fit),
        "base_model_name_or_path": base,
        "revision": revision,
        "inference_mode": True,
        "r": config.lora_rank,
        "lora_alpha": config.lora_scale * config.lora_rank,
        "rank_pattern": wider,
        "alpha_pattern": {module: config.lora_scale * rank for module, rank in wider.items()},
        "fan_in_fan_out": family.stores_transposed,
        "target_modules": list(ranks),
        "modules_to_save": sorted(
            {name.removeprefix(family.wrapper).split(".")[0] for name in head}
        )
        or None,
    }
    stored = {_WITHIN_PEFT + name: one.contiguous() for name, one in (tensors | head).items()}
    return {"adapter_config.json": settings, "adapter_model.safetensors": stored}


def _task(fit: Fit) -> str | None:
    config = fit.config
    if config.is_encoder_decoder and config.encoder_input == "tokens" and not config.num_labels:
        return "SEQ_2_SEQ_LM"
    return next((task for end, task in _TASKS.items() if fit.class_name.endswith(end)), None)


def unchanged_base(checkpoint: Checkpoint, kind: str) -> str | None:
    """The model that this one was imported from, if that is at hand and has these very weights."""
    origin, config = checkpoint.origin, checkpoint.config
    if origin is None or origin.family != kind or not weights_at_hand(origin.name, config):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # given when it was first opened
            base = load_checkpoint(origin.name)
    except GlassformerError:
        return None
    theirs = base.transformer.state_dict()
    same = all(
        name in theirs and torch.equal(one.cpu(), theirs[name])
        for name, one in checkpoint.transformer.state_dict().items()
        if not name.endswith((".lora_a", ".lora_b"))
        and not (config.num_labels and name.startswith(_HEAD))
    )
    return origin.name if same and not is_model_folder(Path(origin.name)) else None
