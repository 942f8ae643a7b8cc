import pytest

from glassformer.errors import InputError


def memory(*units, source="*all*", prologue=""):
    body = "".join(
        "<tu>"
        + "".join(f'<tuv xml:lang="{tag}"><seg>{text}</seg></tuv>' for tag, text in unit)
        + "</tu>\n"
        for unit in units
    )
    return f'{prologue}<tmx version="1.4"><header srclang="{source}"/><body>\n{body}</body></tmx>'


GO = [("de", "Los."), ("en", "Go.")]


def test_the_header_or_else_the_order_gives_the_direction(read):
    assert read("a.tmx", memory(GO, source="EN-us"))[0] == [("Go.", "Los.")]
    assert read("a.tmx", memory(GO))[0] == [("Los.", "Go.")]
    assert read("a.tmx", memory(GO), columns="2,1")[0] == [("Go.", "Los.")]


def test_regions_of_a_language_are_one_unless_they_stand_side_by_side(read):
    mixed = memory([("en-GB", "a"), ("de", "x")], [("en_US", "b"), ("de-CH", "y")])
    assert read("a.tmx", mixed)[0] == [("a", "x"), ("b", "y")]
    assert read("a.tmx", mixed, columns="en,de")[0] == [("a", "x"), ("b", "y")]
    assert read("a.tmx", mixed, columns="en-US,German")[0] == [("b", "y")]
    both = memory([("en-GB", "colour"), ("en-US", "color")], source="en-US")
    assert read("a.tmx", both)[0] == [("color", "colour")]
    with pytest.raises(InputError, match="more than one language 'en'"):
        read("a.tmx", both, columns="en,en-GB")


def test_a_third_language_needs_columns(read):
    text = memory(GO, [("en", "Yes."), ("fr", "Oui.")])
    with pytest.raises(InputError, match=r"3 languages: de, en, fr.*--columns"):
        read("a.tmx", text)
    assert read("a.tmx", text, columns="en,fr")[0] == [("Yes.", "Oui.")]


def test_a_second_translation_is_a_second_pair(read):
    text = memory([("de", "Geh."), ("de", "Los."), ("en", "Go."), ("de", "Ab.")], source="en")
    assert read("a.tmx", text)[0] == [("Go.", "Geh."), ("Go.", "Los."), ("Go.", "Ab.")]


@pytest.mark.parametrize(
    ("inline", "text"),
    [
        ("Delete <ph>{0}</ph> files", "Delete {0} files"),
        ('Delete <ph x="7"/> of <ph/>', "Delete {7} of {1}"),
        ('one<ph type="lb">&lt;br/></ph>two', "one<br/>two"),
        (r'one<ph type="lb"/>two<ph>\line</ph>three', "one two three"),
        ('<bpt i="1">&lt;b></bpt>Go<ept i="1">&lt;/b></ept>', "<b>Go</b>"),
        ('<bpt i="1" x="5"/>Go<ept i="1"/>', "<g5>Go</g5>"),
        ("<ph>[<sub>alt</sub>]</ph><hi>Go</hi> <![CDATA[<on>]]>&#33;", "[alt]Go <on>!"),
    ],
)
def test_inline_codes_become_placeholders(read, inline, text):
    assert read("a.tmx", memory([("en", inline), ("de", inline)]))[0] == [(text, text)]


def test_formatting_on_one_side_only_is_dropped_and_counted(read):
    source = '<bpt i="1">&lt;b></bpt>Go<ept i="1">&lt;/b></ept> <ph>%s</ph>'
    pairs, choices = read("a.tmx", memory([("en", source), ("de", "Los <ph>%s</ph>")]))
    assert pairs == [("Go %s", "Los %s")]
    assert "one side only: dropped from 1 pair (line 2)" in choices


@pytest.mark.parametrize("header", ["*all*", "de"])
def test_the_units_own_source_outranks_the_header(read, header):
    text = memory(GO, GO, GO, source=header).replace("<tu>", '<tu srclang="en-GB">', 2)
    pairs, choices = read("a.tmx", text)
    assert pairs == [("Go.", "Los.")] * 3
    assert ("own source is de: 1 of the units" in choices) == (header == "de")


def test_scripts_of_a_language_stay_apart(read):
    units = [("zh-Hans", "门"), ("zh-TW", "門"), ("zh-CN", "书"), ("zh-Hant-CN", "書")]
    text = memory(*([("en", "a"), one] for one in units))
    with pytest.raises(InputError, match="3 languages: en, zh-hans, zh-hant"):
        read("a.tmx", text)
    with pytest.raises(InputError, match="more than one language 'zh'"):
        read("a.tmx", text, columns="en,zh")
    assert read("a.tmx", text, columns="en,zh-Hans")[0] == [("a", "门"), ("a", "书")]
    assert read("a.tmx", text, columns="en,zh-Hant")[0] == [("a", "門"), ("a", "書")]


def test_lines_are_counted_exactly_in_a_long_file(read):
    text = memory(GO, [("de", "<bpt/>Ja"), ("en", "Yes")]).replace("<tu>", "\n" * 40_000 + "<tu>\n")
    assert "dropped from 1 pair (line 80004)" in read("a.tmx", text)[1]


def test_a_named_dtd_is_not_read(read, tmp_path):
    (dtd := tmp_path / "a.dtd").write_text('<!ENTITY e "word">')
    prologue = f'<!DOCTYPE tmx SYSTEM "{dtd.as_uri()}">'
    with pytest.raises(InputError, match="'e' not defined"):
        read("a.tmx", memory([("de", "&e;"), ("en", "Go.")], prologue=prologue))


def test_a_declared_encoding_is_used(read):
    text = memory([("en", "Go"), ("ru", "Иди")], prologue='<?xml version="1.0" encoding="KOI8-R"?>')
    assert read("a.tmx", text.encode("koi8-r"))[0] == [("Go", "Иди")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (memory(GO)[:-9], "not well-formed"),
        (memory([("en", "Salt & bread")]), "not well-formed.*line 2"),
        (memory([("en", "a&nbsp;b")], prologue='<!DOCTYPE tmx SYSTEM "tmx14.dtd">'), "'nbsp'"),
        (memory([("en", "a&nbsp;b")]), "'nbsp' not defined, line 2"),
        (memory([("en", "<x:b/>")]), "not well-formed.*prefix x"),
        (memory([("en", "Go.")]), "no translations"),
        (memory([("", "Go.")]), "has no language"),
        ("<xliff/>", "not TMX"),
    ],
    ids=range(8),
)
def test_a_bad_memory_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read("a.tmx", text)
