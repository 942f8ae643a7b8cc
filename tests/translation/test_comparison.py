"""The last check, on pairs of texts."""

import pytest

from glassformer.translation.comparison import differences
from glassformer.translation.negation import lost_negation


def kinds(source, output, languages=("en", "de")):
    return [problem.kind for problem in differences(source, output, languages)]


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("%d files in %s", "In %s sind %d Dateien"),
        ("{} of {:d}", "{:d} von {}"),
        ("%zu files", "%z u Dateien"),
        ("Hello {name}", "Hallo {Name}"),
        ("Hello $user", "Hallo $Benutzer"),
        ("Use my_file", "Nimm my_Datei"),
        ("Ten percent of %s", "10 % von %s"),
        ("I like it 👍", "Ich mag es"),
        ("A ¤b¤ c", "Ein ¤b c"),
        ("Less than five", "< fünf"),
        ("See [this](a)", "Sieh das [](a)"),
        ("See <g1>this</g1>", "Sieh das <g1> </g1>"),
    ],
)
def test_what_could_break_a_program_or_a_page(source, output):
    assert kinds(source, output) == ["broken"]


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("1,500 books", "1,500 Bücher"),
        ("1.125 grams", "1.125 Gramm"),
        ("2.5 kilos", "25 Kilo"),
        ("10<sup>2</sup> m", "<sup>102</sup> m"),
        ("3 trillion", "3 Milliarden"),
        ("$2 billion", "$2"),
        ("billions of them", "Millionen davon"),
        ("at 9 p.m.", "um 9 Uhr"),
        ("Come at 6.30", "Komm um 6.30"),
        ("5 of 5", "5 von ihnen"),
    ],
)
def test_a_value_that_changes(source, output):
    assert kinds(source, output) == ["number"]


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("{a} has %(b)s and %1$s", "%1$s und %(b)s hat {a}"),
        ('He said: "5 percent - or 3 euros"', "Er sagte „5 % – oder 3 €“"),
        ("a 100% vegan diet", "eine 100%-Diät"),
        ("1,500.25 and 2.5", "2,5 und 1.500,25"),
        ("$2bn or 2-3 million", "2 Mrd. $ oder 2-3 Millionen"),
        ("from 7 to 9:30 pm", "von 19:00 bis 21:30 Uhr"),
        ("Python 3.11 on 1.2.2020, the 3rd", "Python 3.11 am 1.2.2020, der 3."),
        ("<g1>Spell</g1><g2>ing</g2>", "<g1>Schreibung</g1><g2></g2>"),
    ],
)
def test_what_only_looks_different(source, output):
    assert kinds(source, output) == []


def test_without_languages_an_ambiguous_number_is_reported():
    assert kinds("1,500 books", "1,500 Bücher", (None, None)) == ["number"]
    assert kinds("2.5 or 1,500,000", "2.5 oder 1,500,000", (None, None)) == []


@pytest.mark.parametrize(
    ("source", "output", "lost"),
    [
        ("Do not open it.", "Öffne es.", "not"),
        ("He won't go, and she never will.", "Er geht nicht, und sie wird es tun.", "never"),
        ("There is no water.", "Es gibt Wasser und unser Brot.", "no"),
        ("There is no water.", "Es gibt kein Wasser.", None),
        ("It is not possible.", "Es ist unmöglich.", None),
        ("It is late, isn't it?", "Es ist spät, oder?", None),
    ],
)
def test_a_lost_negation(source, output, lost):
    assert lost_negation(source, output, ("en", "de")) == lost
    assert lost_negation(source, output, ("en", "ja")) is None
