"""Eole, in an environment of its own, with the `tiny` model's sizes and our tokenizer's pieces."""

import json
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

from measured import Measured, measure
from sentencepiece import SentencePieceProcessor

REPORT_EVERY = 10
_REPORT = re.compile(r"Step +\d+/.*bsz: *\d+/ *(\d+)/.*/ *(\d+) tok/s")
MODEL = {
    "architecture": "transformer",
    "layers": 4,
    "hidden_size": 128,
    "transformer_ff": 256,
    "heads": 4,
    "add_ffnbias": True,
    "share_embeddings": True,
    "share_decoder_embeddings": True,
    "embeddings": {
        "word_vec_size": 128,
        "position_encoding_type": "SinusoidalInterleaved",
    },
}
TRAINING = {
    "compute_dtype": "fp32",
    "num_workers": 0,
    "batch_type": "tokens",
    "normalization": "tokens",
    "bucket_size": 29_000,
    "optim": "adam",
    "adam_beta2": 0.98,
    "learning_rate": 0.004,
    "decay_method": "cosine",
    "warmup_steps": 100,
    "max_grad_norm": 1,
    "param_init_method": "normal",
    "param_init": 0.05,
    "label_smoothing": 0.1,
    "attention_dropout": [0.0],
    "log_attention_entropy": False,
    "save_checkpoint_steps": 10**9,
}


class Eole:
    def __init__(self, environment: Path, data: Path, tokenizer: Path, work: Path) -> None:
        self._command, self._work = environment / "bin/eole", work
        if not self._command.exists():
            torch = "torch==" + version("torch").partition("+")[0]
            subprocess.run([sys.executable, "-m", "venv", environment], check=True)
            install = [environment / "bin/pip", "install", "-q", "eole==0.6.4", "aiohttp", torch]
            subprocess.run(install, check=True)
        # Tokens are written as their numbers, so that Eole reads exactly what we read.
        self._pieces = SentencePieceProcessor(model_file=str(tokenizer))
        for name in ("train.en", "train.de", "test_2016_flickr.en"):
            rows = self._pieces.encode((data / name).read_text("utf-8").splitlines())
            (work / name).write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
        (work / "vocab").write_text("".join(f"{id_}\t1\n" for id_ in range(3, len(self._pieces))))

    def train(self, steps: int, **settings: Any) -> tuple[Measured, float, float]:
        """With the target tokens and the steps of each second, after the first report."""
        work = self._work
        pair = {"path_src": str(work / "train.en"), "path_tgt": str(work / "train.de")}
        limits = {"train_steps": steps, "model_path": str(work / "eole-model")}
        config = {
            "data": {"corpus_1": pair},
            "src_vocab": str(work / "vocab"),
            "share_vocab": True,
            "seed": 1,
            "report_every": REPORT_EVERY,
            "model": MODEL,
            "training": TRAINING | settings | limits,
        }
        (work / "eole.yaml").write_text(json.dumps(config))
        run = measure(self._command, "train", "-config", work / "eole.yaml")
        reports = [(int(size), int(speed)) for size, speed in _REPORT.findall(run.output)][1:]
        seconds = sum(size / speed for size, speed in reports)
        return run, sum(size for size, _ in reports) / seconds, len(reports) / seconds

    def translate(self, name: str) -> list[str]:
        work = self._work
        files = "-model_path", work / "eole-model", "-src", work / name, "-output", work / "out"
        measure(self._command, "predict", *files, "-beam_size", 1, "-max_length", 80)
        rows = (line.split() for line in (work / "out").read_text().splitlines())
        return [self._pieces.decode([int(one) for one in row if one.isdigit()]) for row in rows]
