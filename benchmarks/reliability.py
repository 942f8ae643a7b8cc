"""What `translate` keeps, what it flags, and what that costs in BLEU and in time.

python benchmarks/reliability.py --data DATA [--split val]
"""

import argparse
import gc
import random
import re
import statistics
import time
import warnings
from collections import Counter
from decimal import Decimal
from pathlib import Path
from unittest.mock import patch

import sacrebleu
from babel.numbers import NumberFormatError, parse_decimal

from glassformer.checkpoints.inputs import Preprocessor
from glassformer.checkpoints.loading import open_checkpoint
from glassformer.corpus.reading import Pair
from glassformer.devices import choose_device
from glassformer.translation.glossary import Glossary
from glassformer.translation.translator import Translator

MODELS = {"starter": None, "google-t5/t5-small": "translate English to German: "}
TEMPLATES = [
    "We paid NUMBER for the old car.",
    "NAME sent me NUMBER letters last year.",
    "Please call NAME before you go home.",
    "Your order CODE will arrive in NUMBER days.",
    "Hello SLOT, you have SLOT new messages.",
    "The file SLOT could not be opened.",
    "My neighbour NAME bought NUMBER books and sold NUMBER of them.",
    "I met NAME and NAME in the park yesterday.",
    "If you see the error CODE, write to ADDRESS and wait for an answer.",
    "The train to NAME leaves in SLOT minutes.",
    "She found NUMBER mistakes on the page ADDRESS this morning.",
    "Tell NAME that the password is CODE and that it costs NUMBER.",
]
# Model-labelled: words with one usual translation, and another that a customer might insist on
TERMS = {
    "dog": ("Hund", "Wauwau"), "man": ("Mann", "Herr"), "woman": ("Frau", "Dame"),
    "girl": ("Mädchen", "Mädel"), "boy": ("Junge", "Knabe"), "street": ("Straße", "Gasse"),
    "water": ("Wasser", "Nass"), "shirt": ("Hemd", "Oberteil"), "house": ("Haus", "Gebäude"),
    "book": ("Buch", "Druckwerk"), "money": ("Geld", "Zahlungsmittel"), "today": ("heute", "heut"),
    "red": ("rot", "purpurn"), "blue": ("blau", "azur"), "black": ("schwarz", "rabenschwarz"),
    "two": ("zwei", "zwo"), "very": ("sehr", "überaus"), "always": ("immer", "stets"),
}  # fmt: skip
POWERS = {
    "en": {"thousand": 3, "million|m": 6, "billion|bn": 9, "trillion|tn": 12},
    "de": {"tausend": 3, "million(en)?|mio": 6, "milliarden?|mrd": 9, "billion(en)?": 12},
}


def generated(count: int, rng: random.Random) -> list[tuple[str, list[str]]]:
    """Sentences, and what each must keep. No model was trained on these shapes on purpose."""

    def name() -> str:
        syllables = (rng.choice("bdfgkłmnrstvyz") + rng.choice("aeiouaeiouéø") for _ in range(3))
        return "".join(syllables).capitalize()

    def digits(most: int) -> int:
        return rng.randrange(2, 10 ** rng.randint(1, most))

    makers = {
        "NAME": [name, lambda: f"{name()} {name()}"],
        "NUMBER": [
            *(lambda: str(digits(7)), lambda: f"{digits(7):,}", lambda: f"{digits(2)}½"),
            *(lambda: f"{digits(3)}.{digits(2)}", lambda: f"{rng.choice('£$€¥')}{digits(4)}"),
        ],
        "CODE": [lambda: f"{name()[:2].upper().encode('ascii', 'ignore').decode()}Q-{digits(5)}",
                 lambda: f"0x{digits(7):X}", lambda: f"ERR_{digits(3)}"],
        "SLOT": [lambda: f"{{{rng.choice(['user', 'n', 'path'])}{digits(1)}}}",
                 lambda: f"%{digits(1)}$s", lambda: f"{{{{v{digits(1)}}}}}", lambda: "%d"],
        "ADDRESS": [lambda: f"help{digits(2)}@example.org", lambda: f"https://example.org/{digits(4)}"],
    }  # fmt: skip
    cases = []
    for _ in range(count):
        parts = re.split(f"({'|'.join(makers)})", rng.choice(TEMPLATES))
        parts[1::2] = [rng.choice(makers[kind])() for kind in parts[1::2]]
        cases.append(("".join(parts), parts[1::2]))
    return cases


def holds(output: str, value: str) -> bool:
    """As typed or, for a number, with German separators or the currency after it."""
    forms = [value]
    if number := re.fullmatch(r"([£$€¥]?)([\d.,]+)", value):
        forms = [number[2].translate(str.maketrans(",.", one)) for one in (",.", ".,", " ,")]
        forms.append(number[2].replace(",", ""))
        if number[1] not in output:
            return False
    return any(re.search(rf"(?<!\d){re.escape(one)}(?!\d)", output) for one in forms)


def values(text: str, language: str) -> Counter:
    """Each number as Babel reads it in that language, with its magnitude or half of the day."""
    found = Counter()
    for digits, minutes, word in re.findall(r"(\d+(?:[.,]\d+)*)(:\d\d)?[ -]?([a-zA-Z.]*)", text):
        word = word.lower().replace(".", "")
        if language == "en" and word in ("am", "pm"):
            found[int(digits.partition(".")[0]) % 12 + 12 * (word == "pm")] += 1
            continue
        try:
            value = parse_decimal(digits, language, strict="," in digits and "." in digits)
        except NumberFormatError:
            value = digits
        power = next((n for name, n in POWERS[language].items() if re.fullmatch(name, word)), 0)
        found[value.scaleb(power) if isinstance(value, Decimal) and not minutes else value] += 1
    return found


def changes_value(source: str, output: str) -> bool:
    return bool(values(source, "en") - values(output, "de"))


def timed(translator: Translator, lines: list[str]):
    gc.freeze()  # as the command does
    began = time.perf_counter()
    return translator.translate(lines), time.perf_counter() - began


def texts(results) -> list[str]:
    return [result.translations[0].text for result in results]


def score_corpus(name: str, make, sources: list[str], references: list[str]) -> None:
    times = []
    while sum(map(sum, times)) < 20:  # a short job is at the mercy of noise
        with patch.object(Preprocessor, "translates_prose", return_value=False):
            plain, before = timed(make(), sources)
        results, after = timed(make(), sources)
        times.append((before, after))
    before, after = map(statistics.median, zip(*times, strict=True))
    bleu = [sacrebleu.corpus_bleu(texts(one), [references]).score for one in (plain, results)]
    kinds = Counter(problem.kind for result in results for problem in result.problems)
    flagged = sum(bool(result.problems) for result in results)
    lost = [
        [
            a
            for a, b in zip(sources, one, strict=True)
            if changes_value(a, b.translations[0].text) and not b.problems
        ]
        for one in (plain, results)
    ]
    print(f"  {name}, {len(sources)} lines: BLEU {bleu[0]:.2f} -> {bleu[1]:.2f}, ", end="")
    print(f"seconds {before:.1f} -> {after:.1f} ({after / before - 1:+.0%})")
    print(f"    flagged {flagged / len(sources):.1%} {dict(kinds)}")
    print(f"    lines that change a value unflagged: {len(lost[0])} -> {len(lost[1])}", lost[1])


def score_confidence(make, sources: list[str], references: list[str]) -> None:
    results = make(n_best=1).translate(sources)
    order = sorted(
        range(len(sources)),
        key=lambda at: (not results[at].problems, results[at].translations[0].confidence),
    )
    outputs, tenth = texts(results), len(order) // 10
    doubtful, rest = (
        sacrebleu.corpus_chrf([outputs[at] for at in part], [[references[at] for at in part]]).score
        for part in (order[:tenth], order[tenth:])
    )
    print(f"  chrF of the flagged and least confident tenth {doubtful:.1f}, of the rest {rest:.1f}")


def score_words(make, sentences: list[str]) -> None:
    cases = [(x, word) for x in sentences for word in TERMS if x.split().count(word) == 1][:400]
    glossary = Glossary([Pair(word, terms[1], 0) for word, terms in TERMS.items()])
    results = make(glossary=glossary).translate([sentence for sentence, _ in cases])
    found = [TERMS[word][1] in text for (_, word), text in zip(cases, texts(results), strict=True)]
    guessed = sum(any(one.kind == "lost" for one in result.problems) for result in results)
    print(f"  glossary: {sum(found)} of {len(cases)} terms appear, {guessed} placed by a guess")

    tagged = [re.sub(rf"(?<!\S){word}(?!\S)", f"<b>{word}</b>", x) for x, word in cases]
    right = total = 0
    for (_, word), output in zip(cases, texts(make().translate(tagged)), strict=True):
        usual = rf"(?i)\b{TERMS[word][0]}(?:e[nrms]?|n)?\b"
        if len(re.findall(usual, output)) == 1:
            marked = re.search("<b>(.*)</b>", output)
            right, total = right + bool(marked and re.fullmatch(usual, marked[1])), total + 1
    print(f"  tags: {right} of {total} lie around exactly the word's usual translation")


def score_tags(make) -> None:
    for name, item in (("breaks", "I have a red car.<br>"), ("pairs", "I have a <b>red</b> car. ")):
        make().translate([item])
        short, long = (min(timed(make(), [item * n])[1] for _ in range(3)) for n in (100, 1000))
        print(f"  100 and 1,000 {name} in a paragraph: {short:.2f} s, {long:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--split", choices=["val", "test"], default="test")
    parser.add_argument("--model", action="append", choices=MODELS)
    parser.add_argument("--precision", default="fp32")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    def lines(name: str) -> list[str]:
        return (arguments.data / name).read_text("utf-8").rstrip("\n").split("\n")

    is_test = arguments.split == "test"
    tatoeba = [line.split("\t") for line in lines(f"tatoeba/{arguments.split}.tsv")]
    sources, references = ([pair[side] for pair in tatoeba] for side in (0, 1))
    captions = lines("multi30k/test_2016_flickr.en" if is_test else "multi30k/val.en")
    cases = generated(1000 if is_test else 300, random.Random(arguments.split))
    for name in arguments.model or MODELS:
        checkpoint = open_checkpoint(name, choose_device("cpu"), arguments.precision)

        def make(checkpoint=checkpoint, prefix=MODELS[name], **options) -> Translator:
            return Translator(checkpoint, prefix=prefix, **options)

        print(name)
        results = make().translate([sentence for sentence, _ in cases])
        outcomes = Counter(
            (all(holds(result.translations[0].text, one) for one in values), bool(result.problems))
            for (_, values), result in zip(cases, results, strict=True)
        )
        print(
            f"  generated: {outcomes[True, False]} of {len(cases)} keep all, and "
            f"{outcomes[True, True]} more with a warning; of the others, {outcomes[False, True]} "
            f"are flagged and {outcomes[False, False]} are not"
        )
        score_corpus("Tatoeba", make, sources, references)
        score_words(make, sources + captions)
        if name == "starter":
            score_tags(make)
        if is_test:
            news = lines("newstest2014/test.en"), lines("newstest2014/test.de")
            score_corpus("newstest2014", make, *news)
            score_confidence(make, *news)


if __name__ == "__main__":
    main()
