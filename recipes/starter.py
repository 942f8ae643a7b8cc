"""Distil the bundled English-to-German starter from t5-small, and score both.

    python recipes/starter.py --data DATA --work runs/starter

DATA/tatoeba holds english.txt.gz and train.tsv, val.tsv and test.tsv. docs/results.md says where
they come from. The same command goes on after an interruption.
"""

import argparse
import gzip
import json
import multiprocessing
import random
import subprocess
import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import regex
import starter_phrases as phrases
import torch
from once import train_once

import glassformer as gf
from glassformer.checkpoints.checkpoint import Checkpoint
from glassformer.checkpoints.folder import load_folder, save_folder
from glassformer.checkpoints.loading import STARTER
from glassformer.checkpoints.outputs import UNKNOWN_MARK
from glassformer.corpus.reading import open_corpus
from glassformer.files import write_json
from glassformer.training.stand_ins import known_words, target_words
from glassformer.translation.comparison import differences
from glassformer.translation.negation import lost_negation
from glassformer.translation.vocabulary import is_compound

T5, PREFIX = "google-t5/t5-small", "translate English to German: "
TUNING = {"learning_rate": 0.001, "dropout": 0, "label_smoothing": 0, "batch_tokens": 1400}
PART = 5000
KNOWN = 6  # times that a word must come. A rarer one is mostly translated wrongly
EN_DE = "en", "de"
NUMBERS = {"two": "zwei", "three": "drei", "four": "vier", "five": "fünf", "six": "sechs"}
NUMBERS |= {"seven": "sieben", "eight": "acht", "nine": "neun", "ten": "zehn"}

Pairs = list[tuple[str, str]]


def words(text: str) -> list[str]:
    return regex.findall(r"\p{L}+", text.lower())


def words_of(text: str) -> str:
    return " ".join(words(text))


def varied(sentences: list[str]) -> list[str]:
    """Those with a word that is still rare, or a new pair of words. The rest teach little."""
    seen, kept = Counter[object](), []
    for sentence in random.Random(0).sample(sentences, len(sentences)):
        own = words(sentence)
        if any(seen[x] < 20 for x in own) or any(not seen[x] for x in pairwise(own)):
            kept.append(sentence)
            seen.update([*own, *pairwise(own)])
    return kept


def translate_part(work: Path, name: str, start: int, sentences: list[str]) -> list[str]:
    file = work / f"{name}-{start}.json"
    if not file.exists():
        torch.set_num_threads(1)  # a process for each core is quicker than threads
        teacher = gf.load(work / "teacher", device="cpu", precision="int8")
        with warnings.catch_warnings(action="ignore", category=gf.GlassformerWarning):
            write_json(file, teacher.translate(sentences, beam=1, split=False))
    return json.loads(file.read_bytes())


def translated(sentences: list[str], work: Path, name: str) -> Pairs:
    starts = range(0, len(sentences), PART)
    parts = (sentences[start : start + PART] for start in starts)
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        outputs = pool.map(partial(translate_part, work, name), starts, parts)
        return list(zip(sentences, (one for part in outputs for one in part), strict=True))


def repaired(pairs: Pairs, human: Pairs) -> Pairs:
    """T5 has no Ä or Ö. Put one in where that gives the start of a word that people wrote."""
    known = {word[:4] for _, target in human for word in words(target)} | {"öl"}

    def spelled(gap: regex.Match[str]) -> str:
        fits = [x for x in "ÄÖ" if {(x + gap[1]).lower()[:n] for n in (2, 4)} & known]
        return fits[0] + gap[1] if len(fits) == 1 else gap[0]

    gap = regex.compile(rf"(?<!\w){UNKNOWN_MARK}(\p{{Ll}}+)")
    return [(source, gap.sub(spelled, target)) for source, target in pairs]


def plausible(pairs: Pairs, human: Pairs) -> Pairs:
    """The teacher sometimes copies, stops short, or loses a letter, a value or a "not"."""
    german = {word for _, target in human for word in words(target)}
    english = {word for source, _ in human for word in words(source)} - german
    stumps = {word[1:] for word in german if word[0] in "äö" and len(word) > 1} - german

    def passes(source: str, target: str) -> bool:
        own = words(target)
        in_english = sum(word in english for word in own) > 0.3 * len(own)
        damaged = UNKNOWN_MARK in target or not stumps.isdisjoint(own)
        fits = 0.65 * len(source) < len(target) < 1.6 * len(source) + 10
        loses = lost_negation(source, target, EN_DE) or any(differences(source, target, EN_DE))
        return fits and not (in_english or damaged or loses) and source != target

    return [pair for pair in pairs if passes(*pair)]


def fragments(sentences: list[str]) -> list[str]:
    """Single words, and the noun phrases that end sentences, such as "the red car"."""
    counts = Counter(
        word for one in sentences for word in regex.findall(r"(?<= )[a-z]{3,}(?![\w'])", one)
    )
    ends = (
        regex.search(r" (?:the|an?|my|your) [a-z]{3,} [a-z]{3,}(?=\.$)", one) for one in sentences
    )
    found = sorted({end[0][1:] for end in ends if end})
    found = random.Random(0).sample(found, min(len(found), 6000))
    bare = [one.split(" ", 1)[1] if at % 2 else one for at, one in enumerate(found)]
    return [one.capitalize() for one in [*(x for x, n in counts.items() if n >= 3), *bare]]


def attested(short: Pairs, pairs: Pairs) -> Pairs:
    """Out of context the teacher errs. Each word needs a partner that it often has in sentences."""
    places: list[dict[str, set[int]]] = [defaultdict(set), defaultdict(set)]
    for at, pair in enumerate(pairs):
        for side, text in zip(places, pair, strict=True):
            for word in words(text):
                side[word].add(at)

    def dice(english: str, german: str) -> float:
        ours, theirs = places[0][english], places[1][german]
        return 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)

    kept = []
    for source, target in short:
        ours, target = words(source), target.rstrip(".!")
        if len(ours) == 1 and (len(words(target)) != 1 or dice(ours[0], words(target)[0]) < 0.1):
            near = Counter(x for at in sorted(places[0][ours[0]])[:50] for x in words(pairs[at][1]))
            score, word = max(
                ((dice(ours[0], x), x) for x, n in near.items() if n > 2), default=(0, "")
            )
            target = word.capitalize() if score > 0.4 else ""
        theirs = words(target)
        is_paired = all(any(dice(x, y) > 0.05 for x in ours) for y in theirs if len(y) > 5)
        if 0 < len(theirs) <= len(ours) and is_paired and regex.fullmatch(r"[\p{L} -]+", target):
            kept.append((source, target))
    return kept


def variations(pairs: Pairs, rng: random.Random) -> Iterator[tuple[str, str]]:
    """Each pair, and some again as translate will show them: with numerals, times and stand-ins."""
    for source, target in pairs:
        if (
            source[-1] == "."
            and target[-1] in ".!"
            and rng.random() < (0.25 if len(source) < 30 else 0.08)
        ):
            source, target = source[:-1], target[:-1]
        yield source, target
        for english, german in NUMBERS.items():
            ours = rf"\b(at|until|by|before) {english}(?: o'clock)?(?=[.?,]|$| in| every| to[mn])"
            theirs = rf"\b(um|bis|vor) {german}(?: Uhr)?\b"
            if regex.search(ours, source) and regex.search(theirs, target):
                for time in (phrases.clock(rng) for _ in range(2)):
                    yield (
                        regex.sub(ours, rf"\1 {time}", source),
                        regex.sub(theirs, rf"\1 {time} Uhr", target),
                    )
            elif words(source).count(english) == 1 == words(target).count(german):
                number = phrases.numeral(rng)
                pair = [
                    regex.sub(rf"(?i)\b{x}\b", number, y)
                    for x, y in ((english, source), (german, target))
                ]
                yield pair[0], pair[1]
        ours, theirs = source.split(), target.split()
        if min(len(ours), len(theirs)) > 2 and rng.random() < 0.015:  # such as an emoji
            at = rng.randrange(1, len(ours))
            ours.insert(at, "N1")
            theirs.insert(max(1, at * len(theirs) // len(ours)), "N1")
            yield " ".join(ours), " ".join(theirs)


def with_lists(model: Checkpoint, pairs: Pairs) -> Checkpoint:
    """Training lists the words of a sample. These are the lists of the whole corpus."""
    sources, targets = zip(*pairs, strict=True)
    counts = Counter(word for source in sources for word in words(source))
    known = frozenset(word for word in known_words(sources, targets) if counts[word] >= KNOWN)
    written = set[str]()
    for word in sorted(target_words(targets), key=len):  # compounds need no entry of their own
        if not is_compound(word, written):
            written.add(word)
    lists = {"known_words": known, "target_words": frozenset(written)}
    return replace(model, language_pair=EN_DE, keeps_unknown_words=True, **lists)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True, help="folder to train in")
    parser.add_argument("--output", type=Path, default=STARTER)
    arguments = parser.parse_args()
    data, work = arguments.data / "tatoeba", arguments.work
    work.mkdir(parents=True, exist_ok=True)
    train, valid = data / "train.tsv", data / "val.tsv"

    # T5 learnt from parliaments and news, so first it learns how people talk.
    settings = TUNING | {"valid_steps": 110, "prose": False}  # the bare model is the teacher
    tuning = {"init": T5, "prefix": PREFIX, "settings": settings}
    train_once(train, output=work / "teacher", valid=valid, steps=110, **tuning)
    english = gzip.decompress((data / "english.txt.gz").read_bytes()).decode().split("\n")[:-1]
    sentences, rng = varied(english), random.Random(0)
    human = [(pair.source, pair.target) for pair in open_corpus(train)]
    distilled = plausible(repaired(translated(sentences, work, "teacher"), human), human)
    print(f"Kept {len(distilled):,} of the teacher's {len(sentences):,} translations", flush=True)
    short = repaired(translated(fragments(sentences), work, "fragments"), human)
    short = list((dict(attested(short, human + distilled)) | dict(phrases.words())).items())
    # Training leaves out duplicates, so each comes in the forms that people type.
    short += [(one + ":", other + ":") for one, other in short if " " not in one]
    short += [(one.lower(), other) for one, other in short if one.isalpha()]
    written = [
        *phrases.filled(phrases.MESSAGES, 7000, rng),
        *phrases.filled(phrases.MEASURES, 2500, rng),
    ]
    pairs = list(dict.fromkeys([*variations(human + distilled, rng), *short, *written]))
    held_out = {
        words_of(x.source) for name in ("val", "test") for x in open_corpus(data / f"{name}.tsv")
    }
    pairs = [pair for pair in pairs if words_of(pair[0]) not in held_out]
    print(
        f"{len(pairs):,} pairs: {len(short):,} short, {len(set(written)):,} from templates",
        flush=True,
    )
    rows = (json.dumps({"source": one, "target": other}) for one, other in pairs)
    (work / "all.jsonl").write_text("\n".join(rows) + "\n")

    student = {"dropout": 0, "batch_tokens": 3000, "vocab_size": 7680, "prose": True}
    train_once(work / "all.jsonl", output=work / "all", valid=valid, epochs=7, settings=student)
    starter = with_lists(load_folder(work / "all"), pairs)
    # Half precision halves the package. The weights are widened again on loading.
    save_folder(starter, arguments.output, torch.float16)
    for model in ([arguments.output], [work / "teacher"], [T5, "--prefix", PREFIX]):
        command = sys.executable, "-m", "glassformer", "evaluate", data / "test.tsv", "--beam", "4"
        subprocess.run([*command, "-m", *model], check=True)


if __name__ == "__main__":
    main()
