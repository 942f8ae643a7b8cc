"""SmolLM2-135M in 8 bits beside llama.cpp's Q8_0: `generate`, and eight clients of `serve`.

    python benchmarks/language_model.py --data DATA     # first: pip install gguf

It needs llama-bench and llama-batched-bench on PATH, compiled here with -DGGML_NATIVE=ON.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from urllib.request import Request, urlopen

import gguf
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

import glassformer as gf
from glassformer.core.config import Config
from glassformer.devices import usable_cores

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
THREADS = str(usable_cores())
COUNTING = "1, 2, 3, 4,"
Work = tuple[int, int, int]  # a prompt's tokens, the tokens written, and the streams
WORK = {"a prompt of 512": (512, 0, 1), "writing 128": (0, 128, 1), "8 streams": (0, 128, 8)}


def write_gguf(config: Config, path: Path) -> None:
    """For timing only: it has no tokenizer, and Q and K keep transformers' order of rows."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.decoder_layers)
    writer.add_context_length(config.max_length)
    writer.add_embedding_length(config.d_model)
    writer.add_feed_forward_length(config.d_ff)
    writer.add_head_count(config.heads)
    writer.add_head_count_kv(config.groups)
    writer.add_layer_norm_rms_eps(config.norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.decoder_layers)
    for name, tensor in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        kind = gguf.GGMLQuantizationType["Q8_0" if tensor.dim() == 2 else "F32"]
        data = gguf.quantize(tensor.float().numpy(), kind)
        writer.add_tensor(names.get_name(name, [".weight"]), data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def theirs(path: Path, work: Work, flags: tuple[str, ...]) -> float:
    (prompt, written, streams), common = work, ["-m", path, "-t", THREADS, *flags]
    if streams == 1:
        command = ["llama-bench", *common, "-p", str(prompt), "-n", str(written), "-r", "1"]
        command += ["-o", "jsonl"]
    else:
        command = ["llama-batched-bench", *common, "-npp", "1", "-ntg", str(written), "-c", "2048"]
        command += ["-npl", str(streams), "--output-format", "jsonl"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    result = json.loads(next(line for line in lines if line.startswith("{")))
    return result["avg_ts" if streams == 1 else "speed_tg"]


def generated(model: gf.Model, work: Work, news: str) -> float:
    """It counts on from 1, or reads some news that it has not seen and writes one token."""
    (prompt, written, _), tokenizer = work, model.tokenizer
    start = random.randrange(len(news) - 10 * prompt)
    ids = tokenizer.encode(news[start : start + 10 * prompt])[:prompt]
    text, began = tokenizer.decode(ids) or COUNTING, time.perf_counter()
    output = model.generate(text, max_tokens=written or 1, temperature=0)
    seconds = time.perf_counter() - began
    return len(tokenizer.encode(text if prompt else output)) / seconds


@contextmanager
def server() -> Iterator[str]:
    command = sys.executable, "-m", "glassformer", "serve", "-m", MODEL, "--precision", "int8"
    with subprocess.Popen([*command, "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
        try:
            port = next(m[1] for line in process.stderr if (m := re.search(r":(\d+)\.", line)))
            yield f"http://127.0.0.1:{port}/v1/completions"
        finally:
            process.terminate()


def served(address: str, work: Work) -> float:
    _, written, streams = work
    body = {"model": MODEL, "prompt": COUNTING, "max_tokens": written, "temperature": 0}

    def ask(_: int) -> int:
        request = Request(address, json.dumps(body).encode(), {"Content-Type": "application/json"})
        with urlopen(request) as answer:
            return json.load(answer)["usage"]["completion_tokens"]

    with ThreadPoolExecutor(streams) as clients:
        began = time.perf_counter()
        return sum(clients.map(ask, range(streams))) / (time.perf_counter() - began)


@torch.inference_mode()
def perplexity(model: gf.Model, text: str) -> float:
    ids = torch.tensor(model.tokenizer.encode(text)[: 8 * 512]).view(8, 1, 512)
    losses = [
        torch.nn.functional.cross_entropy(model.transformer(x)[0, :-1], x[0, 1:]) for x in ids
    ]
    return float(torch.stack(losses).mean().exp())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=11)
    arguments = parser.parse_args()
    text = (arguments.data / "newstest2014/test.en").read_text("utf-8")
    model = gf.load(MODEL, device="cpu", precision="int8")
    with tempfile.TemporaryDirectory() as folder, server() as address:
        write_gguf(model.config, path := Path(folder, "model.gguf"))
        for name, work in WORK.items():
            options = product(("0", "1"), ("128", "512")[not work[0] :])
            trials = [("-dev", "none", "-fa", fa, "-ub", batch) for fa, batch in options]
            flags = max(trials, key=lambda one, work=work: theirs(path, work, one))
            ours = partial(served, address) if work[2] > 1 else partial(generated, model, news=text)
            rounds = []
            for _ in range(arguments.rounds):
                ours(work)  # llama-bench warms up before each timing too
                rounds.append((ours(work), theirs(path, work, flags)))
            ratios, (own, other) = (
                [a / b for a, b in rounds],
                map(median, zip(*rounds, strict=True)),
            )
            print(
                f"{name}: {own:,.0f} tokens/s, llama.cpp {other:,.0f} ({' '.join(flags)}): "
                f"{median(ratios):.2f} times ({min(ratios):.2f} to {max(ratios):.2f})",
                flush=True,
            )
    plain = perplexity(gf.load(MODEL, device="cpu"), text)
    print(f"Perplexity: {plain:.2f} in fp32, {perplexity(model, text):.2f} in int8")


if __name__ == "__main__":
    main()
