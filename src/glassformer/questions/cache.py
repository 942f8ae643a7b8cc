"""What the cache of keys and values holds and saves at each step of writing."""

from collections import Counter
from itertools import takewhile
from typing import Any

from glassformer.core.config import Config
from glassformer.questions.cost import bytes_per_row, flops_of, product_axes
from glassformer.steps.table import step_table
from glassformer.tracing.recording import Recording


def follow_cache(recording: Recording) -> dict[str, Any]:
    config, (ids, given) = recording.config, _read(recording)
    source = len(recording.rows.get("encoder", ()))
    row, flops = bytes_per_row(config), _unit_flops(config, source)
    layers = range(config.decoder_layers if config.window else 0)
    windowed = sum(one in (config.window_layers or layers) for one in layers)

    def work(new: int, rows: int, with_source: bool) -> int:
        once = flops["source"] if with_source else 0
        return once + flops["token"] * new + flops["pair"] * new * rows + flops["head"]

    steps = []
    for rows in range(given, len(ids) + 1):
        new, unseen = rows if rows == given else 1, max(0, rows - (config.window or rows))
        steps.append(
            {
                "new": new,
                "reused": rows - new,
                "bytes": row * (rows + source),
                "bytes_beyond_window": row // config.decoder_layers * windowed * unseen,
                "flops": work(new, rows, with_source=rows == given),
                "flops_without_cache": work(rows, rows, with_source=True),
            }
        )
    sizes = {"layers": config.decoder_layers, "heads": config.heads, "kv_heads": config.groups}
    return sizes | {
        "d_head": config.d_k,
        "window": config.window if windowed else None,
        "window_layers": windowed,
        "tokens": [recording.piece("decoder", one) for one in ids],
        "source_rows": source,
        "bytes_per_row": row,
        "bytes": steps[-1]["bytes"],
        **{key: sum(one[key] for one in steps) for key in ("flops", "flops_without_cache")},
        "steps": steps,
    }


def _read(recording: Recording) -> tuple[list[int], int]:
    """The decoder's tokens, and how many of them are a prompt, which it reads at once."""
    ids, config = recording.token_ids("decoder"), recording.config
    if config.encoder_input == "audio":
        return ids, max(1, len(speech_prompt_of(recording)))
    if recording.search and recording.own_output and not config.encoder_layers:
        return ids + recording.search["greedy"]["ids"][:-1], len(ids)  # the last is never read
    return ids, 1


def speech_prompt_of(recording: Recording) -> list[int]:
    is_marker = recording.tokenizers["decoder"].special_ids.__contains__
    return list(takewhile(is_marker, recording.token_ids("decoder")))


def _unit_flops(config: Config, source: int) -> Counter[str]:
    """The decoder's FLOPs: for its source, each token, each query with each key, and its head."""
    flops = Counter[str]()
    for step in step_table(config).find(stack="decoder"):
        axes, unit = product_axes(step, config) or (), "head" if step.part == "head" else "token"
        projects_keys = step.operation == "linear" and "key" in step.axes
        if step.key_stack == "encoder" and projects_keys:
            unit = "source"
        elif step.key_stack == "decoder" and "key" in axes and not projects_keys:
            unit = "pair"
        flops[unit] += flops_of(step, config, {"encoder": source, "decoder": 1})
    return flops
