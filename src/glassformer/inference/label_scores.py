"""How well predicted labels agree with the right ones. All shares are in percent."""

from collections import Counter
from collections.abc import Sequence
from statistics import mean
from typing import Any

_MOST_CONFUSIONS = 10


def label_scores(predicted: Sequence[str], right: Sequence[str]) -> dict[str, Any]:
    """A label counts towards the macro F1 if it is ever right or ever predicted."""
    both = Counter(zip(right, predicted, strict=True))
    examples, predictions = Counter(right), Counter(predicted)
    labels = {
        label: {
            "precision": 100 * both[label, label] / (predictions[label] or 1),
            "recall": 100 * both[label, label] / (examples[label] or 1),
            "f1": 200 * both[label, label] / (examples[label] + predictions[label]),
            "examples": examples[label],
        }
        for label in sorted(examples | predictions)
    }
    confusions = [
        {"label": label, "predicted": other, "count": count}
        for (label, other), count in both.most_common()
        if label != other
    ]
    return {
        "accuracy": 100 * sum(both[label, label] for label in labels) / len(right),
        "macro_f1": mean(one["f1"] for one in labels.values()),
        "examples": len(right),
        "labels": labels,
        "confusions": confusions[:_MOST_CONFUSIONS],
    }
