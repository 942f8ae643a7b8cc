"""Training speed, memory and time to quality beside Eole: the same sizes, tokens, data and cores.

    python benchmarks/training.py --data DATA

It needs Linux, and installs Eole in an environment of its own. Run nothing else meanwhile.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from statistics import median

import sacrebleu
from eole_peer import REPORT_EVERY, Eole
from measured import machine_limits, measure

STEPS = 40
BATCH = 1700  # our default for this corpus
# `gf.train`, with a note of the time and the work after each update
TIMED = """
import json, sys, time
import glassformer as gf
from glassformer.training.trainer import Trainer

update, notes = Trainer.update, []

def timed(*arguments):
    loss, tokens = update(*arguments)
    notes.append((time.perf_counter(), tokens))
    return loss, tokens

Trainer.update = timed
gf.train(**json.loads(sys.argv[1]))
print(json.dumps(notes))
"""


def our_speed(data: Path, output: Path) -> tuple[float, float]:
    """Target tokens a second, after as many steps as Eole has to warm up, and peak megabytes."""
    request = {
        "file": str(data / "train.en"),
        "target_file": str(data / "train.de"),
        "valid": str(data / "val.en"),
        "valid_target": str(data / "val.de"),
        "output": str(output),
        "steps": STEPS,
        "overwrite": True,
        "settings": {"dropout": 0.1, "batch_tokens": BATCH},
    }
    run = measure(sys.executable, "-c", TIMED, json.dumps(request))
    notes = json.loads(run.output.splitlines()[-1])[REPORT_EVERY - 1 :]
    return sum(tokens for _, tokens in notes[1:]) / (notes[-1][0] - notes[0][0]), run.megabytes


def operations_per_token(model: Path) -> float:
    """Of the linear maps, forward and backward, for each target token. Muon's are left out."""
    import glassformer as gf  # late: a process started after this would count torch's memory

    transformer = gf.load(model).transformer
    return 6 * sum(one.numel() for one in transformer.parameters() if one.dim() == 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--eole", type=Path, default=Path("runs/eole"), help="its environment")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--minutes", type=float, default=10, help="of Eole's run for BLEU; 0 skips it"
    )
    arguments = parser.parse_args()
    data = arguments.data / "multi30k"
    references = [(data / "test_2016_flickr.de").read_text("utf-8").splitlines()]
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        model, ours, theirs, eole = work / "ours", [], [], None
        for _ in range(arguments.rounds):
            ours.append(our_speed(data, model))
            eole = eole or Eole(arguments.eole.resolve(), data, model / "tokenizer.model", work)
            run, speed, _ = eole.train(STEPS, batch_size=BATCH, dropout=[0.1])
            theirs.append((speed, run.megabytes))
        ratios = [our[0] / their[0] for our, their in zip(ours, theirs, strict=True)]
        print(f"{median(ratios):.2f} × Eole's speed ({min(ratios):.2f} to {max(ratios):.2f})")
        for name, found in (("glassformer", ours), ("Eole", theirs)):
            speed, megabytes = map(median, zip(*found, strict=True))
            print(f"  {name:<12}{speed:7,.0f} target tokens/s {megabytes:6,.0f} MB", flush=True)

        if not arguments.minutes:
            return
        # In so short a run dropout only costs time, and smaller batches learn more from a token.
        assert eole is not None
        settings = {"batch_size": 1000, "dropout": [0.0]}
        trial, speed, pace = eole.train(STEPS, **settings)
        start_up = trial.seconds - STEPS / pace
        run, speed, _ = eole.train(round((60 * arguments.minutes - start_up) * pace), **settings)
        bleu = sacrebleu.corpus_bleu(eole.translate("test_2016_flickr.en"), references).score
        print(f"Eole: greedy BLEU {bleu:.1f} after {run.seconds:.0f} s, at {speed:,.0f} tokens/s")

        command = sys.executable, "-m", "glassformer"
        files = data / "train.en", data / "train.de", "-o", model, "--overwrite"
        valid = "--valid", data / "val.en", "--valid-target", data / "val.de"
        minutes = (run.seconds / 3 - 8) / 60  # --minutes leaves out starting Python and torch
        own = measure(*command, "train", *files, *valid, "--minutes", minutes)
        search = "-m", model, "--beam", 1, "-i", data / "test_2016_flickr.en", "-o", work / "out"
        measure(*command, "translate", *search)
        bleu = sacrebleu.corpus_bleu((work / "out").read_text("utf-8").splitlines(), references)
        share = own.seconds / run.seconds
        print(f"glassformer: {bleu.score:.1f} after {own.seconds:.0f} s, {share:.2f} of that time")

        rate = machine_limits().fp32
        work_rate = operations_per_token(model) * median(s for s, _ in ours)
        print(
            f"Our speed is {work_rate / rate:.0%} of the fp32 matrix rate, {rate / 1e9:.0f} GFLOP/s"
        )


if __name__ == "__main__":
    main()
