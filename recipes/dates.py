"""A task that is not language: rewrite dates as YYYY-MM-DD, with default settings.

    python recipes/dates.py --work runs/dates

No date of the test set is in the training data, in any spelling.
"""

import argparse
import random
from datetime import date, timedelta
from pathlib import Path

import glassformer as gf
from glassformer.cli import main as command

SPELLINGS = (
    "{0.day} {0:%B} {0.year}",
    "{0:%B} {0.day}, {0.year}",
    "{0:%A}, {0.day} {0:%b} {0.year}",
    "{0:%a} {0:%b} {0:%d} {0.year}",
    "{0:%d.%m.%Y}",
    "{0.month}/{0.day}/{0.year}",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work", type=Path, required=True, help="folder for the data and model")
    work = parser.parse_args().work
    work.mkdir(parents=True, exist_ok=True)

    rng = random.Random(0)
    days = [date(1900, 1, 1) + timedelta(offset) for offset in rng.sample(range(55_000), 6000)]
    rows = [f"{rng.choice(SPELLINGS).format(day)}\t{day}\n" for day in days]
    (work / "train.tsv").write_text("".join(rows[:5000]), "utf-8")
    (work / "test.tsv").write_text("".join(rows[5000:]), "utf-8")

    gf.train(work / "train.tsv", output=work / "model")
    command(["evaluate", str(work / "test.tsv"), "-m", str(work / "model")])


if __name__ == "__main__":
    main()
