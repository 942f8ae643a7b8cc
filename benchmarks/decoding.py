"""`translate`, with all its checks, beside CTranslate2 on the same weights and cores.

    python benchmarks/decoding.py --data DATA

It needs Linux and the `test` extra. Run nothing else meanwhile.
"""

import argparse
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import NamedTuple

import sacrebleu
import torch
from ctranslate2.converters import TransformersConverter
from engines import Job
from measured import Limits, machine_limits, torchs_megabytes
from rounds import Results, fastest, in_turns, rate, times_as_long

from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.huggingface.export import export_marian
from glassformer.checkpoints.loading import load_checkpoint
from glassformer.corpus.reading import open_corpus
from glassformer.devices import usable_cores
from glassformer.text.converting import as_pipeline

CORES = usable_cores()
T5 = "google-t5/t5-small"
# By name: the model, its text, the lines of a round, and CTranslate2's sizes of batch
SUBJECTS = {
    "t5-small": (T5, "news", 256, (16, 8, 32, 64)),
    "starter": ("starter", "tatoeba", 728, (32, 16, 64, 128)),
    "starter-news": ("starter", "news", 256, (16, 8, 32, 64)),
}


class Subject(NamedTuple):
    name: str
    checkpoint: Checkpoint
    job: Job
    rounds: list[list[str]]
    references: list[str]  # of all rounds


def prepared(name: str, data: Path, first: int, count: int, work: Path) -> Subject:
    model, text, lines, _ = SUBJECTS[name]
    checkpoint, folder = load_checkpoint(model), model
    if model != T5:
        export_marian(checkpoint, Path(folder := str(work / f"{name}-exported")))
    converted = TransformersConverter(folder).convert(str(work / name))
    as_pipeline(checkpoint.source_tokenizer).save(f"{converted}/tokenizer.json")
    if text == "news":
        pairs = list(open_corpus(data / "newstest2014/test.en", data / "newstest2014/test.de"))
        pairs = pairs[first : first + count * lines]
    else:
        pairs = list(open_corpus(data / "tatoeba/test.tsv")) * count
    rounds = [[x.source for x in pairs[at : at + lines]] for at in range(0, len(pairs), lines)]
    prefix = "translate English to German: " if model == T5 else ""
    job = {"model": model, "converted": converted, "prefix": prefix, "cores": CORES}
    job["max_length"] = checkpoint.config.max_length
    return Subject(name, checkpoint, job, rounds, [pair.target for pair in pairs])


def least_seconds(subject: Subject, job: Job, results: Results, limits: Limits) -> float:
    """For the matrix products alone, with no wasted row, or for one line at a time to read them."""
    checkpoint, per_source, per_output = subject.checkpoint, 0, 0
    for name, module in checkpoint.transformer.named_modules():
        if isinstance(module, torch.nn.Linear):
            reads_memory = "cross_attention" in name and name.endswith(("w_k", "w_v"))
            if name.startswith("encoder") or reads_memory:
                per_source += module.weight.numel()
            else:
                per_output += module.weight.numel()
    lines = [job["prefix"] + line for one in subject.rounds for line in one]
    read = sum(len(checkpoint.source_tokenizer.encode(line)) for line in lines)
    written = sum(
        len(checkpoint.target_tokenizer.encode(x)) for one in results for x in one["outputs"]
    )
    if job["alone"]:
        return (per_source * len(lines) + per_output * written) / limits.bytes
    return (
        2
        * (per_source * read + per_output * job["beam"] * written)
        / getattr(limits, job["precision"])
    )


def compare(subject: Subject, cell: Job, limits: Limits) -> None:
    job = subject.job | cell
    theirs, trial = job | {"engine": "ctranslate2"}, subject.rounds[-1]
    choices = {"batch": SUBJECTS[subject.name][3], "workers": (CORES, 1), "mkl": (False, True)}
    if job["alone"]:
        choices |= {"batch": (1,), "workers": (1,)}
    settings = fastest(
        theirs, choices, trial[: 8 if job["alone"] else 128 if job["model"] == T5 else None]
    )
    jobs = {x: job | {"engine": x} for x in ("translate", "bare_search")}
    results = in_turns(jobs | {"ctranslate2": theirs | settings}, subject.rounds)
    ours = results["translate"]
    share = least_seconds(subject, job, ours, limits) / sum(one["seconds"] for one in ours)
    alone = ", one at a time" * job["alone"]
    print(
        f"{subject.name}, {job['precision']}, beam {job['beam']}{alone}: "
        f"{times_as_long(results['ctranslate2'], ours)} × CTranslate2, "
        f"{times_as_long(ours, results['bare_search'])} × the bare search's time, "
        f"{share:.0%} of the limit"
    )
    for engine, found in results.items():
        texts = [text for one in found for text in one["outputs"]]
        bleu = sacrebleu.corpus_bleu(texts, [subject.references[: len(texts)]]).score
        print(
            f"  {engine:<12}{rate(found):7,.1f} lines/s {found[-1]['megabytes']:6,.0f} MB  "
            f"BLEU {bleu:5.2f}  loads in {found[0]['load']:.1f} s  "
            f"{settings if engine == 'ctranslate2' else ''}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--first-line", type=int, default=1000, help="of news; tune on those before"
    )
    parser.add_argument("--only", choices=SUBJECTS, nargs="+", default=list(SUBJECTS))
    parser.add_argument("--precision", nargs="+", default=["fp32", "int8"])
    parser.add_argument("--beam", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--busy", action="store_true", help="beside one busy process")
    arguments = parser.parse_args()
    limits = machine_limits()
    print(f"{CORES} cores: {limits}. `import torch` takes {torchs_megabytes():.0f} MB.", flush=True)
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if arguments.busy:
            stack.callback(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
        for name in arguments.only:
            subject = prepared(name, arguments.data, arguments.first_line, arguments.rounds, work)
            for beam, precision in product(arguments.beam, arguments.precision):
                compare(subject, {"precision": precision, "beam": beam, "alone": False}, limits)
            if name == "t5-small" and 1 in arguments.beam and "int8" in arguments.precision:
                few = subject._replace(rounds=[subject.rounds[0][:16]] * arguments.rounds)
                few = few._replace(references=few.references[:16] * arguments.rounds)
                compare(few, {"precision": "int8", "beam": 1, "alone": True}, limits)


if __name__ == "__main__":
    main()
