import random
from decimal import Decimal

import pytest
from babel.numbers import format_decimal, parse_decimal

from glassformer.text.numbers import NumberFormat
from glassformer.text.rewrite import Rewrite
from glassformer.text.spans import find_spans


def written(text, source="en", target="de"):
    return Rewrite(text, ((*x[:2], x.kept) for x in find_spans(text, (source, target)))).text


@pytest.mark.parametrize(
    ("english", "german"),
    [
        ("1,500 or 1.125 or .5 or 2.50", "1.500 or 1,125 or 0,5 or 2,50"),
        ("1,500 mg, 2.5kg, -1.5 °C, 3.5-4.5%", "1.500 mg, 2,5kg, -1,5 °C, 3,5-4,5%"),
        ("US$1,200.50 and 1,00,000", "US$1.200,50 and 100.000"),
        ("3 trillion, 1 billion, 2-3 million", "3 Billionen, 1 Milliarde, 2-3 Millionen"),
        ("$2 billion, £5.5m, €7bn", "2 Milliarden $, 5,5 Millionen £, 7 Milliarden €"),
        ("at 9 p.m. Then 12 a.m. or 12 PM or 9.30pm", "at 21:00. Then 0:00 or 12:00 or 21:30"),
        ("at 9 p.m. Monday, at 9 p.m. EST", "at 21:00 Monday, at 21:00 EST"),
        ("from 9 to 5 p.m., 7-9pm, 10am-2pm", "from 9:00 to 17:00, 19:00-21:00, 10:00-14:00"),
        ("<del>1,500</del><ins>1.5</ins>", "<del>1.500</del><ins>1,5</ins>"),
        ("$9.50/month, 1,500+, 1,000-2,000/year", "$9,50/month, 1.500+, 1.000-2.000/year"),
        ("Use 0.5 bananas", "Use 0,5 bananas"),
        ("Add 2.5 cups to Tom 1.5 times", "Add 2,5 cups to Tom 1,5 times"),
        *[
            (one, one)
            for one in (
                "Python 3.11 is in section 2.5 or 2.6", "2.1 Results",
                "Version 2.10 replaces 2.9", "Debian 12.5 adds it at 10.30",
                "1.2.3, 10.0.0.1, 1,2,3, 3.11+, 192.168.100.200:80/a",
                "1/3/2020, 007, 0555 123456, 14:30, 2013",
            )
        ],
    ],
)  # fmt: skip
def test_a_number_keeps_its_value(english, german):
    assert written(english) == german


def test_other_languages():
    assert (
        written("1.500,5 und 3 Billionen um 9:30", "de", "en") == "1,500.5 und 3 trillion um 9:30"
    )
    assert written("12 000,5", "fr", "en") == "12,000.5"
    assert written("2.5 billion", "en", "ja") == "2,500,000,000"
    assert written("1,500 at 9 pm", None, "de") == written("1,500 at 9 pm", "en", "xx")


@pytest.mark.parametrize("seed", range(10))
def test_babel_reads_the_same_value_in_each_language(seed):
    rng = random.Random(seed)
    for _ in range(50):
        source, target = rng.sample(["en", "de", "fr", "ru", "sv", "pt_BR", "hi", "zh"], 2)
        value = Decimal(rng.randrange(10 ** rng.randint(1, 12))).scaleb(-rng.randrange(4))
        output = written(f"x {format_decimal(value, locale=source)} y", source, target)
        assert parse_decimal(output[2:-2], target) == value, (source, target, output)


def test_only_numbers_in_words_that_are_hard_become_digits():
    text = "Forty-seven, two hundred and five, twenty-first, three thousand, one, two billion"
    assert [(text[a:b], value) for a, b, value in NumberFormat(("en", "de")).in_words(text)] == [
        ("Forty-seven", "47"),
        ("two hundred and five", "205"),
        ("two billion", "2 Milliarden"),
    ]
