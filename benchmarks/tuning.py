"""Fine-tuning speed and memory beside transformers and peft: a classifier, and a LoRA on chats.

    python benchmarks/tuning.py --data DATA

Both get the same examples, in batches of like length and size. Run nothing else meanwhile.
"""

import argparse
import csv
import json
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from measured import measure

MODELS = {
    "classify": "sentence-transformers/all-MiniLM-L6-v2",
    "chat": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
STEPS = {"classify": 43, "chat": 11}
EXAMPLES = {"classify": 3000, "chat": 200}
# With autocast the weights stay in float32. Only frozen weights can well be in bfloat16.
PRECISIONS = {"classify": ["fp32", "autocast"], "chat": ["fp32", "autocast", "bf16"]}
WARM_UP, BATCH_TOKENS, RANK = 3, 800, 8


def write_examples(data: Path, task: str, path: Path) -> None:
    with (data / "banking77/train.csv").open(encoding="utf-8", newline="") as file:
        rows = random.Random(0).sample(list(csv.reader(file))[1:], EXAMPLES[task])
    with path.open("w", encoding="utf-8") as file:
        for text, label in rows:
            answer = json.dumps({"intent": label})
            turns = [{"role": "user", "content": text}, {"role": "assistant", "content": answer}]
            record = {"text": text, "label": label} if task == "classify" else {"messages": turns}
            print(json.dumps(record), file=file)


def ours(task: str, file: Path) -> list[tuple[float, int]]:
    """`gf.train`, with a note of each update's seconds and tokens."""
    import glassformer as gf
    from glassformer.training.trainer import Trainer

    update, notes = Trainer.update, []

    def timed(trainer, step, *rest):
        began, batches = time.perf_counter(), trainer._batches
        result = update(trainer, step, *rest)
        tokens = int(batches.sources.lengths[batches.rows(step)].sum())
        notes.append((time.perf_counter() - began, tokens))
        return result

    Trainer.update = timed
    options = {"init": MODELS[task], "lora": RANK if task == "chat" else None, "overwrite": True}
    gf.train(file, output=file.with_name("model"), steps=STEPS[task], **options)
    return notes


def theirs(task: str, file: Path, precision: str) -> list[tuple[float, int]]:
    """A bare loop, which is quicker than their Trainer."""
    import torch
    import transformers
    from torch.nn.utils.rnn import pad_sequence

    records = list(map(json.loads, file.read_text("utf-8").splitlines()))
    tokenizer, rows = transformers.AutoTokenizer.from_pretrained(MODELS[task]), []
    if task == "classify":
        names = sorted({one["label"] for one in records})
        kind, options = transformers.AutoModelForSequenceClassification, {"num_labels": len(names)}
        rows = [(tokenizer(x["text"]).input_ids, [names.index(x["label"])]) for x in records]
    else:
        kind, options = transformers.AutoModelForCausalLM, {}
        for turns in (one["messages"] for one in records):
            ids = tokenizer.apply_chat_template(turns)["input_ids"][:-1]
            prompt = tokenizer.apply_chat_template(turns[:1], add_generation_prompt=True)
            start = len(prompt["input_ids"])
            rows.append((ids, [-100] * start + ids[start:]))
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    model = kind.from_pretrained(MODELS[task], dtype=dtype, **options).train()
    if task == "chat":
        import peft

        model.config.use_cache = False
        settings = peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules="all-linear")
        model = peft.get_peft_model(model, settings)
    learning = [one for one in model.parameters() if one.requires_grad]
    optimizer, batches, notes = torch.optim.AdamW(learning, 1e-4, fused=True), [[]], []
    for row in sorted(rows, key=lambda row: len(row[0])):
        if len(row[0]) * (len(batches[-1]) + 1) > BATCH_TOKENS:
            batches.append([])
        batches[-1].append(row)
    random.Random(0).shuffle(batches)
    for batch in batches[: STEPS[task]]:
        began = time.perf_counter()
        ids, labels = ([torch.tensor(row[side]) for row in batch] for side in (0, 1))
        inputs = {"input_ids": pad_sequence(ids, True), "labels": pad_sequence(labels, True, -100)}
        if task == "classify":  # a causal mask hides the padding by itself
            inputs["attention_mask"] = pad_sequence([torch.ones_like(x) for x in ids], True)
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "autocast"):
            loss = model(**inputs).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(learning, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        notes.append((time.perf_counter() - began, sum(map(len, ids))))
    return notes


def speed_and_memory(task: str, file: Path, engine: str) -> tuple[float, float]:
    run = measure(sys.executable, __file__, "--one", task, file, engine)
    seconds, tokens = zip(*json.loads(run.output.splitlines()[-1])[WARM_UP:], strict=True)
    return sum(tokens) / sum(seconds), run.megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--tasks", nargs="+", default=list(MODELS), choices=list(MODELS))
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        task, file, engine = arguments.one
        notes = ours(task, Path(file)) if engine == "ours" else theirs(task, Path(file), engine)
        print(json.dumps(notes))
        return
    if arguments.data is None:
        parser.error("--data is required")
    for task in arguments.tasks:
        with tempfile.TemporaryDirectory() as folder:
            write_examples(arguments.data, task, file := Path(folder) / "examples.jsonl")
            found = {engine: [] for engine in ["ours", *PRECISIONS[task]]}
            for _ in range(arguments.rounds):
                for engine, runs in found.items():
                    runs.append(speed_and_memory(task, file, engine))
        for engine, runs in found.items():
            speed, megabytes = map(median, zip(*runs, strict=True))
            ratios = [our[0] / run[0] for our, run in zip(found["ours"], runs, strict=True)]
            print(
                f"{task:<9}{engine:<9}{speed:7,.0f} tokens/s {megabytes:6,.0f} MB   ours is "
                f"{median(ratios):.2f} times as fast ({min(ratios):.2f} to {max(ratios):.2f})",
                flush=True,
            )


if __name__ == "__main__":
    main()
