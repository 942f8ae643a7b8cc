"""Train the bundled English-to-German starter, and score it.

    python recipes/starter.py --data DATA --work runs/starter

DATA/tatoeba holds train.tsv, val.tsv and test.tsv. docs/results.md says where they come from.
"""

import argparse
from pathlib import Path

import torch

import glassformer as gf
from glassformer.checkpoints.folder import load_folder, save_folder
from glassformer.checkpoints.loading import STARTER
from glassformer.cli import main as command


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="folder to train in")
    parser.add_argument("--output", type=Path, default=STARTER)
    arguments = parser.parse_args()
    data = arguments.data / "tatoeba"

    gf.train(data / "train.tsv", valid=data / "val.tsv", output=arguments.work, epochs=20)
    # Half precision halves the package. The weights are widened again on loading.
    save_folder(load_folder(arguments.work), arguments.output, torch.float16)
    command(["evaluate", str(data / "test.tsv"), "-m", str(arguments.output)])


if __name__ == "__main__":
    main()
