"""In int8: Whisper beside CTranslate2, and sentence vectors and a classifier beside ONNX Runtime.

    python benchmarks/encoders.py --data DATA

It needs Linux, the `test` extra and espeak-ng, to speak the lines. Run nothing else meanwhile.
"""

import argparse
import json
import operator
import subprocess
import tempfile
from pathlib import Path
from statistics import fmean

import soundfile
import soxr
import torch
import transformers
from ctranslate2.converters import TransformersConverter
from engines import Job
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from rounds import Results, fastest, in_turns, rate, times_as_long

import glassformer as gf
from glassformer.devices import usable_cores

CORES = usable_cores()
WHISPER = "openai/whisper-tiny"
VECTORS = "sentence-transformers/all-MiniLM-L6-v2"
CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SOUNDS, TEXTS = 8, 512  # in a round


def report(
    name: str, ours: Job, theirs: Job, choices: Job, rounds: list[list[str]]
) -> list[Results]:
    common = {"model": name, "precision": "int8", "cores": CORES}
    settings = fastest(common | theirs, choices, rounds[-1])
    jobs = {"ours": common | ours, "theirs": common | theirs | settings}
    own, other = in_turns(jobs, rounds).values()
    shown = {key: Path(str(one)).stem for key, one in settings.items()}
    print(
        f"{name}: {times_as_long(other, own)} × {theirs['engine']} with {shown}\n"
        f"  {rate(own):,.1f} against {rate(other):,.1f} a second, "
        f"in {own[-1]['megabytes']:,.0f} against {other[-1]['megabytes']:,.0f} MB",
        flush=True,
    )
    return [[x for one in results for x in one["outputs"]] for results in (own, other)]


def whisper(lines: list[str], count: int, work: Path) -> None:
    paths = []
    for n, line in enumerate([one for one in lines if len(one) < 200][: count * SOUNDS]):
        subprocess.run(["espeak-ng", "-w", path := work / f"{n}.wav", "--", line], check=True)
        samples, rate = soundfile.read(path)
        soundfile.write(path, soxr.resample(samples, rate, 16_000), 16_000)
        paths.append(str(path))
    converter = TransformersConverter(WHISPER, copy_files=["tokenizer.json"])
    theirs = {
        "engine": "ctranslate2_whisper",
        "converted": converter.convert(str(work / "whisper")),
    }
    choices = {"workers": (CORES, 1), "batch": (SOUNDS // CORES, 1, 2), "mkl": (False, True)}
    rounds = [paths[at : at + SOUNDS] for at in range(0, len(paths), SOUNDS)]
    own, other = report(WHISPER, {"engine": "transcribe"}, theirs, choices, rounds)
    print(f"  {sum(map(len, own)):,} against {sum(map(len, other)):,} characters written")


def onnx_graphs(name: str, work: Path) -> list[str]:
    """Exported from transformers and quantised: with ONNX Runtime's fusions, and without."""
    kind = (
        transformers.AutoModel
        if name == VECTORS
        else transformers.AutoModelForSequenceClassification
    )
    model = kind.from_pretrained(name, attn_implementation="eager").eval()
    inputs = {x: torch.ones(2, 5, dtype=torch.long) for x in ("input_ids", "attention_mask")}
    axes = {x: {0: "batch", 1: "tokens"} for x in inputs}
    plain, fused = (work / f"{x}.onnx" for x in ("plain", "fused"))
    torch.onnx.export(
        model,
        (),
        plain,
        kwargs=inputs,
        input_names=list(inputs),
        dynamic_shapes=axes,
        verbose=False,
    )
    sizes = model.config.num_attention_heads, model.config.hidden_size
    optimize_model(str(plain), "bert", *sizes).save_model_to_file(str(fused))
    graphs = []
    for path in fused, plain:
        graphs.append(str(path.with_stem(f"{path.stem}-int8")))
        quantize_dynamic(
            path, graphs[-1], weight_type=QuantType.QInt8, extra_options={"DefaultTensorType": 1}
        )
    if name == VECTORS:  # as it is published
        graphs.append(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"))
    return graphs


def encoder(name: str, lines: list[str], count: int, work: Path) -> None:
    model = gf.load(name)
    model.checkpoint.source_tokenizer.pipeline.save(tokenizer := str(work / "tokenizer.json"))
    theirs = {
        "engine": "onnx_runtime",
        "tokenizer": tokenizer,
        "labels": model.checkpoint.label_names,
    }
    choices = {"graph": onnx_graphs(name, work), "workers": (CORES, 1), "batch": (8, 4, 16, 32)}
    rounds = [lines[at : at + TEXTS] for at in range(0, count * TEXTS, TEXTS)]
    found = report(name, {"engine": "encode"}, theirs, choices, rounds)
    if name == VECTORS:
        exact = model.embed(lines[: count * TEXTS])
        cosines = [torch.cosine_similarity(torch.tensor(one), exact) for one in found]
        print(
            "  cosine to fp32's, mean and least:",
            json.dumps([[round(float(f(x)), 4) for f in (torch.mean, torch.min)] for x in cosines]),
        )
    else:
        exact = model.classify(lines[: count * TEXTS])
        print("  labels as in fp32:", *(f"{fmean(map(operator.eq, x, exact)):.1%}" for x in found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=5, choices=range(1, 6))
    parser.add_argument("--only", choices=("whisper", "vectors", "classifier"))
    arguments = parser.parse_args()
    lines = (arguments.data / "newstest2014/test.en").read_text("utf-8").splitlines()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.only in (None, "whisper"):
            whisper(lines, arguments.rounds, Path(folder))
        for kind, name in ("vectors", VECTORS), ("classifier", CLASSIFIER):
            if arguments.only in (None, kind):
                encoder(name, lines, arguments.rounds, Path(folder))


if __name__ == "__main__":
    main()
