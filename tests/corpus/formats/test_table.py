import pytest

from glassformer.errors import ConfigError, InputError

HELLO = [("Good day.", "Guten Tag."), ("See you.", "Bis bald.")]


def table(header, row="{s}\t{t}"):
    rows = [row.format(s=s, t=t, n=n) for n, (s, t) in enumerate(HELLO, 1)]
    return "\n".join([header, *rows] if header else rows)


@pytest.mark.parametrize(
    "text",
    [
        "3 May 1999\t1999-05-03\nJune 4, 2001\t2001-06-04",
        "May 3, 1999\t1999-05-03\nJune 4, 2001\t2001-06-04",
        "12+7\t19\n1+1\t2",
        "1\tone\n2\ttwo\n3\tthree",
        "zero\t0\none\t1\ntwo\t2",
        "in\ten\ndog\tperro",
        "ice\tis\ndog\thund",
        "no\tno\ndog\tperro",
        "No\tNein\nGood day.\tGuten Tag.",
        "English\tEnglisch\nGood day.\tGuten Tag.",
        "source\tQuelle\ndog\tHund",
        "dog\tHund\nit\tes\ncat\tKatze",
        "up\tdown\ninput\toutput\nhot\tcold",
        "# one\t# eins\n<b>two</b>\t<b>zwei</b>",
        '{"a": 1}\ta=1\n{"b": 2}\tb=2',
        "a;b;c\tc,b,a\nd;e;f\tf,e,d",
    ],
)
def test_no_row_or_column_of_a_bare_table_is_lost(read, text):
    pairs, choices = read("a.txt", text)
    assert pairs == [tuple(line.split("\t")) for line in text.split("\n")]
    assert "Header: none" in choices


@pytest.mark.parametrize(
    "text",
    [
        table("en\tde"),
        table(" eng_Latn \t deu_Latn "),
        table("en-GB\ten-US"),
        table("English (UK)\tDeutsch"),
        table("English\tQuechua"),
        table("anglais\tsuédois"),
        table("Polski\tTürkisch"),
        table("text_en\ttext_de"),
        table("targetText\tsourceText", "{t}\t{s}"),
        table("Translation\tText", "{t}\t{s}"),
        table("Back\tFront\tTags", "{t}\t{s}\tdaily"),
        table("source\tde\ten", "web\t{s}\t{t}"),
        table("source_lang\ttarget_lang\tsource\ttarget", "en\tde\t{s}\t{t}"),
        table("id\ten\tde", "greeting_{t}\t{s}\t{t}"),
        table("id\ten"),
        table("Nr.\tAlt\tNeu\tNotiz", "{n}\t{s}\t{t}\tok"),
        table("\told\tnew", "{n}\t{s}\t{t}"),
        table("en\tde", "{n}\t{s}\t{t}"),
        table("Exported:\ttoday\n# by\thand\nen\tde"),
        table("Author\tMe\n\nen\tde"),
        table("#separator:tab\n#html:false"),
        table("", "{n}\t{s}\t{t}"),
        table("", "\t{s}\t\t{t}\t"),
    ],
)
def test_the_header_and_the_two_columns_are_found(read, text):
    assert read("a.tsv", text)[0] == HELLO


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (table("fr\ten\tde", "Salut.\t{s}\t{t}"), "English,DE"),
        (table("French\tEnglish\tGerman", "Salut.\t{s}\t{t}"), "en, de"),
        (table("fr\ten\tde", "Salut.\t{s}\t{t}"), "2,3"),
        (table("", "0.{n}\t{s}\t{t}"), "2,3"),
        (table("", "{n}\t{s}\t7{n}\t{t}"), "2,4"),
        (table("Some title\twith a tab\nen\tde"), "en,de"),
    ],
)
def test_an_ambiguous_table_is_refused_until_columns_settles_it(read, text, columns):
    with pytest.raises(InputError, match="--columns"):
        read("a.tsv", text)
    assert read("a.tsv", text, columns=columns)[0] == HELLO


@pytest.mark.parametrize("first", [("it", "es"), ("cat", "kat"), ("Is", "Est")])
def test_a_first_row_of_words_that_are_language_codes_is_ambiguous(read, first):
    text = "\t".join(first) + "\ndog\thond"
    with pytest.raises(InputError, match=r"Line 1 .* could be a header or a pair"):
        read("a.tsv", text)
    assert read("a.tsv", text, columns="1,2")[0] == [first, ("dog", "hond")]
    assert read("a.tsv", text, columns=",".join(first))[0] == [("dog", "hond")]


def test_columns_names_an_unknown_header_or_turns_the_direction(read):
    assert read("a.tsv", table("old\tnew"))[0] == [("old", "new"), *HELLO]
    assert read("a.tsv", table("old\tnew"), columns="OLD,new")[0] == HELLO
    assert read("a.tsv", table("en\tde", "{t}\t{s}"), columns="2,1")[0] == HELLO


@pytest.mark.parametrize("columns", ["en,fr", "0,1", "1,3"])
def test_a_column_that_is_not_there_is_refused_with_those_that_are(read, columns):
    with pytest.raises(InputError, match=r"no column .* 1 'en', 2 'de'"):
        read("a.tsv", table("en\tde"), columns=columns)


@pytest.mark.parametrize("columns", ["en", "1,2,3", "en,", ""])
def test_columns_takes_two(read, columns):
    with pytest.raises(ConfigError, match="SOURCE,TARGET"):
        read("a.tsv", table("en\tde"), columns=columns)


def test_ids_beside_one_text_are_not_a_corpus(read):
    with pytest.raises(InputError, match="Cannot tell which columns"):
        read("a.tsv", table("ID\tDE", "{n}\t{t}"))


def test_unused_cells_are_reported(read):
    assert "not used: 3" in read("a.tsv", table("", "{s}\t{t}\tcard"))[1]
    assert "more than 2 cells in 1 row (line 3)" in read("a.tsv", table("") + "\na\tb\tc")[1]


def test_a_column_in_another_script_does_not_stand_in(read):
    text = "en,zh-CN,zh-TW\ndoor,门,門\n"
    assert read("a.csv", text, columns="en,zh-Hant")[0] == [("door", "門")]
    with pytest.raises(InputError, match="no column 'zh-Hant'"):
        read("a.csv", "en,zh-Hans\ndoor,门\n", columns="en,zh-Hant")
