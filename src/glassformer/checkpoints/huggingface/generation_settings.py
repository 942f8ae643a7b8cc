"""From transformers' generation settings to our `Decoding`, and back."""

import re
import warnings
from typing import Any, Literal

from glassformer.checkpoints.checkpoint import Checkpoint, Decoding
from glassformer.checkpoints.huggingface.families.family import Family
from glassformer.checkpoints.huggingface.json_file import JsonFile
from glassformer.core.config import Config
from glassformer.errors import GlassformerWarning

GENERATION = "generation_config.json"
_STOPPING: dict[bool | str, Any] = {True: "beam_full", False: "no_gain", "never": "exact"}
_LIBRARY_MAX_LENGTH = 20  # older config files spell out every default
_SPARE_TOKENS = 100  # an answer to an instruction can be far longer than the instruction

# Settings that change the output and that we lack, each with the value that turns it off
_NOT_IMPLEMENTED: dict[str, object] = {
    "compression_ratio_threshold": None,
    "constraints": [],
    "dola_layers": None,
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1,
    "epsilon_cutoff": 0,
    "eta_cutoff": 0,
    "exponential_decay_length_penalty": None,
    "force_words_ids": [],
    "forced_decoder_ids": [],
    "guidance_scale": 1,
    "logprob_threshold": None,
    "max_time": None,
    "min_p": 0,
    "no_speech_threshold": None,
    "num_beam_groups": 1,
    "num_return_sequences": 1,
    "penalty_alpha": 0,
    "return_timestamps": False,
    "sequence_bias": [],
    "stop_strings": [],
    "token_healing": False,
    "top_h": None,
    "typical_p": 1,
    "watermarking_config": None,
}


def read_decoding(family: Family, model: JsonFile, config: Config, origin: str) -> Decoding:
    """As in transformers, config.json counts only where there is no generation_config.json."""
    if not config.decoder_layers or (config.num_labels and not config.encoder_layers):
        return Decoding()
    path = model.path.with_name(GENERATION)
    settings = JsonFile(path) if path.is_file() and not config.num_labels else model

    def token_ids(key: str, *places: JsonFile) -> list[int]:
        for place in places:
            if key in place.nulls:
                return []
            if key in place.values:
                value = place.typed(key, int | list[int])
                return value if isinstance(value, list) else [value]
        defaults = family.generation_defaults if model in places else {}
        return [defaults[key]] if defaults.get(key, config.vocab_size) < config.vocab_size else []

    start = []
    if config.is_encoder_decoder:
        key = "decoder_start_token_id"
        start = token_ids(key, settings, model) or token_ids(key, model)
        if not (start := start or token_ids("bos_token_id", settings, model)):
            model.refuse(key, "A decoder needs a token to start from")
        if config.num_labels:
            return Decoding(start_id=start[0])
    ends = list(dict.fromkeys(token_ids("eos_token_id", settings, model)))
    forced_ends = token_ids("forced_eos_token_id", settings)
    first = token_ids("forced_bos_token_id", settings) if config.is_encoder_decoder else []
    if settings is model and not first and model.get("force_bos_token_to_be_generated", False):
        first = token_ids("bos_token_id", model)

    words = settings.typed("bad_words_ids", list[tuple[int, ...]], [])
    banned = [word[0] for word in words if len(word) == 1 and word[0] not in ends]
    banned += settings.typed("suppress_tokens", list[int], [])
    banned_first = settings.typed("begin_suppress_tokens", list[int], [])
    if family.starts_from_padding and start != ends:
        banned += start
    max_length = settings.typed("max_length", int)
    if settings is model and max_length == _LIBRARY_MAX_LENGTH:
        max_length = None
    samples, beam = settings.get("do_sample", False), settings.get("num_beams", 1)

    ignored = [key for key, off in _NOT_IMPLEMENTED.items() if settings.values.get(key, off) != off]
    if config.encoder_input == "audio":  # there it is the prompt
        ignored = [key for key in ignored if key != "forced_decoder_ids"]
    if forced_ends[:1] not in ([], ends[:1]):
        ignored.append("forced_eos_token_id")
    if samples and beam > 1:
        ignored.append("num_beams together with do_sample")
    if ignored:
        warnings.warn(
            f"{origin} has generation settings that glassformer ignores, so its output may differ "
            f"from that of transformers: {', '.join(ignored)}.",
            GlassformerWarning,
            stacklevel=2,
        )
    return Decoding(
        start_id=start[0] if start else None,
        end_id=ends[0] if ends else None,
        other_end_ids=tuple(ends[1:]),
        first_id=first[0] if first else None,
        end_at_limit=bool(ends) and forced_ends[:1] == ends[:1],
        banned_ids=tuple(dict.fromkeys(banned)),
        # Whisper's config has a default that may lie beyond a vocabulary, where it bans nothing.
        banned_first_ids=tuple(one for one in banned_first if one < config.vocab_size),
        banned_sequences=tuple(word for word in words if len(word) > 1),
        no_repeat_ngram=settings.get("no_repeat_ngram_size", 0),
        repetition_penalty=settings.get("repetition_penalty", 1.0),
        min_tokens=settings.get("min_new_tokens", 0),
        max_tokens=settings.typed("max_new_tokens", int),
        min_length=0 if "min_new_tokens" in settings.values else settings.get("min_length", 0),
        max_length=max_length,
        spare_tokens=_SPARE_TOKENS,
        beam=beam,
        length_penalty=settings.get("length_penalty", 1.0),
        length_form="power",
        stopping=_STOPPING[settings.typed("early_stopping", bool | Literal["never"], False)],
        renormalize=settings.get("renormalize_logits", False),
        temperature=settings.get("temperature", 1.0) if samples else 0.0,
        top_k=settings.get("top_k", 50 if samples else 0),
        top_p=settings.get("top_p", 1.0),
    )


def read_task_prefixes(model: JsonFile, kind: str = "") -> tuple[str, ...]:
    """The prefixes that ask this model for the tasks whose names start with `kind`."""
    tasks = model.typed("task_specific_params", dict[str, Any], {})
    found = (task for name, task in tasks.items() if name.startswith(kind))
    prefixes = (task.get("prefix") for task in found if isinstance(task, dict))
    return tuple(prefix for prefix in prefixes if prefix and isinstance(prefix, str))


def written_settings(decoding: Decoding, config: Config) -> dict[str, Any]:
    """The way back, without the keys that are off."""
    settings: dict[str, Any] = {
        "decoder_start_token_id": decoding.start_id if config.is_encoder_decoder else None,
        "eos_token_id": decoding.end_ids if decoding.other_end_ids else decoding.end_id,
        "forced_bos_token_id": decoding.first_id,
        "forced_eos_token_id": decoding.end_id if decoding.end_at_limit else None,
        "suppress_tokens": decoding.banned_ids or None,
        "begin_suppress_tokens": decoding.banned_first_ids or None,
        "bad_words_ids": decoding.banned_sequences or None,
        "no_repeat_ngram_size": decoding.no_repeat_ngram,
        "repetition_penalty": float(decoding.repetition_penalty),
        "renormalize_logits": decoding.renormalize,
        "min_length": decoding.min_length or None,
        "max_length": decoding.max_length,
        "min_new_tokens": decoding.min_tokens or None,
        "max_new_tokens": decoding.max_tokens,
        "num_beams": decoding.beam,
    }
    if decoding.beam > 1:
        settings["length_penalty"] = float(decoding.length_penalty)
        # With transformers' length^α, the exact rule would search on to the limit every time.
        is_theirs = decoding.stopping == "exact" and decoding.length_form == "power"
        settings["early_stopping"] = "never" if is_theirs else decoding.stopping == "beam_full"
    if decoding.temperature:
        settings |= {"do_sample": True, "temperature": float(decoding.temperature)}
        settings |= {"top_k": decoding.top_k, "top_p": float(decoding.top_p)}
    return {key: value for key, value in settings.items() if value is not None}


def written_tasks(checkpoint: Checkpoint) -> dict[str, Any]:
    """For config.json. The tasks' names were not kept, so each is named after its prefix."""
    tasks = {}
    for prefix in filter(None, dict.fromkeys(checkpoint.task_prefixes + checkpoint.instructions)):
        kind = "translation" if prefix in checkpoint.instructions else "task"
        tasks["_".join([kind, *re.findall(r"\w+", prefix)])] = {"prefix": prefix}
    return {"task_specific_params": tasks} if tasks else {}
