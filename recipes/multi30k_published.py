"""Train `tiny` on Multi30k with default settings, and score it as Wu et al. (2021) did.

    python recipes/multi30k_published.py --data DATA --work runs/multi30k-30

It needs sacremoses, from the `test` extra. With a finished model in --work, it only scores.
"""

import argparse
from pathlib import Path

import sacrebleu
from once import train_once
from sacrebleu.metrics import BLEUScore
from sacremoses import MosesPunctNormalizer, MosesTokenizer

import glassformer as gf

BEAM = 5  # as published
LENGTH_PENALTIES = 0.0, 0.5, 1.0, 1.25, 1.5, 1.75, 2.0


def as_published(lines: list[str]) -> list[str]:
    normalizer, tokenizer = MosesPunctNormalizer("de"), MosesTokenizer("de")
    return [tokenizer.tokenize(normalizer.normalize(one.lower()), return_str=True) for one in lines]


def bleu(outputs: list[str], tokenised: list[str]) -> BLEUScore:
    return sacrebleu.corpus_bleu(as_published(outputs), [tokenised], tokenize="none", force=True)


def best_length_penalty(model: gf.Model, sources: list[str], references: list[str]) -> float:
    """Among those whose outputs are no longer than the references."""
    tokenised, scores = as_published(references), {}
    for penalty in LENGTH_PENALTIES:
        outputs = model.translate(sources, split=False, beam=BEAM, length_penalty=penalty)
        print(f"Validation, length penalty {penalty}: {(score := bleu(outputs, tokenised))}")
        if score.sys_len <= score.ref_len:
            scores[penalty] = score.score
    return max(scores, key=scores.__getitem__, default=LENGTH_PENALTIES[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="folder to train in")
    parser.add_argument("--minutes", type=float, default=30)
    arguments = parser.parse_args()
    data, work = arguments.data / "multi30k", arguments.work

    def lines(name: str) -> list[str]:
        return (data / name).read_text("utf-8").splitlines()

    valid = {"valid": data / "val.en", "valid_target": data / "val.de"}
    files = data / "train.en", data / "train.de"
    train_once(*files, output=work, minutes=arguments.minutes, **valid)
    model, test = gf.load(work), "test_2016_flickr"
    penalty = best_length_penalty(model, lines("val.en"), lines("val.de"))
    outputs = model.translate(lines(f"{test}.en"), split=False, beam=BEAM, length_penalty=penalty)
    print(f"Test, length penalty {penalty}")
    print(f"  Lowercased and tokenised: {bleu(outputs, lines(f'{test}.lc.norm.tok.de'))}")
    print(f"  Cased: {sacrebleu.corpus_bleu(outputs, [lines(f'{test}.de')])}")


if __name__ == "__main__":
    main()
