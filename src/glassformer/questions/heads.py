"""Which heads lead from one word to another, and whether it matters that they do."""

from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from math import sqrt
from typing import Any

import torch
from torch import Tensor

from glassformer.core.tap import Probe
from glassformer.questions.interventions import (
    attention_sublayers,
    describe_head,
    measuring,
    typical,
)
from glassformer.questions.link import WordLink, find_link, metric_of
from glassformer.questions.patterns import find_patterns
from glassformer.questions.prompt import Prompt
from glassformer.questions.words import Word, Words


@dataclass(frozen=True)
class _Measured:
    """One text's measurements. N counts all heads, layer after layer."""

    link: WordLink
    summary: dict[str, Any]
    attended: Tensor  # (N, S): from the query word to each token
    silenced: Tensor  # (N,): the metric's change
    patterns: list[tuple[str, float] | None]

    def weights_to(self, word: Word) -> Tensor:
        return self.attended[:, list(word.positions)].sum(dim=-1)


def rank_heads(
    prompt: Prompt, query: str, key: str, versus: str | None = None, attention: str | None = None
) -> dict[str, Any]:
    """Plain data, with the keys that docs/questions.md lists."""
    checkpoint, config = prompt.checkpoint, prompt.checkpoint.config
    with measuring(checkpoint):
        link = find_link(prompt, query, key, attention)
        second = None
        if versus is not None:
            changed = replace(prompt, text=versus)
            other = find_link(changed, query, key, link.attention, "the second text")
            second = _measure(other)
        first = _measure(link)

    sublayers = attention_sublayers(config, link.attention)
    weights = first.weights_to(link.key)
    comparisons = None if second is None else _compare(first, second)
    heads: list[dict[str, Any]] = [
        {
            **describe_head(config, sublayers[index // config.heads], index % config.heads),
            "weight": float(weights[index]),
            "silenced": float(first.silenced[index]),
            "pattern": pattern and pattern[0],
            "pattern_share": pattern and pattern[1],
            "versus": comparisons and comparisons[index],
        }
        for index, pattern in enumerate(first.patterns)
    ]
    heads.sort(key=lambda one: -(one["versus"]["swing"] if second else one["weight"]))
    return {
        "model": checkpoint.name,
        "attention": link.attention,
        **first.summary,
        "pair": prompt.pair,
        "versus": second and second.summary,
        "heads": heads,
    }


def _measure(link: WordLink) -> _Measured:
    sublayers = attention_sublayers(link.prompt.checkpoint.config, link.attention)
    attended, patterns = [], []

    def visit(_: str, batch: Tensor) -> Tensor:
        weights = batch[0].cpu()  # (H, T, S)
        attended.append(weights[:, link.query.positions].mean(dim=1))
        patterns.extend(find_patterns(weights, link.keys, link.attention))
        return batch

    link.prompt.states(Probe({one.steps["weights"].name for one in sublayers}, visit))
    metric, experiment = metric_of(link)
    value = experiment.untouched()
    silenced = torch.cat([experiment.silencing_heads(one) for one in sublayers]) - value
    summary = {
        "text": link.prompt.typed,
        "output": link.prompt.output,
        "query": link.queries.described(link.query),
        "key": link.keys.described(link.key),
        "metric": {"name": metric, "value": value, "typical_change": typical(silenced)},
    }
    return _Measured(link, summary, torch.cat(attended), silenced, patterns)


def _compare(first: _Measured, second: _Measured) -> list[dict[str, Any]]:
    """For each head, the key's new weight, and its rival: the word that moved most against it."""
    now = second.weights_to(second.link.key)
    change = now - first.weights_to(first.link.key)
    others = [
        (name, first.weights_to(before).tolist(), second.weights_to(after).tolist())
        for name, before, after in _paired(first.link.keys, second.link.keys)
        if not set(before.positions) & set(first.link.key.positions)
        and not set(after.positions) & set(second.link.key.positions)
    ]
    comparisons = []
    for index, moved in enumerate(change.tolist()):
        swing, rival = 0.0, None
        for name, before, after in others:
            # A geometric mean, which is large only if both words move
            traded = sqrt(max(0.0, moved * (before[index] - after[index])))
            if traded > swing:
                swing = traded
                rival = {"word": name, "weight": before[index], "versus_weight": after[index]}
        comparisons.append(
            {
                "weight": float(now[index]),
                "change": moved,
                "rival": rival,
                "swing": swing,
                "silenced": float(second.silenced[index]),
            }
        )
    return comparisons


def _paired(first: Words, second: Words) -> list[tuple[str, Word, Word]]:
    """Each word with itself in the other text, with the word in its place, or with no tokens."""
    left, right, absent = first.named(), second.named(), Word("", ())
    spelled = [[word.text for _, word in side] for side in (left, right)]
    matcher = SequenceMatcher(None, spelled[0], spelled[1], autojunk=False)
    pairs = []
    for kind, i, i_end, j, j_end in matcher.get_opcodes():
        if i_end - i == j_end - j:
            for (name, before), (_, after) in zip(left[i:i_end], right[j:j_end], strict=True):
                pairs.append((name if kind == "equal" else f"{name}/{after.text}", before, after))
        else:
            pairs += [(name, word, absent) for name, word in left[i:i_end]]
            pairs += [(name, absent, word) for name, word in right[j:j_end]]
    return pairs
