import pytest
from lxml import etree
from translate.storage import xliff, xliff2

from glassformer.documents import translate_text
from glassformer.errors import GlassformerWarning, InputError
from tests.documents.standins import SAMPLES, copy, flagging, sample, saying, shout, texts_of

REVIEW = 'state="needs-review-translation" state-qualifier="mt-suggestion"'


def unit(content):
    return f'<xliff version="1.2"><trans-unit id="1">{content}</trans-unit></xliff>'


@pytest.mark.parametrize(
    ("name", "reader"), [("version1.xlf", xliff.xlifffile), ("version2.xlf", xliff2.Xliff2File)]
)
def test_a_copy_opens_in_another_reader(name, reader):
    new, old, kept, *_ = reader.parsestring(sample(name, "xliff", copy).encode()).units
    assert "café" in new.target
    assert (new.target, old.target, kept.target or "") == (new.source, "Schließen", "")


def test_only_targets_are_added_in_version_1():
    first = f'<target {REVIEW}>CAFÉ <x id="b"/> &amp; <g id="a">SAVE</g> CLICK</target>'
    last = (
        f'<target {REVIEW}><ph id="d">{{n}}</ph> <bpt id="c">&lt;b&gt;</bpt>ALL'
        '<ept id="c">&lt;/b&gt;</ept> DELETE</target>'
    )
    source = (SAMPLES / "version1.xlf").read_text("utf-8")
    expected = source.replace("<note>", f"{first}\n        <note>").replace("<target/>", last)
    assert sample("version1.xlf", "xliff", shout) == expected


def test_only_targets_are_added_in_version_2():
    target = 'CAFÉ <mrk id="c" translate="no">Acme</mrk> <ph id="b"/> <pc id="a">SAVE</pc> CLICK'
    assert sample("version2.xlf", "xliff", shout) == (
        (SAMPLES / "version2.xlf")
        .read_text("utf-8")
        .replace(
            "<segment>\n", '<segment state="translated" subState="glassformer:needs-review">\n'
        )
        .replace("café</source>", f"café</source>\n        <target>{target}</target>")
    )


@pytest.mark.parametrize(
    ("content", "target"),
    [
        ('<source>a b</source><target state="new">a b</target>', "B A"),
        ("<source><![CDATA[a & b]]></source>", "B &amp; A"),
        ("<source>a\n    b</source>", "B A"),
        ("<source>a\nb</source>", "B\nA"),
        (
            '<source>{VAR_PLURAL, plural, =1 {a b\'} other {<x id="n"/> c}}</source>',
            '{VAR_PLURAL, plural, =1 {B\' A} other {C <x id="n"/>}}',
        ),
        (
            '<source>a <x id="START_BOLD"/>b c<x id="CLOSE_BOLD"/></source>',
            '<x id="START_BOLD"/>C B<x id="CLOSE_BOLD"/> A',
        ),
        (
            '<source>a <sm id="m" translate="no"/>b c<em startRef="m"/></source>',
            '<sm id="m" translate="no"/>b c<em startRef="m"/> A',
        ),
        (
            '<source>a b c</source><seg-source><mrk mtype="seg">a b</mrk> <mrk mtype="seg">c</mrk>'
            "</seg-source>",
            '<mrk mtype="seg">B A</mrk> <mrk mtype="seg">C</mrk>',
        ),
    ],
)
def test_targets(content, target):
    result = translate_text(unit(content), "xliff", shout)
    assert result == unit(f"{content.partition('<target')[0]}<target {REVIEW}>{target}</target>")


def test_a_code_that_stands_for_a_count_is_named_so():
    source = (
        '<source><x equiv-text="{{ n }}"/> a <ph>%d</ph> b <x equiv-text="{{ name }}"/></source>'
    )
    assert texts_of(unit(source), "xliff") == ["<n1/> a <n2/> b <x3/>"]
    assert texts_of("{{ count }} a {{ name }}", "html") == ["<n1/> a <x2/>"]


def test_a_target_that_equals_its_source_may_be_meant():
    source = unit("<source>a b</source><target>a b</target>")
    assert translate_text(source, "xliff", shout) == source


def test_what_the_translator_writes_stays_text():
    result = translate_text(unit("<source>a</source>"), "xliff", saying("<b>&\x01c"))
    assert ">&lt;b&gt;&amp; c</target>" in result


def outline(text):
    unit = next(etree.fromstring(text.encode()).iter("{*}unit", "{*}trans-unit"))
    return [
        etree.QName(each).localname
        for each in unit.iter("{*}notes", "{*}note", "{*}source", "{*}target")
    ]


@pytest.mark.filterwarnings("ignore:Line")
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("version1.xlf", ["source", "target", "note", "note"]),
        ("version2.xlf", ["notes", "note", "source", "target"]),
    ],
)
def test_a_warning_is_a_note_and_a_broken_unit_gets_no_target(name, expected):
    flagged = sample(name, "xliff", flagging("café"))
    assert outline(flagged) == expected and ">it has café.</note>" in flagged
    assert translate_text(flagged, "xliff", copy) == flagged
    left = sample(name, "xliff", flagging("café", broken=True))
    assert outline(left) == [each for each in expected if each != "target"]
    assert "subState" not in left
    assert translate_text(left, "xliff", flagging("café", broken=True)) == left
    assert translate_text(left, "xliff", shout) == sample(name, "xliff", shout)


@pytest.mark.filterwarnings("ignore:Line")
def test_each_segment_has_its_own_note():
    segments = "".join(f"<segment><source>a {x}</source></segment>" for x in ("dog", "cat"))
    text = f'<xliff version="2.0" trgLang="de"><unit>{segments}</unit></xliff>'
    first = translate_text(text, "xliff", flagging("dog", flagging("cat", broken=True)))
    second = translate_text(first, "xliff", shout)
    assert "has cat" in first and "has cat" not in second and "has dog" in second


def test_a_missing_target_language_gets_a_warning():
    source = (SAMPLES / "version2.xlf").read_text("utf-8").replace(' trgLang="de"', "")
    with pytest.warns(GlassformerWarning, match="no trgLang"):
        translate_text(source, "xliff", copy)


def test_text_inside_a_code_gets_a_warning():
    with pytest.warns(GlassformerWarning, match="<sub>"):
        translate_text(unit("<source>a <ph><sub>b</sub></ph></source>"), "xliff", copy)


def test_entities_are_refused(tmp_path):
    (tmp_path / "other.txt").write_text("other")
    for definition in ('"words"', f'SYSTEM "{(tmp_path / "other.txt").as_uri()}"'):
        text = f"<!DOCTYPE xliff [<!ENTITY e {definition}>]>\n" + unit("<source>&e;</source>")
        with pytest.raises(InputError, match=r"Line 2 .* entities"):
            translate_text(text, "xliff", copy)


def test_a_named_dtd_is_not_read(tmp_path):
    (tmp_path / "broken.dtd").write_text("<!broken")
    text = f'<!DOCTYPE xliff SYSTEM "{(tmp_path / "broken.dtd").as_uri()}">' + unit(
        "<source>a</source>"
    )
    assert ">A</target>" in translate_text(text, "xliff", shout)


@pytest.mark.parametrize(("native", "is_delivered"), [("%s", False), ("{name}", True)])
@pytest.mark.filterwarnings("ignore::glassformer.GlassformerWarning")
def test_codes_that_a_program_fills_in_by_order_do_not_change_places(native, is_delivered):
    text = unit(f'<source>a <ph id="1">{native}</ph> b <ph id="2">{native}</ph></source>')
    assert ("<target" in translate_text(text, "xliff", shout)) == is_delivered
