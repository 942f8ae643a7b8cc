"""Time and peak memory of training and translating, at one size of input and at ten times it.

    python benchmarks/scaling.py --data DATA

The model trained is very small, so that the corpus is as large a share of memory as it can be.
"""

import argparse
import random
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from measured import measure

SMALL = ("encoder_layers=1", "decoder_layers=1", "d_model=32", "d_ff=64", "vocab_size=1000")


def stretched(lines: list[str], count: int) -> str:
    """`count` lines. Repeats have their words shuffled, so that they are no duplicates."""
    rng, rows = random.Random(0), lines[:count]
    for index in range(len(rows), count):
        words = lines[index % len(lines)].split()
        rows.append(" ".join(rng.sample(words, len(words))))
    return "\n".join(rows) + "\n"


def compare(title: str, size: int, command: Callable[[int], list[str]]) -> None:
    (seconds, memory, _), (more_seconds, more_memory, _) = (
        measure(sys.executable, "-m", "glassformer", *command(n)) for n in (size, 10 * size)
    )
    print(f"{title}\n  {size:>9,}  {seconds:6.1f} s  {memory:5.0f} MB")
    print(f"  {10 * size:>9,}  {more_seconds:6.1f} s  {more_memory:5.0f} MB")
    print(
        f"  {'ratio':>9}  {more_seconds / seconds:6.2f}    {more_memory / memory:5.2f}", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    sides = [
        (data / f"multi30k/train.{side}").read_text("utf-8").splitlines() for side in ("en", "de")
    ]
    pairs = (data / "tatoeba/train.tsv").read_text("utf-8").splitlines()
    sentences = random.Random(0).sample([pair.split("\t")[0] for pair in pairs], 10_000)

    with tempfile.TemporaryDirectory() as work:

        def train(count: int) -> list[str]:
            files = [Path(work, f"{count}.{side}") for side in ("en", "de")]
            for file, lines in zip(files, sides, strict=True):
                file.write_text(stretched(lines, count), "utf-8")
            settings = [f"--set={one}" for one in (*SMALL, "batch_tokens=2000", "patience=0")]
            return [
                "train",
                *map(str, files),
                "-o",
                f"{work}/model-{count}",
                "--epochs=1",
                *settings,
            ]

        def translate(count: int) -> list[str]:
            file = Path(work, f"{count}.txt")
            file.write_text("\n".join(sentences * (count // len(sentences))), "utf-8")
            return ["translate", "-i", str(file), "-o", f"{work}/out.txt", "--beam=1"]

        compare("Pairs, one epoch of training", 29_000, train)
        compare("Lines, greedy translation by the starter", 10_000, translate)


if __name__ == "__main__":
    main()
