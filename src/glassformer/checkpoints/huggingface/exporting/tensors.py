"""Our weights under a family's names and in its layout: mapping.py, backwards."""

import math
from collections import defaultdict

import torch
from torch import Tensor

from glassformer.checkpoints.huggingface.exporting.fitting import Fit
from glassformer.checkpoints.huggingface.mapping import OUTPUT, SOURCE, TARGET
from glassformer.checkpoints.weights import skeleton
from glassformer.core.transformer import Transformer


def weights_for(fit: Fit, transformer: Transformer) -> dict[str, Tensor]:
    """Under our names, with which a model of `fit.config` computes what `transformer` does.

    Sinusoids become a table, and a bias or a segment that we lack is zero. Adapters are left out.
    """
    ours = transformer.state_dict() | dict(transformer.named_buffers())
    weights = {
        name: ours[name].cpu().float() if name in ours else torch.zeros(placeholder.shape)
        for name, placeholder in skeleton(fit.config).named_parameters(remove_duplicate=False)
    }
    if transformer.config.scale_embeddings and not fit.config.scale_embeddings:
        for name in weights.keys() & {SOURCE, TARGET}:
            weights[name] = weights[name] * math.sqrt(fit.config.d_model)
    return weights


def their_tensors(fit: Fit, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    family, config = fit.family, fit.config
    tensors = {}
    for name, ours in by_their_name(fit, list(weights)).items():
        tensor = family.stored_tensor(ours[0], [weights[one] for one in ours], fit.settings)
        tensors[name] = tensor
    source, target, output = (
        family.their_name(one, config) if one in weights else "" for one in (SOURCE, TARGET, OUTPUT)
    )
    if config.tie_output:
        del tensors[output]
    if source and family.has_shared_table:
        tensors["shared.weight"] = tensors[source].clone()
        if fit.settings.get("tie_word_embeddings", True):  # all of the tables, or none
            del tensors[source]
            tensors.pop(target, None)
    stored = family.stored(tensors, config)
    return _apart({with_wrapper(fit, name): one for name, one in stored.items()})


def by_their_name(fit: Fit, names: list[str]) -> dict[str, list[str]]:
    """Some families hold Q, K and V in one tensor."""
    groups = defaultdict[str, list[str]](list)
    for name in names:
        groups[fit.family.their_name(name, fit.config)].append(name)
    return groups


def with_wrapper(fit: Fit, name: str) -> str:
    """In a class with a head, all but that head is within a module named after the family."""
    family, config = fit.family, fit.config
    is_bare = config.headless or (family.wraps_only_classifiers and not config.num_labels)
    return name if is_bare or name.startswith(_HEADS) else family.wrapper + name


# How the names of heads begin. BERT's pooler is within the wrapper, so it is not here.
_HEADS = (
    *("lm_head.", "final_logits_bias", "cls.", "vocab_", "embed_out.", "proj_out."),
    *("classifier.", "pre_classifier.", "classification_head.", "score.", "qa_outputs."),
)


def _apart(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """A safetensors file takes no two tensors that share memory."""
    seen, apart = set[int](), {}
    for name, one in tensors.items():
        place = one.untyped_storage().data_ptr()
        apart[name] = (one.clone() if place in seen else one).contiguous()
        seen.add(place)
    return apart
