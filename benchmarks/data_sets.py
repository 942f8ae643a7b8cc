"""Questions about a whole data set, on GPT-2.

python benchmarks/data_sets.py activations     # time and memory, for 500 texts and for 5,000
python benchmarks/data_sets.py paths           # path patching, beside hooks on transformers
"""

import argparse
import csv
import random
import resource
import sys
import time
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path

import psutil
import torch
from measured import measure

import glassformer as gf

GPT2 = "openai-community/gpt2"
PAIRS = Path(__file__).parent.parent / "docs/tutorial/names.tsv"
STEP = "decoder.3.feed_forward.output"


def read_rows() -> list[dict[str, str]]:
    with PAIRS.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def one_run(count: int) -> None:
    """In a process of its own, so that the peak of memory is this run's."""
    words, rng = sorted({x for row in read_rows() for x in row["text"].split()}), random.Random(0)
    texts = [" ".join(rng.choices(words, k=rng.randint(4, 20))) for _ in range(count)]
    model = gf.load(GPT2, device="cpu")
    model.activations(texts[:2], STEP)
    before = psutil.Process().memory_info().rss
    if sys.platform == "linux":  # forget the peak of loading
        Path("/proc/self/clear_refs").write_text("5")
    began, processor = time.perf_counter(), time.process_time()
    found = model.activations(texts, STEP, progress=False)[STEP]
    seconds, processor = time.perf_counter() - began, time.process_time() - processor
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    result = sum(one.nbytes for one in found)
    print(
        f"{count:>6,} texts, {sum(map(len, found)):>7,} tokens: {seconds:5.1f} s "
        f"({processor:5.1f} s of processor), result {result / 1e6:4.0f} MB, "
        f"peak beyond it and the model {(peak - before - result) / 1e6:4.0f} MB"
    )


class Hooks:
    """An edge as GPT-2's equations define it: the receiver reads the stream plus the change in
    what the sender adds. The rows have as many tokens."""

    def __init__(self, peer, tokenizer, rows: list[dict[str, str]]) -> None:
        self.peer, self.body = peer, peer.transformer
        first, self.ids = (
            torch.tensor([tokenizer.encode(row[key]) for row in rows]) for key in ("text", "versus")
        )
        word, instead = (
            peer.lm_head.weight[[tokenizer.encode(f" {row[key]}")[0] for row in rows]]
            for key in ("word", "instead")
        )
        self.direction = word - instead
        self.given, self.own = self.recorded(first), self.recorded(self.ids)

    def gaps(self, states):
        return (states[:, -1] * self.direction).sum(dim=-1)

    def recorded(self, ids):
        """Each module's input."""
        seen = {}
        with ExitStack() as hooks:
            for block in self.body.h:
                for one in (block.ln_1, block.ln_2, block.attn.c_proj, block.mlp.c_proj):
                    hooks.enter_context(one.register_forward_pre_hook(self.noting(seen)))
            hooks.enter_context(self.body.ln_f.register_forward_pre_hook(self.noting(seen)))
            self.body(ids, use_cache=False)
        return seen

    @staticmethod
    def noting(seen):
        return lambda module, inputs: seen.update({module: inputs[0]})

    def sent(self, sender):
        block = self.body.h[sender["layer"]]
        if sender["step"].endswith("input"):
            return self.given[block.ln_1] - self.own[block.ln_1]
        module, part = block.mlp.c_proj, slice(None)
        if (head := sender["head"]) is not None:
            module, part = block.attn.c_proj, slice(64 * head, 64 * head + 64)
        return (self.given[module] - self.own[module])[..., part] @ module.weight[part]

    def change(self, edge):
        change, receiver, last = self.sent(edge["sender"]), edge["receiver"], self.body.ln_f
        untouched = self.gaps(last(self.own[last]))
        if receiver["step"] == "logits":
            return self.gaps(last(self.own[last] + change)) - untouched
        block = self.body.h[receiver["layer"]]
        if receiver["head"] is None:
            hook = block.ln_2.register_forward_pre_hook(lambda _, x: (x[0] + change,))
        else:
            projected = block.attn.c_attn(block.ln_1(self.own[block.ln_1] + change))
            column = 12 * "qkv".index(receiver["step"][-1]) + receiver["head"]
            chosen = torch.arange(3 * 768) // 64 == column
            hook = block.attn.c_attn.register_forward_hook(lambda *x: projected.where(chosen, x[2]))
        with hook:
            return self.gaps(self.body(self.ids, use_cache=False).last_hidden_state) - untouched


@torch.no_grad()
def paths() -> None:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model, began, processor = gf.load(GPT2, device="cpu"), time.perf_counter(), time.process_time()
    answer = model.patch(pairs=PAIRS, by="path", progress=False)
    seconds, processor = time.perf_counter() - began, time.process_time() - processor
    print(f"glassformer: {seconds:.0f} s ({processor:.0f} s of processor), with the estimates")
    answer.show()

    peer, tokenizer = (
        AutoModelForCausalLM.from_pretrained(GPT2),
        AutoTokenizer.from_pretrained(GPT2),
    )

    def size(row):
        return len(tokenizer.encode(row["text"]))

    began, processor, parts = time.perf_counter(), time.process_time(), []
    for _, rows in groupby(sorted(read_rows(), key=size), size):
        hooks = Hooks(peer.eval(), tokenizer, list(rows))
        parts.append(torch.stack([hooks.change(edge) for edge in answer["edges"]]))
    seconds, processor = time.perf_counter() - began, time.process_time() - processor
    print(f"\nHooks, on the same edges: {seconds:.0f} s ({processor:.0f} s of processor)")
    changes, difference = torch.cat(parts, dim=1), answer["gap"] - answer["versus_gap"]
    for key, theirs in ("restored", changes.mean(dim=1)), ("spread", changes.std(dim=1)):
        ours = torch.tensor([edge[key] * difference for edge in answer["edges"]])
        print(f"The largest difference in {key}, in logits: {(ours - theirs).abs().max():.1e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["activations", "paths"])
    parser.add_argument("--texts", type=int, help="one run, of so many texts")
    arguments = parser.parse_args()
    if arguments.what == "paths":
        paths()
    elif arguments.texts:
        one_run(arguments.texts)
    else:
        for count in (500, 5000):
            print(measure(sys.executable, __file__, "activations", "--texts", count).output, end="")
