"""One engine in a process of its own, so that its memory and its threads are its own.

`Engine` starts this file with a job, and sends it inputs. Each engine is timed from a user's input
to their result, after one small call to warm it up.
"""

import json
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

Job = dict[str, Any]
Work = Callable[[list[str]], list[Any]]

MKL = {"CT2_USE_MKL": "1", "CT2_USE_EXPERIMENTAL_PACKED_GEMM": "1"}


class Engine:
    def __init__(self, job: Job, warm_up: list[str]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, __file__, json.dumps(job)],
            env=os.environ | (MKL if job.get("mkl") else {}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.first = self.run(warm_up)

    def run(self, inputs: list[str]) -> dict[str, Any]:
        """The `outputs`, the `seconds`, and the process's peak `megabytes` so far."""
        time.sleep(0.2)  # until the other engine's threads have stopped spinning
        print(json.dumps(inputs), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline() or sys.exit("An engine has failed."))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()


def _load(job: Job) -> Any:
    import torch

    import glassformer

    torch.set_num_threads(job["cores"])
    return glassformer.load(job["model"], precision=job["precision"])


def _without_torch() -> None:
    for name in ("torch", "transformers"):  # only the converters want them: spare it the memory
        sys.modules[name] = None  # type: ignore[assignment]


def translate(job: Job) -> Work:
    model = _load(job)
    return lambda lines: model.translate(lines, beam=job["beam"])


def bare_search(job: Job) -> Work:
    """As `translate`, without stand-ins, checks, second attempts, or sentences taken apart."""
    from glassformer.inference.search import search

    checkpoint = _load(job).checkpoint
    source, target = checkpoint.source_tokenizer, checkpoint.target_tokenizer
    decoding = checkpoint.decoding.override(beam=job["beam"])

    def work(lines: list[str]) -> list[str]:
        sources = [source.encode(job["prefix"] + line) for line in lines]
        return [target.decode(x[0].ids) for x in search(checkpoint.transformer, sources, decoding)]

    return work


def ctranslate2(job: Job) -> Work:
    _without_torch()
    from ctranslate2 import Translator
    from tokenizers import Tokenizer

    folder = Path(job["converted"])
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    translator = Translator(
        str(folder),
        compute_type={"fp32": "float32", "int8": "int8"}[job["precision"]],
        inter_threads=job["workers"],
        intra_threads=job["cores"] // job["workers"],
    )

    def work(lines: list[str]) -> list[str]:
        sources = [x.tokens for x in tokenizer.encode_batch([job["prefix"] + x for x in lines])]
        results = translator.translate_batch(
            sources,
            max_batch_size=job["batch"],
            beam_size=job["beam"],
            max_decoding_length=min(2 * max(map(len, sources)), job["max_length"]),
        )
        ids = [list(map(tokenizer.token_to_id, one.hypotheses[0])) for one in results]
        return tokenizer.decode_batch(ids)

    return work


def transcribe(job: Job) -> Work:
    model = _load(job)
    return lambda paths: [model.generate(audio=path, source_language="en") for path in paths]


def ctranslate2_whisper(job: Job) -> Work:
    """With our spectrogram, which is as quick as faster-whisper's. Each worker takes a batch."""
    _without_torch()
    import numpy as np
    import soundfile
    from ctranslate2 import StorageView, models
    from tokenizers import Tokenizer

    from glassformer.media.spectrogram import AudioSettings, log_mel

    tokenizer = Tokenizer.from_file(str(Path(job["converted"], "tokenizer.json")))
    threads = {"inter_threads": job["workers"], "intra_threads": job["cores"] // job["workers"]}
    model = models.Whisper(job["converted"], compute_type=job["precision"], **threads)
    prompt = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]

    def begin(paths: list[str]) -> list[Any]:
        sounds = (soundfile.read(path, dtype="float32")[0] for path in paths)
        features = StorageView.from_array(np.stack([log_mel(x, AudioSettings()) for x in sounds]))
        return model.generate(features, [prompt] * len(paths), beam_size=1, asynchronous=True)

    def work(paths: list[str]) -> list[str]:
        batches = (paths[at : at + job["batch"]] for at in range(0, len(paths), job["batch"]))
        results = [one for batch in batches for one in begin(batch)]
        return [tokenizer.decode(one.result().sequences_ids[0]).strip() for one in results]

    return work


def encode(job: Job) -> Work:
    """Vectors, or a classifier's labels."""
    model = _load(job)
    if model.config.headless:
        return lambda lines: model.embed(lines)
    return lambda lines: list(map(str, model.classify(lines)))


def onnx_runtime(job: Job) -> Work:
    """In batches of like length, by one thread to a batch if there are several `workers`."""
    from concurrent.futures import ThreadPoolExecutor

    import numpy as np
    import onnxruntime
    from tokenizers import Tokenizer

    tokenizer, options = Tokenizer.from_file(job["tokenizer"]), onnxruntime.SessionOptions()
    tokenizer.no_padding()
    options.intra_op_num_threads = job["cores"] // job["workers"]
    session = onnxruntime.InferenceSession(job["graph"], options)
    names, pool = [one.name for one in session.get_inputs()], ThreadPoolExecutor(job["workers"])

    def run(rows: list[list[int]]) -> Any:
        mask = np.arange(len(rows[-1])) < np.array(list(map(len, rows)))[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(rows)
        given = {
            "input_ids": ids,
            "attention_mask": mask.astype(np.int64),
            "token_type_ids": 0 * ids,
        }
        output = session.run(None, {name: given[name] for name in names})[0]
        if job["labels"]:
            return [job["labels"][one] for one in output.argmax(axis=1)]
        totals = np.einsum("btd,bt->bd", output, mask.astype(np.float32))
        return totals / np.linalg.norm(totals, axis=1, keepdims=True)

    def work(lines: list[str]) -> list[Any]:
        rows = [one.ids for one in tokenizer.encode_batch(lines)]
        order = sorted(range(len(rows)), key=lambda index: len(rows[index]))
        batches = [order[at : at + job["batch"]] for at in range(0, len(order), job["batch"])]
        outputs = pool.map(run, ([rows[index] for index in batch] for batch in batches))
        found = dict(zip(order, (one for batch in outputs for one in batch), strict=True))
        return [found[index] for index in range(len(rows))]

    return work


def main() -> None:
    warnings.simplefilter("ignore")
    job, began = json.loads(sys.argv[1]), time.perf_counter()
    work = globals()[job["engine"]](job)
    load = time.perf_counter() - began
    for line in sys.stdin:
        inputs, began = json.loads(line), time.perf_counter()
        outputs = [work([one])[0] for one in inputs] if job.get("alone") else work(inputs)
        result = {"seconds": time.perf_counter() - began, "load": load}
        # Not getrusage, whose peak starts from the parent's.
        peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
        result |= {"megabytes": int(peak) / 1000, "outputs": outputs}
        print(json.dumps(result, default=lambda array: array.tolist()), flush=True)


if __name__ == "__main__":
    main()
