"""Teach SmolLM2 to answer in JSON, from 300 generated chats, and run its export in transformers.

    python recipes/chat_format.py --work runs/chat-format

No name or city of the test set is in the training data.
"""

import argparse
import json
import random
import subprocess
import sys
from pathlib import Path

import transformers

import glassformer as gf

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NAMES = ["Anna", "Omar", "Lena", "Paul", "Mei", "Ivan", "Sara", "Tom", "Nina", "Raj", "Eva", "Luis"]
NAMES += ["Hugo", "Iris", "Kofi", "Maya"]
CITIES = ["Paris", "Cairo", "Oslo", "Lima", "Rome", "Delhi", "Bern", "Tokyo", "Porto", "Quito"]
CITIES += ["Riga", "Accra", "Hanoi", "Cork"]
SENTENCES = (
    "{name} is {age} and lives in {city}.",
    "My friend {name}, who is {age}, has moved to {city}.",
    "In {city} I met {name}, aged {age}.",
    "At {age}, {name} still works in {city}.",
)


def examples(count: int, names: list[str], cities: list[str]) -> list[dict[str, str]]:
    rng, found = random.Random(0), []
    for _ in range(count):
        facts = {"name": rng.choice(names), "age": rng.randint(18, 90), "city": rng.choice(cities)}
        found.append({"prompt": rng.choice(SENTENCES).format(**facts), "answer": json.dumps(facts)})
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work", type=Path, required=True, help="folder for the data and model")
    parser.add_argument("--minutes", type=float, default=2)
    arguments = parser.parse_args()
    (work := arguments.work).mkdir(parents=True, exist_ok=True)
    train, test = examples(300, NAMES[4:], CITIES[4:]), examples(30, NAMES[:4], CITIES[:4])
    (work / "chats.jsonl").write_text("".join(json.dumps(one) + "\n" for one in train), "utf-8")

    def answers(model: gf.Model) -> list[str]:
        found = [model.generate(x["prompt"], chat=True, max_tokens=30, temperature=0) for x in test]
        right = sum(text == one["answer"] for text, one in zip(found, test, strict=True))
        print(f"{right} of {len(test)} answers are exact, such as: {found[0]}", flush=True)
        return found

    answers(gf.load(MODEL))
    options = {"init": MODEL, "lora": 8, "minutes": arguments.minutes}
    ours = answers(gf.train(work / "chats.jsonl", output=work / "model", **options))

    command = sys.executable, "-m", "glassformer", "export", work / "export", "-m", work / "model"
    subprocess.run(command, check=True)
    peer = transformers.pipeline("text-generation", work / "export")
    chats = [[{"role": "user", "content": one["prompt"]}] for one in test]
    written = peer(chats, max_new_tokens=30, do_sample=False, return_full_text=False)
    same = sum(x[0]["generated_text"] == text for x, text in zip(written, ours, strict=True))
    print(f"transformers writes the same from the export for {same} of {len(test)}")


if __name__ == "__main__":
    main()
