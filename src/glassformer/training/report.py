"""What a run tells its user of the model: what it cannot write, and how well it has learnt."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache

from glassformer.corpus.formats.pairs import LineTally, Pair
from glassformer.text.tokenizer import Tokenizer
from glassformer.training.validation import Entry, kept_entry, least_accuracy

_CHARACTERS_SHOWN = 20
_LEAST_CHRF = 30  # unrelated sentences of the right language reach nearly 20
_LEAST_CHRF_WHILE_LEARNING = 40  # not for all: good Chinese can stay below this
_LAST_PART = 0.3  # of a run
_CLEAR_FALL = 0.1  # of the validation loss over the last part, in nats a token
_LONGER = "Train for longer: raise --minutes, --steps or --epochs, and add --overwrite."


def missing_characters(tokenizer: Tokenizer, pairs: Iterable[Pair]) -> Iterator[str]:
    @cache
    def is_missing(character: str) -> bool:
        return tokenizer.unknown_id in tokenizer.encode(character)

    counts, places = Counter[str](), LineTally()
    for pair in pairs:
        characters = dict.fromkeys(unicodedata.normalize("NFC", pair.target))
        if missing := list(filter(is_missing, characters)):
            counts.update(missing)
            places.add(pair.line)
    if counts:
        named = [f"{one!r} ({count:,})" for one, count in counts.most_common(_CHARACTERS_SHOWN)]
        more = f" and {len(counts) - len(named):,} more" if len(counts) > len(named) else ""
        yield (
            f"The targets of {places.describe('pair')} hold characters that this model's "
            f"tokenizer lacks: {', '.join(named)}{more}. It cannot "
            "learn to write them. If they matter, start from another model."
        )


def has_learnt(entry: Entry) -> bool:
    """Whether its score is clearly above what a model gets without reading its input."""
    if "guessing" in entry:
        return bool(least_accuracy(entry) > entry["guessing"])
    return bool(entry.get("chrf", 100) >= _LEAST_CHRF)


def learning_advice(history: list[Entry], fine_tuned: bool) -> Iterator[str]:
    best, last = kept_entry(history), history[-1]
    earlier = [entry for entry in history if entry["share"] <= last["share"] - _LAST_PART]
    fall = earlier[-1]["valid_loss"] - last["valid_loss"] if earlier else 0
    # Once the loss has turned upwards, more steps would only learn the training data by heart.
    cut_short = last["share"] >= 1 and last is min(history, key=lambda one: one["valid_loss"])
    learning = cut_short and fall > _CLEAR_FALL
    if best.get("chrf", 100) < (_LEAST_CHRF_WHILE_LEARNING if learning else _LEAST_CHRF):
        score = f"its validation chrF is {best['chrf']:.1f} of 100, so expect poor output"
        if cut_short:
            yield f"Training stopped before the model had learnt: {score}. {_LONGER}"
        else:
            other = "" if fine_tuned else ", or fine-tune a trained model with --init"
            yield (
                f"The model has not learnt the task: {score}. Its validation loss had stopped "
                f"falling, so check the pairs with `glassformer corpus` and add more{other}."
            )
    elif cut_short and not earlier and "chrf" not in best:
        yield f"Training stopped before the model had learnt, at step {last['step']:,}. {_LONGER}"
    elif learning:
        yield (
            f"The model was still learning when training stopped: its validation loss fell by "
            f"{fall:.2f} after step {earlier[-1]['step']:,}. {_LONGER}"
        )


def comparison(data: str, before: Entry, after: Entry) -> str:
    parts = [f"loss {before['valid_loss']:.3f} → {after['valid_loss']:.3f}"]
    for key, name in ("bleu", "BLEU"), ("chrf", "chrF"), ("accuracy", "accuracy"):
        if key in before:
            parts.append(f"{name} {before[key]:.1f} → {after[key]:.1f}")
    return f"  {data}: {'  '.join(parts)}"
