"""How good a model is: sacreBLEU's scores for translation, perplexity for language."""

import math
from collections.abc import Iterable, Iterator, Sequence

import regex
import torch
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF
from torch.nn import functional

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.errors import InputError
from glassformer.inference.devices import device_of
from glassformer.inference.encoding import encode

Scores = dict[str, float | int | str]

_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]")


def translation_scores(hypotheses: Sequence[str], references: Sequence[str]) -> Scores:
    if len(hypotheses) != len(references):
        raise InputError(
            f"There are {len(hypotheses)} translations but {len(references)} references."
        )
    # Where words have no spaces between them, BLEU over "words" is always near 0.
    sample = "".join(references[:200])
    unspaced = 2 * len(_UNSPACED.findall(sample)) > len(sample)
    bleu, chrf = BLEU(tokenize="char" if unspaced else "13a", force=True), CHRF()
    exact = sum(ours == theirs for ours, theirs in zip(hypotheses, references, strict=True))
    return {
        "bleu": bleu.corpus_score(hypotheses, [references]).score,
        "bleu_signature": str(bleu.get_signature()),
        "chrf": chrf.corpus_score(hypotheses, [references]).score,
        "chrf_signature": str(chrf.get_signature()),
        "exact": 100 * exact / len(references),
        "pairs": len(references),
    }


@torch.inference_mode()
def language_scores(checkpoint: Checkpoint, blocks: Iterable[str]) -> Scores:
    """Each token but the first is predicted once, in windows of the model's length."""
    transformer, total, count = checkpoint.transformer, 0.0, 0
    ids = (token for block in blocks for token in encode(checkpoint.target_tokenizer, block))
    for window in _windows(ids, checkpoint.config.max_length):
        tokens = torch.tensor(window, device=device_of(transformer))
        logits = transformer(tokens[None, :-1])[0].float()
        total += functional.cross_entropy(logits, tokens[1:], reduction="sum").item()
        count += len(window) - 1
    if not count:
        raise InputError("The text has fewer than two tokens, so there is nothing to predict.")
    return {"perplexity": math.exp(total / count), "loss": total / count, "tokens": count}


def _windows(ids: Iterable[int], length: int) -> Iterator[list[int]]:
    window: list[int] = []
    for token in ids:
        window.append(token)
        if len(window) > length:
            yield window
            window = [token]
    if len(window) > 1:
        yield window
